"""Runs one step over the selected archives: in order, within the budget, saving as it goes."""

import shutil
from collections import defaultdict, deque
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

from archmatrix.common.errors import SourceError
from archmatrix.common.progress import Progress, warn
from archmatrix.common.text import format_size
from archmatrix.measure.package import engine_named
from archmatrix.model.builds import Build
from archmatrix.model.libraries import Library
from archmatrix.model.records import Record, ScanFailure, engine_strength
from archmatrix.model.rows import SiblingKey
from archmatrix.scanner.cluster import ClusterLostError, ClusterPool
from archmatrix.scanner.job import Artifacts, Job, Outcome, Step, Work
from archmatrix.scanner.options import Options
from archmatrix.scanner.plan import Plan, failure_of, needs_scan
from archmatrix.scanner.pools import LocalPool, Pool, run_jobs
from archmatrix.scanner.replaced import Replacements
from archmatrix.scanner.selected import Selected, listed_sibling_key
from archmatrix.sources.http.client import Client, Outages
from archmatrix.sources.http.locations import Location, is_local
from archmatrix.sources.http.transfer import first_found, probe
from archmatrix.sources.source import Offer
from archmatrix.store.records import Records


class BudgetedQueue:
    """An archive reserves its whole size, and gives back what it did not need."""

    def __init__(self, plan: Plan, options: Options, selected: Selected) -> None:
        self._options, self._sources = options, selected.sources
        self._waiting = {offer.build.key: offer for offer in plan.queue}
        self._families = {
            key: listed_sibling_key(offer.build) for key, offer in self._waiting.items()
        }
        self._free = {key: offer for key, offer in self._waiting.items() if self._is_free(offer)}
        self._reserved: dict[str, int] = {}
        self._spent = 0
        self._sizes: dict[str, int | None] = {}
        self._was_refused = False

    @property
    def is_over_budget(self) -> bool:
        return self._was_refused and bool(self._waiting)

    def take(self, busy: Collection[SiblingKey] = ()) -> Offer | None:
        """The next that is not of a `busy` family. If it does not fit, the next that is free."""
        offer = self._first(self._waiting, busy)
        if offer and offer.build.key not in self._free and not self._reserve(offer):
            self._was_refused = True
            offer = self._first(self._free, busy)
        if offer:
            self._remove(offer.build.key)
        return offer

    def settle(self, key: str, received: int) -> None:
        if key in self._reserved:
            self._spent += received - self._reserved.pop(key)

    def postpone(self, source: str) -> bool:
        """Leave the rest of a source for another run. False if there is no rest."""
        rest = [key for key, offer in self._waiting.items() if offer.build.source == source]
        for key in rest:
            self._remove(key)
        return bool(rest)

    def preview(self) -> list[tuple[Offer, int | None]]:
        """What a run would take, and the bytes to download if each archive came whole."""
        taken = list(iter(self.take, None))
        with ThreadPoolExecutor(self._options.jobs) as threads:
            return list(zip(taken, threads.map(self._cost, taken), strict=True))

    def _first(self, offers: dict[str, Offer], busy: Collection[SiblingKey]) -> Offer | None:
        return next((o for key, o in offers.items() if self._families[key] not in busy), None)

    def _remove(self, key: str) -> None:
        del self._waiting[key]
        self._free.pop(key, None)

    def _reserve(self, offer: Offer) -> bool:
        limit = self._options.budget
        if limit is None:
            return True
        if self._spent >= limit:
            return False
        size = self._cost(offer)
        cost = limit if size is None else size
        if self._spent and self._spent + cost > limit:  # the first may be larger than the budget
            return False
        self._reserved[offer.build.key] = cost
        self._spent += cost
        return True

    def _is_free(self, offer: Offer) -> bool:
        artifacts = Artifacts.of(self._options.workspace, offer.build)
        return not offer.urls or is_local(offer.urls[0]) or artifacts.exist

    def _cost(self, offer: Offer) -> int | None:
        """From the index, or else from the server if it will say."""
        build = offer.build
        if self._is_free(offer):
            return 0
        if build.size is None and build.key not in self._sizes:
            self._sizes[build.key] = None
            client = Client(self._sources[build.source].location, self._options.patience)
            with closing(client), suppress(SourceError):
                size, _ = first_found(offer.urls, lambda url: probe(client, url, {}))
                self._sizes[build.key] = size
        return build.size or self._sizes[build.key]


_MOST = 400


class KnownLibraries:
    def __init__(self) -> None:
        self._circles: dict[tuple[object, ...], dict[str, Library]] = defaultdict(dict)

    def learn(self, record: Record) -> None:
        libraries = {library.sha256: library for library in record.contents.libraries}
        for circle in _circles_of(record.build):
            self._circles[circle].update(libraries)

    def for_build(self, build: Build) -> dict[str, Library]:
        """By sha256: all of its own family's, and up to a bound those of ever wider circles."""
        family, *wider = (self._circles[circle] for circle in _circles_of(build))
        known = dict(family)
        for libraries in wider:
            for sha256 in reversed(libraries):
                if len(known) >= _MOST:
                    return known
                known[sha256] = libraries[sha256]
        return known


def _circles_of(build: Build) -> list[tuple[object, ...]]:
    toolkit = listed_sibling_key(build).toolkit
    release = build.platform, build.name, build.release
    return [(*release, toolkit), release, (build.platform, toolkit), ()]


_DONE = {"download": "downloaded", "extract": "extracted", "inspect": "scanned", "table": "scanned"}


