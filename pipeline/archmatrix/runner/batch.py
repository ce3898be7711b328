"""Runs one step over the selected archives: in order, within the budget, saving as it goes."""

import shutil
from collections import deque
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, field

from archmatrix.common.text import format_size
from archmatrix.measure.package import engine_named
from archmatrix.model.builds import Build
from archmatrix.model.records import ScanFailure, engine_strength
from archmatrix.model.rows import SiblingKey
from archmatrix.runner.budget import BudgetedQueue
from archmatrix.runner.cluster import ClusterLostError, ClusterPool
from archmatrix.runner.failures import failure_of
from archmatrix.runner.job import Artifacts, Job, Outcome, Step, Work
from archmatrix.runner.known import KnownLibraries
from archmatrix.runner.loop import run_jobs
from archmatrix.runner.options import Options
from archmatrix.runner.plan import Plan, needs_scan
from archmatrix.runner.pools import LocalPool, Pool
from archmatrix.runner.progress import Progress, warn
from archmatrix.runner.replaced import Replacements
from archmatrix.runner.selected import Selected, listed_sibling_key
from archmatrix.sources.http.locations import Location
from archmatrix.sources.http.outages import Outages
from archmatrix.sources.source import Offer
from archmatrix.store.records import Records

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
