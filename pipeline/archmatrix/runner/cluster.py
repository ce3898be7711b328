"""A pool of workers on a Dask cluster."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from archmatrix.common.errors import ArchmatrixError, UsageError
from archmatrix.common.progress import say
from archmatrix.runner.job import Job, Outcome, Work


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
