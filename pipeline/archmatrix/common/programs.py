"""Runs other programs without a shell, and never waits for one longer than it was told to."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple


class Ran(NamedTuple):
    status: int | None
    """None if it had to be stopped."""
    output: str
    errors: str


def run_program(
    command: Sequence[str],
    seconds: float,
    *,
    without: Collection[str] = (),
    variables: Mapping[str, str] | None = None,
    give_up: threading.Event | None = None,
) -> Ran:
    """Run a program. `without` names environment variables that it must not see."""
    environment = {name: value for name, value in os.environ.items() if name not in without}
    environment.update(variables or {})
    # Files, not pipes, which a grandchild or a process stuck in the driver would hold open.
    # An empty folder, so that a child Python imports nothing from ours.
    with (
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as errors,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
    ):
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                env=environment,
                cwd=folder,
                start_new_session=True,
            )
        except OSError as error:
            return Ran(127, "", error.strerror or "cannot be started")
        try:
            status = _wait(process, seconds, give_up or threading.Event())
        finally:
            if process.poll() is None:
                _stop(process)
        output.seek(0)
        errors.seek(0)
        return Ran(
            status, output.read().decode(errors="replace"), errors.read().decode(errors="replace")
        )


def _wait(process: subprocess.Popen[bytes], seconds: float, give_up: threading.Event) -> int | None:
    deadline = time.monotonic() + seconds
    while not give_up.is_set() and time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(0.05)
    return None


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError, subprocess.TimeoutExpired):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait(1)
