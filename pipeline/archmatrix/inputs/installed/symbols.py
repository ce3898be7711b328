"""Finds the extensions that need symbols which the installed framework does not export."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from archmatrix.common.text import printable
from archmatrix.inputs.installed.layout import Layout
from archmatrix.inputs.installed.package import Installed
from archmatrix.measure.archives.members import is_shared_library
from archmatrix.measure.binaries.linkage import Exports
from archmatrix.model.distributions import Distribution, unpackaged
from archmatrix.model.findings import (
    Conflict,
    FrameworkAbi,
    PlainConflict,
    Severity,
    SymbolsMissing,
)
from archmatrix.model.libraries import Linkage
from archmatrix.profiles.built_with import describe
from archmatrix.profiles.packages import main_framework, profile_of, whole_of
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.verdict.together import framework_abi

_CXX11_NAMESPACE = "St7__cxx11"


@dataclass(frozen=True)
class Framework:
    layout: Layout
    distribution: Distribution
    libraries: list[PurePath]
    is_whole: bool = True

    @cached_property
    def exports(self) -> Exports | None:
        """Return the symbols of its libraries, or None unless all their tables can be read."""
        linkages = list(map(self.layout.tree.linkage, self.libraries))
        is_read = linkages and all(each.names is not None for each in linkages)
        return Exports(linkages) if is_read and self.is_whole else None

    @property
    def is_cxx11(self) -> bool | None:
        return self.exports.mention(_CXX11_NAMESPACE) if self.exports else None

    def abi(self) -> FrameworkAbi:
        return framework_abi(self.distribution, self.layout.python_label, self.is_cxx11)


def frameworks_in(layout: Layout, packages: Sequence[Installed]) -> list[Framework]:
    """The installed one, or each folder that holds its libraries, as for a program in C++."""
    parts = [each for each in packages if whole_of(each.name).is_framework]
    if named := next((each for each in parts if profile_of(each.name).is_framework), None):
        libraries = [
            path for each in parts for path in each.files if is_framework_library(path.name)
        ]
        is_whole = not any(each.lost for each in parts)
        return [Framework(layout, describe(named.metadata), libraries, is_whole)]
    by_folder = defaultdict(list)
    for path in (
        path for each in packages for path in each.files if is_framework_library(path.name)
    ):
        by_folder[path.parent].append(path)
    unnamed = describe(unpackaged(layout.platform, main_framework().name))
    return [Framework(layout, unnamed, libraries) for libraries in by_folder.values()]


def is_framework_library(file_name: str) -> bool:
    return bool(re.match(main_framework().abi.libraries, file_name))


def symbol_conflicts(
    layout: Layout, package: Installed, distribution: Distribution, frameworks: Sequence[Framework]
) -> Iterator[Conflict]:
    """Yield a conflict unless one of the frameworks has all that the package imports."""
    if whole_of(package.name).is_framework or is_vendor_package(package.name):
        return
    shared = (
        p for p in package.files if is_shared_library(p.name) and not is_framework_library(p.name)
    )
    linkages = {path: layout.tree.linkage(path) for path in shared}
    users = [path for path, each in linkages.items() if each.imports]
    if users and not frameworks:
        path, is_needed = _most_needed(users, users, len(linkages), distribution)
        absent = f"{main_framework().name}, which was not found"
        message = f"its {printable(path.name)} needs {absent}, so it may not load"
        yield PlainConflict("abi-mismatch", message, severity="warns", is_doubt=is_needed)
    elif users and all(lacking := [_missing_symbols(linkages, each) for each in frameworks]):
        path, is_needed = _most_needed(list(lacking[0]), users, len(linkages), distribution)
        severity: Severity = "fails" if is_needed else "warns"
        symbols = tuple(map(printable, lacking[0][path]))
        yield SymbolsMissing(printable(path.name), symbols, frameworks[0].abi(), severity=severity)


def _missing_symbols(
    linkages: dict[PurePath, Linkage], framework: Framework
) -> dict[PurePath, list[str]]:
    """Return the missing symbols of each library that misses any."""
    if (exports := framework.exports) is None:
        return {}
    own = Exports(linkages.values())
    missing = {
        path: [name for name in each.imports if name not in exports and name not in own]
        for path, each in linkages.items()
    }
    return {path: names for path, names in missing.items() if names}


def _most_needed(
    mismatched: list[PurePath], users: list[PurePath], libraries: int, package: Distribution
) -> tuple[PurePath, bool]:
    """Choose the library to report, and tell whether the package needs it.

    Some packages bring a library for each release of the framework.
    """
    matching = {_without_release(path) for path in users if path not in mismatched}
    mains = [each.path for each in package.code.libraries if each.role == "main"]
    is_an_extension = package.code.exists or any(
        profile_of(need.name).is_framework for need in package.needs
    )
    for path in mismatched:
        is_a_module = not path.name.startswith("lib")
        is_vital = printable(path.as_posix()) in mains or (is_a_module and is_an_extension)
        if is_vital and _without_release(path) not in matching:
            return path, True
    return mismatched[0], not matching if is_an_extension else len(mismatched) == libraries


def _without_release(path: PurePath) -> str:
    """Return a library's name without the release that it was built for."""
    return re.sub("[0-9][0-9._]*[0-9]", "", path.as_posix())
