"""Tells whether a lock is still that of the pyproject.toml beside it."""

import hashlib
import json
import re
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from archmatrix.common.programs import run_program
from archmatrix.common.text import decode, printable
from archmatrix.inputs.projects.uv import run_uv
from archmatrix.model.findings import Finding, NotWhatIsInstalled
from archmatrix.sources.http.locations import without_credentials

_PYPROJECT = "pyproject.toml"
_SECONDS = 60
_UV_SAYS_STALE = re.compile(r"(?:Resolving despite|Ignoring) existing lockfile(?::| due to) (.*)")
# What uv cannot look at here, without the network and the project's other files.
_UV_CANNOT_TELL = re.compile(r"(?i)failed|offline|\bindex\b|build|cache|not found")
_OLD_KEYS_OF_POETRY = ("dependencies", "source", "extras", "dev-dependencies")


def _stale(why: str, command: str) -> Finding:
    message = f"the lock is older than its {_PYPROJECT}{why}"
    return NotWhatIsInstalled(id="stale-lock", message=message, command=command)


def stale_uv_lock(lock: str, folder: Path, members: Iterable[str]) -> Iterator[Finding]:
    """Ask uv, in a copy that has only the pyproject.toml files, so that nothing can be built.

    `members` are the folders of the lock's local packages.
    """
    if not (folder / _PYPROJECT).is_file():
        return
    with tempfile.TemporaryDirectory() as scratch:
        root = folder.resolve()
        for member in {(root / each).resolve() for each in (".", *members)}:
            if (member / _PYPROJECT).is_file():
                copy = Path(scratch, *member.parts[1:])
                copy.mkdir(parents=True, exist_ok=True)
                (copy / _PYPROJECT).write_text(decode((member / _PYPROJECT).read_bytes()), "utf-8")
        copy = Path(scratch, *root.parts[1:])
        (copy / "uv.lock").write_text(lock, "utf-8")
        arguments = ["lock", "--check", "--offline", "--no-cache", "--no-build", "--verbose"]
        ran = run_uv([*arguments, "--directory", str(copy), "--python", sys.executable])
    if ran.status and (said := _UV_SAYS_STALE.search(ran.errors)):
        reason = printable(without_credentials(said[1]))
        if not _UV_CANNOT_TELL.search(re.sub("`[^`]*`", "", reason)):
            yield _stale(f" (uv: {reason[:200]})", "uv lock")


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
    yield _stale("", "poetry lock")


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
