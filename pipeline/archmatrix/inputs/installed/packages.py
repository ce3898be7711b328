"""The packages of an environment, and the files of each that could hold GPU code."""

import ast
import csv
import importlib.metadata
import json
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec

from archmatrix.common.text import printable
from archmatrix.inputs.installed.folders import (
    binaries_under,
    sources_under,
    unowned_packages,
    with_its_project,
)
from archmatrix.inputs.installed.imports import (
    Importer,
    is_for_installers,
)
from archmatrix.inputs.installed.layout import Layout
from archmatrix.inputs.installed.package import Installed
from archmatrix.measure.archives.conda import conda_metadata
from archmatrix.measure.archives.members import (
    is_shared_library,
    may_hold_gpu_code,
    parse_version_file,
    version_file_path,
)
from archmatrix.measure.trees import FileTree
from archmatrix.model.distributions import Metadata
from archmatrix.model.modules import modules_passed_over
from archmatrix.model.versions import canonical_name, version_order
from archmatrix.profiles.packages import profile_of
from archmatrix.profiles.vendors import is_runtime_package, is_vendor_library


def installed_packages(layout: Layout) -> list[Installed]:
    """Return the packages that this Python would import, each with the files that it would take."""
    return importable(layout, packages_on_disk(layout))


def packages_on_disk(layout: Layout) -> list[Installed]:
    """Return every package on the search path, shadowed or not."""
    tree, by_conda, conda_folders = layout.tree, [], set()
    for package, metadata_folders in _conda_packages(tree, layout.prefix):
        by_conda.append(package)
        conda_folders |= metadata_folders
    by_pip = [
        part
        for folder in layout.search_path
        for package in _pip_packages(tree, folder, conda_folders)
        for part in (with_its_project(layout, package) if package.editable else [package])
    ]
    # pip overwrites conda's files and leaves conda's record, so pip's claim comes first.
    owners = _with_lost_files(tree, [*by_pip, *by_conda])
    packages = _with_one_owner_each(tree, [*owners, *unowned_packages(layout)])
    return [each for each in packages if each.installed_by or each.files]


def importable(layout: Layout, packages: list[Installed]) -> list[Installed]:
    """Leave out the packages that are shadowed, and the modules that Python passes over."""
    editable = (each for each in packages if each.editable and each.use == "imported")
    importer = Importer(layout, [each.import_path.parent for each in editable if each.import_path])

    def is_shadowed(package: Installed, path: PurePath) -> bool:
        # The loader chooses among the vendors' libraries, whatever Python imports.
        if is_runtime_package(package.name) or is_vendor_library(path.name):
            return False
        folder = importer.shadowed_by(path)
        # An editable install may keep its modules apart from its sources.
        is_its_own = folder and package.editable and folder.is_relative_to(package.location)
        return folder is not None and not (
            is_its_own and not is_for_installers(layout.tree, folder)
        )

    @cache
    def may_open_by_path(folder: PurePath) -> bool:
        """Tell whether a project may load a library that lies outside its packages."""
        sources = list(sources_under(layout.tree, folder))
        has_packages = any(e.location == folder and e.use == "imported" for e in packages)
        return any(map(layout.tree.loads_libraries, sources)) or not (sources or has_packages)

    found = []
    for package in packages:
        files = {path.as_posix(): path for path in package.files if not is_shadowed(package, path)}
        stale = modules_passed_over(files, layout.python_label, layout.platform)
        taken = tuple(path for name, path in files.items() if name not in stale)
        is_hidden = package.import_path and is_shadowed(package, package.import_path)
        # What has another import name, as flash_attn_2_cuda has, is imported all the same.
        is_gone = is_hidden and (not taken or profile_of(package.name).is_framework)
        is_unused = package.use == "stray" and not may_open_by_path(package.location)
        if (package.installed_by or taken) and not (is_gone or is_unused):
            found.append(_as_seen_from(layout, replace(package, files=taken)))
    return found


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
    python = layout.python_label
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
            package = Installed(metadata, "conda", prefix, files, recorded_sizes=sizes)
            yield replace(package, import_path=_conda_import_path(prefix, names)), untouched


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
    modules = tree.read_text(path / "top_level.txt").split()
    is_develop = not recorded and not is_for_installers(tree, folder)
    project = _editable_project(tree, path) or (folder if is_develop else None)
    if not recorded and not project:  # an egg names only its top-level modules
        for module in modules:
            files += [*binaries_under(tree, folder / module), *tree.glob(folder, f"{module}.*so")]
    wheel_tags = tuple(re.findall(r"^Tag: *(\S+)", tree.read_text(path / "WHEEL"), re.MULTILINE))
    is_by_uv = tree.read_text(path / "INSTALLER").strip() == "uv"
    return Installed(
        Metadata("pip", canonical_name(name), version, tags=wheel_tags, requires=requires),
        "uv" if is_by_uv else "pip",
        project or folder,
        tuple(files),
        editable=bool(project),
        import_path=None if project else _import_path(folder, recorded or modules),
        import_names=tuple(modules),
        mapped_folders=_mapped_folders(tree, folder, recorded),
        is_requested=tree.is_file(path / "REQUESTED") and not is_by_uv,  # uv marks every package
        recorded_sizes={
            folder / name: int(size) if size.isdecimal() else None
            for name, size in recorded.items()
            if _is_needed_library(name)
        },
    )


def _mapped_folders(tree: FileTree, folder: PurePath, files: Iterable[str]) -> tuple[PurePath, ...]:
    """Return the folders in which setuptools' finder has an editable install's packages."""
    for name in filter(re.compile(r"__editable___\w+_finder\.py").fullmatch, files):
        if written := re.search(r"(?m)^MAPPING\b[^=]*= *(\{.*\})$", tree.read_text(folder / name)):
            with suppress(ValueError, SyntaxError, TypeError, AttributeError):
                places = ast.literal_eval(written[1]).values()
                return tuple(dict.fromkeys(type(folder)(place).parent for place in places))
    return ()


def _recorded_files(record: str) -> dict[str, str]:
    """Return the files of RECORD with their sizes. `Distribution.files` would look each up."""
    with suppress(csv.Error):
        return {row[0]: row[-1] for row in csv.reader(record.splitlines()) if row}
    return {}


def _editable_project(tree: FileTree, dist_info: PurePath) -> PurePath | None:
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        origin = json.loads(tree.read_text(dist_info / "direct_url.json"))
        if origin["dir_info"]["editable"]:
            return type(dist_info)(url2pathname(urlsplit(origin["url"]).path))
    return None


def _import_path(folder: PurePath, files: Iterable[str]) -> PurePath | None:
    """Return the place of most of a package's code. In a namespace, that is some levels down."""
    by_name = defaultdict(list)
    for file in files:
        if file.endswith((".py", ".so", ".pyd")) or file.isidentifier():
            by_name[file.partition("/")[0]].append(file)
    by_name.pop("..", None)
    most = max(by_name.values(), key=len, default=None)
    return folder / posixpath.commonpath(most) if most else None


def _conda_import_path(prefix: PurePath, files: Iterable[str]) -> PurePath | None:
    split = [name.partition("site-packages/") for name in files if "site-packages/" in name]
    folder = prefix / split[0][0] / "site-packages" if split else prefix
    return _import_path(folder, (rest for _, _, rest in split))
