"""Which Python a project is checked for."""

import sys
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode
from archmatrix.model.projects import InstallTarget, PinnedEnvironment, Project
from archmatrix.model.pythons import RELEASED_PYTHONS, parse_python, python_fits, python_title


def target_for(
    project: Project, asked: InstallTarget, folder: Path
) -> tuple[InstallTarget, list[PinnedEnvironment]]:
    """The Python that was asked for or is stated, or else the first for which the lock works."""

    def is_allowed(python: str) -> bool:
        return python_fits((), "", project.requires_python, python)

    if asked.python and not is_allowed(asked.python):
        wanted = python_title(asked.python)
        raise UsageError(f"it requires Python {project.requires_python}, and not {wanted}")
    running = f"py{sys.version_info.major}{sys.version_info.minor}"
    stated = [asked.python, project.python, _pinned_beside(folder)]
    pythons = [each for each in stated if each and is_allowed(each)][:1]
    pythons = pythons or list(filter(is_allowed, (running, *RELEASED_PYTHONS))) or [running]
    tried = []
    for python in dict.fromkeys(pythons):
        target = replace(asked, python=python)
        tried.append((target, project.choices(target)))
        if not _gaps(tried[-1][1]):
            break
    return min(tried, key=lambda each: _gaps(each[1]))


def _pinned_beside(folder: Path) -> str:
    with suppress(OSError, UsageError, IndexError):
        return parse_python(decode((folder / ".python-version").read_bytes()).split()[0])
    return ""


def _gaps(choices: list[PinnedEnvironment]) -> int:
    """The packages that lack a wheel. A lock whose markers leave nothing lacks them all."""
    pins = choices[0].pins if choices else ()
    return sum(pin.lacks_wheel for pin in pins) if pins else sys.maxsize
