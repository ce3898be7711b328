"""uv.lock. It lists every package for every platform and extra, so its graph has to be walked."""

import tomllib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode
from archmatrix.inputs.projects.pins import ExtrasAndGroups, forked, selections, too_new, truncated
from archmatrix.inputs.projects.wheels import (
    SOURCE_ONLY,
    UNKNOWN_MARKER,
    digests,
    filename_in,
    holds,
    pick_wheels,
)
from archmatrix.model.projects import InstallTarget, Pin, PinnedEnvironment, Project
from archmatrix.model.versions import canonical_name

_Table = dict[str, Any]

_HARMLESS_PREVIEWS = {"lock-without-metadata"}


def read_uv_lock(table: _Table, folder: Path) -> Project:
    if table["version"] != 1:
        raise too_new("uv.lock", table["version"])
    if unknown := set(table.get("requires-preview-features", ())) - _HARMLESS_PREVIEWS:
        raise UsageError(f"it needs uv's preview feature {min(unknown)}, which is not known here")
    return Project(
        _UvLock(table, folder).environments, requires_python=table.get("requires-python", "")
    )


class _UvLock:
    def __init__(self, table: _Table, folder: Path) -> None:
        self._folder, self._conflicts = folder, table.get("conflicts", [])
        self._by_name: dict[str, list[_Table]] = defaultdict(list)
        for package in table.get("package", ()):
            self._by_name[package["name"]].append(package)
        manifest = table.get("manifest", {})
        members = [self._package({"name": name}) for name in manifest.get("members", ())]
        at_the_top = [p for p in table.get("package", ()) if _own_folder(p) == "."]
        self._roots = members or at_the_top
        if not self._roots and not manifest:
            raise truncated("it does not list the project itself")
        self._roots = self._roots or [_as_package(manifest)]
        self._groups = {name for root in self._roots for name in root.get("dev-dependencies", ())}
        stated = _default_groups(folder / "pyproject.toml")
        self._default_groups = self._groups if stated == "all" else set(map(canonical_name, stated))

    def environments(self, target: InstallTarget) -> list[PinnedEnvironment]:
        extras = {name for root in self._roots for name in root.get("optional-dependencies", ())}
        found: list[PinnedEnvironment] = []
        for selection in selections(target, extras, self._groups):
            found += forked(selection.label, list(self._pins(selection, target)))
        return found

    def _package(self, edge: _Table) -> _Table:
        for package in self._by_name.get(edge["name"], ()):
            if all(edge.get(key) in (None, package.get(key)) for key in ("version", "source")):
                return package
        raise truncated(f"{edge['name']} is required, but is not listed")

    def _clash(self, selection: ExtrasAndGroups) -> list[str]:
        """The chosen extras and groups that exclude each other."""
        for conflict in self._conflicts:
            chosen = [
                item.get("extra") or item["group"]
                for item in conflict
                if item.get("extra") in selection.extras or item.get("group") in selection.groups
            ]
            if len(set(chosen)) > 1:
                return chosen
        return []

    def _pins(self, selection: ExtrasAndGroups, target: InstallTarget) -> Iterator[Pin]:
        if clash := self._clash(selection):
            raise UsageError(f"{' and '.join(clash)} cannot be installed together")
        with_default = selection._replace(groups=selection.groups | self._default_groups)
        selection = selection if self._clash(with_default) else with_default
        sets = {"extra": frozenset(self._marker_names(selection))}
        waiting = [edge for root in self._roots for edge in _edges_of_root(root, selection)]
        followed: set[tuple[str, ...]] = set()
        while waiting:
            edge = waiting.pop()
            applies = holds(edge.get("marker", ""), target, sets)
            if applies is None:
                yield Pin("pip", edge["name"], obstacle=UNKNOWN_MARKER)
            if not applies:
                continue
            package = self._package(edge)
            identity = package["name"], package.get("version", ""), str(package.get("source"))
            for extra in "", *edge.get("extra", ()):
                if (*identity, extra) not in followed:
                    followed.add((*identity, extra))
                    waiting += _edges(package, extra)
                    yield from () if extra else self._pins_of(package, target)

    def _marker_names(self, selection: ExtrasAndGroups) -> Iterator[str]:
        """As uv writes them where extras or groups conflict."""
        for root in self._roots:
            project = f"{len(root['name'])}-{root['name']}"
            yield f"project-{project}"
            yield from (f"extra-{project}-{name}" for name in selection.extras)
            yield from (f"group-{project}-{name}" for name in selection.groups)

    def _pins_of(self, package: _Table, target: InstallTarget) -> list[Pin]:
        source = package.get("source", {})
        if package in self._roots:
            return []
        pin = Pin(
            "pip",
            package["name"],
            package.get("version", ""),
            places=(source["registry"],) if "registry" in source else (),
            requires=tuple(edge["name"] for edge in _edges(package, "")),
        )
        entries = [*package.get("wheels", ()), *filter(None, [package.get("sdist")])]
        if "registry" in source and not entries:
            raise truncated(f"{pin.name} has no files")
        files = [self._file(pin, entry, source) for entry in entries]
        return pick_wheels(pin, files, target) if files else [replace(pin, obstacle=SOURCE_ONLY)]

    def _file(self, pin: Pin, entry: _Table, source: _Table) -> Pin:
        url = entry.get("url") or source.get("url")
        if not url:  # a file on disk, or one in a folder that serves as an index
            path = source.get("path") or Path(source.get("registry", ""), entry.get("path", ""))
            url = (self._folder / path).resolve().as_uri()
        filename = entry.get("filename") or filename_in(url)
        hashes = digests(entry.get("hash", ""))
        return replace(pin, filename=filename, url=url, size=entry.get("size"), **hashes)


def _default_groups(pyproject: Path) -> str | list[str]:
    """The lock does not record which groups a plain `uv sync` installs."""
    with suppress(OSError, tomllib.TOMLDecodeError, KeyError):
        stated: str | list[str] = tomllib.loads(decode(pyproject.read_bytes()))["tool"]["uv"][
            "default-groups"
        ]
        return stated
    return ["dev"]


def _own_folder(package: _Table) -> str:
    source = package.get("source", {})
    return str(source.get("editable") or source.get("virtual") or "")


def _as_package(manifest: _Table) -> _Table:
    """A script, or a workspace without a project, has its requirements in the manifest."""

    def edges(requirements: list[_Table]) -> list[_Table]:
        return [{**each, "extra": each.get("extras", ())} for each in requirements]

    groups = {name: edges(each) for name, each in manifest.get("dependency-groups", {}).items()}
    dependencies = edges(manifest.get("requirements", []))
    return {"name": "", "dependencies": dependencies, "dev-dependencies": groups}


def _edges(package: _Table, extra: str) -> list[_Table]:
    optional = package.get("optional-dependencies", {})
    return _as_tables(optional.get(extra, ()) if extra else package.get("dependencies", ()))


def _edges_of_root(root: _Table, selection: ExtrasAndGroups) -> Iterator[_Table]:
    for extra in "", *selection.extras:
        yield from _edges(root, extra)
    for group in selection.groups:
        yield from _as_tables(root.get("dev-dependencies", {}).get(group, ()))


def _as_tables(edges: list[_Table | str]) -> list[_Table]:
    return [{"name": edge} if isinstance(edge, str) else edge for edge in edges]
