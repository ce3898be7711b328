"""Names and versions of packages, and their order."""

import re
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

_NOT_A_VERSION = Version("0.dev0")


@cache
def canonical_name(name: str) -> str:
    return canonicalize_name(name)


@cache
def numbers(text: str) -> tuple[int, ...]:
    """(525, 60, 13) for "525.60.13"."""
    return tuple(int(part) for part in re.findall(r"[0-9]{1,18}", text))


def release_of(version: str) -> str:
    return version.partition("+")[0]


def local_part(version: str) -> str:
    return version.partition("+")[2]


@cache
def version_order(version: str) -> Version:
    """Conda's versions are not PEP 440; the odd ones are ordered by their leading numbers."""
    try:
        return Version(version)
    except InvalidVersion:
        leading = re.match(r"[0-9]{1,18}(\.[0-9]{1,18})*", version)
        return Version(leading[0]) if leading else _NOT_A_VERSION


@cache
def satisfies(version: str, specifier: str) -> bool:
    try:
        return SpecifierSet(specifier).contains(version_order(version), prereleases=True)
    except InvalidSpecifier:
        return False
