"""A distribution cut down to what decides a verdict, so that builds that are alike are equal."""

from functools import cache

from msgspec.structs import replace

from archmatrix.model.code import Code, Part
from archmatrix.model.distributions import Distribution, unpackaged


def essence_of(distribution: Distribution) -> Distribution:
    metadata = unpackaged(distribution.metadata.platform)
    code = _without_details(distribution.code)
    return replace(distribution, metadata=metadata, needs=(), code=code)


def without_side_libraries(distribution: Distribution) -> Distribution:
    """They add findings but never change the answer, and they differ between Python builds."""
    essence = essence_of(distribution)
    return replace(essence, code=replace(essence.code, parts=essence.code.alternatives))


def one_library_of(distribution: Distribution, part: Part) -> Distribution:
    # A vendor's library picks its kernels by card, so any of its targets will do.
    built_for = part.targets if part.role == "bundled" else part.built_for
    unmeasured = "" if built_for else distribution.code.unmeasured
    code = Code(built_for, part.targets, part.ptx_version, unmeasured=unmeasured)
    metadata = unpackaged(distribution.metadata.platform)
    return Distribution(metadata, (), part.toolkit or distribution.toolkit, code)


@cache
def _without_details(code: Code) -> Code:
    parts = tuple(
        replace(part, path=part.file_name, entries=())
        for part in code.parts
        if part.role != "main" or part.built_for != code.built_for
    )
    return replace(code, parts=parts, arch_flags=())
