"""Reads the requirements of wheels and of conda packages.

Markers are evaluated for the wheel's own platform, and not for ours.
"""

import re
from functools import cache
from typing import TYPE_CHECKING

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from archmatrix.common.errors import UsageError
from archmatrix.model.distributions import Metadata, Need
from archmatrix.model.platforms import system_and_processor
from archmatrix.model.pythons import python_title
from archmatrix.model.versions import canonical_name, satisfies

if TYPE_CHECKING:
    from rattler import MatchSpec

_SYSTEMS = {
    "linux": ("Linux", "linux", "posix"),
    "win": ("Windows", "win32", "nt"),
    "osx": ("Darwin", "darwin", "posix"),
}
_ANY_PYTHON = "3.12"  # stands in for a py3 wheel


def needs_of(metadata: Metadata) -> tuple[Need, ...]:
    """Return the requirements of a package that apply on its platform."""
    if metadata.installer == "conda":
        return read_needs(metadata.requires or ())
    return applying_needs(metadata.requires or (), metadata.platform, metadata.python)


# Wheels


class WheelNeed(Need, frozen=True):
    def admits(self, version: str, build_string: str = "") -> bool:
        return satisfies(version, self.constraint)


@cache
def applying_needs(
    requires: tuple[str, ...], platform: str, python: str, extras: tuple[str, ...] = ()
) -> tuple[Need, ...]:
    """Return the requirements whose markers hold. A line that pip could not read is left out."""
    read = filter(None, map(_read_line, requires))
    return tuple(
        need
        for need, marker in read
        if any(marker_holds(marker, platform, python, extra) for extra in ("", *extras))
    )


def needs_anywhere(requires: tuple[str, ...]) -> list[Need]:
    """Return the requirements on any platform, and with any extra."""
    return [need for need, _ in filter(None, map(_read_line, requires))]


@cache
def _read_line(line: str) -> tuple[Need, str] | None:
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return None
    versions = {each.operator: each.version.removesuffix(".*") for each in requirement.specifier}
    pinned = versions.get("==") or versions.get("===", "")
    need = WheelNeed(
        canonical_name(requirement.name),
        str(requirement.specifier),
        lowest=pinned or versions.get(">=") or versions.get("~=") or versions.get(">", ""),
        built_with=pinned,
        is_bounded=bool(pinned or versions.keys() & {"<", "<=", "~="}),
        extras=tuple(sorted(requirement.extras)),
    )
    return need, str(requirement.marker or "")


@cache
def marker_holds(marker: str, platform: str, python: str, extra: str = "") -> bool:
    try:
        return not marker or Marker(marker).evaluate(
            marker_environment(platform, python) | {"extra": extra}
        )
    except (UndefinedComparison, UndefinedEnvironmentName):
        return False


def marker_environment(platform: str, python: str) -> dict[str, str]:
    """Return a value for every marker, so that the answer is the same on any machine."""
    system, processor = system_and_processor(platform or "linux-64")
    platform_system, sys_platform, os_name = _SYSTEMS.get(system, _SYSTEMS["linux"])
    machine = "x86_64" if processor == "64" else processor
    if system == "win":
        machine = "AMD64" if processor == "64" else processor.upper()
    version = python_title(python).rstrip("t+")
    version = version if "." in version else _ANY_PYTHON
    return {
        "platform_system": platform_system,
        "sys_platform": sys_platform,
        "os_name": os_name,
        "platform_machine": machine,
        "platform_release": "",
        "platform_version": "",
        "platform_python_implementation": "CPython",
        "implementation_name": "cpython",
        "implementation_version": f"{version}.0",
        "python_version": version,
        "python_full_version": f"{version}.0",
        "extra": "",
    }


# Conda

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
