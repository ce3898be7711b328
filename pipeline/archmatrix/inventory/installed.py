"""The packages of an environment, and the files of each that could hold GPU code."""

import csv
import importlib.metadata
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec

from archmatrix.common.text import printable
from archmatrix.inventory.environment import Layout
from archmatrix.measure.archives.conda import conda_metadata
from archmatrix.measure.archives.members import is_gpu_code_file, is_other_binary, is_shared_library
from archmatrix.measure.archives.version_file import parse_version_file, version_file_path
from archmatrix.model.distributions import Metadata, unpackaged
from archmatrix.model.pythons import parse_python
from archmatrix.model.versions import canonical_name
from archmatrix.packages.profiles import profile_of

_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}


@dataclass(frozen=True, slots=True)
class Installed:
    metadata: Metadata
    installed_by: str
    """pip, uv or conda; empty for files that no package owns."""
    location: Path
    files: tuple[Path, ...] = ()
    editable: bool = False
    is_requested: bool = False
    """Whether it is known to have been installed by name, and not as a dependency."""
    module_folder: Path | None = None
    """The folder that holds its version.py, if it has one."""
    recorded_sizes: dict[Path, int] = field(default_factory=dict)
    """Of its shared libraries, by its RECORD."""
    lost: tuple[Path, ...] = ()
    """Those of them that are gone, or that another package has overwritten."""

    @property
    def name(self) -> str:
        return self.metadata.name


def installed_packages(environment: Layout) -> list[Installed]:
    by_conda, conda_folders = [], set()
    for package, metadata_folders in _conda_packages(environment.prefix):
        by_conda.append(package)
        conda_folders |= metadata_folders
    by_pip: dict[str, Installed] = {}
    for folder in environment.search_path:
        for path in sorted([*folder.glob("*.dist-info"), *folder.glob("*.egg-info")]):
            if path not in conda_folders and (found := _pip_package(path)):
                by_pip.setdefault(found.name, found)  # an earlier folder shadows a later one
    # pip overwrites conda's files and leaves conda's record, so pip's claim comes first.
    intact = _without_lost_files(list(by_pip.values()))
    packages = _with_one_owner_each([*intact, *by_conda, *_unowned(environment)])
    return [
        _as_seen_from(environment, each) for each in packages if each.installed_by or each.files
    ]


def _without_lost_files(packages: list[Installed]) -> list[Installed]:
    """NVIDIA's wheels for two toolkits share file names, so one can undo the other.

    A size that no other package recorded is only a patched file.
    """
    claims = {(path, size) for each in packages for path, size in each.recorded_sizes.items()}

    def is_lost(path: Path, recorded: int) -> bool:
        size = path.stat().st_size if path.is_file() else None
        return size is None or (size != recorded and (path, size) in claims)

    def checked(package: Installed) -> Installed:
        lost = tuple(path for path, size in package.recorded_sizes.items() if is_lost(path, size))
        return replace(package, files=tuple(f for f in package.files if f not in lost), lost=lost)

    return list(map(checked, packages))


