"""The note in the cache that says where a source's index was fetched from."""

from dataclasses import dataclass, replace
from pathlib import Path

from archmatrix.common.typed_files import read_cached, write_cached
from archmatrix.sources.http.locations import Location
from archmatrix.sources.source import Source
from archmatrix.store.workspace import Workspace

_NOTE = "fetched.json"


@dataclass(frozen=True, slots=True)
class _Note:
    source: Source


def note_fetched(workspace: Workspace, source: Source) -> None:
    without_secrets = replace(source, location=Location(source.location.url))
    write_cached(workspace.index_folder(source.name) / _NOTE, _Note(without_secrets))


def forget_fetched(workspace: Workspace, name: str) -> None:
    (workspace.index_folder(name) / _NOTE).unlink(missing_ok=True)


def fetched_sources(workspace: Workspace) -> list[Source]:
    paths: list[Path] = sorted((workspace.cache / "indexes").glob(f"*/{_NOTE}"))
    return [note.source for path in paths if (note := read_cached(_Note, path))]
