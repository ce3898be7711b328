"""The packages that no installer lists: in an editable install, or loose on the path."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath

import msgspec

from archmatrix.common.text import printable
from archmatrix.inputs.installed.imports import (
    FolderContents,
    contents_of,
    is_for_installers,
)
from archmatrix.inputs.installed.layout import Layout
from archmatrix.inputs.installed.package import Installed
from archmatrix.measure.archives.members import (
    Wanted,
    is_always_read,
)
from archmatrix.measure.trees import FileTree
from archmatrix.model.distributions import unpackaged
from archmatrix.model.environments import SIGNS_OF_AN_ENVIRONMENT
from archmatrix.model.modules import extension_module

_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}


def with_its_project(layout: Layout, package: Installed) -> list[Installed]:
    """Add the binaries of an editable install's folder. Each package in it is judged apart."""
    tree, project, names = layout.tree, package.location, package.import_names
    binaries = list(binaries_under(tree, project))
    folders = [each for each in layout.search_path if each.is_relative_to(project)]
    folders = folders or list(package.mapped_folders) or [project]
    # A module that the install has put beside its record outranks a copy among the sources.
    recorded = {module.name for e in package.files if (module := extension_module(e.name))}
    binaries = [
        e
        for e in binaries
        if not ((module := extension_module(e.name)) and module.name in recorded)
    ]
    others = [p for p in binaries if not any(p.is_relative_to(each) for each in folders)]
    found = list(_as_packages(FolderContents({}, {}, _by_folder(others)), project))
    for folder in folders:
        inside = (path for path in binaries if path.is_relative_to(folder))
        found += _as_packages(contents_of(tree, folder, inside), folder)

    def is_its_own(part: Installed) -> bool:
        top = part.import_path and part.import_path.relative_to(part.location).parts[0]
        return part.use == "imported" and (not names or top in names)

    own = sorted(filter(is_its_own, found), key=lambda part: part.name != package.name)
    rest = [replace(e, use="nested") if e.use == "imported" else e for e in found if e not in own]
    if not own:  # meson-python, for one, imports its modules from build/
        in_build = (path for path in binaries if path.is_relative_to(project / "build"))
        is_by_meson = tree.is_file(project / "meson.build")
        modules = [path for path in in_build if is_by_meson and extension_module(path.name)]
        return [replace(package, files=(*package.files, *modules)), *rest]
    first = replace(package, files=(*package.files, *own[0].files), import_path=own[0].import_path)
    further = (
        replace(
            package,
            metadata=msgspec.structs.replace(package.metadata, name=part.name),
            files=part.files,
            import_path=part.import_path,
            recorded_sizes={},
        )
        for part in own[1:]
    )
    return [first, *further, *rest]


def _by_folder(paths: Iterable[PurePath]) -> dict[PurePath, list[PurePath]]:
    found = defaultdict(list)
    for path in paths:
        found[path.parent].append(path)
    return found


def _as_packages(contents: FolderContents, location: PurePath) -> Iterator[Installed]:
    def unowned(place: PurePath, files: list[PurePath]) -> Installed:
        return Installed(unpackaged(name=printable(place.name)), "", location, tuple(files))

    for place, files in contents.packages.items():
        yield replace(unowned(place, files), import_path=place)
    for place, files in contents.nested.items():
        yield replace(unowned(place, files), import_path=place, use="nested")
    for place, files in contents.strays.items():
        yield replace(unowned(place, files), use="stray")


def binaries_under(tree: FileTree, folder: PurePath) -> Iterator[PurePath]:
    return _files_under(tree, folder, is_always_read)


def sources_under(tree: FileTree, folder: PurePath) -> Iterator[PurePath]:
    return _files_under(tree, folder, lambda name: name.endswith(".py"))


def _files_under(tree: FileTree, folder: PurePath, is_wanted: Wanted) -> Iterator[PurePath]:
    entries = tree.entries(folder)
    if SIGNS_OF_AN_ENVIRONMENT.intersection(entries):  # another environment
        return
    for name, kind in entries.items():
        if kind != "folder" and is_wanted(name):
            yield folder / name
    for name, kind in entries.items():
        is_hidden = name.startswith(".") and name not in (".libs", ".kpack")
        if kind == "folder" and not is_hidden and name not in _SKIPPED_FOLDERS:
            yield from _files_under(tree, folder / name, is_wanted)


def unowned_packages(layout: Layout) -> Iterator[Installed]:
    """Return the libraries on the search path that no package owns, by the name to import."""
    for folder in layout.search_path:
        binaries = binaries_under(layout.tree, folder)
        if not is_for_installers(layout.tree, folder):
            yield from _as_packages(contents_of(layout.tree, folder, binaries), folder)
            continue
        by_place = defaultdict(list)
        for path in binaries:
            name = path.relative_to(folder).parts[0].partition(".")[0]
            if not name.startswith("~"):  # what pip has failed to remove
                by_place[folder / name].append(path)
        yield from _as_packages(FolderContents(by_place, {}, {}), folder)
