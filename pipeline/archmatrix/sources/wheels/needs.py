"""Requires-Dist lines, with their markers evaluated for the wheel's platform and not for ours."""

from functools import cache

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from archmatrix.model.distributions import Need
from archmatrix.model.platforms import system_and_processor
from archmatrix.model.pythons import python_title
from archmatrix.model.versions import canonical_name, satisfies

_SYSTEMS = {
    "linux": ("Linux", "linux", "posix"),
    "win": ("Windows", "win32", "nt"),
    "osx": ("Darwin", "darwin", "posix"),
}
_ANY_PYTHON = "3.12"  # stands in for a py3 wheel


class WheelNeed(Need, frozen=True):
    def admits(self, version: str, build_string: str = "") -> bool:
        return satisfies(version, self.constraint)


@cache
def applying_needs(
    requires: tuple[str, ...], platform: str, python: str, extras: tuple[str, ...] = ()
) -> tuple[Need, ...]:
    """A line that pip could not read is left out."""
    read = filter(None, map(_read_line, requires))
    return tuple(
        need
        for need, marker in read
        if any(marker_holds(marker, platform, python, extra) for extra in ("", *extras))
    )


def needs_anywhere(requires: tuple[str, ...]) -> list[Need]:
    """On any platform, and with any extra."""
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
    """Every value is given, so that the answer is the same on whichever machine asks."""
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
