"""The workers that archives are given to: processes on this machine, or a Dask cluster."""

import logging
import multiprocessing
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Protocol

from archmatrix.common.cores import become_a_worker
from archmatrix.common.errors import ArchmatrixError, UsageError
from archmatrix.common.progress import say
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
    become_a_worker()
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)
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


class ClusterLostError(ArchmatrixError):
    def __init__(self) -> None:
        super().__init__("the Dask scheduler was lost; the rest stay pending")


def _work_elsewhere(work: Work, job: Job) -> Outcome:
    """Do a job on a machine that does not share our disk."""
    with tempfile.TemporaryDirectory(prefix="archmatrix-") as folder:
        artifacts = replace(job.artifacts, folder=Path(folder, "job"))
        return work(replace(job, artifacts=artifacts), None)


class ClusterPool:
    def __init__(self, work: Work, address: str, on_bytes: Callable[[int], None]) -> None:
        try:
            import distributed
        except ImportError as error:
            raise UsageError(
                "--scheduler needs Dask; install archmatrix's `cluster` extra"
            ) from error
        self._dask: Any = distributed
        # Dask logs whole tracebacks, and gives its client's logger a level of its own.
        for name in "distributed", "distributed.client":
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            self._client = self._dask.Client(address, timeout=15)
        except (OSError, ValueError) as error:
            raise UsageError(
                "no Dask scheduler answers at the address given to --scheduler"
            ) from error
        self._work, self._on_bytes = work, on_bytes
        self._running: dict[Any, str] = {}
        if not self._client.nthreads():
            say("waiting for a worker to join the cluster")

    @property
    def size(self) -> int:
        with self._connected():
            return max(sum(self._client.nthreads().values()), 1)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if self._client.status != "running":
            raise ClusterLostError
        try:
            yield
        except (OSError, self._dask.client.ClosedClientError) as error:
            raise ClusterLostError from error

    def submit(self, job: Job) -> None:
        with self._connected():
            future = self._client.submit(_work_elsewhere, self._work, job, pure=False)
            self._running[future] = job.build.key

    def wait(self, seconds: float) -> list[Outcome]:
        # The scheduler itself gives the job of a lost worker to another.
        with self._connected(), suppress(TimeoutError, CancelledError):
            self._dask.wait(list(self._running), seconds, return_when="FIRST_COMPLETED")
        if any(future.cancelled() for future in self._running):
            raise ClusterLostError
        outcomes = []
        for future in [future for future in self._running if future.done()]:
            try:
                outcome = future.result(timeout=30)
            except TimeoutError:  # its worker was lost with the result, so it runs again
                continue
            except Exception as error:
                outcome = Outcome(
                    key=self._running[future],
                    failure=f"the cluster lost it ({type(error).__name__})",
                )
            del self._running[future]
            self._on_bytes(outcome.received)
            outcomes.append(outcome)
        return outcomes

    def close(self) -> None:
        self._client.close()
