"""Tells whether a uv.lock is still that of its pyproject.toml files, by the copy that it keeps.

`uv lock --check` cannot be asked. It runs a project's build backend even under --no-build, and it
needs the project's own Python and settings.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from pypi_simple import PYPI_SIMPLE_ENDPOINT

from archmatrix.common.text import printable
from archmatrix.inputs.projects.pins import pyproject_in, stale_lock
from archmatrix.model.findings import Finding
from archmatrix.model.needs import marker_holds
from archmatrix.model.platforms import DEFAULT_PLATFORMS
from archmatrix.model.pythons import RELEASED_PYTHONS, python_fits
from archmatrix.model.versions import canonical_name
from archmatrix.sources.http.locations import is_url, without_credentials

_Table = dict[str, Any]
_NOT_FROM_AN_INDEX = {"git", "url", "path", "directory", "editable", "virtual"}


def stale_uv_lock(lock: _Table, folder: Path) -> Iterator[Finding]:
    root = pyproject_in(folder)
    if not root:
        return
    try:
        change = next(_changes(lock, root, folder), "")
    except (ValueError, LookupError, TypeError, AttributeError, ExceptionGroup):
        change = "that file is not valid"
    if change:
        yield stale_lock(f": {printable(change)}", "uv lock")


def _settings(pyproject: _Table) -> _Table:
    return dict(pyproject.get("tool", {}).get("uv", {}))


def _changes(lock: _Table, root: _Table, folder: Path) -> Iterator[str]:
    settings, manifest = _settings(root), lock.get("manifest", {})
    local = {
        (folder / where).resolve(): package
        for package in lock.get("package", ())
        if (where := package["source"].get("editable") or package["source"].get("virtual"))
    }
    workspace = settings.get("workspace", {})
    members, excluded = (
        {path.resolve() for pattern in workspace.get(key, ()) for path in folder.glob(pattern)}
        for key in ("members", "exclude")
    )
    for member in sorted(members - excluded - local.keys()):
        if "project" in pyproject_in(member):
            yield f"it lacks the member {member.name}"
    for key, locked in (
        ("constraint-dependencies", "constraints"),
        ("override-dependencies", "overrides"),
    ):
        stated = {
            (canonical_name(e.name), e.specifier) for e in map(Requirement, settings.get(key, ()))
        }
        entries = [
            each for each in manifest.get(locked, ()) if not _NOT_FROM_AN_INDEX & each.keys()
        ]
        elsewhere = {each["name"] for each in manifest.get(locked, ()) if each not in entries}
        kept = {(each["name"], SpecifierSet(each.get("specifier", ""))) for each in entries}
        if kept != {each for each in stated if each[0] not in elsewhere}:
            yield f"its {key} have changed"
    yield from _changed_indexes(lock, settings)
    pythons = [
        e for e in RELEASED_PYTHONS if python_fits((), "", lock.get("requires-python", ""), e)
    ]
    for place, package in local.items():
        pyproject = pyproject_in(place)
        if "project" in pyproject and ("metadata" in package or not package.get("dependencies")):
            yield from _changed_requirements(
                package.get("metadata", {}), pyproject, settings, pythons
            )


def _address(url: str) -> str:
    return without_credentials(url).rstrip("/").removesuffix(".git")


def _changed_indexes(lock: _Table, settings: _Table) -> Iterator[str]:
    """Notice an index for all packages that has taken the place of another."""
    used = {_address(each["source"].get("registry", "")) for each in lock.get("package", ())}
    named = {
        _address(each["url"]): each for each in settings.get("index", ()) if is_url(each["url"])
    }
    unnamed = set(filter(is_url, used)) - named.keys() - {_address(PYPI_SIMPLE_ENDPOINT)}
    if unnamed and any(url not in used and not each.get("explicit") for url, each in named.items()):
        yield "its indexes have changed"


def _changed_requirements(
    metadata: _Table, pyproject: _Table, inherited: _Table, pythons: list[str]
) -> Iterator[str]:
    project, settings = pyproject["project"], _settings(pyproject)
    if {"dependencies", "optional-dependencies"} & {*project.get("dynamic", ())}:
        yield "or it may be, as only a build shows what the project requires"
        return
    extras = {canonical_name(k): v for k, v in project.get("optional-dependencies", {}).items()}
    groups = pyproject.get("dependency-groups", {})
    by_group = {canonical_name(each): resolve_dependency_groups(groups, each) for each in groups}
    by_group["dev"] = *by_group.get("dev", ()), *settings.get("dev-dependencies", ())
    required, in_groups = metadata.get("requires-dist", []), metadata.get("requires-dev", {})
    parts = [(project.get("dependencies", ()), required, "")]
    parts += (([*project.get("dependencies", ()), *extras[e]], required, e) for e in extras)
    parts += ((lines, in_groups.get(name, []), "") for name, lines in by_group.items())
    own_name = canonical_name(project["name"])
    for lines, entries, extra in parts:
        stated = [Requirement(line) for line in lines]
        names_itself = any(canonical_name(each.name) == own_name for each in stated)
        if names_itself and not any(each["name"] == own_name for each in entries):
            continue  # uv has written out the extras that it names of itself
        for platform, python in product(DEFAULT_PLATFORMS, pythons):
            if name := _differing(stated, entries, (platform, python, extra)):
                yield f"what is required of {name} has changed"
    every = [*required, *(entry for entries in in_groups.values() for entry in entries)]
    yield from _changed_sources(every, inherited, settings)


def _differing(
    stated: list[Requirement], entries: list[_Table], where: tuple[str, str, str]
) -> str:
    """Return a package on which the two differ, for a platform, a Python and an extra."""
    elsewhere = {each["name"] for each in entries if _NOT_FROM_AN_INDEX & each.keys()}

    def key(name: str, extras: Iterable[str], specifier: str) -> tuple[object, ...]:
        name = canonical_name(name)
        versions = SpecifierSet("" if name in elsewhere else specifier)
        return name, frozenset(map(canonical_name, extras)), versions

    def holds(marker: object) -> bool:
        return marker_holds(str(marker or ""), *where)

    now = {
        key(each.name, each.extras, str(each.specifier)) for each in stated if holds(each.marker)
    }
    locked = {
        key(each["name"], each.get("extras", ()), each.get("specifier", ""))
        for each in entries
        if holds(each.get("marker"))
    }
    return min((str(each[0]) for each in now ^ locked), default="")


def _changed_sources(entries: list[_Table], *tables: _Table) -> Iterator[str]:
    """Compare the index or the repository that each package is tied to. A later table outranks."""
    indexes = {e.get("name"): e["url"] for table in tables for e in table.get("index", ())}
    sources = {
        canonical_name(k): v for table in tables for k, v in table.get("sources", {}).items()
    }
    for name in {each["name"] for each in entries}:
        written = sources.get(name, [])
        stated = written if isinstance(written, list) else [written]
        locked = [each for each in entries if each["name"] == name]
        wanted = {_address(indexes.get(each["index"], "")) for each in stated if "index" in each}
        used = {_address(each["index"]) for each in locked if "index" in each}
        # A source may be for a platform or an extra that nothing requires, and so be unused.
        is_unused = not used and any(each.keys() == {"index"} for each in stated)
        if all(map(is_url, wanted)) and (used - wanted or is_unused):
            yield f"the index of {name} has changed"
        repositories = unquote(" ".join(each.get("git", "") for each in locked))
        for source in (each for each in stated if "git" in each and "marker" not in each):
            revisions = (
                f"{key}={source[key]}" for key in ("rev", "tag", "branch") if key in source
            )
            place = _address(source["git"]).rpartition("@")[2].rpartition("://")[2]
            if not all(each in repositories for each in (place, *revisions)):
                yield f"the repository of {name} has changed"
