"""From the metadata and the measured libraries of a package to a distribution."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution, Metadata
from archmatrix.model.libraries import Library
from archmatrix.model.specs import name_in
from archmatrix.rules.weighing import weigh
from archmatrix.sources.kinds import describe, kind_of


def describe_package(metadata: Metadata, libraries: Sequence[Library]) -> Distribution:
    """The table, `check` and `doctor` all get a package's code from here."""
    return describe(metadata, weigh(libraries, metadata.name))


def unless_holder_is_among(package: Distribution, names: Collection[str]) -> Distribution:
    """Half of a split package is no CPU-only build. Without the other half, its code is unknown."""
    if package.code.exists or not package.toolkit:
        return package
    holder = kind_of(package.metadata.installer).holder_of(package.metadata)
    if not holder or name_in(holder) in names:
        return package
    reason = f"its kernels are in {holder}; check that package"
    return replace(package, code=Code(unmeasured=reason, arch_flags=package.code.arch_flags))
