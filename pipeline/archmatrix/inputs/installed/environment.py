"""An installed environment: its packages, and the libraries that they need and cannot find."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Literal, NamedTuple

import msgspec

from archmatrix.common.text import printable
from archmatrix.inputs.installed.layout import Layout
from archmatrix.inputs.installed.loading import Loading, MeasuredPackage, PackageLoader
from archmatrix.inputs.installed.mapped import as_loaded
from archmatrix.inputs.installed.measuring import Inspected, Measurements, Measurer
from archmatrix.inputs.installed.package import Installed
from archmatrix.inputs.installed.symbols import Framework, frameworks_in, symbol_conflicts
from archmatrix.model.code import Code, Unmeasured
from archmatrix.model.distributions import Distribution
from archmatrix.model.environments import Environment, Installation, OnDisk, Package
from archmatrix.model.findings import (
    Conflict,
    Finding,
    KpackRedirected,
    LostFiles,
    PythonDoesNotStart,
    as_doubt,
    warning,
)
from archmatrix.model.versions import name_in
from archmatrix.profiles.built_with import describe
from archmatrix.profiles.packages import profile_of
from archmatrix.profiles.vendors import is_runtime_package

_KPACK_VARIABLES = ("ROCM_KPACK_PATH", "ROCM_KPACK_PATH_PREFIX", "ROCM_KPACK_DISABLE")


class Inspection(NamedTuple):
    environment: Environment
    measured: list[Inspected]
    """In the order of its packages."""


def installed_environment(layout: Layout, installed: list[Installed]) -> Environment:
    return inspect_installation(layout, installed).environment


def inspect_installation(
    layout: Layout,
    installed: list[Installed],
    frameworks: Sequence[Framework] = (),
    shared: Measurements | None = None,
) -> Inspection:
    """Inspect an environment.

    `frameworks` may load its extensions, if it has none itself. `shared` is for several
    environments.
    """
    known = shared or Measurements(f"{layout.tree.identity}{layout.prefix}")
    leftovers, measurer = _leftovers(installed), Measurer(layout.tree, known)
    installed = _without_shared_files(installed, leftovers)
    packages = list(map(MeasuredPackage, installed, measurer.measure(installed)))
    in_use = [each.installed for each in packages if each.installed.name not in leftovers]
    frameworks = frameworks or frameworks_in(layout, in_use)
    loader = PackageLoader(layout, packages, frameworks)
    loadings = [
        Loading([], []) if each.installed.name in leftovers else loader.load(each)
        for each in packages
    ]
    judged, shown = [], []
    for (package, measured), loading, is_loaded in as_loaded(layout, packages, loadings, measurer):
        distribution, is_used = measured.distribution, is_loaded or package.name not in leftovers
        conflicts = [*loading.conflicts]
        if is_used:
            conflicts[:0] = [LostFiles(tuple(e.name for e in package.lost))] if package.lost else []
            conflicts += symbol_conflicts(layout, package, distribution, frameworks)
            conflicts += _kpack_doubts(layout, distribution)
        # Files that no package owns count only by what they hold, and never by their name.
        if package.installed_by or distribution.code.uses_a_gpu or conflicts:
            judged.append(_package(layout, package, distribution, conflicts, is_used=is_used))
            shown.append(measured)
    if not shared:
        known.keep()
    environment = Environment(
        tuple(judged),
        "installed",
        str(layout.prefix),
        platform=layout.platform,
        python=layout.python_label,
        findings=tuple(_findings_on(layout)),
        installation=Installation(layout.prefix, layout.interpreter),
    )
    return Inspection(environment, shown)


def _kpack_doubts(layout: Layout, package: Distribution) -> Iterator[Conflict]:
    """Doubt a package whose kpack archives ROCm is told to look for elsewhere, or not at all."""
    name = next(filter(layout.tree.variables.get, _KPACK_VARIABLES), None)
    if name and package.code.rocm and package.code.rocm.hosts:
        yield KpackRedirected(variable=name)


def _findings_on(layout: Layout) -> Iterator[Finding]:
    if layout.is_broken:
        yield PythonDoesNotStart()
    if closed := [e for e in layout.tree.unreadable if e.is_relative_to(layout.prefix)]:
        yield as_doubt(warning("not-examined", f"{printable(str(min(closed)))} cannot be read"))
    if layout.path_code:
        changes = f"{printable(layout.path_code)} changes the search path by code"
        yield as_doubt(warning("not-examined", f"{changes}, which only `doctor` runs"))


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
        installed.installed_by,
        installed.location,
        installed.editable,
        has_lost_files=bool(installed.lost),
        may_be_unused=installed.use != "imported",
    )
    use: Literal["required", "unused"] = "required" if is_used else "unused"
    is_absent = installed.editable and not layout.tree.is_folder(installed.location)
    why = "it is an editable install whose folder is not there" if is_absent else ""
    return Package(distribution, use, not_examined=why, conflicts=tuple(conflicts), on_disk=on_disk)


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
    not_condas = [each for each in installed if each.installed_by != "conda"]
    frameworks = [each for each in not_condas if profile_of(each.name).is_framework]
    by_conda = {each.name for each in installed if each.installed_by == "conda"}
    # pip's framework has overwritten conda's, and does not load conda's half with the kernels.
    replaced = by_conda & {name for each in frameworks for name in profile_of(each.name).parts}
    replaced -= {each.name for each in frameworks}

    requires = {each.name: set(map(name_in, each.metadata.requires or ())) for each in by_pip}
    # A framework on the system's CUDA says nothing of the toolkit wheels that stand beside it.
    chooses_its_toolkit = any(
        any(map(is_runtime_package, requires.get(each.name, ())))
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
