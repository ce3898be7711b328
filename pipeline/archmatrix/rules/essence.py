"""A distribution cut down to what decides a verdict, so that builds that are alike are equal."""

from functools import cache

from msgspec.structs import replace

from archmatrix.model.code import Code, Part, Share
from archmatrix.model.distributions import Distribution, Metadata, unpackaged
from archmatrix.packages.profiles import profile_of, whole_of
from archmatrix.rules.shares import own_shares


def essence_of(distribution: Distribution) -> Distribution:
    code = _without_details(distribution.code)
    return replace(distribution, metadata=_deciding(distribution.metadata), needs=(), code=code)


def _deciding(metadata: Metadata) -> Metadata:
    """Its name and version matter only where a profile makes them."""
    profile = profile_of(metadata.name)
    if profile.needs_exact_toolkit:
        return Metadata("pip", metadata.name, metadata.version, platform=metadata.platform)
    is_needed = profile.compiles_at_run_time or whole_of(metadata.name).uses_cudnn
    return unpackaged(metadata.platform, metadata.name if is_needed else "")


def one_library_of(distribution: Distribution, part: Part) -> Distribution:
    shares = _shares_by_library(distribution.code).get(part.path, ())
    # A vendor's library picks its kernels by card, so any of its targets will do.
    is_vendors = part.role == "bundled" or (shares and all(each.is_prebuilt for each in shares))
    built_for = part.targets if is_vendors else part.built_for
    if shares and not own_shares(shares):  # here the guests are all that there is to judge
        shares = tuple(replace(share, guest="") for share in shares)
    unmeasured = "" if built_for else distribution.code.unmeasured
    code = Code(built_for, part.targets, part.ptx_version, unmeasured=unmeasured, shares=shares)
    metadata = unpackaged(distribution.metadata.platform)
    return Distribution(metadata, (), part.toolkit or distribution.toolkit, code)


@cache
def _shares_by_library(code: Code) -> dict[str, tuple[Share, ...]]:
    found: dict[str, list[Share]] = {}
    for share in code.shares:
        found.setdefault(share.library, []).append(share)
    return {library: tuple(shares) for library, shares in found.items()}


@cache
def _without_details(code: Code) -> Code:
    parts = tuple(replace(part, entries=()) for part in code.parts)
    return replace(code, parts=parts, arch_flags=())
