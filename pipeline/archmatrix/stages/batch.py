"""Runs one step over the selected archives: in order, within the budget, saving as it goes."""

import shutil
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field

from archmatrix.model.builds import Build, Failure, engine_strength
from archmatrix.model.errors import SourceError
from archmatrix.model.text import format_size
from archmatrix.sources.http import Client
from archmatrix.sources.locations import Location, is_local
from archmatrix.sources.source import Offer
from archmatrix.sources.transfer import first_found, probe
from archmatrix.stages.job import Artifacts, Job, Outcome, Step
from archmatrix.stages.measuring import as_known, engine_named
from archmatrix.stages.options import Options
from archmatrix.stages.plan import Budget, in_order, in_shard, needs_scan
from archmatrix.stages.pools import ClusterPool, LocalPool, Pool
from archmatrix.stages.progress import Progress, say
from archmatrix.stages.replaced import Replacements
from archmatrix.stages.select import Selected
from archmatrix.stages.work import discard
from archmatrix.store.records import Records

_DONE = {"download": "downloaded", "extract": "extracted", "inspect": "scanned", "table": "scanned"}


@dataclass
class Tally:
    done: list[Build] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)
    reused: int = 0
    pending: int = 0
    received: int = 0
    out_of_time: bool = False


class Batch:
    def __init__(self, step: Step, options: Options, selected: Selected, records: Records) -> None:
        self._step, self._options, self._selected, self._records = step, options, selected, records
        self._replacements = Replacements(options, selected, records)
        self._budget = Budget(options.budget, self._size_of)
        self._sizes: dict[str, int | None] = {}
        self._known: dict[str, str] = {}
        self._resumable: deque[Job] = deque()
        self.tally = Tally()
        self.queue = self._plan()

    def _plan(self) -> list[Offer]:
        options, selected = self._options, self._selected
        offers = selected.offers if self._step in ("download", "table") else []
        # Without a source to ask, a build can still be finished from what is in the cache.
        answered = {offer.build.source for offer in offers}
        offers = offers + [
            Offer(build, ())
            for build in selected.builds()
            if build.source not in answered and build.source in (options.sources or [build.source])
            if not build.cpu_only
        ]
        offers = [offer for offer in offers if in_shard(offer.build, options.shard)]
        wanted = [offer for offer in offers if needs_scan(offer.build, self._records, options)]
        keys = {offer.build.key for offer in wanted}
        recorded = [
            o for o in offers if o.build.key not in keys and o.build.key in self._records.records
        ]
        suspects = self._replacements.among([offer for offer in recorded if offer.urls])
        self.tally.reused = len(recorded) - len(suspects)
        wanted += suspects
        self.tally.pending = sum(
            1 for o in wanted if o.urls or not (self._records.current(o.build) or o.build.withdrawn)
        )
        return in_order(
            (o for o in wanted if o.urls or self._artifacts(o.build).exist), self._records
        )

    def _artifacts(self, build: Build) -> Artifacts:
        return Artifacts.of(self._options.workspace, build)

    def _is_free(self, offer: Offer) -> bool:
        return not offer.urls or is_local(offer.urls[0]) or self._artifacts(offer.build).exist

    def _size_of(self, offer: Offer) -> int | None:
        """From the index, or else from the server."""
        key = offer.build.key
        if offer.build.size is None and key not in self._sizes:
            location = self._selected.sources[offer.build.source].location
            with closing(Client(location, self._options.patience)) as client:
                try:
                    self._sizes[key] = first_found(offer.urls, lambda url: probe(client, url, {}))[
                        0
                    ]
                except SourceError:
                    self._sizes[key] = 0  # the download will say what is wrong
        return offer.build.size or self._sizes[key]

    def preview(self) -> list[tuple[Offer, int | None]]:
        """What a run would take, and the bytes to download if each archive came whole."""
        taken, exhausted = [], False
        for offer in self.queue:
            if self._is_free(offer) or not (
                exhausted := exhausted or not self._budget.admit(offer)
            ):
                taken.append(offer)
        with ThreadPoolExecutor(self._options.jobs) as threads:
            sizes = threads.map(lambda o: 0 if self._is_free(o) else self._size_of(o), taken)
            return list(zip(taken, sizes, strict=True))

    def run(self) -> Tally:
        self._clear_cache()
        if self.queue:
            options = self._options
            engine_named(options.engine)  # fails early if cuobjdump is missing
            self._learn_known()
            with closing(Progress(len(self.queue))) as progress:
                pool: Pool = (
                    ClusterPool(options.scheduler, progress.received)
                    if options.scheduler and self._step == "table"
                    else LocalPool(options.jobs, progress.received)
                )
                with closing(pool):
                    self._work_through(pool, progress)
        self._replacements.save()
        return self.tally

    def _work_through(self, pool: Pool, progress: Progress) -> None:
        running: dict[str, Job] = {}
        warm: set[tuple[str, ...]] = set()
        retried: set[str] = set()
        deadline = self._options.deadline
        while True:
            if deadline is not None and time.monotonic() >= deadline:
                self.tally.out_of_time = True
                say("the time is up; what is finished has been saved")
                return
            while len(running) < pool.size and (offer := self._next(running, warm)):
                running[offer.build.key] = self._job(offer)
                pool.submit(running[offer.build.key])
            if not running:
                return
            for outcome in pool.wait(0.5):
                job = running.pop(outcome.key)
                if outcome.crashed and outcome.key not in retried:
                    retried.add(outcome.key)
                    running[outcome.key] = job
                    pool.submit(job)
                    continue
                if not outcome.failure:
                    warm.add(job.build.family)
                self._conclude(job, outcome, progress)
            progress.tick()

    def _next(self, running: dict[str, Job], warm: set[tuple[str, ...]]) -> Offer | None:
        # The first build of a family goes alone, so that the others find its libraries measured.
        busy = {job.build.family for job in running.values()} - warm
        exhausted = False
        for position, offer in enumerate(self.queue):
            if offer.build.family in busy and not self._options.rescan:
                continue
            if self._is_free(offer) or not (
                exhausted := exhausted or not self._budget.admit(offer)
            ):
                return self.queue.pop(position)
        return None

    def _job(self, offer: Offer) -> Job:
        options, build = self._options, offer.build
        source = self._selected.sources.get(build.source)
        artifacts = self._artifacts(build)
        if (
            options.rescan
            and offer.urls
            and (artifacts.parts.exists() or artifacts.extracted.exists())
        ):
            shutil.rmtree(artifacts.folder)  # these lean on earlier measurements
        return Job(
            self._step,
            offer,
            artifacts,
            source.location if source else Location(""),
            options.patience,
            options.engine,
            self._known,
            in_parts=not self._records.failure(build),
        )

    def _learn_known(self) -> None:
        strength = engine_strength(self._options.engine)
        alike = [record for record in self._records.records.values() if record.strength == strength]
        if not self._options.rescan:
            self._known = as_known(each for record in alike for each in record.contents.libraries)

    def _conclude(self, job: Job, outcome: Outcome, progress: Progress) -> None:
        build, tally = job.build, self.tally
        self._budget.settle(build.key, outcome.received)
        tally.received += outcome.received
        tally.pending -= 1
        if outcome.failure:
            tally.failed.append(Failure(build, outcome.failure))
            self._records.save_failure(tally.failed[-1])
            progress.finished(
                f"warning: failed {build.filename} ({build.source}): {outcome.failure}"
            )
            # Half a download can be resumed, but a bad day must not fill the disk with them.
            self._resumable.append(job)
            if len(self._resumable) > self._options.jobs:
                discard(self._resumable.popleft())
            return
        if outcome.validators and not (build.sha256 or build.md5):
            self._replacements.remember(build.key, outcome.validators)
        if outcome.record:
            self._records.save(outcome.record)
            discard(job)
            if not self._options.rescan:
                self._known = self._known | as_known(outcome.record.contents.libraries)
        tally.done.append(build)
        fetched = f", {format_size(outcome.received)} fetched" if outcome.received else ""
        progress.finished(f"{_DONE[self._step]} {build.filename} ({build.source}{fetched})")

    def _clear_cache(self) -> None:
        """Remove the files of builds that have their record, or that the index has replaced."""
        folders = set((self._options.workspace.cache / "archives").glob("*"))
        if folders:
            unfinished = [
                b for b in self._selected.builds() if needs_scan(b, self._records, self._options)
            ]
            unfinished += [offer.build for offer in self.queue]
            for folder in folders - {self._artifacts(build).folder for build in unfinished}:
                shutil.rmtree(folder, ignore_errors=True)
