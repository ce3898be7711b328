"""Times whole processes."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

ARCHMATRIX = (sys.executable, "-m", "archmatrix")


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    """Of the largest single process."""


def timed(command: Sequence[str | os.PathLike[str]]) -> Timing:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = process.stderr.read() if process.stderr else b""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.decode()[-2000:]}")
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Timing(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)


def median(timings: Sequence[Timing]) -> Timing:
    seconds, cpu_seconds, peaks = zip(*timings, strict=True)
    return Timing(statistics.median(seconds), statistics.median(cpu_seconds), max(peaks))
