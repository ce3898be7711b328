"""Which archives a run takes, in what order, and how far the budget reaches."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import chain, zip_longest

from archmatrix.model.builds import Build, engine_strength
from archmatrix.model.errors import SourceError
from archmatrix.model.files import short_digest
from archmatrix.model.versions import numbers, version_order
from archmatrix.sources.http import Client
from archmatrix.sources.locations import is_local
from archmatrix.sources.source import Offer
from archmatrix.sources.transfer import first_found, probe
from archmatrix.stages.job import Artifacts
from archmatrix.stages.options import Options
from archmatrix.stages.replaced import Replacements
from archmatrix.stages.select import Selected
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


class Plan:
    """The archives that still need a step, in the order in which they are taken."""

    def __init__(
        self, options: Options, selected: Selected, records: Records, *, may_download: bool
    ) -> None:
        self.options, self.selected, self.records = options, selected, records
        self.replacements = Replacements(options, selected, records)
        self.budget = Budget(options.budget, self._size_of)
        self.over_budget = False
        self._sizes: dict[str, int | None] = {}

        offers = self._in_scope(selected.offers if may_download else [])
        wanted, recorded = [], []
        for offer in offers:
            if needs_scan(offer.build, records, options):
                wanted.append(offer)
            elif records.current(offer.build):
                recorded.append(offer)
        suspects = self.replacements.among([offer for offer in recorded if offer.urls])
        wanted += suspects
        self.queue = in_order(
            (o for o in wanted if o.urls or self.artifacts(o.build).exist), records
        )
        queued = {offer.build.key for offer in self.queue}
        out_of_reach = [
            build
            for build in (offer.build for offer in wanted)
            if build.key not in queued and not records.current(build) and not build.withdrawn
        ]
        self.reused = len(recorded) - len(suspects)
        self.pending = len(self.queue) + len(out_of_reach)
        self.awaits_download = not all(map(records.failure, out_of_reach))

    def _in_scope(self, offers: list[Offer]) -> list[Offer]:
        """Without a source to ask, a build can still be finished from what is in the cache."""
        answered = {offer.build.source for offer in offers}
        unoffered = [
            Offer(build, ())
            for build in self.selected.builds()
            if build.source not in answered and not build.cpu_only
            if build.source in (self.options.sources or [build.source])
        ]
        return [offer for offer in offers + unoffered if in_shard(offer.build, self.options.shard)]

    def artifacts(self, build: Build) -> Artifacts:
        return Artifacts.of(self.options.workspace, build)

    def take(self, busy: Collection[tuple[str, ...]] = ()) -> Offer | None:
        """The next that is not of a `busy` family. Once one does not fit, only free ones do."""
        exhausted = False
        for position, offer in enumerate(self.queue):
            if offer.build.family in busy and not self.options.rescan:
                continue
            if not self._is_free(offer):
                exhausted = exhausted or not self.budget.admit(offer)
                if exhausted:
                    self.over_budget = True
                    continue
            return self.queue.pop(position)
        return None

    def postpone(self, source: str) -> bool:
        """Leave the rest of a source for another run. False if there is no rest."""
        before = len(self.queue)
        self.queue = [offer for offer in self.queue if offer.build.source != source]
        return len(self.queue) < before

    def preview(self) -> list[tuple[Offer, int | None]]:
        """What a run would take, and the bytes to download if each archive came whole."""
        taken = list(iter(self.take, None))
        with ThreadPoolExecutor(self.options.jobs) as threads:
            sizes = threads.map(
                lambda offer: 0 if self._is_free(offer) else self._size_of(offer), taken
            )
            return list(zip(taken, sizes, strict=True))

    def _is_free(self, offer: Offer) -> bool:
        return not offer.urls or is_local(offer.urls[0]) or self.artifacts(offer.build).exist

    def _size_of(self, offer: Offer) -> int | None:
        """From the index, or else from the server if it will say."""
        build = offer.build
        if build.size is None and build.key not in self._sizes:
            self._sizes[build.key] = None
            client = Client(self.selected.sources[build.source].location, self.options.patience)
            with closing(client), suppress(SourceError):
                self._sizes[build.key], _ = first_found(
                    offer.urls, lambda url: probe(client, url, {})
                )
        return build.size or self._sizes[build.key]
