"""Notes in the cache: where each index was fetched from, and whether the reports are current."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from archmatrix.common.files import (
    Where,
    digest_of,
    digest_of_values,
    read_cached,
    short_digest,
    stamp_of,
    write_cached,
)
from archmatrix.sources.http.locations import Location
from archmatrix.sources.source import Source
from archmatrix.store.workspace import Workspace

if TYPE_CHECKING:
    from archmatrix.store.data import Data

_FETCHED = "fetched.json"


@dataclass(frozen=True, slots=True)
class _FetchedNote:
    source: Source


def note_fetched(workspace: Workspace, source: Source) -> None:
    without_secrets = replace(source, location=Location(source.location.url))
    write_cached(workspace.index_folder(source.name) / _FETCHED, _FetchedNote(without_secrets))


def forget_fetched(workspace: Workspace, name: str) -> None:
    (workspace.index_folder(name) / _FETCHED).unlink(missing_ok=True)


def fetched_sources(workspace: Workspace) -> list[Source]:
    paths: list[Path] = sorted((workspace.cache / "indexes").glob(f"*/{_FETCHED}"))
    return [note.source for path in paths if (note := read_cached(_FetchedNote, path))]


_REPORTED = "reported.json"


class _Reported(Struct):
    inputs: str
    outputs: str
    states: dict[str, int]


def _joint_stamp(paths: Iterable[Where]) -> str:
    return short_digest("\n".join(f"{path} {stamp_of(path)}" for path in paths))


@cache
def program_stamp() -> str:
    """Digest archmatrix's own code, facts and templates. It is the same in a new clone."""
    package = Path(__file__).parents[1]
    folders = (each for each in package.iterdir() if each.is_dir() and each.name != "data")
    paths = (path for folder in folders for path in folder.rglob("*.*"))
    return digest_of(path.read_bytes() for path in sorted(paths) if "__pycache__" not in path.parts)


def _outputs_stamp(workspace: Workspace) -> str:
    return _joint_stamp(
        sorted(
            [
                *workspace.data.glob("summary*"),
                *workspace.data.glob("summary/*"),
                *workspace.reports.rglob("*"),
            ]
        )
    )


def note_reported(workspace: Workspace, inputs: str, states: dict[str, int]) -> None:
    write_cached(workspace.cache / _REPORTED, _Reported(inputs, _outputs_stamp(workspace), states))


def states_if_reported(workspace: Workspace, inputs: str) -> dict[str, int] | None:
    """The number of builds in each state, if no input and no report has changed since."""
    note = read_cached(_Reported, workspace.cache / _REPORTED)
    if note is None or workspace.unsummarized.exists():
        return None
    is_current = (note.inputs, note.outputs) == (inputs, _outputs_stamp(workspace))
    return note.states if is_current else None


def stamp_of_inputs(data: "Data") -> str:
    """Digest what a run has read. The files will not do, as a `git pull` may have changed them."""
    sources = data.workspace.sources_file.read_bytes()
    read = sources, sorted(data.selections.items()), sorted(data.records.stamps.items())
    return digest_of_values(program_stamp(), read)
