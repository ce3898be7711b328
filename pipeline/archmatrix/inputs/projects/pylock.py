"""pylock.toml (PEP 751)."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace
from packaging.pylock import Pylock, PylockValidationError

from archmatrix.common.errors import UsageError
from archmatrix.inputs.projects.pins import (
    as_url,
    folder_pin,
    forked,
    is_a_lock_alone,
    repository_pin,
    selections,
    too_new,
)
from archmatrix.inputs.projects.wheels import (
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

    def environments(target: InstallTarget) -> list[PinnedEnvironment]:
        found: list[PinnedEnvironment] = []
        for each in selections(target, lock.extras or (), lock.dependency_groups or ()):
            groups = each.groups.union(lock.default_groups or ())
            sets = {"extras": each.extras, "dependency_groups": groups}
            found += forked(each.label, pins_in(table, folder, target, sets))
        return found

    return Project(environments, requires_python=str(lock.requires_python or ""))


def _acceptable(package: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a lock for packaging, which refuses it for one variant or one missing hash."""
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


def pins_in(
    table: dict[str, Any], folder: Path, target: InstallTarget, sets: dict[str, frozenset[str]]
) -> list[Pin]:
    """Return the pins of a lock. `sets` are the extras and groups that are chosen."""
    pins = []
    for package in table.get("packages", ()):
        applies = holds(package.get("marker", ""), target, sets)
        if applies is None:
            pins.append(replace(_bare(package), obstacle=UNKNOWN_MARKER))
        elif applies:
            pins += _pins_of(package, folder, target)
    return pins


def _bare(package: dict[str, Any]) -> Pin:
    requires = tuple(str(each.get("name", "")) for each in package.get("dependencies", ()))
    places = (package["index"],) if "index" in package else ()
    return Pin("pip", package["name"], package.get("version", ""), places=places, requires=requires)


def _pins_of(package: dict[str, Any], folder: Path, target: InstallTarget) -> list[Pin]:
    pin = _bare(package)
    if vcs := package.get("vcs"):
        url = f"{vcs.get('type', 'git')}+{vcs.get('url') or as_url(vcs.get('path', ''), folder)}"
        return [repository_pin(pin, url, vcs.get("commit-id", ""), vcs.get("subdirectory", ""))]
    if "directory" in package:
        path = package["directory"]["path"]
        return [] if is_a_lock_alone(path, folder) else [folder_pin(pin, path, folder)]
    files = []
    for file in filter(None, [*package.get("wheels", ()), *map(package.get, ("archive", "sdist"))]):
        url = file.get("url") or (folder / file.get("path", "")).resolve().as_uri()
        name = filename_in(url)
        name = name if name.endswith(".whl") else file.get("name", name)
        sha256, md5 = (file.get("hashes", {}).get(kind, "").lower() for kind in ("sha256", "md5"))
        files.append(
            replace(pin, filename=name, url=url, sha256=sha256, md5=md5, size=file.get("size"))
        )
    return pick_wheels(pin, files, target)
