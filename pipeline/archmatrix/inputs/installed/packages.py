"""The packages of an environment, and the files of each that could hold GPU code."""

import csv
import importlib.metadata
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec

from archmatrix.common.text import printable
from archmatrix.inputs.installed.layout import Layout
from archmatrix.measure.archives.conda import conda_metadata
from archmatrix.measure.archives.members import (
    is_always_read,
    is_shared_library,
    may_hold_gpu_code,
    parse_version_file,
    version_file_path,
)
from archmatrix.measure.trees import FileTree
from archmatrix.model.distributions import Metadata, unpackaged
from archmatrix.model.pythons import parse_python
from archmatrix.model.versions import canonical_name, version_order
from archmatrix.profiles.packages import profile_of

_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}


@dataclass(frozen=True, slots=True)
class Installed:
    metadata: Metadata
    installed_by: str
    """pip, uv or conda; empty for files that no package owns."""
    location: PurePath
    files: tuple[PurePath, ...] = ()
    editable: bool = False
    is_requested: bool = False
    """Whether it is known to have been installed by name, and not as a dependency."""
    module_folder: PurePath | None = None
    """The folder that holds its version.py, if it has one."""
    recorded_sizes: dict[PurePath, int | None] = field(default_factory=dict)
    """The shared libraries that its installer noted, with their sizes if it noted those too."""
    lost: tuple[PurePath, ...] = ()
    """Those of them that are gone, or that another package has overwritten."""
    is_program: bool = False
    """Whether it is a binary of an image that lies outside every environment."""

    @property
    def name(self) -> str:
        return self.metadata.name


def installed_packages(layout: Layout) -> list[Installed]:
    tree, by_conda, conda_folders = layout.tree, [], set()
    for package, metadata_folders in _conda_packages(tree, layout.prefix):
        by_conda.append(package)
        conda_folders |= metadata_folders
    by_pip: dict[str, Installed] = {}
    for folder in layout.search_path:
        for found in _pip_packages(tree, folder, conda_folders):
            by_pip.setdefault(found.name, found)  # an earlier folder shadows a later one
    # pip overwrites conda's files and leaves conda's record, so pip's claim comes first.
    owners = _with_lost_files(tree, [*by_pip.values(), *by_conda])
    packages = _with_one_owner_each(tree, [*owners, *_unowned(layout)])
    return [_as_seen_from(layout, each) for each in packages if each.installed_by or each.files]


def _pip_packages(tree: FileTree, folder: PurePath, by_conda: set[PurePath]) -> Iterator[Installed]:
    """Read pip's packages. Where one has two records, its files show which holds."""

    def fit(package: Installed) -> tuple[object, ...]:
        sizes = package.recorded_sizes.items()
        is_intact = all((now := tree.status(path)) and now.size == size for path, size in sizes)
        return bool(sizes) and is_intact, version_order(package.metadata.version)

    by_name = defaultdict(list)
    for name in tree.entries(folder):
        is_metadata = name.endswith((".dist-info", ".egg-info")) and folder / name not in by_conda
        if is_metadata and (found := _pip_package(tree, folder / name)):
            by_name[found.name].append(found)
    for records in by_name.values():
        yield max(records, key=fit) if len(records) > 1 else records[0]


def _with_lost_files(tree: FileTree, packages: list[Installed]) -> list[Installed]:
    """Note the files that a package has lost, as NVIDIA's wheels can undo each other.

    A size that no other package recorded is only a patched file.
    """
    claims = {(path, size) for each in packages for path, size in each.recorded_sizes.items()}

    def is_lost(package: Installed, path: PurePath) -> bool:
        status, recorded = tree.status(path), package.recorded_sizes[path]
        if status is None:  # conda's links may lead into a package that was never asked for
            return not (package.installed_by == "conda" and tree.is_link(path))
        if status.size == 0:  # as a full disk leaves it
            return recorded != 0
        return recorded not in (None, status.size) and (path, status.size) in claims

    def checked(package: Installed) -> Installed:
        lost = tuple(path for path in package.recorded_sizes if is_lost(package, path))
        return replace(package, files=tuple(f for f in package.files if f not in lost), lost=lost)

    return list(map(checked, packages))


def _with_one_owner_each(tree: FileTree, packages: list[Installed]) -> list[Installed]:
    seen: set[PurePath | None] = set()

    def unseen(paths: Iterable[PurePath]) -> Iterator[PurePath]:
        for path in paths:
            if (real := tree.resolve(path)) not in seen and tree.is_file(path):
                seen.add(real)
                yield path

    # Half of a split package may only link to the other half, so links wait for their targets.
    regular = [tuple(unseen(p for p in each.files if not tree.is_link(p))) for each in packages]
    return [
        replace(package, files=(*own, *unseen(package.files)))
        for package, own in zip(packages, regular, strict=True)
    ]


def _as_seen_from(layout: Layout, package: Installed) -> Installed:
    """Add the environment's platform and Python to a package, and what its version.py says."""
    python = parse_python(layout.python) if layout.python else ""
    metadata = msgspec.structs.replace(package.metadata, platform=layout.platform, python=python)
    relative = version_file_path(profile_of(package.name).name)
    for folder in (package.location, *layout.search_path):
        if text := layout.tree.read_text(folder / relative):
            metadata = msgspec.structs.replace(metadata, version_file=parse_version_file(text))
            return replace(package, metadata=metadata, module_folder=(folder / relative).parent)
    return replace(package, metadata=metadata)


def _could_hold_code(names: Iterable[str]) -> Iterator[str]:
    return filter(may_hold_gpu_code, names)


