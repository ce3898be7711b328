"""Tells whether the reports are still those of the stored data, without reading either."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec import Struct

from archmatrix.common.files import Where, json_files_in, short_digest, stamp_of
from archmatrix.common.typed_files import read_cached, write_cached
from archmatrix.store.workspace import Workspace

_NOTE = "reported.json"


class _Reported(Struct):
    inputs: str
    outputs: str
    states: dict[str, int]


def _joint_stamp(paths: Iterable[Where]) -> str:
    return short_digest("\n".join(f"{path} {stamp_of(path)}" for path in paths))


@cache
def program_stamp() -> str:
    """Of archmatrix's own code, facts and templates."""
    package = Path(__file__).parents[1]
    folders = (each for each in package.iterdir() if each.is_dir() and each.name != "data")
    paths = (path for folder in folders for path in folder.rglob("*.*"))
    return _joint_stamp(sorted(path for path in paths if "__pycache__" not in path.parts))


def inputs_stamp(workspace: Workspace) -> str:
    kinds = "selection", "records", "failures"
    stored = (path for kind in kinds for path in json_files_in(workspace.data / kind))
    return program_stamp() + _joint_stamp([workspace.sources_file, *stored])


def _outputs_stamp(workspace: Workspace) -> str:
    return _joint_stamp(sorted([*workspace.data.glob("*.json"), *workspace.reports.rglob("*")]))


def note_reported(workspace: Workspace, inputs: str, states: dict[str, int]) -> None:
    write_cached(workspace.cache / _NOTE, _Reported(inputs, _outputs_stamp(workspace), states))


def states_if_reported(workspace: Workspace, inputs: str) -> dict[str, int] | None:
    """The number of builds in each state, if no input and no report has changed since."""
    note = read_cached(_Reported, workspace.cache / _NOTE)
    if note is None or workspace.unsummarized.exists():
        return None
    is_current = (note.inputs, note.outputs) == (inputs, _outputs_stamp(workspace))
    return note.states if is_current else None
