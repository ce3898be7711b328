"""Takes the selected archives through their stages, in order and within the budget."""

import shutil
import time
from collections import defaultdict, deque
from collections.abc import Collection
from contextlib import closing
from functools import partial

from archmatrix.common.progress import Progress, say, warn
from archmatrix.common.text import count, format_size
from archmatrix.measure.analysis.describe import describe_package, difference_from_declared
from archmatrix.measure.package import engine_named
from archmatrix.model.builds import Build
from archmatrix.model.libraries import Library
from archmatrix.model.records import Record, engine_strength
from archmatrix.model.rows import SiblingKey
from archmatrix.runner.budget import BudgetedQueue
from archmatrix.runner.job import Artifacts, Job, Outcome, Stages, Work, run_job
from archmatrix.runner.lists import USUAL_BYTES, ListReader, lists_to_read
from archmatrix.runner.order import (
    Plan,
    failure_of,
    listed_sibling_key,
    make_plan,
    needs_scan,
    split_by_need,
)
from archmatrix.runner.replaced import Replacements
from archmatrix.runner.state import Run, Tally
from archmatrix.runner.workers import ClusterLostError, ClusterPool, LocalPool, Pool
from archmatrix.sources.http.client import Outages
from archmatrix.sources.http.locations import Location, is_local
from archmatrix.sources.source import Offer

_MOST_KNOWN = 400


class KnownLibraries:
    """The libraries that have been measured, so that another archive need not read them again."""

    def __init__(self) -> None:
        self._groups: dict[tuple[object, ...], dict[str, Library]] = defaultdict(dict)

    def learn(self, record: Record) -> None:
        libraries = {library.sha256: library for library in record.contents.libraries}
        for group in _groups_of(record.build):
            self._groups[group].update(libraries)

    def for_build(self, build: Build) -> dict[str, Library]:
        """Return, by sha256, all of its siblings' libraries, and some of less related builds."""
        family, *wider = (self._groups[group] for group in _groups_of(build))
        known = dict(family)
        for libraries in wider:
            for sha256 in reversed(libraries):
                if len(known) >= _MOST_KNOWN:
                    return known
                known[sha256] = libraries[sha256]
        return known


def _groups_of(build: Build) -> list[tuple[object, ...]]:
    toolkit = listed_sibling_key(build).toolkit
    release = build.platform, build.name, build.release
    return [(*release, toolkit), release, (build.platform, toolkit), ()]


