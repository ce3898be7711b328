"""Finds the user's Python environment and where it looks for packages, importing none of them."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from archmatrix.common.errors import UsageError
from archmatrix.inventory.programs import run
from archmatrix.model.platforms import local_platform, platform_of

_PROBE = (
    "import json, platform, sys, sysconfig; print('\\n' + json.dumps([sys.prefix, sys.path,"
    " platform.python_version(), sysconfig.get_platform(),"
    " bool(sysconfig.get_config_var('Py_GIL_DISABLED'))]))"
)
_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_SECONDS = 20


@dataclass(frozen=True, slots=True)
class Layout:
    prefix: Path
    interpreter: Path | None
    chosen_by: str
    search_path: tuple[Path, ...]
    python: str
    """Its version, such as 3.11.7, with a t if it is free-threaded."""
    platform: str
    is_broken: bool = False


def find_layout(given: str | None) -> Layout:
    choices = (
        ("--env", given),
        ("VIRTUAL_ENV", os.environ.get("VIRTUAL_ENV")),
        ("CONDA_PREFIX", os.environ.get("CONDA_PREFIX")),
        ("python on PATH", shutil.which("python") or shutil.which("python3")),
    )
    chosen_by, where = next(((how, where) for how, where in choices if where), ("", ""))
    if not where:
        raise UsageError("there is no python on PATH; name an environment with --env")
    # Not resolve(): a venv's python is a link to the base interpreter.
    path = Path(where if Path(where).expanduser().exists() else shutil.which(where) or where)
    path = path.expanduser().absolute()
    if not path.exists():
        raise UsageError(
            f"{where} ({chosen_by}) does not exist; give --env a Python, a venv or a conda prefix"
        )
    interpreters = [path / name for name in _INTERPRETERS] if path.is_dir() else [path]
    interpreter = next((each for each in interpreters if each.is_file()), None)
    if interpreter:
        ran = run([str(interpreter), "-B", "-c", _PROBE], _SECONDS)
        try:
            prefix, search_path, version, platform, free_threaded = json.loads(
                ran.output.splitlines()[-1]
            )
        except (ValueError, IndexError, TypeError):
            pass
        else:
            folders = tuple(Path(each) for each in search_path if each and Path(each).is_dir())
            version += "t" if free_threaded else ""
            return Layout(
                Path(prefix),
                interpreter,
                chosen_by,
                folders,
                version,
                platform_of(platform) or local_platform(),
            )
    return _from_layout(path if path.is_dir() else path.parent.parent, path, chosen_by)


def _from_layout(prefix: Path, given: Path, chosen_by: str) -> Layout:
    """The packages of an environment whose Python does not start can still be read."""
    folders = (*sorted(prefix.glob("lib/python*/site-packages")), *prefix.glob("Lib/site-packages"))
    is_python = given.is_dir() or given.name.startswith("python")
    if not is_python or not (folders or (prefix / "conda-meta").is_dir()):
        raise UsageError(f"{given} ({chosen_by}) is not a Python, a venv or a conda prefix")
    version = re.search(r"python([0-9]\.[0-9]+t?)", folders[-1].parent.name) if folders else None
    return Layout(
        prefix, None, chosen_by, folders, version[1] if version else "", local_platform(), True
    )
