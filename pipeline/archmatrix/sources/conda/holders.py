"""Finds the builds that hold the kernels of a package that conda has split up."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace
from rattler import PackageRecord

from archmatrix.common.errors import UsageError
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Need
from archmatrix.model.needs import parse_match_spec
from archmatrix.model.toolkits import Toolkit, toolkit_in
from archmatrix.profiles.built_with import holder_names, is_toolkit_package
from archmatrix.profiles.packages import profile_of

_METAPACKAGE_BYTES = 100_000  # its recipe and licence


class HolderCandidate(Struct, frozen=True):
    build: Build
    url: str
    record: PackageRecord
    needs: tuple[Need, ...]
    toolkit: Toolkit

    def pins_on(self, name: str) -> list[str]:
        return [f"{name} {need.constraint}".strip() for need in self.needs if need.name == name]


def with_holders(
    wanted: list[HolderCandidate], found: list[HolderCandidate], for_cpus: Container[str]
) -> list[HolderCandidate]:
    """Return the wanted builds and their holders, each marked with its own or why it has none.

    `for_cpus` are the packages that the index lists, and of which it has no GPU build.
    """
    by_release = defaultdict(list)
    for each in found:
        by_release[each.build.name, each.build.version].append(each)
    chosen: dict[str, HolderCandidate] = {}
    while wanted:
        each = wanted.pop()
        build = each.build
        if build.key in chosen:
            continue
        names = []
        for name in _names_of_holders(each, by_release, for_cpus):
            holders = [other for other in by_release[name, build.version] if _holds(other, each)]
            if len(holders) == 1:
                wanted.append(holders[0])
                names.append(holders[0].build.package)
            else:
                problem = (
                    "several builds match it" if holders else "the index has no matching build"
                )
                reason = f"its kernels are in {each.pins_on(name)[0]}, but {problem}"
                build = replace(build, code_missing=reason)
        code_in = "" if build.code_missing else " ".join(names)
        chosen[build.key] = replace(each, build=replace(build, code_in=code_in))
    return list(chosen.values())


def _names_of_holders(
    package: HolderCandidate, releases: Mapping[tuple[str, str], object], for_cpus: Container[str]
) -> list[str]:
    """Return the dependencies that come of the same recipe, and so may hold its kernels.

    That shows by a holder's usual name, by a pin on a GPU build of its own version, or for a
    metapackage by any pin on its own version.
    """
    build = package.build
    own_holder = profile_of(build.name).kernels_in
    usual = (
        name for name in holder_names(build.name) if name == own_holder or name not in for_cpus
    )
    names = list(islice(filter(package.pins_on, usual), 1))
    is_metapackage = build.size is not None and build.size <= _METAPACKAGE_BYTES
    for name, build_string in pins_on_own_version(package):
        is_listed = bool(releases.get((name, build.version)))
        names_a_gpu_build = "*" not in build_string and bool(toolkit_in(build_string))
        if name not in for_cpus and (names_a_gpu_build or (is_metapackage and is_listed)):
            names.append(name)
    return list(dict.fromkeys(names))


def pins_on_own_version(package: HolderCandidate) -> Iterator[tuple[str, str]]:
    """Yield the name and any build string of each dependency that is pinned to its own version."""
    for need in package.needs:
        pin = _exact_pin(need)
        if pin and pin[0] == package.build.version and not is_toolkit_package(need.name):
            yield need.name, pin[1]


def _exact_pin(need: Need) -> tuple[str, str] | None:
    """Return the version and the build string of `1.0 cuda_0` or `[version="==1.0",build="…"]`."""
    keys = dict(re.findall(r"""(\w+)=["']?([^"',\]]*)""", need.constraint))
    is_in_brackets = need.constraint.startswith("[")
    text = (
        f"{keys.get('version', '')} {keys.get('build', '')}" if is_in_brackets else need.constraint
    )
    match = re.fullmatch(r"(?:==)?([0-9][\w.+]*)(?: (\S+))?", text.strip())
    return (match[1], match[2] or "") if match else None


def with_pinned_builds(
    wanted: list[HolderCandidate], found: list[HolderCandidate]
) -> list[HolderCandidate]:
    """The wanted builds, the GPU builds that they pin to one release, and so on."""
    by_name = defaultdict(list)
    for each in found:
        by_name[each.build.name].append(each)
    chosen, waiting = {each.build.key: each for each in wanted}, list(wanted)
    followed: set[Need] = set()
    while waiting:
        pins = {need for need in waiting.pop().needs if _exact_pin(need)} - followed
        followed |= pins
        for need in pins:
            for each in by_name[need.name]:
                is_pinned = need.admits(each.build.version, str(each.record.build))
                if is_pinned and each.build.key not in chosen:
                    chosen[each.build.key] = each
                    waiting.append(each)
    return [chosen[key] for key in sorted(chosen)]


def _holds(holder: HolderCandidate, package: HolderCandidate) -> bool:
    try:
        pins = [parse_match_spec(line) for line in package.pins_on(holder.build.name)]
    except UsageError:
        return False
    if not all(pin.matches(holder.record) for pin in pins):
        return False
    if any(pin.build == str(holder.record.build) for pin in pins):
        return True
    # A loose pin admits other toolkits and flavours. Only the sibling from the same job is right.
    flavours = _flavour(holder), _flavour(package)
    return (
        holder.toolkit == package.toolkit
        and holder.record.build_number == package.record.build_number
        and all(mine == theirs for mine, theirs in zip(*flavours, strict=True) if mine and theirs)
    )


def _flavour(candidate: HolderCandidate) -> tuple[set[str], set[str]]:
    """Words such as mkl or generic in its build string, and sbsa or tegra in its dependencies."""
    parts = str(candidate.record.build).split("_")
    words = {part for part in parts if re.fullmatch("(?!h[a-f]{7}|cuda|gpu)[a-z]+", part)}
    return words, set(re.findall("sbsa|tegra", " ".join(candidate.pins_on("arm-variant"))))