def _is_needed_library(name: str) -> bool:
    """Tell whether a lost library matters. Slim images delete tests on purpose."""
    return is_shared_library(name) and not {"test", "tests"}.intersection(name.split("/"))


def _conda_packages(tree: FileTree, prefix: PurePath) -> Iterator[tuple[Installed, set[PurePath]]]:
    """Read conda's packages, each with the .dist-info folders that pip has not overwritten."""
    for path in tree.glob(prefix / "conda-meta", "*.json"):
        try:
            record = json.loads(tree.read_text(path))
            metadata, names = conda_metadata(record), record.get("files") or ()
            files = tuple(prefix / name for name in _could_hold_code(names))
        except (ValueError, TypeError, AttributeError):
            continue  # its libraries are still found, as unowned
        folders = {(prefix / n).parent for n in names if n.endswith(("METADATA", "PKG-INFO"))}
        untouched = {
            folder
            for folder in filter(tree.is_folder, folders)
            if tree.read_text(folder / "INSTALLER").strip() not in ("pip", "uv")
        }
        # Where pip has replaced a conda package, its files are gone on purpose.
        libraries = (prefix / n for n in names if _is_needed_library(n) and untouched == folders)
        if metadata.name:
            sizes: dict[PurePath, int | None] = dict.fromkeys(libraries)
            yield Installed(metadata, "conda", prefix, files, recorded_sizes=sizes), untouched


class _MetadataFolder(importlib.metadata.Distribution):
    """A .dist-info or an .egg-info, which may also be a single file."""

    def __init__(self, tree: FileTree, path: PurePath) -> None:
        self._tree, self._path = tree, path

    def read_text(self, filename: str) -> str | None:
        return self._tree.read_text(self._path / filename) or None

    def locate_file(self, path: str | os.PathLike[str]) -> Any:
        return self._path.parent / path


def _pip_package(tree: FileTree, path: PurePath) -> Installed | None:
    said, folder = _MetadataFolder(tree, path), path.parent
    if tree.is_link(link := path / "METADATA") and not tree.is_file(link):
        # uv can install links into its cache, which a later stage of a build leaves behind.
        name, _, version = printable(path.stem).partition("-")
        metadata = Metadata("pip", canonical_name(name), version)
        return Installed(metadata, "uv", folder, recorded_sizes={link: None})
    try:
        fields, requires = said.metadata.json, tuple(said.requires or ())
    except (OSError, ValueError, TypeError, AttributeError):
        return None  # its libraries are still found, as unowned
    if not fields.get("name"):
        return None
    name, version = (printable(str(fields.get(key, ""))) for key in ("name", "version"))
    recorded = _recorded_files(tree.read_text(path / "RECORD"))
    files = [folder / each for each in _could_hold_code(recorded)]
    if not recorded:  # `setup.py develop` and other eggs name only their top-level modules
        for module in tree.read_text(path / "top_level.txt").split():
            files += [*_binaries_under(tree, folder / module), *tree.glob(folder, f"{module}.*so")]
    project = _editable_project(tree, path)
    is_develop = not recorded and folder.name not in ("site-packages", "dist-packages")
    is_by_uv = tree.read_text(path / "INSTALLER").strip() == "uv"
    return Installed(
        Metadata("pip", canonical_name(name), version, requires=requires),
        "uv" if is_by_uv else "pip",
        project or folder,
        (*files, *(_built_in_place(tree, project) if project else ())),
        editable=bool(project) or is_develop,
        is_requested=tree.is_file(path / "REQUESTED") and not is_by_uv,  # uv marks every package
        recorded_sizes={
            folder / name: int(size) if size.isdecimal() else None
            for name, size in recorded.items()
            if _is_needed_library(name)
        },
    )


def _recorded_files(record: str) -> dict[str, str]:
    """Return the files of RECORD with their sizes. `Distribution.files` would look each up."""
    with suppress(csv.Error):
        return {row[0]: row[-1] for row in csv.reader(record.splitlines()) if row}
    return {}


def _editable_project(tree: FileTree, dist_info: PurePath) -> PurePath | None:
    with suppress(ValueError, KeyError, TypeError):
        origin = json.loads(tree.read_text(dist_info / "direct_url.json"))
        if origin["dir_info"]["editable"]:
            return type(dist_info)(url2pathname(urlsplit(origin["url"]).path))
    return None


def _built_in_place(tree: FileTree, project: PurePath) -> list[PurePath]:
    """Leave out build/, which holds stale copies, if the libraries are also in place."""
    found = list(_binaries_under(tree, project))
    in_place = [path for path in found if not path.is_relative_to(project / "build")]
    names = {path.name for path in in_place}
    return in_place + [path for path in found if path.name not in names]


def _binaries_under(tree: FileTree, folder: PurePath) -> Iterator[PurePath]:
    entries = tree.entries(folder)
    if "conda-meta" in entries or "pyvenv.cfg" in entries:  # another environment
        return
    for name, kind in entries.items():
        if kind != "folder" and is_always_read(name):
            yield folder / name
    for name, kind in entries.items():
        is_hidden = name.startswith(".") and name not in (".libs", ".kpack")
        if kind == "folder" and not is_hidden and name not in _SKIPPED_FOLDERS:
            yield from _binaries_under(tree, folder / name)


def _unowned(layout: Layout) -> Iterator[Installed]:
    """Return the libraries on the search path that no package owns, by top-level name."""
    for folder in layout.search_path:
        by_name = defaultdict(list)
        for path in _binaries_under(layout.tree, folder):
            by_name[path.relative_to(folder).parts[0].partition(".")[0]].append(path)
        for name, paths in by_name.items():
            yield Installed(unpackaged(name=printable(name)), "", folder, tuple(paths))
