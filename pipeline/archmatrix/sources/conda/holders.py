"""Finds the build that holds the kernels of a package that conda has split in two."""

import re
from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace
from rattler import PackageRecord

from archmatrix.common.errors import UsageError
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Need
from archmatrix.model.toolkits import Toolkit
from archmatrix.sources.conda.kind import holder_names, parse_match_spec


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
        if name := next(filter(each.pins_on, holder_names(build.name)), None):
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
