"""Finds the table to answer from: that of a folder, or the bundled one."""

import json
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from archmatrix.model.errors import DamagedError, UsageError
from archmatrix.model.files import safe_name
from archmatrix.model.rows import SourceStatus, Summary
from archmatrix.store.summary import FILENAME, parse_summary
from archmatrix.store.workspace import Workspace, bundled_data, workspace_in

Where = str | os.PathLike[str]


def stored_summary(folder: Where | None, names: Collection[str] | None = None) -> Summary:
    """Of `folder`, by default the current one; or the bundled data where it has none."""
    if folder is not None and not Path(folder).expanduser().is_dir():
        raise UsageError(f"{folder} is not a folder")
    workspace = workspace_in(folder or ".")
    if not any(
        (workspace.data / name).exists()
        for name in ("selection", "sources.toml", "cache/lock", "cache/unsummarized")
    ):
        workspace = Workspace(bundled_data())
    try:
        is_stale = workspace.unsummarized.exists()
        summary = (
            None if is_stale else parse_summary((workspace.data / FILENAME).read_bytes(), names)
        )
    except (FileNotFoundError, DamagedError):
        summary = None
    summary = summary or _derived(workspace)
    return replace(
        summary, sources=tuple(_with_home(workspace, source) for source in summary.sources)
    )


def _derived(workspace: Workspace) -> Summary:
    from archmatrix.stages.summarize import summarize
    from archmatrix.store.records import Records
    from archmatrix.store.selection import load_selections

    return summarize(
        workspace, load_selections(workspace, lambda message: None), Records.load(workspace)
    )


def _with_home(workspace: Workspace, source: SourceStatus) -> SourceStatus:
    """The address given to --channel or --index is never committed, but this machine knows it."""
    if source.home:
        return source
    try:
        note = workspace.cache / "indexes" / safe_name(source.name) / "fetched.json"
        fetched = json.loads(note.read_bytes())["source"]
        return (
            source if fetched.get("confined") else replace(source, home=fetched["location"]["url"])
        )
    except (OSError, ValueError, KeyError):
        return source
