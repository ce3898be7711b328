"""The one loop that measures archives, for the table and for a project alike."""

import time
from collections.abc import Collection
from typing import Protocol

from archmatrix.runner.job import Job, Outcome
from archmatrix.runner.pools import Pool
from archmatrix.runner.progress import Progress, say


class JobQueue(Protocol):
    def take(self, running: Collection[Job]) -> Job | None:
        """The next job that can start beside those."""

    def finish(self, job: Job, outcome: Outcome) -> str:
        """Returns a line for the user, or an empty one if the archive is to be tried elsewhere."""


def run_jobs(
    queue: JobQueue, pool: Pool, progress: Progress, deadline: float | None = None
) -> None:
    """Until none is left, or the time is up. The job of a worker that dies gets a second try."""
    running: dict[str, Job] = {}
    retried: set[str] = set()
    while deadline is None or time.monotonic() < deadline:
        while len(running) < pool.size and (job := queue.take(running.values())):
            running[job.build.key] = job
            pool.submit(job)
        if not running:
            return
        for outcome in pool.wait(0.5):
            if outcome.crashed and outcome.key not in retried:
                retried.add(outcome.key)
                pool.submit(running[outcome.key])
            elif line := queue.finish(running.pop(outcome.key), outcome):
                progress.finished(line)
        progress.tick()
    say("the time is up; what is finished has been saved")
