"""Runs uv, which is only ever asked what it would install."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from uv import find_uv_bin

from archmatrix.common.programs import run_program
from archmatrix.sources.http.locations import without_credentials

_PROGRAM = find_uv_bin()  # once, as it is not safe in threads
_SECONDS = 300
_LONGEST_COMPLAINT = 300
# The others would change its answer unseen. `settings.py` reads those that name indexes.
_HARMLESS_VARIABLES = (
    "UV_CACHE_DIR",
    "UV_HTTP_TIMEOUT",
    "UV_NATIVE_TLS",
    "UV_NO_CACHE",
    "UV_SYSTEM_CERTS",
)


class UvAnswer(NamedTuple):
    pylock: str | None
    """None if it failed."""
    log: str

    @property
    def complaint(self) -> str:
        lines = (line for line in self.log.splitlines() if not line.startswith(("DEBUG", "WARN")))
        error = " ".join(lines).rpartition("error:")[2].partition("hint:")[0]
        return without_credentials(" ".join(error.split())) or "it took too long"

    @property
    def short_complaint(self) -> str:
        return self.complaint[:_LONGEST_COMPLAINT]


def ask_uv(arguments: Sequence[str], variables: Mapping[str, str] | None = None) -> UvAnswer:
    command = [_PROGRAM, *arguments, "--format", "pylock.toml", "--color", "never"]
    command += ["--no-config", "--no-python-downloads"]
    hidden = {name for name in os.environ if name.startswith("UV_")} - set(_HARMLESS_VARIABLES)
    ran = run_program(command, _SECONDS, without=hidden, variables=variables)
    return UvAnswer(ran.output if ran.status == 0 else None, ran.errors)
