"""poetry.lock. It names each file and its hash, and leaves the address to the index."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from archmatrix.common.text import decode
from archmatrix.inputs.projects.pins import (
    ExtrasAndGroups,
    folder_pin,
    forked,
    missing_from_lock,
    repository_pin,
    selections,
    too_new,
    truncated,
)
from archmatrix.inputs.projects.stale_poetry_lock import stale_poetry_lock
from archmatrix.inputs.projects.wheels import (
    UNKNOWN_MARKER,
    digests,
    holds,
    pick_wheels,
)
from archmatrix.model.projects import InstallTarget, Pin, PinnedEnvironment, Project
from archmatrix.model.versions import canonical_name, name_in

_Table = dict[str, Any]
_MAIN = "main"


def read_poetry_lock(table: _Table, folder: Path) -> Project:
    metadata = table.get("metadata", {})
    if "content-hash" not in metadata:
        raise truncated("its [metadata], which comes last, is missing")
    if str(metadata.get("lock-version", "1")).partition(".")[0] not in ("1", "2"):
        raise too_new("poetry.lock", metadata["lock-version"])
    pythons = metadata.get("python-versions", "")
    as_pip_writes_it = pythons if pythons[:1] in "<>=!" and "|" not in pythons else ""
    return Project(_PoetryLock(table, folder).environments, requires_python=as_pip_writes_it)


class _PoetryLock:
    def __init__(self, table: _Table, folder: Path) -> None:
        self._packages: list[_Table] = table.get("package", [])
        self._extras: dict[str, list[str]] = table.get("extras", {})
        self._files_apart = table["metadata"].get("files", {})  # in version 1
        self._folder, self._direct = folder, _named_beside(folder)
        self._doubts = tuple(stale_poetry_lock(table["metadata"]["content-hash"], folder))

    def environments(self, target: InstallTarget) -> list[PinnedEnvironment]:
        groups = {name for package in self._packages for name in _groups(package)}
        groups -= set() if target.groups else {_MAIN}
        found: list[PinnedEnvironment] = []
        for selection in selections(target, self._extras, groups):
            found += forked(selection.label, list(self._pins(selection, target)))
        return [replace(each, doubts=self._doubts) for each in found]

    def _pins(self, selection: ExtrasAndGroups, target: InstallTarget) -> Iterator[Pin]:
        yield from missing_from_lock(self._folder, list(map(_name, self._packages)))
        optional = self._brought_by(selection.extras)
        applying = []
        for package in self._packages:
            answers = set(self._applies(package, selection, optional, target))
            if True in answers:
                applying.append(package)
            elif None in answers:
                yield Pin("pip", _name(package), package["version"], obstacle=UNKNOWN_MARKER)
        by_name: dict[str, list[tuple[_Table, list[Pin]]]] = {}
        for package in applying:
            by_name.setdefault(_name(package), []).append((package, self._pins_of(package, target)))
        for name, copies in by_name.items():
            fitting = [(package, pins) for package, pins in copies if not pins[0].lacks_wheel]
            if fitting or not self._is_only_perhaps_wanted(name, target):
                yield from _each_in_a_fork(fitting or copies[:1])

    def _is_only_perhaps_wanted(self, name: str, target: InstallTarget) -> bool:
        """Tell whether an old lock leaves open if the project requires it on every platform."""
        is_old = not any("groups" in package for package in self._packages)
        markers = self._markers_on(name)
        return is_old and bool(markers) and not any(holds(each, target, {}) for each in markers)

    def _applies(
        self, package: _Table, selection: ExtrasAndGroups, optional: set[str], target: InstallTarget
    ) -> Iterator[bool | None]:
        """One answer for each way in which it could be wanted."""
        for group in {_MAIN, *selection.groups}.intersection(_groups(package)):
            for marker in self._markers(package, group):
                is_left_out = package.get("optional") and _name(package) not in optional
                if "extra" in marker or not is_left_out:
                    yield holds(marker, target, {"extra": selection.extras})

    def _markers(self, package: _Table, group: str) -> list[str]:
        if "groups" in package:
            markers = package.get("markers", "")
            return [markers.get(group, "") if isinstance(markers, dict) else markers]
        # Before version 2.1 they stand only on the requirements of other packages.
        may_be_direct = self._direct is None or _name(package) in self._direct
        return [""] if may_be_direct else self._markers_on(_name(package)) or [""]

    def _markers_on(self, wanted: str) -> list[str]:
        written = [
            each.get("markers", "") if isinstance(each, dict) else ""
            for other in self._packages
            for name, value in other.get("dependencies", {}).items()
            if canonical_name(name) == wanted
            for each in (value if isinstance(value, list) else [value])
        ]
        return ["" if "extra" in marker else marker for marker in written]

    def _brought_by(self, extras: frozenset[str]) -> set[str]:
        waiting = {name_in(spec) for extra in extras for spec in self._extras[extra]}
        brought: set[str] = set()
        while waiting:
            brought |= waiting
            requiring = (package for package in self._packages if _name(package) in waiting)
            waiting = {name for package in requiring for name in _requires(package)} - brought
        return brought

    def _pins_of(self, package: _Table, target: InstallTarget) -> list[Pin]:
        source = package.get("source", {})
        kind, where = source.get("type", ""), source.get("url", "")

        places = (where,) if kind == "legacy" else ()
        pin = Pin("pip", _name(package), package["version"], places=places)
        pin = replace(pin, requires=_requires(package))
        if kind == "git":
            commit, inner = source.get("resolved_reference", ""), source.get("subdirectory", "")
            return [repository_pin(pin, f"git+{where}", commit, inner)]
        if kind == "directory":
            return [folder_pin(pin, where, self._folder)]
        if kind in ("url", "file"):
            local = (self._folder / where).resolve()
            pin = replace(pin, url=where if kind == "url" else local.as_uri())
        entries = package.get("files") or self._files_apart.get(package["name"], ())
        files = [replace(pin, filename=each["file"], **digests(each["hash"])) for each in entries]
        return (
            pick_wheels(pin, files, target)
            if files
            else [replace(pin, specifier=f"=={pin.version}")]
        )


def _each_in_a_fork(copies: list[tuple[_Table, list[Pin]]]) -> Iterator[Pin]:
    """Put each copy of a package in a fork of its own, as the lock does not tell them apart."""
    sources = [package.get("source", {}).get("reference", "pypi") for package, _ in copies]
    for source, (_, pins) in zip(sources, copies, strict=True):
        fork = f"source {source}" if len(set(sources)) == len(sources) else pins[0].title
        yield from (replace(pin, fork=pin.fork or fork) if len(copies) > 1 else pin for pin in pins)


def _named_beside(folder: Path) -> set[str] | None:
    """Every word of the project's pyproject.toml, as any may be a direct dependency."""
    with suppress(OSError):
        text = decode((folder / "pyproject.toml").read_bytes())
        return set(map(canonical_name, re.findall(r"\w[\w.-]*", text)))
    return None


def _name(package: _Table) -> str:
    return canonical_name(package["name"])


def _groups(package: _Table) -> list[str]:
    return list(package.get("groups", [package.get("category", _MAIN)]))


def _requires(package: _Table) -> tuple[str, ...]:
    return tuple(map(canonical_name, package.get("dependencies", ())))