@dataclass
class Tally:
    done: list[Build] = field(default_factory=list)
    failed: list[ScanFailure] = field(default_factory=list)
    reused: int = 0
    pending: int = 0
    waiting: int = 0
    received: int = 0
    over_budget: bool = False

    def after(self, earlier: "Tally") -> "Tally":
        """Of two rounds of one run. The second counts what the first scanned as reused."""
        failed = {each.build.key: each for each in (*earlier.failed, *self.failed)}
        return replace(
            self,
            done=[*earlier.done, *self.done],
            failed=list(failed.values()),
            reused=max(self.reused - len(earlier.done), 0),
            received=self.received + earlier.received,
        )


class Batch:
    def __init__(
        self,
        step: Step,
        plan: Plan,
        options: Options,
        selected: Selected,
        records: Records,
        replacements: Replacements,
    ) -> None:
        self._step, self._plan, self._options = step, plan, options
        self._selected, self._records, self._replacements = selected, records, replacements
        self._queue = BudgetedQueue(plan, options, selected)
        self._known = KnownLibraries()
        self._resumable: deque[Job] = deque()
        self._outages = Outages()
        self._measured: set[SiblingKey] = set()
        self.tally = Tally(reused=plan.reused, pending=plan.pending, waiting=plan.waiting)

    def run(self, work: Work) -> Tally:
        """`work` is what a worker does with one job."""
        self._clear_cache()
        if self._plan.queue:
            engine_named(self._options.engine)  # fails early if cuobjdump is missing
            strength = engine_strength(self._options.engine)
            for record in self._records.records.values():
                if record.strength == strength and not self._options.rescan:
                    self._known.learn(record)
            with (
                closing(Progress(len(self._plan.queue))) as progress,
                closing(self._pool(work, progress)) as pool,
            ):
                try:
                    run_jobs(self, pool, progress, self._options.deadline)
                except ClusterLostError as error:
                    self._fault(str(error))
        self.tally.over_budget = self._queue.is_over_budget
        self._replacements.save_validators()
        return self.tally

    def _pool(self, work: Work, progress: Progress) -> Pool:
        if self._options.scheduler and self._step == "table":
            return ClusterPool(work, self._options.scheduler, progress.received)
        return LocalPool(work, self._options.jobs, progress.received)

    def _fault(self, message: str) -> None:
        self._selected.faults.append(message)
        warn(message)

    def take(self, running: Collection[Job]) -> Job | None:
        # The first of a release's Python builds goes alone: the others then know its libraries.
        busy = {listed_sibling_key(job.build) for job in running} - self._measured
        offer = self._queue.take(() if self._options.rescan else busy)
        return self._job(offer) if offer else None

    def _job(self, offer: Offer) -> Job:
        options, build = self._options, offer.build
        source = self._selected.sources.get(build.source)
        artifacts = Artifacts.of(options.workspace, build)
        leans_on_earlier_measurements = artifacts.parts.exists() or artifacts.extracted.exists()
        if options.rescan and offer.urls and leans_on_earlier_measurements:
            artifacts.discard()
        failure = self._records.failure(build)
        was_faulty = failure and not failure.unanswered
        return Job(
            self._step,
            offer,
            artifacts,
            source.location if source else Location(""),
            options.patience,
            options.engine,
            self._known.for_build(build),
            # Only the whole file shows that a cache is not still serving the one before.
            in_parts=not (was_faulty or self._is_rehashed(build)),
        )

    def _is_rehashed(self, build: Build) -> bool:
        earlier = self._records.records.get(build.key)
        return earlier is not None and not earlier.build.is_same_file(build)

    def finish(self, job: Job, outcome: Outcome) -> str:
        build, tally = job.build, self.tally
        self._queue.settle(build.key, outcome.received)
        tally.received += outcome.received
        tally.pending -= 1
        self._watch_source(build, outcome)
        if outcome.failure:
            tally.failed.append(failure_of(job, outcome, self._records.failure(build)))
            self._records.save_failure(tally.failed[-1])
            if not outcome.unanswered:
                self._replacements.download_was_bad(build)
            # Half a download can be resumed, but a bad day must not fill the disk with them.
            self._resumable.append(job)
            if len(self._resumable) > self._options.jobs:
                self._resumable.popleft().artifacts.discard()
            return f"warning: failed {build.filename} ({build.source}): {outcome.failure}"
        self._measured.add(listed_sibling_key(build))
        if outcome.validators and not build.hashes:
            self._replacements.remember(build.key, outcome.validators)
        if outcome.record:
            self._records.save(self._replacements.settled(outcome.record))
            job.artifacts.discard()
            if not self._options.rescan:
                self._known.learn(outcome.record)
        tally.done.append(build)
        fetched = f", {format_size(outcome.received)} fetched" if outcome.received else ""
        return f"{_DONE[self._step]} {build.filename} ({build.source}{fetched})"

    def _watch_source(self, build: Build, outcome: Outcome) -> None:
        """An index can answer while its files do not come, or come with wrong hashes."""
        source = build.source
        if outcome.unanswered or (outcome.failure and self._is_rehashed(build)):
            self._outages.failed(source, outcome.failure)
        else:
            self._outages.answered(source)
        if (reason := self._outages.why_out(source)) and self._queue.postpone(source):
            self._fault(f"{source}: its files do not come ({reason}); the rest stay pending")

    def _clear_cache(self) -> None:
        """Remove the files of builds that have their record, or that the index has replaced."""
        options = self._options
        folders = set((options.workspace.cache / "archives").glob("*"))
        if not folders:
            return
        unfinished = [b for b in self._selected.builds() if needs_scan(b, self._records, options)]
        unfinished += [offer.build for offer in self._plan.queue]
        for folder in folders - {Artifacts.of(options.workspace, b).folder for b in unfinished}:
            shutil.rmtree(folder, ignore_errors=True)
