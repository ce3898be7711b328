"""Finds the user's environment on this machine, and runs its own Python as a help."""

import json
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

from archmatrix.common.errors import UsageError
from archmatrix.common.programs import Ran, run_program
from archmatrix.common.text import printable
from archmatrix.inputs.installed.layout import Layout, interpreter_in, read_layout
from archmatrix.measure.trees import FileTree, ThisMachine
from archmatrix.model.platforms import platform_of

_QUESTION = (
    "import json, platform, sys, sysconfig; print('\\n' + json.dumps([sys.prefix, sys.path,"
    " platform.python_version(), sysconfig.get_platform(),"
    " bool(sysconfig.get_config_var('Py_GIL_DISABLED'))]))"
)
_SECONDS = 20


def find_layout(given: str | None) -> tuple[Layout, str]:
    """Find the user's environment, and say how it was chosen."""
    ways = (
        ("--env", given),
        ("VIRTUAL_ENV", os.environ.get("VIRTUAL_ENV")),
        ("CONDA_PREFIX", os.environ.get("CONDA_PREFIX")),
        ("python on PATH", shutil.which("python") or shutil.which("python3")),
    )
    chosen_by, where = next(((how, where) for how, where in ways if where), ("", ""))
    if not where:
        raise UsageError("there is no python on PATH; name an environment with --env")
    # Not resolve(): a venv's python is a link to the base interpreter.
    path = Path(where if Path(where).expanduser().exists() else shutil.which(where) or where)
    path = path.expanduser().absolute()
    if not path.exists():
        raise UsageError(
            f"{where} ({chosen_by}) does not exist; give --env a Python, a venv or a conda prefix"
        )
    tree = ThisMachine()
    interpreter = interpreter_in(tree, path) if path.is_dir() else path
    if interpreter and (layout := _as_python_says(tree, interpreter)):
        return layout, chosen_by
    is_python = path.is_dir() or path.name.startswith("python")
    layout = read_layout(tree, path if path.is_dir() else path.parent.parent) if is_python else None
    if layout is None:
        raise UsageError(f"{path} ({chosen_by}) is not a Python, a venv or a conda prefix")
    return replace(layout, interpreter=None, is_broken=True), chosen_by


def _as_python_says(tree: FileTree, interpreter: PurePath) -> Layout | None:
    """Ask a Python for its layout. It knows what a shim stands for, and what .pth code adds."""
    ran = run_program([str(interpreter), "-B", "-c", _QUESTION], _SECONDS)
    try:
        prefix, search_path, version, platform, is_free_threaded = json.loads(
            ran.output.splitlines()[-1]
        )
    except (ValueError, IndexError, TypeError):
        return None
    return Layout(
        tree,
        prefix=Path(prefix),
        interpreter=interpreter,
        search_path=tuple(filter(tree.is_folder, map(Path, filter(None, search_path)))),
        python=version + ("t" if is_free_threaded else ""),
        platform=platform_of(platform) or tree.platform,
    )


_MARK = "archmatrix "


class ProbeStep(NamedTuple):
    step: str
    ok: bool
    detail: str


def run_probe(probe: Path, environment: Layout, seconds: float) -> list[ProbeStep]:
    if not environment.interpreter:
        return [ProbeStep("start Python", False, "the environment has no working Python")]
    source = probe.read_text("utf-8")
    ran = run_program([str(environment.interpreter), "-B", "-c", source], seconds)
    steps, started = [], "start Python"
    for line in ran.output.splitlines():
        if line.startswith(_MARK + "{") and line.endswith("}"):
            event = json.loads(line.removeprefix(_MARK))
            started = "exit" if "ok" in event else event["step"]
            if "ok" in event:
                steps.append(ProbeStep(event["step"], event["ok"], printable(event["detail"])))
    if ran.status != 0 or started != "exit":
        steps.append(ProbeStep(started, False, _ending(ran, seconds)))
    return steps


def _ending(ran: Ran, seconds: float) -> str:
    if ran.status is None:
        return f"it hung, and timed out after {seconds:g} s"
    last_words = "".join(f": {line}" for line in ran.errors.strip().splitlines()[-1:])
    names = {-each.value: each.name for each in signal.Signals}
    return printable(
        f"it crashed ({names.get(ran.status) or f'exit status {ran.status}'}){last_words}"
    )[:300]
