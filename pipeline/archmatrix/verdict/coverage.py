"""The one table in which a package's code meets a GPU, and the questions that are put to it.

For each author, it holds the code that is native, that needs JIT, and that is missing.
`check --why` prints it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

from archmatrix.hardware.matching import best_target, needs_jit
from archmatrix.measure.analysis.significance import THRESHOLDS, Comparison, Threshold, compare
from archmatrix.model.code import KernelGroup, by_library, own_groups
from archmatrix.model.distributions import Distribution
from archmatrix.model.targets import Target, is_all_suffixed, parse_target, processors
from archmatrix.model.toolkits import Toolkit
from archmatrix.profiles.vendors import use_of_family

KernelKind = Literal["general", "card-specific", "prebuilt"]
"""A package steers around its card-specific kernels on other cards. A vendor's prebuilt code has
kernels apart for each card, so its code for other cards is not missed either."""


@dataclass(frozen=True, slots=True)
class CoverageRow:
    family: str
    """Of vendored kernels. Empty for the package's own code."""
    kind: KernelKind
    native: list[KernelGroup] = field(default_factory=list)
    jit: list[KernelGroup] = field(default_factory=list)
    missing: list[KernelGroup] = field(default_factory=list)

    @property
    def loadable(self) -> list[KernelGroup]:
        return [*self.native, *self.jit]

    @property
    def everything(self) -> list[KernelGroup]:
        return [*self.native, *self.jit, *self.missing]


def _serving_target(group: KernelGroup, gpu: Target, toolkit: Toolkit) -> Target | None:
    """Return the target that the driver loads: the best fit, even if it is blank."""
    loaded = best_target(group.compiled_for, gpu.name, toolkit)
    return None if loaded and loaded.name in group.blank_targets else loaded


class KernelCoverage:
    def __init__(self, package: Distribution, gpu: Target) -> None:
        self._built_for = package.code.built_for
        self._via = {
            group: _serving_target(group, gpu, package.toolkit)
            for group in package.code.kernel_groups
            if parse_target(group.targets[0]).vendor == gpu.vendor
        }
        if any(via and group.is_kernel_file for group, via in self._via.items()):
            # The files for other cards are alternatives to those for this one.
            self._via = {g: via for g, via in self._via.items() if via or not g.is_kernel_file}
        rows: dict[tuple[str, KernelKind], CoverageRow] = {}
        for group in filter(self._via.__contains__, package.code.kernel_groups):
            author, via = (group.family, self._kind_of(group)), self._via[group]
            row = rows.setdefault(author, CoverageRow(*author))
            (row.missing if not via else row.jit if needs_jit(via) else row.native).append(group)
        self.rows = sorted(
            rows.values(), key=lambda row: (row.family.lower(), row.kind != "general")
        )
        self._own = rows.get(("", "general"), CoverageRow("", "general"))
        self._compiled = [row for row in self.rows if row.kind != "prebuilt"]
        self.by_jit = tuple(group for row in self._compiled for group in row.jit)
        self.missing = tuple(group for row in self._compiled for group in row.missing)

    def _kind_of(self, group: KernelGroup) -> KernelKind:
        if group.is_prebuilt:
            return "prebuilt"
        is_narrow = is_all_suffixed(group.targets) or len(processors(group.targets)) == 1
        is_its_list = self._built_for in (group.targets, group.compiled_for)
        is_specific = is_narrow and not (group.family or is_its_list)
        return "card-specific" if is_specific else "general"

    # What the amounts decide

    @cached_property
    def own_missing(self) -> Comparison:
        return compare(self._own.missing, self._own.everything, THRESHOLDS.own_code)

    @cached_property
    def own_by_jit(self) -> Comparison:
        return compare(self._own.jit, self._own.everything, THRESHOLDS.own_code)

    @cached_property
    def all_by_jit(self) -> Comparison:
        loadable = (group for row in self._compiled for group in row.loadable)
        return compare(self.by_jit, loadable, THRESHOLDS.all_code)

    @cached_property
    def own_in_zstd(self) -> Comparison:
        return self._in_zstd([row for row in self.rows if not row.family], THRESHOLDS.own_code)

    @cached_property
    def all_in_zstd(self) -> Comparison:
        return self._in_zstd(self.rows, THRESHOLDS.all_code)

    def _in_zstd(self, rows: Iterable[CoverageRow], threshold: Threshold) -> Comparison:
        """Return how much of the code that serves the card is compressed with zstd."""
        loadable = [group for row in rows for group in row.loadable]
        packed = (g for g in loadable if (via := self._via[g]) and via.name in g.zstd_targets)
        return compare(packed, loadable, threshold)

    @cached_property
    def libraries_for_this_card(self) -> dict[str, Comparison]:
        """The code of each library that has own kernels for this card, and lacks few.

        Code with the very targets of a vendor's beside it is only the unnamed rest of that.
        """
        prebuilt = (row for row in self.rows if row.kind == "prebuilt")
        of_vendors = {(g.library, g.targets) for row in prebuilt for g in row.everything}
        loadable = by_library(
            group
            for row in self._compiled
            for group in row.loadable
            if not (group.is_kernel_file or (group.library, group.targets) in of_vendors)
        )
        missing = by_library(own_groups(self.missing))

        def fits(path: str) -> bool:
            own, lost = own_groups(loadable[path]), missing.get(path, [])
            return bool(own) and not compare(lost, lost + own, THRESHOLDS.own_code).is_significant

        whole = [group for row in self._compiled for group in row.everything]
        return {
            path: compare(groups, whole, THRESHOLDS.substantial_library)
            for path, groups in loadable.items()
            if fits(path)
        }

    # What the table shows without a threshold

    @property
    def own_general_missing(self) -> tuple[KernelGroup, ...]:
        return tuple(self._own.missing)

    @cached_property
    def lost_families(self) -> tuple[str, ...]:
        """The vendored families of which nothing loads on the card."""
        named = dict.fromkeys(row.family for row in self.rows if row.family)
        return tuple(family for family in named if family not in self.serving_families)

    @cached_property
    def serving_families(self) -> tuple[str, ...]:
        """Return the families that load, with the empty name for the package's own code."""
        return tuple(dict.fromkeys(row.family for row in self.rows if row.native or row.jit))

    @cached_property
    def static_libraries_for_other_cards(self) -> tuple[CoverageRow, ...]:
        """Those such as cuBLAS that have kernels for particular cards, and none for this one.

        Kernels of that family that all have one set of targets were only copied from it.
        """
        return tuple(
            row
            for row in self.rows
            if row.kind == "prebuilt" and use_of_family(row.family) and not row.native
            if row.missing and len({group.targets for group in row.everything}) > 1
        )

    @property
    def is_all_prebuilt(self) -> bool:
        return bool(self.rows) and not self._compiled


@lru_cache(maxsize=4096)  # a card is judged with one driver after another
def kernel_coverage(package: Distribution, gpu: Target) -> KernelCoverage:
    return KernelCoverage(package, gpu)