def for_each_archive(run: Run, stages: Stages, done: str, *, lists_first: bool = False) -> None:
    """Give each archive that needs a scan to a worker. `done` is the word for the log.

    With `lists_first`, a run that cannot scan them all begins with the lists that builds state.
    """
    options, replacements = run.options, Replacements(run)
    wanted, recorded = split_by_need(run)
    plan = make_plan(run, suspects=replacements.among(recorded))
    replacements.check_lists(wanted)
    queue = BudgetedQueue(plan, run)
    lists = lists_to_read(run, plan.queue) if lists_first and options.budget != 0 else []
    if lists and options.deadline is None and queue.all_fits():
        lists = []
    if options.dry_run:
        number = (
            len(lists) if options.budget is None else min(len(lists), options.budget // USUAL_BYTES)
        )
        run.tally = Tally(pending=plan.pending, lists=number, received=number * USUAL_BYTES)
        queue.spend(run.tally)
        run.planned = queue.preview()
        return
    _forecast(plan, lists, options.budget)
    tally = ListReader(run, lists).read_all() if lists else Tally()
    queue.spend(tally)
    tally.reused, tally.pending, tally.waiting = plan.reused, plan.pending, plan.waiting
    _Batch(plan, run, queue, replacements, tally).work_through(partial(run_job, stages), done)
    run.tally = tally.after(run.tally) if run.tally else tally


def _forecast(plan: Plan, lists: list[Offer], budget: int | None) -> None:
    remote = [offer.build for offer in plan.queue if offer.urls and not is_local(offer.urls[0])]
    if not remote:
        return
    size = format_size(sum(build.size or 0 for build in remote))
    amount = f", {size}" if all(build.size for build in remote) else ""
    first = f"the lists of {count(len(lists), 'build')}, and then " if lists else ""
    within = "" if budget is None else f", as far as {format_size(budget)} goes"
    say(f"to fetch: {first}{count(len(remote), 'archive')}{amount}{within}")


class _Batch:
    def __init__(
        self, plan: Plan, run: Run, queue: BudgetedQueue, replacements: Replacements, tally: Tally
    ) -> None:
        self._plan, self._run, self._replacements = plan, run, replacements
        self._options, self._records = run.options, run.data.records
        self._queue, self.tally = queue, tally
        self._known = KnownLibraries()
        self._resumable: deque[Job] = deque()
        self._outages = Outages()
        self._measured: set[SiblingKey] = set()

    def work_through(self, work: Work, done: str) -> None:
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
                    self._keep_busy(pool, progress, done)
                except ClusterLostError as error:
                    self._run.fault(str(error))
        self.tally.over_budget = self._queue.is_over_budget
        self.tally.bytes_left = self._queue.bytes_waiting
        self._replacements.save_validators()

    def _pool(self, work: Work, progress: Progress) -> Pool:
        if self._options.scheduler:
            return ClusterPool(work, self._options.scheduler, progress.received)
        return LocalPool(work, self._options.jobs, progress.received)

    def _keep_busy(self, pool: Pool, progress: Progress, done: str) -> None:
        """Run jobs until none is left or the time is up. That of a dead worker is tried twice."""
        running: dict[str, Job] = {}
        retried: set[str] = set()
        deadline = self._options.deadline
        while deadline is None or time.monotonic() < deadline:
            while len(running) < pool.size and (job := self._take(running.values())):
                running[job.build.key] = job
                pool.submit(job)
            if not running:
                return
            for outcome in pool.wait(0.5):
                if outcome.crashed and outcome.key not in retried:
                    retried.add(outcome.key)
                    pool.submit(running[outcome.key])
                else:
                    progress.finished(self._finish(running.pop(outcome.key), outcome, done))
            progress.tick()
        say("the time is up; what is finished has been saved")

    def _take(self, running: Collection[Job]) -> Job | None:
        # The first of a release's Python builds goes alone: the others then know its libraries.
        busy = {listed_sibling_key(job.build) for job in running} - self._measured
        offer = self._queue.take(() if self._options.rescan else busy)
        return self._job(offer) if offer else None

    def _job(self, offer: Offer) -> Job:
        options, build = self._options, offer.build
        source = self._run.sources.get(build.source)
        artifacts = Artifacts.of(options.workspace, build)
        leans_on_earlier_measurements = artifacts.parts.exists() or artifacts.extracted.exists()
        if options.rescan and offer.urls and leans_on_earlier_measurements:
            artifacts.discard()
        failure = self._records.failure(build)
        was_faulty = failure and not failure.unanswered
        return Job(
            offer,
            artifacts,
            location=source.location if source else Location(""),
            timeouts=options.timeouts,
            engine=options.engine,
            known=self._known.for_build(build),
            # Only the whole file shows that a cache is not still serving the one before.
            in_parts=not (was_faulty or self._is_rehashed(build)),
        )

    def _is_rehashed(self, build: Build) -> bool:
        earlier = self._records.records.get(build.key)
        return earlier is not None and not earlier.build.is_same_file(build)

    def _finish(self, job: Job, outcome: Outcome, done: str) -> str:
        build, tally = job.build, self.tally
        self._queue.settle(build.key, outcome.received, is_done=not outcome.failure)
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
            self._hold_to_its_list(outcome.record)
            self._records.save(self._replacements.settled(outcome.record))
            job.artifacts.discard()
            if not self._options.rescan:
                self._known.learn(outcome.record)
        tally.done.append(build)
        fetched = f", {format_size(outcome.received)} fetched" if outcome.received else ""
        return f"{done} {build.filename} ({build.source}{fetched})"

    def _hold_to_its_list(self, record: Record) -> None:
        if record.arch_flags and not record.build.code_in:
            code = describe_package(record.contents.metadata, record.contents.libraries).code
            if difference := difference_from_declared(code):
                warn(f"{record.build.filename} {difference}; the table goes by the scan")

    def _watch_source(self, build: Build, outcome: Outcome) -> None:
        """Give up a source whose files do not come, or come with wrong hashes."""
        source = build.source
        if outcome.unanswered or (outcome.failure and self._is_rehashed(build)):
            self._outages.failed(source, outcome.failure)
        else:
            self._outages.answered(source)
        if (reason := self._outages.why_out(source)) and self._queue.postpone(source):
            self._run.fault(f"{source}: its files do not come ({reason}); the rest stay pending")

    def _clear_cache(self) -> None:
        """Remove the files of builds that have their record, or that the index has replaced."""
        options = self._options
        folders = set((options.workspace.cache / "archives").glob("*"))
        if not folders:
            return
        unfinished = [b for b in self._run.data.builds() if needs_scan(b, self._records, options)]
        unfinished += [offer.build for offer in self._plan.queue]
        for folder in folders - {Artifacts.of(options.workspace, b).folder for b in unfinished}:
            shutil.rmtree(folder, ignore_errors=True)
