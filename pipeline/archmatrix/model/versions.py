"""Versions, toolkits and Python tags: their spellings and their order."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from archmatrix.model.errors import UsageError

_NOT_A_VERSION = Version("0.dev0")


@cache
def numbers(text: str) -> tuple[int, ...]:
    """(525, 60, 13) for "525.60.13", and (12, 6) for "cuda12.6"."""
    return tuple(int(part) for part in re.findall(r"[0-9]{1,18}", text))


def release_of(version: str) -> str:
    return version.partition("+")[0]


@cache
def version_order(version: str) -> Version:
    """Conda's versions are not PEP 440; the odd ones are ordered by their leading numbers."""
    try:
        return Version(version)
    except InvalidVersion:
        leading = re.match(r"[0-9]{1,18}(\.[0-9]{1,18})*", version)
        return Version(leading[0]) if leading else _NOT_A_VERSION


def dotted(version: str) -> str:
    """Major and minor: "11.0.221" is 11.0. Without a dot the last digit is the minor: "92"."""
    if "." in version:
        return ".".join(version.split(".")[:2])
    return f"{version[:-1]}.{version[-1]}" if len(version) > 1 else f"{version}.0"


def toolkit_in(text: str) -> str:
    """The toolkit that a build string, local version or folder names: cuda12.6, rocm7.2 or ""."""
    match = re.search(r"(?<![a-z])(cuda|cu|rocm)([0-9]+(?:\.[0-9]+)*)", text.lower())
    # cu11 to cu19 name a major alone, as in nvidia-cublas-cu12.
    if not match or re.fullmatch("1?[0-9]", match[2]):
        return ""
    if match[1] == "rocm" and re.fullmatch("[2-9][0-9]{2}", match[2]):
        return f"rocm{match[2][0]}.{match[2][1:]}"  # rocm714 is 7.14
    return ("rocm" if match[1] == "rocm" else "cuda") + dotted(match[2])


def parse_toolkit(typed: str) -> str:
    """A toolkit as people type it: 12.6, cu126, "CUDA 12.6.3", rocm6.4."""
    compact = typed.lower().replace(" ", "").lstrip("+v")
    match = re.fullmatch(r"(cuda|cu|rocm)?-?([0-9]{1,3}(?:\.[0-9]+)*)", compact)
    if not match:
        raise UsageError(f"{typed!r} is not a toolkit version; write it like 12.6 or cu126")
    version = match[2] + (".0" if re.fullmatch("1[0-9]", match[2]) else "")
    return ("rocm" if match[1] == "rocm" else "cuda") + dotted(version)


def toolkit_title(toolkit: str) -> str:
    return toolkit.replace("cuda", "CUDA ").replace("rocm", "ROCm ")


def parse_python(typed: str) -> str:
    """A Python version as people type it (3.11, 3.11.7, py311, cp313t), as a tag."""
    pattern = r"(?:python|py|cp)? ?([23])\.?([0-9]{1,2})(?:\.[0-9]+(?:(?:a|b|rc)[0-9]+)?\+?)?(t?)"
    if not isinstance(typed, str):
        raise UsageError("give the Python version as a string, since 3.10 and 3.1 are one number")
    match = re.fullmatch(pattern, typed.strip().lower())
    if not match:
        raise UsageError(f"{typed!r} is not a Python version; write it like 3.12")
    return f"py{match[1]}{match[2]}{match[3]}"


def python_title(tag: str) -> str:
    """The tag py311 as 3.11."""
    return re.sub(r"^py([0-9])(?=[0-9])", r"\1.", tag).removeprefix("py")


@cache
def python_fits(tag: str, requires_python: str, wanted: str) -> bool:
    """Whether a build tagged py311, py39+ (the stable ABI), py3 or "" installs on `wanted`."""
    version = python_title(wanted).rstrip("t")
    if tag.endswith("+"):
        fits = numbers(version) >= numbers(python_title(tag)) and not wanted.endswith("t")
    else:
        fits = tag in (wanted, wanted[:3], "")
    # Any patch release of the wanted Python will do.
    return fits and satisfies(f"{version}.99", requires_python)


@cache
def satisfies(version: str, specifier: str) -> bool:
    try:
        return SpecifierSet(specifier).contains(version_order(version), prereleases=True)
    except InvalidSpecifier:
        return False


@dataclass(frozen=True, slots=True)
class Spec:
    """A package and its versions, in pip's or conda's spelling: torch>=2.8, pytorch=2.5=cuda*."""

    name: str
    specifier: str = ""
    build: str = "*"

    def admits(self, version: str, package: str) -> bool:
        build_string = package.rpartition("-")[2]
        in_range = any(satisfies(version, choice) for choice in self.specifier.split("|"))
        return in_range and fnmatchcase(build_string, self.build)


@cache
def canonical_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def parse_spec(typed: str) -> Spec:
    compact = re.sub(r"\s*([<>=!~,|]+)\s*", r"\1", typed.strip())
    match = re.fullmatch(
        r"(\w[\w.-]*)(?:(?: |=(?!=)|(?=[<>=!~]))(\S+?)(?:[ =]([a-z*]\S*))?)?", compact
    )
    if match:
        versions = match[2] or "*"
        if versions[0].isdigit() and not re.search("[,|+]", versions):
            versions = versions.rstrip(".*") + ".*"  # a bare version means its whole series
        specifier = re.sub(r"(^|[,|])(?=[0-9])", r"\1==", "" if versions == "*" else versions)
        try:
            for choice in specifier.split("|"):
                SpecifierSet(choice)
            return Spec(canonical_name(match[1]), specifier, match[3] or "*")
        except InvalidSpecifier:
            pass
    raise UsageError(
        f"{typed!r} is not a package spec; write it like torch, 'torch>=2.8' or torch=2.8"
    )
