"""What packages that are installed together change about each other."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from archmatrix.model.distributions import Cudnn, Distribution, Need
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Finding, Severity
from archmatrix.model.versions import version_order
from archmatrix.packages.built_with import is_cudnn
from archmatrix.packages.profiles import framework_of, has_profile, profile_of, whole_of
from archmatrix.packages.vendors import is_vendor_package


def as_installed_with(distribution: Distribution, others: Sequence[Distribution]) -> Distribution:
    """With the toolkit and the cuDNN that it finds there."""
    if len(others) == 1:
        return distribution
    return replace(
        distribution, toolkit=_toolkit(distribution, others), cudnn=_cudnn(distribution, others)
    )


def _toolkit(distribution: Distribution, others: Sequence[Distribution]) -> Toolkit:
    """A package with a library for each toolkit loads the one for its framework's."""
    follows_framework = distribution.code.alternatives or whole_of(distribution.name).is_framework
    if distribution.toolkit.is_exact or not follows_framework:
        return distribution.toolkit
    frameworks = (each for each in others if whole_of(each.name).is_framework)
    return next((each.toolkit for each in frameworks if each.toolkit), distribution.toolkit)


def _cudnn(distribution: Distribution, others: Sequence[Distribution]) -> Cudnn | None:
    """The one to judge by its version. One that was measured is judged by its code instead."""
    if measured_cudnn(distribution, others):
        return None
    installed = _installed_cudnns(distribution, others)
    return Cudnn(installed[0].version) if installed else distribution.cudnn


def measured_cudnn(package: Distribution, others: Sequence[Distribution]) -> Distribution | None:
    return next((each for each in _installed_cudnns(package, others) if each.code.built_for), None)


def _installed_cudnns(package: Distribution, others: Sequence[Distribution]) -> list[Distribution]:
    """Those that it may load, the one that it requires first."""
    own = package.cudnn
    is_built_in = own and not own.need
    if is_built_in or is_cudnn(package.name) or not (own or whole_of(package.name).uses_cudnn):
        return []
    required = own.need.name if own and own.need else ""
    installed = (each for each in others if is_cudnn(each.name))
    return sorted(installed, key=lambda each: each.name != required)


def conflicts_with(package: Distribution, others: Sequence[Distribution]) -> tuple[Finding, ...]:
    if len(others) == 1:
        return ()
    return _other_toolkit(package, others) or tuple(_other_versions(package, others))


def _other_versions(package: Distribution, others: Sequence[Distribution]) -> Iterator[Finding]:
    """Only between GPU packages. An installer finds the rest."""
    if not (package.code.exists or has_profile(package.name)):
        return
    for need in package.needs:
        present = [each for each in others if _is_meant_by(need, package, each)]
        if present and not any(need.admits(e.version, e.metadata.build_string) for e in present):
            found = present[0]
            message = f"{package.name} {package.version} requires {need.name}{_spaced(need)}"
            # People replace a vendor's library or a compiler on purpose, and it mostly works.
            is_compiler = profile_of(found.name).compiles_at_run_time and not found.code.targets
            severity: Severity = (
                "warns" if is_vendor_package(found.name) or is_compiler else "fails"
            )
            yield Finding(
                "version-mismatch", severity, f"{message}, and {found.version} is installed"
            )


def _spaced(need: Need) -> str:
    return need.constraint if need.constraint[:1] in "<>=!~" else f" {need.constraint}"


def _is_meant_by(need: Need, package: Distribution, other: Distribution) -> bool:
    is_gpu_package = other.code.exists or has_profile(other.name)
    can_be_compared = package.metadata.installer in ("pip", other.metadata.installer)
    is_named = need.name in profile_of(other.name).names
    return bool(
        is_named and need.constraint and other.version and is_gpu_package and can_be_compared
    )


def _other_toolkit(companion: Distribution, others: Sequence[Distribution]) -> tuple[Finding, ...]:
    """A companion has to be built with the toolkit of its framework."""
    profile = framework_of(companion.name)
    if profile is None:
        return ()
    framework = next((each for each in others if profile_of(each.name) == profile), None)
    if framework is None or not framework.toolkit:
        return ()
    if companion.metadata.is_labelled_cpu:
        message = f"{companion.name} is a CPU-only build, so its GPU operators fail"
        return (Finding("cpu-only", "fails", message),)
    since, toolkit = profile_of(companion.name).any_minor_from, companion.toolkit
    if since and version_order(companion.release) >= version_order(since):
        toolkit = Toolkit(toolkit.family, toolkit.major)
    if toolkit and not toolkit.may_be(framework.toolkit):
        message = (
            f"{framework.name} is built with {framework.toolkit.title} and {companion.name} with "
            f"{companion.toolkit.title}; it may refuse to load"
        )
        return (Finding("version-mismatch", "fails", message),)
    return ()
