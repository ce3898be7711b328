"""The one loop that runs jobs, for the table and for a project alike, and its local workers."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Protocol

from archmatrix.common.progress import Progress, say
from archmatrix.scanner.job import Job, Outcome, Work

_DIED = "the worker died while scanning it (out of memory?)"
_REPORT_EVERY_SECONDS = 0.25
_INTERRUPTS = {signal.SIGINT, signal.SIGTERM}


class Pool(Protocol):
    @property
    def size(self) -> int: ...

    def submit(self, job: Job) -> None: ...

    def wait(self, seconds: float) -> list[Outcome]:
        """The jobs that have ended, as soon as there is one."""

    def close(self) -> None:
        """Stop at once, abandoning what still runs."""


class LocalPool:
    """A process for each job. Unlike in a ProcessPoolExecutor, one can die alone."""

    def __init__(self, work: Work, size: int, on_bytes: Callable[[int], None]) -> None:
        self._work, self.size, self._on_bytes = work, size, on_bytes
        self._running: dict[Any, tuple[BaseProcess, str]] = {}
        # Forking takes milliseconds where starting Python anew takes half a second.
        self._context: Any = multiprocessing.get_context(
            "fork" if sys.platform == "linux" else "spawn"
        )

    def submit(self, job: Job) -> None:
        ours, theirs = self._context.Pipe(duplex=False)
        process = self._context.Process(target=_serve, args=(self._work, job, theirs), daemon=True)
        with _interrupts_held():
            process.start()
            self._running[ours] = process, job.build.key
        theirs.close()

    def wait(self, seconds: float) -> list[Outcome]:
        outcomes = []
        pipe: Any
        for pipe in wait(list(self._running), seconds):
            process, key = self._running[pipe]
            try:
                message = pipe.recv()
            except (EOFError, OSError):
                message = Outcome(key, failure=_DIED, crashed=True)
            if isinstance(message, int):
                self._on_bytes(message)
                continue
            outcomes.append(message)
            del self._running[pipe]
            pipe.close()
            process.join()
        return outcomes

    def close(self) -> None:
        for process, _ in self._running.values():
            process.kill()
            process.join()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A new process inherits this, so Ctrl-C cannot reach it before it has its own handlers."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(work: Work, job: Job, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    unreported, reported_at = 0, time.monotonic()

    def on_bytes(size: int) -> None:
        nonlocal unreported, reported_at
        unreported += size
        if time.monotonic() - reported_at > _REPORT_EVERY_SECONDS:
            pipe.send(unreported)
            unreported, reported_at = 0, time.monotonic()

    outcome = work(job, on_bytes)
    with suppress(BrokenPipeError):
        if unreported:
            pipe.send(unreported)
        pipe.send(outcome)


def _exit_with_parent() -> None:
    """An orphan would go on writing into the cache, under the feet of the next run."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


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
