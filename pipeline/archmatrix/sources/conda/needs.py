"""Conda's requirements, such as `cudatoolkit >=11.8,<12` or `cuda-version[version=">=12.9"]`."""

import re
from functools import cache
from typing import TYPE_CHECKING

from archmatrix.common.errors import UsageError
from archmatrix.model.distributions import Need
from archmatrix.model.versions import satisfies
from archmatrix.packages.profiles import profile_of

if TYPE_CHECKING:
    from rattler import MatchSpec

_LOWER_BOUND = re.compile(r"""(?:^|>=|==|(?<![<!])=|["'])\s*([0-9]+(?:\.[0-9]+)*)""")
_PLAIN_RANGE = re.compile(r">=[0-9.]*[0-9](,<[0-9.]*[0-9](a0)?)?")
_UPPER_BOUND = re.compile(r"==|<|~=|^=?[0-9]")


class CondaNeed(Need, frozen=True):
    def admits(self, version: str, build_string: str = "") -> bool:
        if _PLAIN_RANGE.fullmatch(self.constraint):  # spares a question the import of rattler
            return satisfies(version, self.constraint)
        return _admits(self.constraint, version, build_string)


@cache
def read_needs(depends: tuple[str, ...]) -> tuple[Need, ...]:
    return tuple(map(read_need, depends))


@cache
def read_need(line: str) -> Need:
    name = re.split(r"[\s\[<>=!~]", line.strip(), maxsplit=1)[0]
    constraint = line.strip()[len(name) :].strip()
    lowest = match[1] if (match := _LOWER_BOUND.search(constraint)) else ""
    # conda-build turns the version that it built against into the lower bound.
    return CondaNeed(
        name.lower(), constraint, lowest, lowest, bool(_UPPER_BOUND.search(constraint))
    )


def holder_names(name: str) -> list[str]:
    """Where a split package keeps its kernels: NAME-gpu in NAME, and NAME or pyNAME in libNAME.

    Not every dependency will do: an extension needs its framework's library too, but has kernels
    of its own.
    """
    plain = re.sub(r"-(gpu|cuda)$", "", name)
    stem = re.sub(r"^(python-|py-?)", "", plain)
    candidates = dict.fromkeys((plain, profile_of(plain).kernels_in, f"lib{stem}"))
    return [holder for holder in candidates if holder not in ("", name)]


def parse_match_spec(typed: str) -> "MatchSpec":
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    try:
        return MatchSpec(typed.strip())
    except InvalidMatchSpecError as error:
        raise UsageError(f"{typed!r} is not a conda package spec ({error})") from error


@cache
def _admits(constraint: str, version: str, build_string: str) -> bool:
    from rattler import BuildString, PackageRecord
    from rattler.exceptions import InvalidVersionError

    try:
        record = PackageRecord("any", version, BuildString.new_unchecked(build_string), 0, "noarch")
        return parse_match_spec(f"any {constraint}").matches(record)
    except (UsageError, InvalidVersionError):
        return False
