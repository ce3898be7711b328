"""Python's view of an environment: whose an import name is, and what is a package."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from archmatrix.inputs.installed.layout import Layout
from archmatrix.measure.trees import FileTree, shares_its_name
from archmatrix.model.modules import extension_module

_PACKAGE_FOLDERS = ("site-packages", "dist-packages")

_BUILD_FOLDER = re.compile("_?(sk)?build|cmake")  # with stale copies


class Importer:
    """Follows a path as `import` follows a dotted name."""

    def __init__(self, layout: Layout, more_folders: Sequence[PurePath]) -> None:
        """`more_folders` are those of editable installs, whose finders come after the path."""
        self._layout, self._tree = layout, layout.tree
        self._folders = list(dict.fromkeys([*layout.search_path, *more_folders]))
        self._defined: dict[tuple[PurePath, str], bool] = {}
        self._modules: dict[PurePath, set[str]] = {}

    def shadowed_by(self, path: PurePath) -> PurePath | None:
        """Return the folder from which Python imports the name of this file or folder instead."""
        around = (folder for folder in self._folders if path.is_relative_to(folder))
        here = max(around, key=lambda folder: len(folder.parts), default=None)
        if here is None:
            return None
        folders = self._folders
        for part in path.relative_to(here).parts:
            name = part.partition(".")[0]  # torch.libs goes with torch
            if owner := next((each for each in folders if self._defines(each, name)), None):
                return None if self._tree.resolve(owner) == self._tree.resolve(here) else owner
            # A folder without an __init__ is one part of a namespace package.
            folders, here = [each / part for each in folders], here / part
        return None

    def _defines(self, folder: PurePath, name: str) -> bool:
        if (folder, name) not in self._defined:
            is_a_package = bool(name) and "__init__" in self._modules_in(folder / name)
            # pkgutil's way of sharing a package among several folders
            is_shared = is_a_package and shares_its_name(
                self._tree.read_bytes(folder / name / "__init__.py")
            )
            self._defined[folder, name] = (
                is_a_package and not is_shared
            ) or name in self._modules_in(folder)
        return self._defined[folder, name]

    def _modules_in(self, folder: PurePath) -> set[str]:
        if folder not in self._modules:
            self._modules[folder] = set(filter(None, map(self._name, self._tree.entries(folder))))
        return self._modules[folder]

    def _name(self, file_name: str) -> str:
        """Return the name under which this Python imports a file, or "" if it cannot."""
        if module := extension_module(file_name):
            python, platform = self._layout.python_label, self._layout.platform
            fits = module.fits_python(python) and module.fits_platform(platform)
            return module.name if fits else ""
        name, _, ending = file_name.partition(".")
        return name if ending in ("py", "pyc") else ""


def is_for_installers(tree: FileTree, folder: PurePath) -> bool:
    """Tell a folder that an installer fills from a project's own, which has other files too."""
    has_records = any(name.endswith(".dist-info") for name in tree.entries(folder))
    return folder.name in _PACKAGE_FOLDERS or has_records


class FolderContents(NamedTuple):
    """The binaries of a project's folder, each kind by the folder or module that they make up."""

    packages: dict[PurePath, list[PurePath]]
    nested: dict[PurePath, list[PurePath]]
    """Packages that could be imported only through several folders that are no packages."""
    strays: dict[PurePath, list[PurePath]]
    """What no import reaches."""


def contents_of(tree: FileTree, folder: PurePath, binaries: Iterable[PurePath]) -> FolderContents:
    """Sort the binaries below a folder of the search path by the package that they are in."""
    found = FolderContents(defaultdict(list), defaultdict(list), defaultdict(list))
    homes = {path: _package_around(tree, folder, path) for path in binaries}
    namespaces = {home for home in homes.values() if home}
    for path, home in homes.items():
        home = home or next((each for each in path.parents if each in namespaces), None)
        if home is None:
            found.strays[path.parent].append(path)
        elif len(home.relative_to(folder).parts) <= 1 + _is_a_package(tree, home):
            found.packages[home].append(path)
        else:
            found.nested[home].append(path)
    return found


def _package_around(tree: FileTree, folder: PurePath, path: PurePath) -> PurePath | None:
    """Return the outermost package around a file. A module's folder needs no __init__ for that."""
    here = folder
    for name in path.relative_to(folder).parts[:-1]:
        here /= name
        if name.isidentifier() and _is_a_package(tree, here):
            return here
        if not name.isidentifier() or _BUILD_FOLDER.match(name):
            return None
    if module := extension_module(path.name):
        return folder / module.name if here == folder else here
    return None


def _is_a_package(tree: FileTree, folder: PurePath) -> bool:
    return any(tree.glob(folder, "__init__.*"))
