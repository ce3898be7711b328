"""Which archives a run takes, in what order, and how far the budget reaches."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import chain, zip_longest

from archmatrix.model.builds import Build, engine_strength
from archmatrix.model.files import short_digest
from archmatrix.model.versions import numbers, version_order
from archmatrix.sources.source import Offer
from archmatrix.stages.options import Options
from archmatrix.store.records import Records
from archmatrix.store.workspace import NewerFormatError


def in_shard(build: Build, shard: tuple[int, int]) -> bool:
    """By a hash, which no other build can change, of what builds that share libraries share."""
    together = f"{build.source} {build.platform} {build.release} {build.toolkit}"
    return int(short_digest(together), 16) % shard[1] == shard[0] - 1


def needs_scan(build: Build, records: Records, options: Options) -> bool:
    if isinstance(records.problem(build), NewerFormatError):
        return False
    record = records.current(build)
    return options.rescan or not record or record.strength < engine_strength(options.engine)


def in_order(offers: Iterable[Offer], records: Records) -> list[Offer]:
    """New builds, then rescans, then earlier failures. Within each, sources take turns."""
    newest_first = sorted(
        offers,
        key=lambda offer: (
            version_order(offer.build.version),
            numbers(offer.build.toolkit),
            numbers(offer.build.python),
            offer.build.key,
        ),
        reverse=True,
    )
    # A release that has a row already waits for those that have none.
    seen = Counter(r.build.family for r in records.records.values() if r.engine != "imported")
    queues: dict[tuple[bool, ...], dict[str, list[Offer]]] = defaultdict(lambda: defaultdict(list))
    for offer in newest_first:
        build = offer.build
        failed, again = bool(records.failure(build)), bool(records.current(build))
        queues[failed, again, bool(build.withdrawn), seen[build.family] > 0][build.source].append(
            offer
        )
        seen[build.family] += not failed
    turns = (
        zip_longest(*(q for _, q in sorted(queues[urgency].items()))) for urgency in sorted(queues)
    )
    return [offer for turn in chain.from_iterable(turns) for offer in turn if offer]


class Budget:
    """An archive reserves its whole size, and gives back what it did not need."""

    def __init__(self, limit: int | None, size_of: Callable[[Offer], int | None]) -> None:
        self._limit, self._size_of = limit, size_of
        self._spent: dict[str, int] = {}

    def admit(self, offer: Offer) -> bool:
        if self._limit is None:
            return True
        spent = sum(self._spent.values())
        if spent >= self._limit:
            return False
        size = self._size_of(offer)
        cost = self._limit if size is None else size
        if spent and spent + cost > self._limit:
            return False
        self._spent[offer.build.key] = cost
        return True

    def settle(self, key: str, received: int) -> None:
        if key in self._spent:
            self._spent[key] = received
