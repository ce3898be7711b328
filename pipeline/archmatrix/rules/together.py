"""What packages that are installed together change about each other."""

from collections.abc import Sequence

from msgspec.structs import replace

from archmatrix.model.distributions import Cudnn, Distribution
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Finding
from archmatrix.packages.built_with import is_cudnn
from archmatrix.packages.profiles import framework_of, profile_of, whole_of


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


def conflicts_with(companion: Distribution, others: Sequence[Distribution]) -> tuple[Finding, ...]:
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
    if companion.toolkit and not companion.toolkit.may_be(framework.toolkit):
        message = (
            f"{framework.name} is built with {framework.toolkit.title} and {companion.name} with "
            f"{companion.toolkit.title}; it may refuse to load"
        )
        return (Finding("version-mismatch", "fails", message),)
    return ()
