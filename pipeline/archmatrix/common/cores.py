"""Spreads work over the cores of this machine."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from archmatrix.common.errors import ArchmatrixError

Item = TypeVar("Item")
Result = TypeVar("Result")
_BUILDS_WORTH_FORKING_FOR = 1000
_work: Callable[[int], Any]


def on_every_core(
    function: Callable[[Item], Result], items: Sequence[Item], builds: int
) -> Iterator[Result]:
    """Map a function over items, in order. With many `builds`, forked processes share the work.

    A fork inherits the function and the items, so only the results are copied.
    """
    if builds < _BUILDS_WORTH_FORKING_FOR or sys.platform != "linux":
        yield from map(function, items)
        return
    gc.freeze()  # or a collection in a worker would touch, and so copy, every page
    workers = ProcessPoolExecutor(
        default_jobs(),
        multiprocessing.get_context("fork"),
        initializer=_start,
        initargs=(lambda position: function(items[position]),),
    )
    try:
        yield from workers.map(_do, range(len(items)))
    except BrokenProcessPool as error:
        raise ArchmatrixError("a worker died (out of memory?); nothing stored was lost") from error
    finally:
        workers.shutdown(wait=False, cancel_futures=True)
        gc.unfreeze()


def _start(work: Callable[[int], Any]) -> None:
    global _work
    _work = work
    become_a_worker()


def _do(position: int) -> Any:
    return _work(position)


def become_a_worker() -> None:
    """Leave Ctrl-C to the parent, and end when it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this worker when the run ends, or it would write into the cache under the next run."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def default_jobs() -> int:
    """Return the number of archives to handle at a time: one for each core, from 2 to 8."""
    return max(2, min(os.cpu_count() or 2, 8))
