"""Finds shared libraries as the dynamic loader would, the system's CUDA and ROCm among them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import PurePath

from archmatrix.inputs.installed.layout import Layout, path_variable
from archmatrix.inputs.installed.measuring import Inspected, Measurer
from archmatrix.inputs.installed.packages import Installed
from archmatrix.measure.archives.members import is_shared_library
from archmatrix.model.distributions import Metadata
from archmatrix.profiles.packages import loaded_at_run_time
from archmatrix.profiles.vendors import product_of

_LOADERS_CACHE = "/etc/ld.so.cache"
_SYSTEM_FOLDERS = (
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
)


class Loader:
    def __init__(self, layout: Layout, packages: Sequence[Installed]) -> None:
        self._layout, self._tree, self._path = layout, layout.tree, type(layout.prefix)
        self._files = [file for each in packages if not each.is_program for file in each.files]
        self._of_packages = {file.name.lower(): file for file in self._files}
        is_windows = layout.platform.startswith("win")
        self._path_variable = "PATH" if is_windows else "LD_LIBRARY_PATH"
        self._prefix_folder = layout.prefix / ("Library/bin" if is_windows else "lib")
        self._package_folders = sorted({file.parent for file in self._files})

    def in_a_package(self, name: str) -> PurePath | None:
        """Find a library in some package, where a run path or a framework may lead the loader."""
        beside = filter(self._tree.is_file, (folder / name for folder in self._package_folders))
        as_links = (path for path in beside if self._tree.resolve(path) in self._real_files)
        return self._of_packages.get(name.lower()) or next(as_links, None)

    @cached_property
    def _real_files(self) -> set[PurePath | None]:
        return set(map(self._tree.resolve, self._files))

    def find(self, name: str, user: str) -> PurePath | None:
        """Find a library as the loader would by itself, for the library at the path `user`."""
        named = path_variable(self._tree, self._path_variable, self._layout.prefix)
        folders = chain(named, self._own_folders(self._path(user)), [self._prefix_folder])
        in_system = (self._path(folder, name) for folder in _SYSTEM_FOLDERS)
        paths = chain((folder / name for folder in folders), self._cached.get(name, ()), in_system)
        return next(filter(self._tree.is_file, paths), None)

    @cached_property
    def _cached(self) -> dict[str, list[PurePath]]:
        """What ldconfig has found. Each path stands in its file as a C string."""
        cache = self._tree.read_bytes(self._path(_LOADERS_CACHE))
        found = defaultdict(list)
        for written in re.findall(rb"/[^\0]+\.so[^\0/]*(?=\0)", cache):
            path = self._path(os.fsdecode(written))
            found[path.name].append(path)
        return found

    def _own_folders(self, library: PurePath) -> Iterator[PurePath]:
        """Those that were written into it when it was linked. Windows looks beside it."""
        if library.suffix.lower() in (".dll", ".pyd"):
            yield library.parent
        origin = str(library.parent)
        for folder in self._tree.linkage(library).run_paths:
            yield self._path(folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))


def system_libraries(
    users: Sequence[Inspected], layout: Layout, loader: Loader, measurer: Measurer
) -> list[tuple[Installed, Inspected]]:
    """One package for each product that the `users` load, or that those load in turn."""
    found: dict[tuple[str, str, PurePath], tuple[Installed, Inspected]] = {}
    waiting = [wanted for each in users for wanted in _loaded_by(each)]
    while waiting:
        name, user = waiting.pop(0)
        path = None if loader.in_a_package(name) else loader.find(name, user)
        real = path and layout.tree.resolve(path)
        if real and (key := (product_of(name), _version_of(real.name), real.parent)) not in found:
            package = _with_its_parts(layout, key[0], real)
            found[key] = package, measurer.measure([package])[0]
            waiting += _loaded_by(found[key][1])
    return list(found.values())


def _loaded_by(package: Inspected) -> Iterator[tuple[str, str]]:
    """Each vendor's library, with the path of the one that loads it."""
    for library in package.libraries:
        yield from ((name, library.path) for name in library.links_to if product_of(name))
    opened = loaded_at_run_time(package.distribution.metadata)
    yield from ((name, "") for name in opened if product_of(name))


def _version_of(file_name: str) -> str:
    return file_name.partition(".so.")[2]


def _with_its_parts(layout: Layout, product: str, library: PurePath) -> Installed:
    """Add what a library opens by name: the parts of cuDNN, or the files beside rocBLAS."""
    tree, folder = layout.tree, library.parent
    version = _version_of(library.name)
    parts = (
        folder / name
        for name, kind in tree.entries(folder).items()
        if kind == "file" and is_shared_library(name)
        if product_of(name) == product and _version_of(name) == version
    )
    kernel_files = tree.glob(folder, f"{product}/library/*")
    files = tuple(dict.fromkeys([library, *parts, *filter(tree.is_file, kernel_files)]))
    version = version if re.fullmatch("[0-9.]{1,40}", version) else ""
    return Installed(
        Metadata("pip", f"lib{product}", version, platform=layout.platform), "", folder, files
    )
