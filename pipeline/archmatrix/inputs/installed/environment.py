"""An installed environment: its packages, and the libraries that they need and cannot find."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Literal, NamedTuple

import msgspec

from archmatrix.common.text import printable
from archmatrix.inputs.installed.layout import Layout
from archmatrix.inputs.installed.loader import Loader, system_libraries
from archmatrix.inputs.installed.measuring import Inspected, Measurer
from archmatrix.inputs.installed.packages import Installed
from archmatrix.inputs.installed.symbols import Framework, frameworks_in, symbol_conflicts
from archmatrix.measure.archives.members import is_shared_library
from archmatrix.model.code import Code, Unmeasured
from archmatrix.model.distributions import Distribution
from archmatrix.model.environments import Environment, Installation, OnDisk, Package
from archmatrix.model.findings import (
    Conflict,
    LostFiles,
    MissingLibraries,
    PlainConflict,
    PythonDoesNotStart,
)
from archmatrix.model.pythons import parse_python
from archmatrix.model.versions import name_in
from archmatrix.profiles.built_with import describe
from archmatrix.profiles.packages import loaded_at_run_time, profile_of
from archmatrix.profiles.vendors import is_runtime_package, is_vendor_library


class Inspection(NamedTuple):
    environment: Environment
    measured: list[Inspected]
    """In the order of its packages."""


def installed_environment(layout: Layout, installed: list[Installed]) -> Environment:
    return inspect_installation(layout, installed).environment


def inspect_installation(
    layout: Layout, installed: list[Installed], frameworks: Sequence[Framework] = ()
) -> Inspection:
    """Inspect an environment. `frameworks` may load its extensions, if it has none itself."""
    leftovers = _leftovers(installed)
    loader = Loader(layout, installed)
    measurer = Measurer(layout)
    inspected = measurer.measure(installed)
    pairs = list(zip(_without_shared_files(installed, leftovers), inspected, strict=True))
    in_use = [pair for pair in pairs if pair[0].name not in leftovers]
    pairs += system_libraries([each for _, each in in_use], layout, loader, measurer)
    measurer.keep()
    lost = {path.name for package, _ in in_use for path in package.lost}
    frameworks = frameworks or frameworks_in(layout, [package for package, _ in in_use])
    packages, shown = [], []
    for package, measured in pairs:
        distribution, code = measured.distribution, measured.distribution.code
        is_used = package.name not in leftovers
        conflicts: list[Conflict] = []
        if is_used:
            conflicts += _lacking_files(package, measured, loader, lost)
            conflicts += symbol_conflicts(layout, package, distribution, frameworks)
        # Files that no package owns count only by what they hold, and never by their name.
        if package.installed_by or code.uses_a_gpu or conflicts:
            packages.append(_package(layout, package, distribution, conflicts, is_used=is_used))
            shown.append(measured)
    environment = Environment(
        tuple(packages),
        "installed",
        str(layout.prefix),
        platform=layout.platform,
        python=parse_python(layout.python) if layout.python else "",
        findings=(PythonDoesNotStart(),) if layout.is_broken else (),
        installation=Installation(layout.prefix, layout.interpreter),
    )
    return Inspection(environment, shown)


def _package(
    layout: Layout,
    installed: Installed,
    distribution: Distribution,
    conflicts: list[Conflict],
    *,
    is_used: bool,
) -> Package:
    if any(isinstance(each, LostFiles) for each in conflicts) and not distribution.code.exists:
        why = "a library of it is gone, and may have held GPU code"
        unknown = Code(unmeasured=Unmeasured("not-examined", why))
        distribution = msgspec.structs.replace(distribution, code=unknown)
    on_disk = OnDisk(
        installed.installed_by, installed.location, installed.editable, bool(installed.lost)
    )
    use: Literal["required", "unused"] = "required" if is_used else "unused"
    is_absent = installed.editable and not layout.tree.is_folder(installed.location)
    why = "it is an editable install whose folder is not there" if is_absent else ""
    return Package(distribution, use, not_examined=why, conflicts=tuple(conflicts), on_disk=on_disk)


def _lacking_files(
    package: Installed, inspected: Inspected, loader: Loader, lost: set[str]
) -> Iterator[Conflict]:
    """Yield its lost files and missing libraries, except those that another package `lost`."""
    if package.lost:
        yield LostFiles(tuple(path.name for path in package.lost))
    libraries = inspected.distribution.code.libraries
    main = next((each.path for each in libraries if each.role == "main"), "")
    # A shared library without kernels may be a plug-in that nothing loads.
    if package.is_program and not main and not is_shared_library(package.files[0].name):
        main = printable(package.files[0].as_posix())
    linked = (name for each in inspected.libraries if each.path == main for name in each.links_to)
    opened = loaded_at_run_time(inspected.distribution.metadata)
    missing = []
    for name in filter(is_vendor_library, dict.fromkeys([*linked, *opened])):  # not the driver's
        in_a_package = loader.in_a_package(name)
        if name in lost or (in_a_package and name not in opened) or loader.find(name, main):
            continue
        if in_a_package:
            yield PlainConflict(
                "missing-library",
                f"it opens {name} by name; put {in_a_package.parent} on the library path, "
                "unless another package loads it first",
                severity="warns",
            )
        else:
            missing.append(name)
    if missing:
        yield MissingLibraries(tuple(missing))


def _without_shared_files(packages: list[Installed], leftovers: set[str]) -> list[Installed]:
    """Drop from the lost files those that two packages own. The framework's come first.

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
