"""The processes that work on archives on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Protocol

from archmatrix.runner.job import Job, Outcome, Work

_DIED = "the worker died while scanning it (out of memory?)"
_REPORT_EVERY_SECONDS = 0.25
_INTERRUPTS = {signal.SIGINT, signal.SIGTERM}


class Pool(Protocol):
    @property
    def size(self) -> int: ...

    def submit(self, job: Job) -> None: ...

    def wait(self, seconds: float) -> list[Outcome]:
        """Wait for a job to end, and return all that have."""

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
                message = Outcome(key=key, failure=_DIED, crashed=True)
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
    """Hold back Ctrl-C, so that it cannot reach a new process before that has its handlers."""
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
    """End this worker when the run ends, or it would write into the cache under the next run."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
