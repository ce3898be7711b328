"""Finds the extensions that need symbols which the installed framework does not export."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import PurePath

from archmatrix.common.text import printable
from archmatrix.inputs.installed.layout import Layout
from archmatrix.inputs.installed.packages import Installed
from archmatrix.measure.archives.members import is_shared_library
from archmatrix.measure.binaries.linkage import Exports
from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import Conflict, Severity, SymbolsMissing
from archmatrix.model.pythons import parse_python
from archmatrix.profiles.packages import main_framework, profile_of, whole_of
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.verdict.abi import framework_abi

_CXX11_NAMESPACE = "St7__cxx11"


class SymbolCheck:
    """It claims nothing unless the tables of all the framework's libraries can be read."""

    def __init__(self, layout: Layout, in_use: Sequence[tuple[Installed, Distribution]]) -> None:
        self._tree = layout.tree
        self._python = parse_python(layout.python) if layout.python else ""
        parts = [pair for pair in in_use if whole_of(pair[0].name).is_framework]
        self._framework = next((d for each, d in parts if profile_of(each.name).is_framework), None)
        names = main_framework().abi.libraries
        self._libraries = [p for each, _ in parts for p in each.files if re.match(names, p.name)]
        self._is_whole = not any(each.lost for each, _ in parts)

    @cached_property
    def _exports(self) -> Exports | None:
        linkages = list(map(self._tree.linkage, self._libraries))
        is_read = linkages and all(each.names is not None for each in linkages)
        return Exports(linkages) if is_read and self._is_whole else None

    def conflicts_of(self, package: Installed, distribution: Distribution) -> Iterator[Conflict]:
        if not (self._framework and _may_be_an_extension(distribution)):
            return
        shared = (path for path in package.files if is_shared_library(path.name))
        linkages = {path: self._tree.linkage(path) for path in shared}
        users = {path: each for path, each in linkages.items() if each.imports}
        if not users or (exports := self._exports) is None:
            return
        own = Exports(linkages.values())
        missing = {
            path: tuple(name for name in each.imports if name not in exports and name not in own)
            for path, each in users.items()
        }
        if mismatched := [path for path in missing if missing[path]]:
            path, is_needed = _most_needed(mismatched, list(users), distribution)
            wanted = framework_abi(self._framework, self._python, exports.mention(_CXX11_NAMESPACE))
            severity: Severity = "fails" if is_needed else "warns"
            symbols = tuple(map(printable, missing[path]))
            yield SymbolsMissing(printable(path.name), symbols, wanted, severity=severity)


def _may_be_an_extension(package: Distribution) -> bool:
    """So that not every library of an environment has to be opened."""
    if whole_of(package.name).is_framework or is_vendor_package(package.name):
        return False
    return package.code.exists or any(profile_of(e.name).is_framework for e in package.needs)


def _most_needed(
    mismatched: list[PurePath], every: list[PurePath], package: Distribution
) -> tuple[PurePath, bool]:
    """And whether the package needs it. Some bring a library for each release of the framework."""
    mains = [each.path for each in package.code.libraries if each.role == "main"]
    main = next((path for path in mismatched if printable(path.as_posix()) in mains), None)
    matching = {_without_numbers(path) for path in every if path not in mismatched}
    if main and _without_numbers(main) not in matching:
        return main, True
    return mismatched[0], not matching


def _without_numbers(path: PurePath) -> str:
    """As the builds of one library for several releases have it in common."""
    return re.sub("[0-9]+", "", path.as_posix())
