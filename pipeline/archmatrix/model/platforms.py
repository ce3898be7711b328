"""Platforms, as conda spells them. Conda has no musl, so its wheels get linux-64-musl."""

import platform
import re
from functools import cache

from packaging.tags import platform_tags

from archmatrix.common.errors import UsageError
from archmatrix.common.text import suggestion

DEFAULT_PLATFORMS = ("linux-64", "linux-aarch64", "win-64")
NOARCH = "noarch"
"""Where a source files the packages that install on any platform."""
_MUSL = "-musl"
_KNOWN = (
    "linux-64",
    "linux-aarch64",
    "linux-ppc64le",
    "win-64",
    "win-arm64",
    "osx-64",
    "osx-arm64",
)
_SYSTEMS = {"linux": "linux", "win": "win", "osx": "osx", "darwin": "osx"}


@cache
def platform_of(tag: str) -> str:
    """The name for a wheel's platform tag or for "Linux-x86_64". Empty if there is none."""
    text = tag.lower().removesuffix(_MUSL)
    match = re.search("darwin|osx|linux|win", text)
    if not match:
        return ""
    system = _SYSTEMS[match[0]]
    if re.search("aarch64|arm64", text):
        processor = "aarch64" if system == "linux" else "arm64"
    elif "ppc64le" in text:
        processor = "ppc64le"
    elif re.search("(x86[-_]|amd|[-_x]|win|linux)64$", text):
        processor = "64"
    else:
        return ""
    return f"{system}-{processor}{_MUSL if 'musl' in tag.lower() else ''}"


def platform_of_tags(tags: tuple[str, ...]) -> str:
    """Return the platform of a wheel's tags. One for both glibc and musl counts as glibc's."""
    names = (name for tag in tags for name in tag.rpartition("-")[2].split("."))
    return min(map(platform_of, names), default="")


def system_and_processor(name: str) -> tuple[str, str]:
    system, _, processor = name.removesuffix(_MUSL).partition("-")
    return system, processor


def parse_platform(typed: str) -> str:
    found = platform_of(typed) or {"linux": "linux-64", "windows": "win-64"}.get(typed.lower())
    if not found:
        raise UsageError(f"{typed!r} is not a platform; {suggestion(typed, _KNOWN)}")
    return found


def parse_source_platform(typed: str) -> str:
    return NOARCH if typed.lower() in (NOARCH, "any") else parse_platform(typed)


def local_platform() -> str:
    name = platform_of(f"{platform.system()}-{platform.machine()}") or "linux-64"
    return name + _MUSL if _has_musl() else name


@cache
def _has_musl() -> bool:
    return any(tag.startswith("musllinux") for tag in platform_tags())
