"""An installed environment: its packages, and the libraries that they need and cannot find."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import Literal

import msgspec

from archmatrix.inputs.installed.layout import Layout, path_variable
from archmatrix.inputs.installed.measuring import Inspected, measure_installed
from archmatrix.inputs.installed.packages import Installed
from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution
from archmatrix.model.environments import Environment, Installation, OnDisk, Package
from archmatrix.model.findings import (
    Conflict,
    LibraryOffThePath,
    LostFiles,
    MissingLibraries,
    PythonDoesNotStart,
)
from archmatrix.model.pythons import parse_python
from archmatrix.model.versions import name_in
from archmatrix.profiles.packages import loaded_at_run_time, profile_of
from archmatrix.profiles.vendors import is_runtime_package, is_vendor_library
from archmatrix.sources.kinds import describe

_LOADERS_CACHE = "/etc/ld.so.cache"
_SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")


def installed_environment(layout: Layout, installed: list[Installed]) -> Environment:
    leftovers = _leftovers(installed)
    loader = Loader(layout, installed)
    inspected = measure_installed(installed, layout)
    installed = _without_shared_files(installed, leftovers)
    in_use = [package for package in installed if package.name not in leftovers]
    lost = {path.name for package in in_use for path in package.lost}
    packages = []
    for package, measured in zip(installed, inspected, strict=True):
        code = measured.distribution.code
        # Files that no package owns count only by their code, and never by their name.
        if package.installed_by or code.exists or code.libraries or code.compilers:
            is_used = package.name not in leftovers
            conflicts = tuple(_lacking_files(package, measured, loader, lost)) if is_used else ()
            packages.append(_package(package, measured.distribution, conflicts, is_used=is_used))
    return Environment(
        tuple(packages),
        "installed",
        str(layout.prefix),
        platform=layout.platform,
        python=parse_python(layout.python) if layout.python else "",
        findings=(PythonDoesNotStart(),) if layout.is_broken else (),
        installation=Installation(layout.prefix, layout.interpreter),
    )


def _package(
    installed: Installed,
    distribution: Distribution,
    conflicts: tuple[Conflict, ...],
    *,
    is_used: bool,
) -> Package:
    if any(isinstance(each, LostFiles) for each in conflicts) and not distribution.code.exists:
        unknown = Code(unmeasured="a library of it is gone, and may have held GPU code")
        distribution = msgspec.structs.replace(distribution, code=unknown)
    on_disk = OnDisk(
        installed.installed_by, installed.location, installed.editable, bool(installed.lost)
    )
    use: Literal["required", "unused"] = "required" if is_used else "unused"
    return Package(distribution, use, conflicts=conflicts, on_disk=on_disk)


class Loader:
    """Looks for a shared library where the loader of the environment's system would."""

    def __init__(self, layout: Layout, packages: Sequence[Installed]) -> None:
        self._layout, self._tree, self._path = layout, layout.tree, type(layout.prefix)
        self._of_packages = {file.name.lower(): file for each in packages for file in each.files}
        self._package_folders = {file.parent for file in self._of_packages.values()}

    def in_a_package(self, name: str) -> PurePath | None:
        """Its owner's run path, or a framework that loads it first, may lead the loader there."""
        as_links = filter(self._tree.is_file, (folder / name for folder in self._package_folders))
        return self._of_packages.get(name.lower()) or next(as_links, None)

    def finds(self, name: str, user: str) -> bool:
        """Without help, for the library at the path `user`."""
        usual = [*(folder / name for folder in self._folders), *self._cached.get(name, ())]
        if any(map(self._tree.is_file, usual)):
            return True
        return any(self._tree.is_file(each / name) for each in self._own_folders(self._path(user)))

    @cached_property
    def _folders(self) -> list[PurePath]:
        prefix, is_windows = self._layout.prefix, self._layout.platform.startswith("win")
        named = path_variable(self._tree, "PATH" if is_windows else "LD_LIBRARY_PATH", prefix)
        of_prefix = prefix / ("Library/bin" if is_windows else "lib")
        return [*named, of_prefix, *map(self._path, _SYSTEM_FOLDERS)]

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
        from elftools.common.exceptions import ELFError
        from elftools.elf.dynamic import DynamicSegment
        from elftools.elf.elffile import ELFFile

        if library.suffix.lower() in (".dll", ".pyd"):
            yield library.parent
        with suppress(OSError, ELFError, ValueError), self._tree.open(library) as file:
            segments = (e for e in ELFFile(file).iter_segments() if isinstance(e, DynamicSegment))
            for tag in (tag for segment in segments for tag in segment.iter_tags()):
                written = getattr(tag, "runpath", "") or getattr(tag, "rpath", "")
                for folder in filter(None, written.split(":")):
                    origin = str(library.parent)
                    yield self._path(folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))