def _with_one_owner_each(packages: list[Installed]) -> list[Installed]:
    seen: set[str] = set()

    def unseen(paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            if path.is_file() and (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                yield path

    # Half of a split package may only link to the other half, so links wait for their targets.
    regular = [tuple(unseen(p for p in each.files if not p.is_symlink())) for each in packages]
    return [
        replace(package, files=(*own, *unseen(package.files)))
        for package, own in zip(packages, regular, strict=True)
    ]


def _as_seen_from(environment: Layout, package: Installed) -> Installed:
    """With the environment's platform and Python, and what its version.py says."""
    python = parse_python(environment.python) if environment.python else ""
    metadata = msgspec.structs.replace(
        package.metadata, platform=environment.platform, python=python
    )
    relative = version_file_path(profile_of(package.name).name)
    for folder in (package.location, *environment.search_path):
        if text := _read(folder / relative):
            metadata = msgspec.structs.replace(metadata, version_file=parse_version_file(text))
            return replace(package, metadata=metadata, module_folder=(folder / relative).parent)
    return replace(package, metadata=metadata)


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", errors="replace")
    except (OSError, ValueError):
        return ""


def _could_hold_code(names: Iterable[str]) -> Iterator[str]:
    return (name for name in names if is_shared_library(name) or is_other_binary(name))


def _conda_packages(prefix: Path) -> Iterator[tuple[Installed, set[Path]]]:
    """Each with the .dist-info folders that it brought, and that pip has not overwritten."""
    for path in sorted((prefix / "conda-meta").glob("*.json")):
        try:
            record = json.loads(_read(path))
            metadata, names = conda_metadata(record), record.get("files") or ()
            files = tuple(prefix / name for name in _could_hold_code(names))
        except (ValueError, TypeError, AttributeError):
            continue  # its libraries are still found, as unowned
        folders = {(prefix / n).parent for n in names if n.endswith(("METADATA", "PKG-INFO"))}
        untouched = {f for f in folders if _read(f / "INSTALLER").strip() not in ("pip", "uv")}
        if metadata.name:
            yield Installed(metadata, "conda", prefix, files), untouched


def _pip_package(path: Path) -> Installed | None:
    """`path` is a .dist-info or an .egg-info."""
    distribution, folder = importlib.metadata.Distribution.at(path), path.parent
    try:
        fields, requires = distribution.metadata.json, tuple(distribution.requires or ())
    except (OSError, ValueError, TypeError, AttributeError):
        return None  # its libraries are still found, as unowned
    if not fields.get("name"):
        return None
    name, version = (printable(str(fields.get(key, ""))) for key in ("name", "version"))
    recorded = _recorded_files(path)
    files = [folder / each for each in _could_hold_code(recorded)]
    if not recorded:  # `setup.py develop` and other eggs name only their top-level modules
        for module in _read(path / "top_level.txt").split():
            files += [*_binaries_under(folder / module), *folder.glob(f"{module}.*so")]
    project = _editable_project(path)
    is_develop = not recorded and folder.name not in ("site-packages", "dist-packages")
    is_by_uv = _read(path / "INSTALLER").strip() == "uv"
    return Installed(
        Metadata("pip", canonical_name(name), version, requires=requires),
        "uv" if is_by_uv else "pip",
        project or folder,
        (*files, *(_built_in_place(project) if project else ())),
        editable=bool(project) or is_develop,
        is_requested=(path / "REQUESTED").exists() and not is_by_uv,  # uv marks every package
        recorded_sizes={
            folder / name: int(size)
            for name, size in recorded.items()
            if size.isdecimal() and is_shared_library(name)
        },
    )


def _recorded_files(dist_info: Path) -> dict[str, str]:
    """With their sizes. Not `Distribution.files`, which looks up every file on disk."""
    with suppress(csv.Error):
        rows = csv.reader(_read(dist_info / "RECORD").splitlines())
        return {row[0]: row[-1] for row in rows if row}
    return {}


def _editable_project(dist_info: Path) -> Path | None:
    with suppress(ValueError, KeyError, TypeError):
        origin = json.loads(_read(dist_info / "direct_url.json"))
        if origin["dir_info"]["editable"]:
            return Path(url2pathname(urlsplit(origin["url"]).path))
    return None


def _built_in_place(project: Path) -> list[Path]:
    """build/ holds stale copies where the project also has its libraries in place."""
    found = list(_binaries_under(project))
    in_place = [path for path in found if not path.is_relative_to(project / "build")]
    names = {path.name for path in in_place}
    return in_place + [path for path in found if path.name not in names]


def _binaries_under(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        if "conda-meta" in folders or "pyvenv.cfg" in files:  # another environment
            folders.clear()
            continue
        folders[:] = sorted(
            name
            for name in folders
            if name not in _SKIPPED_FOLDERS and (not name.startswith(".") or name == ".libs")
        )
        for name in sorted(files):
            if is_shared_library(name) or is_gpu_code_file(name):
                yield Path(folder, name)


def _unowned(environment: Layout) -> Iterator[Installed]:
    """Every library on the search path, by top-level name. Those with an owner drop out."""
    for folder in environment.search_path:
        by_name = defaultdict(list)
        for path in _binaries_under(folder):
            by_name[path.relative_to(folder).parts[0].partition(".")[0]].append(path)
        for name, paths in by_name.items():
            yield Installed(unpackaged(name=printable(name)), "", folder, tuple(paths))
