"""Names and versions of packages, their order, and the specs by which people ask for them."""

import re
from fnmatch import fnmatchcase
from functools import cache

from msgspec import Struct
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from archmatrix.common.errors import UsageError
from archmatrix.model.toolkits import Toolkit, toolkit_in

_NOT_A_VERSION = Version("0.dev0")


@cache
def canonical_name(name: str) -> str:
    return canonicalize_name(name)


@cache
def numbers(text: str) -> tuple[int, ...]:
    """Return the numbers in a text: (525, 60, 13) for "525.60.13"."""
    return tuple(int(part) for part in re.findall(r"[0-9]{1,18}", text))


def release_of(version: str) -> str:
    return version.partition("+")[0]


def local_part(version: str) -> str:
    return version.partition("+")[2]


@cache
def version_order(version: str) -> Version:
    """Return the key that sorts a version. One that is not PEP 440 goes by its first numbers."""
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


class Spec(Struct, frozen=True):
    name: str
    specifier: str = ""
    """As pip writes it, with | between alternatives."""
    build: str = "*"
    extras: tuple[str, ...] = ()
    marker: str = ""

    def admits(self, version: str, build_string: str = "") -> bool:
        in_range = any(satisfies(version, choice) for choice in self.specifier.split("|"))
        return in_range and fnmatchcase(build_string, self.build)

    def admits_build(self, version: str, build_string: str, toolkit: Toolkit) -> bool:
        """Tell whether it admits a build. ==2.10.0+cu128 also finds a 2.10.0 for CUDA 12.8."""
        label = local_part(self.specifier)
        if label and not local_part(version) and toolkit and toolkit_in(label) == toolkit:
            version = f"{version}+{label}"
        return self.admits(version, build_string)


@cache
def parse_spec(typed: str) -> Spec:
    """Read a spec as pip does (`jax[cuda12]>=0.4`), or else as conda does (`jaxlib=0.4`)."""
    spec = _as_pip_reads_it(typed) or _as_conda_reads_it(typed)
    if not spec:
        raise UsageError(
            f"{typed!r} is not a package spec; write it like NAME, 'NAME>=2.8' or NAME=2.8"
        )
    return spec


def name_in(spec: str) -> str:
    """Return the package that a spec or a requirement of either installer is about."""
    without_channel = spec.strip().rpartition("::")[2]
    return canonical_name(re.split(r"[^\w.-]", without_channel, maxsplit=1)[0])


def _as_pip_reads_it(typed: str) -> Spec | None:
    try:
        requirement = Requirement(typed.strip())
    except InvalidRequirement:
        return None
    if requirement.url:
        return None
    return Spec(
        canonical_name(requirement.name),
        str(requirement.specifier),
        extras=tuple(sorted(requirement.extras)),
        marker=str(requirement.marker or ""),
    )


def _as_conda_reads_it(typed: str) -> Spec | None:
    # Imported here, as rattler takes longer to load than `which` takes to answer.
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    if re.search(r"[\[;:/]", typed):  # a channel, a URL or a key in brackets would be ignored
        return None
    try:
        spec = MatchSpec(typed)
        specifier = _as_pip_writes_it(spec.version or "*", is_exact="==" in typed)
        for choice in specifier.split("|"):
            SpecifierSet(choice)
    except (InvalidMatchSpecError, InvalidSpecifier):
        return None
    return Spec(name_in(typed), specifier, spec.build or "*")


def _as_pip_writes_it(versions: str, *, is_exact: bool) -> str:
    """Translate rattler's range of versions. One version without == means its series."""
    if not is_exact and (one := re.fullmatch(r"(?:==)?([0-9][^,|*]*?)(?:\.\*)?", versions)):
        return f"=={one[1]}" if local_part(one[1]) else f"=={one[1]}.*"
    return "" if versions == "*" else re.sub(r"(^|[,|])(?=[0-9])", r"\1==", versions)