def _lacking_files(
    package: Installed, inspected: Inspected, loader: Loader, lost: set[str]
) -> Iterator[Conflict]:
    """A library that is among the `lost` is the problem of the package that lost it."""
    if package.lost:
        yield LostFiles(tuple(path.name for path in package.lost))
    libraries = inspected.distribution.code.libraries
    main = next((each.path for each in libraries if each.role == "main"), "")
    linked = (name for each in inspected.libraries if each.path == main for name in each.links_to)
    opened = loaded_at_run_time(inspected.distribution.metadata)
    missing = []
    for name in filter(is_vendor_library, dict.fromkeys([*linked, *opened])):  # not the driver's
        in_a_package = loader.in_a_package(name)
        if name in lost or (in_a_package and name not in opened) or loader.finds(name, main):
            continue
        if in_a_package:
            yield LibraryOffThePath(name, str(in_a_package.parent), severity="warns")
        else:
            missing.append(name)
    if missing:
        yield MissingLibraries(tuple(missing))


def _without_shared_files(packages: list[Installed], leftovers: set[str]) -> list[Installed]:
    """Two packages in use may own one file. Only one can have it, and the framework's comes first.

    The other has not lost it, as installing that one again would only undo the first.
    """
    frameworks = (each for each in packages if profile_of(each.name).is_framework)
    first = {name_in(line) for each in frameworks for line in each.metadata.requires or ()}
    owners = {path: each.name for each in packages if each.installed_by for path in each.files}

    def is_lost(package: Installed, path: PurePath) -> bool:
        owner = owners.get(path)
        if package.name in leftovers:
            return True
        return owner is None or owner in leftovers or (package.name in first and owner not in first)

    return [replace(p, lost=tuple(path for path in p.lost if is_lost(p, path))) for p in packages]


def _leftovers(installed: list[Installed]) -> set[str]:
    """The packages that an earlier framework has left behind, and that nothing uses."""
    by_pip = [package for package in installed if package.installed_by in ("pip", "uv")]
    frameworks = [each for each in by_pip if profile_of(each.name).is_framework]
    by_conda = {each.name for each in installed if each.installed_by == "conda"}
    # pip's framework has overwritten conda's, and does not load conda's half with the kernels.
    replaced = by_conda & {name for each in frameworks for name in profile_of(each.name).parts}
    replaced -= {each.name for each in frameworks}

    requires = {each.name: set(map(name_in, each.metadata.requires or ())) for each in by_pip}
    # A framework on the system's CUDA says nothing of the toolkit wheels that stand beside it.
    chooses_its_toolkit = any(
        any(map(is_runtime_package, requires[each.name]))
        or describe(each.metadata).toolkit.family == "rocm"
        for each in frameworks
    )
    if not chooses_its_toolkit:
        return replaced
    waiting = [p.name for p in by_pip if p.is_requested or not is_runtime_package(p.name)]
    needed = set()
    while waiting:
        needed.add(name := waiting.pop())
        waiting += requires.get(name, set()) - needed
    return replaced | (requires.keys() - needed)
