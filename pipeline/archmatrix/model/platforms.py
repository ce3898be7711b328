"""Platforms, as conda spells them."""

import platform
import re

from archmatrix.model.errors import UsageError
from archmatrix.model.text import suggestion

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


def platform_of(tag: str) -> str:
    """Conda's name for a wheel's platform tag or for "Linux-x86_64". Empty if there is none."""
    system = re.search("darwin|osx|linux|win", tag.lower())
    if not system:
        return ""
    name = _SYSTEMS[system[0]]
    if re.search("aarch64|arm64", tag.lower()):
        return f"{name}-{'aarch64' if name == 'linux' else 'arm64'}"
    if "ppc64le" in tag:
        return f"{name}-ppc64le"
    return f"{name}-64" if re.search("(x86[-_]|amd|[-_x]|win|linux)64$", tag.lower()) else ""


def parse_platform(typed: str) -> str:
    found = platform_of(typed) or {"linux": "linux-64", "windows": "win-64"}.get(typed.lower())
    if not found:
        raise UsageError(f"{typed!r} is not a platform; {suggestion(typed, _KNOWN)}")
    return found


def local_platform() -> str:
    return platform_of(f"{platform.system()}-{platform.machine()}") or "linux-64"
