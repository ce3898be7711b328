"""Finds the build that holds the kernels of a package that conda has split in two."""

import re
from collections import defaultdict
from collections.abc import Container

from msgspec import Struct
from msgspec.structs import replace
from rattler import PackageRecord

from archmatrix.common.errors import UsageError
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Need
from archmatrix.model.needs import parse_match_spec
from archmatrix.model.toolkits import Toolkit
from archmatrix.profiles.built_with import holder_names, is_toolkit_package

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
    wanted: list[HolderCandidate], found: list[HolderCandidate]
) -> list[HolderCandidate]:
    """The wanted builds and their holders, each marked with its own holder or why it has none."""
    by_release = defaultdict(list)
    for each in found:
        by_release[each.build.name, each.build.version].append(each)
    chosen: dict[str, HolderCandidate] = {}
    while wanted:
        each = wanted.pop()
        build = each.build
        if build.key in chosen:
            continue
        if name := _name_of_holder(each, by_release):
            holders = [other for other in by_release[name, build.version] if _holds(other, each)]
            if len(holders) == 1:
                wanted.append(holders[0])
                build = replace(build, code_in=holders[0].build.package)
            else:
                problem = (
                    "several builds match it" if holders else "the index has no matching build"
                )
                reason = f"its kernels are in {each.pins_on(name)[0]}, but {problem}"
                build = replace(build, code_missing=reason)
        chosen[build.key] = replace(each, build=build)
    return list(chosen.values())


def _name_of_holder(package: HolderCandidate, releases: Container[tuple[str, str]]) -> str:
    """Find its holder by name, or for a metapackage as the one GPU package that it pins."""
    build = package.build
    if by_name := next(filter(package.pins_on, holder_names(build.name)), ""):
        return by_name
    pinned = {
        need.name
        for need in package.needs
        if (need.name, build.version) in releases and _is_one_release(need)
        if need.lowest == build.version and not is_toolkit_package(need.name)
    }
    is_metapackage = build.size is not None and build.size <= _METAPACKAGE_BYTES
    return pinned.pop() if is_metapackage and len(pinned) == 1 else ""


def _is_one_release(need: Need) -> bool:
    return bool(re.fullmatch(r"(==)?[0-9][\w.+]*( \S+)?", need.constraint))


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
        pins = {need for need in waiting.pop().needs if _is_one_release(need)} - followed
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
