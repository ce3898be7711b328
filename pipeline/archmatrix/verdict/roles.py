"""Does this package count? Each input, verdict and remedy gets the answer from here."""

from __future__ import annotations

from collections.abc import Sequence

from archmatrix.model.distributions import Distribution
from archmatrix.model.environments import (
    Environment,
    Package,
    PackageRole,
)
from archmatrix.model.findings import (
    LibrariesOutOfReach,
    LostFiles,
    MissingLibraries,
    SymbolsMissing,
)
from archmatrix.profiles.built_with import is_cudnn, is_nvrtc_package, is_only_a_compiler
from archmatrix.profiles.packages import has_profile, profile_of, whole_of
from archmatrix.profiles.vendors import is_runtime_package, is_special_purpose
from archmatrix.verdict.compilers import compiles_for_itself
from archmatrix.verdict.package import only_bundles
from archmatrix.verdict.rocm import (
    only_serves_others,
)


def bears_on_gpus(package: Package) -> bool:
    """Tell whether a package could change any verdict, by its code or by what it is."""
    name = package.name
    is_known_for_gpus = has_profile(name) or is_nvrtc_package(name) or is_cudnn(name)
    return package.distribution.code.uses_a_gpu or is_known_for_gpus or bool(package.not_examined)


def is_for_gpus(environment: Environment) -> bool:
    """Tell whether it is meant to use a GPU. A CPU-only framework counts, as a fault to report."""
    return any(
        each.distribution.code.uses_a_gpu
        or any(
            isinstance(fault, MissingLibraries | LibrariesOutOfReach | SymbolsMissing)
            for fault in each.conflicts
        )
        or profile_of(each.name).is_framework
        or profile_of(each.name).compiles_at_run_time
        for each in environment.packages
    )


def roles_of(packages: Sequence[Package], in_use: Sequence[Distribution]) -> list[PackageRole]:
    """Return the role of each package. Where none decides, the lesser ones are all there is, so
    they do.
    """
    frameworks = [each for each in in_use if whole_of(each.name).is_framework]
    found = [
        "no-gpu-code" if _only_completes(package, in_use) else _role(package, frameworks)
        for package in packages
    ]
    if "decides" in found:
        return found
    return ["decides" if each in ("supports", "optional") else each for each in found]


def _only_completes(package: Package, in_use: Sequence[Distribution]) -> bool:
    return package.use != "asked" and only_serves_others(package.distribution, in_use)


def _role(package: Package, frameworks: Sequence[Distribution]) -> PackageRole:
    distribution, code = package.distribution, package.distribution.code
    if package.use == "asked":
        return "decides"
    # Half of a split framework has no code. One with none in either half is a CPU-only build.
    halves = (e for e in frameworks if e.metadata.installer == distribution.metadata.installer)
    if profile_of(package.name).is_framework and not any(each.code.exists for each in halves):
        return "no-gpu-code" if package.use == "unused" else "decides"
    if not (code.exists or compiles_for_itself(distribution) or only_bundles(distribution)):
        return "no-gpu-code"
    if package.use != "required":
        return package.use
    if package.pin and package.not_examined:  # only its contents could show it to be optional
        return "decides"
    has_lost_files = any(isinstance(each, LostFiles) for each in package.conflicts)
    if _serves_one_feature(distribution, frameworks) and not has_lost_files:
        return "optional"
    return "supports" if is_runtime_package(package.name) else "decides"


def _serves_one_feature(package: Distribution, frameworks: Sequence[Distribution]) -> bool:
    if is_special_purpose(package.name) or only_bundles(package):
        return True
    profile = profile_of(package.name)
    if is_only_a_compiler(package) and not (profile.compiles_at_run_time or package.toolkit):
        # It looks a compiler up by name, as a program does that can do without a GPU.
        return not any(each.version for each in package.code.compilers)
    is_pure_compiler = bool(profile.compiles_at_run_time and profile.min_capability)
    # An unexamined framework may have brought it too.
    comes_with_a_framework = any(
        each.code.unmeasured or package.name in (need.name for need in each.needs)
        for each in frameworks
    )
    is_compiler = is_only_a_compiler(package) or (is_pure_compiler and not package.code.targets)
    return is_compiler and comes_with_a_framework
