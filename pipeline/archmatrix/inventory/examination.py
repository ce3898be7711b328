"""An installed environment: its packages, their code, and the files that they lack."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Literal

import msgspec

from archmatrix.inventory.environment import Layout
from archmatrix.inventory.installed import Installed
from archmatrix.inventory.loader import Loader
from archmatrix.inventory.measuring import Inspected, measure_installed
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
from archmatrix.model.specs import name_in
from archmatrix.packages.profiles import profile_of
from archmatrix.packages.releases import loaded_at_run_time
from archmatrix.packages.vendors import is_runtime_package, is_vendor_library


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
        if package.installed_by or code.exists or code.libraries:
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
    owners = {path: each.name for each in packages for path in each.files}

    def is_lost(package: Installed, path: PurePath) -> bool:
        owner = owners.get(path)
        if package.name in leftovers:
            return True
        return owner is None or owner in leftovers or (package.name in first and owner not in first)

    return [replace(p, lost=tuple(path for path in p.lost if is_lost(p, path))) for p in packages]


def _leftovers(installed: list[Installed]) -> set[str]:
    """Pieces of a toolkit that nothing needs. pip leaves them when a framework changes toolkit."""
    by_pip = [package for package in installed if package.installed_by in ("pip", "uv")]
    requires = {each.name: set(map(name_in, each.metadata.requires or ())) for each in by_pip}
    frameworks = [name for name in requires if profile_of(name).is_framework]
    if not any(is_runtime_package(need) for name in frameworks for need in requires[name]):
        return set()
    waiting = [p.name for p in by_pip if p.is_requested or not is_runtime_package(p.name)]
    needed = set()
    while waiting:
        needed.add(name := waiting.pop())
        waiting += requires.get(name, set()) - needed
    return requires.keys() - needed
