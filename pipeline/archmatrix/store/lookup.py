"""Finds the table to answer from: that of a folder, or the bundled one."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.errors import DamagedError, UsageError
from archmatrix.common.files import Where
from archmatrix.model.rows import Summary
from archmatrix.profiles.packages import common_name, related_names
from archmatrix.sources.source import SourceConfig, load_config
from archmatrix.store.catalogue import Catalogue
from archmatrix.store.progress_notes import fetched_sources
from archmatrix.store.summary import StoredSummary, summary_in
from archmatrix.store.workspace import Workspace, bundled_data, workspace_in


def stored_summary(folder: Where | None, names: Collection[str] | None = None) -> Summary:
    """Read the summary of `folder`, by default the current one, or else the bundled one."""
    workspace = _workspace(folder)
    try:
        summary = _up_to_date(workspace).select(names)
    except (FileNotFoundError, DamagedError):  # the file of one package
        summary = _from_records(workspace).select(names)
    return _with_private_homes(summary, workspace)


def stored_catalogue(folder: Where | None, names: Iterable[str]) -> Catalogue:
    """Read the catalogue of these packages, their companions and what they require."""
    return Catalogue(stored_summary(folder, related_names(names)))


def stored_names(folder: Where | None) -> set[str]:
    """Return the names of the known packages, and those that people use for them."""
    names = _up_to_date(_workspace(folder)).packages
    return {*names, *map(common_name, names)}


def stored_sources(folder: Where | None) -> list[SourceConfig]:
    workspace = _workspace(folder)
    return load_config(workspace.sources_file, workspace.root)


def _workspace(folder: Where | None) -> Workspace:
    if folder is not None and not Path(folder).expanduser().is_dir():
        raise UsageError(f"{folder} is not a folder")
    workspace = workspace_in(folder or ".")
    return workspace if workspace.is_ours else Workspace(bundled_data())


def _up_to_date(workspace: Workspace) -> StoredSummary:
    if not workspace.unsummarized.exists():
        with suppress(FileNotFoundError, DamagedError):
            return summary_in(workspace.data)
    return _from_records(workspace)


def _from_records(workspace: Workspace) -> StoredSummary:
    from archmatrix.store.data import Data
    from archmatrix.store.rows import summary_of

    # `table` reports damaged files. A question is answered from the rest.
    return summary_of(Data(workspace, warn=lambda message: None, dry_run=True))[0]


def _with_private_homes(summary: Summary, workspace: Workspace) -> Summary:
    """Add the addresses given to --channel or --index, which only this machine knows."""
    known = {s.name: s.location.url for s in fetched_sources(workspace) if not s.confined}
    sources = (replace(s, home=s.home or known.get(s.name, "")) for s in summary.sources)
    return replace(summary, sources=tuple(sources))
