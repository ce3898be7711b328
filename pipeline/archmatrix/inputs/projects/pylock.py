"""pylock.toml (PEP 751)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from packaging.pylock import Package, PackageWheel, Pylock, PylockValidationError

from archmatrix.common.errors import UsageError
from archmatrix.inputs.projects.pins import forked, selections, too_new
from archmatrix.inputs.projects.wheels import (
    SOURCE_ONLY,
    UNKNOWN_MARKER,
    filename_in,
    holds,
    pick_wheels,
)
from archmatrix.model.builds import split_wheel_label
from archmatrix.model.projects import InstallTarget, Pin, PinnedEnvironment, Project

_NO_HASH = {"none": ""}


def read_pylock(table: dict[str, Any], folder: Path) -> Project:
    if str(table["lock-version"]).partition(".")[0] != "1":
        raise too_new("pylock.toml", table["lock-version"])
    written = table.get("packages", [])
    try:
        lock = Pylock.from_dict({**table, "packages": list(map(_acceptable, written))})
    except PylockValidationError as error:
        raise UsageError(f"it is not a valid pylock.toml: {error}") from None

    def pins(target: InstallTarget, sets: dict[str, frozenset[str]]) -> Iterator[Pin]:
        for package, as_written in zip(lock.packages, written, strict=True):
            applies = holds(as_written.get("marker", ""), target, sets)
            if applies is None:
                yield replace(_bare(package), obstacle=UNKNOWN_MARKER)
            elif applies:
                yield from _pins_of(package, folder, target)

    def environments(target: InstallTarget) -> list[PinnedEnvironment]:
        found: list[PinnedEnvironment] = []
        for each in selections(target, lock.extras or (), lock.dependency_groups or ()):
            groups = each.groups.union(lock.default_groups or ())
            sets = {"extras": each.extras, "dependency_groups": groups}
            found += forked(each.label, list(pins(target, sets)))
        return found

    return Project(environments, requires_python=str(lock.requires_python or ""))


def _acceptable(package: dict[str, Any]) -> dict[str, Any]:
    """packaging refuses a whole file for one variant's name or marker, or one missing hash."""
    kept = {key: value for key, value in package.items() if key != "marker"}
    if "wheels" in package:
        kept["wheels"] = [
            {**wheel, "name": _unlabelled(wheel), "hashes": wheel.get("hashes") or _NO_HASH}
            for wheel in package["wheels"]
        ]
    for key in {"sdist", "archive"} & package.keys():
        kept[key] = {**package[key], "hashes": package[key].get("hashes") or _NO_HASH}
    return kept


def _unlabelled(wheel: dict[str, Any]) -> str:
    name = wheel.get("name") or filename_in(wheel.get("url") or wheel.get("path", ""))
    return f"{split_wheel_label(name.removesuffix('.whl'))[0]}.whl"


def _bare(package: Package) -> Pin:
    requires = tuple(str(each.get("name", "")) for each in package.dependencies or ())
    places = (package.index,) if package.index else ()
    return Pin("pip", package.name, str(package.version or ""), places=places, requires=requires)


def _pins_of(package: Package, folder: Path, target: InstallTarget) -> list[Pin]:
    pin = _bare(package)
    if package.directory and package.directory.path.rstrip("/") == ".":  # the project itself
        return []
    files = []
    for file in filter(None, [*(package.wheels or ()), package.archive, package.sdist]):
        url = file.url or (folder / (file.path or "")).resolve().as_uri()
        name = filename_in(url)
        if isinstance(file, PackageWheel) and not name.endswith(".whl"):
            name = file.filename
        sha256, md5 = (file.hashes.get(kind, "").lower() for kind in ("sha256", "md5"))
        files.append(replace(pin, filename=name, url=url, sha256=sha256, md5=md5, size=file.size))
    return pick_wheels(pin, files, target) if files else [replace(pin, obstacle=SOURCE_ONLY)]
