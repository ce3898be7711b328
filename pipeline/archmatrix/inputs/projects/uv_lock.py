"""uv.lock. It lists every package for every platform and extra, and uv says which are installed."""

import json
import re
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.inputs.projects.pins import (
    ExtrasAndGroups,
    forked,
    missing_from_lock,
    pyproject_in,
    selections,
    too_new,
    truncated,
)
from archmatrix.inputs.projects.pylock import pins_in
from archmatrix.inputs.projects.stale_uv_lock import stale_uv_lock
from archmatrix.inputs.projects.uv import UvAnswer, ask_uv
from archmatrix.model.projects import InstallTarget, PinnedEnvironment, Project
from archmatrix.model.versions import canonical_name

_Table = dict[str, Any]

_HARMLESS_PREVIEWS = {"lock-without-metadata"}
_STANDS_ALONE = 5
"""From this revision on, uv exports a lock without its pyproject.toml."""
_LOCAL_SOURCE = re.compile(r'(source = \{ (?:registry|path) = )("(?![a-z]+://)[^"]*")')
_CONFLICT = "incompatible with the"


def read_uv_lock(text: str, table: _Table, folder: Path) -> Project:
    if table["version"] != 1:
        raise too_new("uv.lock", table["version"])
    if unknown := set(table.get("requires-preview-features", ())) - _HARMLESS_PREVIEWS:
        raise UsageError(f"it needs uv's preview feature {min(unknown)}, which is not known here")
    lock = _UvLock(text, table, folder)
    return Project(lock.environments, requires_python=table.get("requires-python", ""))


class _UvLock:
    def __init__(self, text: str, table: _Table, folder: Path) -> None:
        self._text, self._folder = _standing_alone(text, table, folder), folder
        manifest, packages = table.get("manifest", {}), table.get("package", ())
        at_the_top = [package for package in packages if _own_folder(package) == "."]
        if not at_the_top and not manifest:
            raise truncated("it does not list the project itself")
        members = [each for each in packages if each["name"] in manifest.get("members", ())]
        roots, self._is_workspace = members or at_the_top, bool(members)
        self._extras = {name for root in roots for name in root.get("optional-dependencies", ())}
        self._groups = {name for root in roots for name in root.get("dev-dependencies", ())}
        for stated in (root.get("metadata", {}) for root in roots):  # also those that add nothing
            self._extras.update(stated.get("provides-extras", ()))
            self._groups.update(stated.get("requires-dev", ()))
        self._groups.update(manifest.get("dependency-groups", ()))
        self._default_groups = _default_groups([manifest, *at_the_top], folder, self._groups)
        locked = [package["name"] for package in packages]
        self._missing = missing_from_lock(folder, locked) if at_the_top else []
        self._doubts = tuple(stale_uv_lock(table, folder)) if at_the_top or members else ()
        self._exports: dict[ExtrasAndGroups, _Table] = {}

    def environments(self, target: InstallTarget) -> list[PinnedEnvironment]:
        chosen = selections(target, self._extras, self._groups)
        missing = [each for each in chosen if each not in self._exports]
        with ThreadPoolExecutor() as threads:
            self._exports.update(zip(missing, threads.map(self._export, missing), strict=True))
        found: list[PinnedEnvironment] = []
        for each in chosen:
            pins = pins_in(self._exports[each], self._folder, target, {})
            found += forked(each.label, [*pins, *self._missing])
        return [replace(each, doubts=self._doubts) for each in found]

    def _export(self, selection: ExtrasAndGroups) -> _Table:
        answer = self._ask(selection.extras, selection.groups | self._default_groups)
        if answer.pylock is None and _CONFLICT in answer.complaint and self._default_groups:
            answer = self._ask(selection.extras, selection.groups)  # as its user has to install it
        if answer.pylock is not None:
            return tomllib.loads(answer.pylock)
        if _CONFLICT in answer.complaint:
            raise UsageError(f"{selection.label} cannot be installed together")
        raise truncated(f"uv cannot read it ({answer.short_complaint})")

    def _ask(self, extras: frozenset[str], groups: frozenset[str]) -> UvAnswer:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "uv.lock").write_text(self._text, "utf-8")
            return ask_uv(
                [
                    *("export", "--directory", scratch, "--frozen", "--offline", "--no-cache"),
                    "--no-default-groups",
                    *(["--all-packages"] if self._is_workspace else []),
                    *(f"--extra={name}" for name in extras),
                    *(f"--group={name}" for name in groups),
                ]
            )


def _standing_alone(text: str, table: _Table, folder: Path) -> str:
    """The lock as uv reads it in an empty folder, where no setting or code of the project is."""
    if table.get("revision", 0) < _STANDS_ALONE:
        text = re.sub(r"(?m)^revision *=.*", "", text, count=1)
        text = f"revision = {_STANDS_ALONE}\n{text}"

    def absolute(source: re.Match[str]) -> str:
        path = (folder / json.loads(source[2])).resolve()
        return source[1] + json.dumps(path.as_posix(), ensure_ascii=False)

    return _LOCAL_SOURCE.sub(absolute, text)


def _default_groups(tables: list[_Table], folder: Path, groups: set[str]) -> frozenset[str]:
    """What a plain `uv sync` installs. An older lock leaves that to its pyproject.toml."""
    tables = [pyproject_in(folder).get("tool", {}).get("uv", {}), *tables]
    stated = next((each["default-groups"] for each in tables if "default-groups" in each), ["dev"])
    return frozenset(groups if stated == "all" else groups & set(map(canonical_name, stated)))


def _own_folder(package: _Table) -> str:
    source = package["source"]
    return str(source.get("editable") or source.get("virtual") or "")
