"""Which archives a run takes, and in what order. Planning sends no request and writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

from packaging.version import Version

from archmatrix.common.clock import today
from archmatrix.common.files import short_digest
from archmatrix.model.builds import Build
from archmatrix.model.records import ScanFailure, engine_strength
from archmatrix.model.rows import SiblingKey, sibling_key_of
from archmatrix.model.versions import numbers, version_order
from archmatrix.profiles.built_with import describe
from archmatrix.profiles.packages import is_scanned_first, profile_of
from archmatrix.runner.job import Artifacts, Job, Outcome
from archmatrix.runner.options import Options
from archmatrix.runner.state import Run
from archmatrix.sources.http.locations import is_local
from archmatrix.sources.kinds import metadata_of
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


def make_plan(run: Run, suspects: Sequence[Offer] = ()) -> Plan:
    """Choose and order the archives to scan. `suspects` have a record that may be outdated."""
    options, records = run.options, run.data.records
    wanted, recorded = split_by_need(run)
    reachable, out_of_reach, waiting = [], [], 0
    for offer in [*wanted, *suspects]:
        build = offer.build
        if is_held_back(records.failure(build)) and not options.rescan:
            waiting += 1
        elif offer.urls or Artifacts.of(options.workspace, build).exist:
            reachable.append(offer)
        elif not records.current(build) and not build.withdrawn:
            out_of_reach.append(build)
    queue = in_order(reachable, run.data.builds(), records)
    return Plan(queue, len(recorded) - len(suspects), out_of_reach, waiting)


def split_by_need(run: Run) -> tuple[list[Offer], list[Offer]]:
    """Split this run's builds into those that need a scan and those whose record will do."""
    options, records = run.options, run.data.records
    wanted, recorded = [], []
    for offer in _in_scope(run):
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


def _in_scope(run: Run) -> list[Offer]:
    """Return this run's builds. Those of a silent source may still be finished from the cache."""
    options = run.options
    answered = {offer.build.source for offer in run.offers}
    unoffered = [
        Offer(build, ())
        for build in run.data.builds()
        if build.source not in answered and not build.cpu_only
        if not options.sources or build.source in options.sources
    ]
    return [offer for offer in run.offers + unoffered if _in_shard(offer.build, options.shard)]


def _in_shard(build: Build, shard: tuple[int, int]) -> bool:
    """Tell whether a build is this shard's. Builds that share libraries get the same shard."""
    number, shards = shard
    if shards == 1:
        return True
    toolkit = listed_sibling_key(build).toolkit.exact_name
    together = f"{build.source} {build.platform} {build.release} {toolkit}"
    return int(short_digest(together), 16) % shards == number - 1


class _Delay(NamedTuple):
    """The reasons for a build to wait, the strongest first."""

    failed_before: bool
    has_a_record: bool
    is_withdrawn: bool
    gives_no_list: bool
    """The small half of a split conda package has its list, and so comes before any large one."""
    is_of_the_ecosystem: bool
    is_history: bool
    """In the ecosystem, every package gets one build of its newest release before any other."""
    release_has_a_row: bool


def in_order(offers: Iterable[Offer], selected: Iterable[Build], records: Records) -> list[Offer]:
    """Sort builds so that those with the least reason to wait come first. Equals take turns."""
    waiting = sorted(offers, key=lambda offer: _newness(offer.build), reverse=True)
    with_a_row = _measured_families(selected, records) if waiting else set()
    rows_by_source = Counter(family.source for family in with_a_row)
    newest_with_a_row: dict[tuple[str, str, str], Version] = {}
    for family in sorted(with_a_row, key=lambda family: version_order(family.version)):
        newest_with_a_row[family.source, family.platform, family.name] = version_order(
            family.version
        )
    by_delay: dict[_Delay, list[Offer]] = defaultdict(list)
    for offer in waiting:
        build, family = offer.build, listed_sibling_key(offer.build)
        package, version = (build.source, build.platform, build.name), version_order(build.version)
        is_superseded = package in newest_with_a_row and newest_with_a_row[package] >= version
        delay = _Delay(
            failed_before=bool(records.failure(build)),
            has_a_record=bool(records.current(build)),
            is_withdrawn=bool(build.withdrawn),
            gives_no_list=not (build.code_in and states_its_list(build)) or family in with_a_row,
            is_of_the_ecosystem=not is_scanned_first(build.name),
            is_history=is_superseded and not is_scanned_first(build.name),
            release_has_a_row=family in with_a_row,
        )
        by_delay[delay].append(offer)
        if not delay.failed_before:
            with_a_row.add(family)  # it will have one, once this build has had its turn
            if not is_superseded:
                newest_with_a_row[package] = version
    return [
        offer for delay in sorted(by_delay) for offer in _in_turn(by_delay[delay], rows_by_source)
    ]


def _newness(build: Build) -> tuple[object, ...]:
    toolkit = listed_sibling_key(build).toolkit
    return (
        version_order(build.release),
        toolkit.is_cuda,
        toolkit.oldest,
        numbers(build.python),
        build.key,
    )


def _measured_families(builds: Iterable[Build], records: Records) -> set[SiblingKey]:
    measured = {key for key, record in records.records.items() if not record.is_imported}
    return {listed_sibling_key(build) for build in builds if build.key in measured}


def _in_turn(offers: list[Offer], rows_by_source: Counter[str]) -> list[Offer]:
    """Interleave the sources, and outside PyTorch the packages, whose versions do not compare."""
    queues = defaultdict(list)
    for offer in offers:
        build = offer.build
        queues[build.source, "" if is_scanned_first(build.name) else build.name].append(offer)
    fewest_rows_first = sorted(queues, key=lambda queue: (rows_by_source[queue[0]], queue))
    rounds = zip_longest(*(queues[each] for each in fewest_rows_first))
    return [offer for one_each in rounds for offer in one_each if offer]


_LONGEST_WAIT_DAYS = 30


def failure_of(job: Job, outcome: Outcome, earlier: ScanFailure | None) -> ScanFailure:
    """Return the failure to store. A file that is bad again waits as long as it has been bad."""
    now = today()
    is_repeat = earlier is not None and earlier.unanswered == outcome.unanswered
    since = _day(earlier.since if earlier and is_repeat else "") or now
    was_downloaded = job.offer.urls and not is_local(job.offer.urls[0]) and outcome.received
    wait = min((now - since).days, _LONGEST_WAIT_DAYS)
    must_wait = was_downloaded and wait > 0 and not outcome.unanswered
    retry_on = date.fromordinal(now.toordinal() + wait).isoformat() if must_wait else ""
    return ScanFailure(
        job.build.bare, outcome.failure, since.isoformat(), outcome.unanswered, retry_on
    )


def is_held_back(failure: ScanFailure | None) -> bool:
    return failure is not None and failure.retry_on > today().isoformat()


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None


@cache
def listed_sibling_key(build: Build) -> SiblingKey:
    """Return the key of its siblings by the index alone, which a scan does not change."""
    return sibling_key_of(build, describe(metadata_of(build)).toolkit)


def states_its_list(build: Build) -> bool:
    """Tell whether a build has a file that lists the architectures that it is built for."""
    profile = profile_of(build.name)
    is_new_enough = version_order(build.release) >= version_order(profile.arch_flags_from)
    return bool(profile.arch_flags_in) and is_new_enough
