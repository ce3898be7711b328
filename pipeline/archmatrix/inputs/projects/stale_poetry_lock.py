"""Tells whether a poetry.lock is still that of the pyproject.toml beside it."""

import hashlib
import json
import shutil
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from archmatrix.common.programs import run_program
from archmatrix.common.text import decode
from archmatrix.inputs.projects.pins import stale_lock
from archmatrix.model.findings import Finding

_PYPROJECT = "pyproject.toml"
_SECONDS = 60
_OLD_KEYS_OF_POETRY = ("dependencies", "source", "extras", "dev-dependencies")


def stale_poetry_lock(content_hash: str, folder: Path) -> Iterator[Finding]:
    """Compare the lock's hash of its project. Where that differs, an installed Poetry decides."""
    try:
        text = decode((folder / _PYPROJECT).read_bytes())
        table = tomllib.loads(text)
    except (OSError, tomllib.TOMLDecodeError):
        return
    is_a_project = "project" in table or "poetry" in table.get("tool", ())
    if not is_a_project or len(content_hash) != 64 or content_hash in _content_hashes(table):
        return
    if (poetry := shutil.which("poetry")) and (folder / "poetry.lock").is_file():
        with tempfile.TemporaryDirectory() as scratch:  # away from the project's own plug-ins
            Path(scratch, _PYPROJECT).write_text(text, "utf-8")
            shutil.copy(folder / "poetry.lock", scratch)
            ran = run_program([poetry, "check", "--lock", "--no-plugins", "-C", scratch], _SECONDS)
        if ran.status == 0:
            return
    yield stale_lock("", "poetry lock")


def _content_hashes(table: dict[str, Any]) -> Iterator[str]:
    """Yield the hashes that Poetry 1.0, 1.2, 2.0 and 2.3 would write, as in its Locker."""
    own, project = table.get("tool", {}).get("poetry", {}), table.get("project", {})
    old = {key: own.get(key) for key in _OLD_KEYS_OF_POETRY}
    stated = {key: own[key] for key in (*_OLD_KEYS_OF_POETRY, "group") if key in own}
    keys = "requires-python", "dependencies", "optional-dependencies"
    newer = {"project": {key: project[key] for key in keys if key in project}}
    with_groups = {**newer, "dependency-groups": table.get("dependency-groups")}
    contents = [] if newer["project"] else [old, old | stated]
    for parts in newer, with_groups:
        contents.append({k: v for k, v in parts.items() if v} | {"tool": {"poetry": stated}})
    for content in contents:
        yield hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()
