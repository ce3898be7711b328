"""Which archives a run has to take. Making a plan sends no request and writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from archmatrix.common.files import short_digest
from archmatrix.model.builds import Build
from archmatrix.model.records import engine_strength
from archmatrix.runner.failures import is_held_back
from archmatrix.runner.job import Artifacts
from archmatrix.runner.options import Options
from archmatrix.runner.order import in_order
from archmatrix.runner.selected import Selected, listed_sibling_key
from archmatrix.sources.source import Offer
from archmatrix.store.formats import NewerFormatError
from archmatrix.store.records import Records


@dataclass(frozen=True, slots=True)
class Plan:
    queue: list[Offer]
    """In the order in which they are taken."""
    reused: int
    out_of_reach: list[Build]
    """They lack a record, but neither a source nor the cache can give their files."""
    waiting: int = 0
    """They have failed again and again, and their next day has not come."""

    @property
    def pending(self) -> int:
        return len(self.queue) + len(self.out_of_reach)


def make_plan(
    options: Options, selected: Selected, records: Records, suspects: Sequence[Offer] = ()
) -> Plan:
    """`suspects` have a record, but their file may have been replaced since."""
    wanted, recorded = split_by_need(options, selected, records)
    reachable, out_of_reach, waiting = [], [], 0
    for offer in [*wanted, *suspects]:
        build = offer.build
        if is_held_back(records.failure(build)) and not options.rescan:
            waiting += 1
        elif offer.urls or Artifacts.of(options.workspace, build).exist:
            reachable.append(offer)
        elif not records.current(build) and not build.withdrawn:
            out_of_reach.append(build)
    queue = in_order(reachable, selected.builds(), records)
    return Plan(queue, len(recorded) - len(suspects), out_of_reach, waiting)


def split_by_need(
    options: Options, selected: Selected, records: Records
) -> tuple[list[Offer], list[Offer]]:
    """This run's builds that need a scan, and those whose record will do."""
    wanted, recorded = [], []
    for offer in _in_scope(options, selected):
        if needs_scan(offer.build, records, options):
            wanted.append(offer)
        elif records.current(offer.build):
            recorded.append(offer)
    return wanted, recorded


def needs_scan(build: Build, records: Records, options: Options) -> bool:
    if isinstance(records.problem(build), NewerFormatError):
        return False
    record = records.current(build)
    return options.rescan or not record or record.strength < engine_strength(options.engine)


def _in_scope(options: Options, selected: Selected) -> list[Offer]:
    """Without a source to ask, a build can still be finished from what is in the cache."""
    answered = {offer.build.source for offer in selected.offers}
    unoffered = [
        Offer(build, ())
        for build in selected.builds()
        if build.source not in answered and not build.cpu_only
        if not options.sources or build.source in options.sources
    ]
    return [offer for offer in selected.offers + unoffered if _in_shard(offer.build, options.shard)]


def _in_shard(build: Build, shard: tuple[int, int]) -> bool:
    """By a hash, which no other build can change, of what builds that share libraries share."""
    number, shards = shard
    if shards == 1:
        return True
    toolkit = listed_sibling_key(build).toolkit.exact_name
    together = f"{build.source} {build.platform} {build.release} {toolkit}"
    return int(short_digest(together), 16) % shards == number - 1
