"""The support matrix that every report shows: builds folded into lines, judged by generation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.drivers import min_driver
from archmatrix.hardware.reference import Generation, generations, is_beyond_generations
from archmatrix.model.builds import Build
from archmatrix.model.code import families_in
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Card, Gpu
from archmatrix.model.pythons import python_order
from archmatrix.model.rows import Row, newest_first
from archmatrix.model.targets import parse_target, processors, sort_targets
from archmatrix.model.toolkits import Toolkit
from archmatrix.profiles.packages import profile_of, title_of
from archmatrix.verdict.assess import verdicts_of
from archmatrix.verdict.package import as_cache_key, cache_key_digest
from archmatrix.verdict.support import Support, support_in

STATES = ("native", "jit", "partial", "unknown", "no")


class Mark(NamedTuple):
    state: str
    capabilities: tuple[str, ...] = ()
    """Empty if it holds for the whole generation."""
    blocked: bool = False


class KnownSupport:
    """Judges each distinct build once. What it knows can be kept for the next run."""

    def __init__(self, earlier: dict[str, dict[str, Support]]) -> None:
        self._earlier = earlier
        self.in_use: dict[str, dict[str, Support]] = {}

    def of(self, distribution: Distribution, columns: Sequence[Generation]) -> dict[str, Support]:
        """By capability. `distribution` is a cache key."""
        key = cache_key_digest(distribution)
        known = self.in_use.setdefault(key, self._earlier.get(key, {}))
        archs = [arch for each in columns for arch in each.archs]
        if fleet := [Card(Gpu(arch, arch)) for arch in archs if arch not in known]:
            floor = min_driver(distribution.toolkit, distribution.metadata.platform)
            families = families_in(distribution.code.kernel_groups)
            for card, verdict in verdicts_of(distribution, fleet).items():
                known[card.gpu.target] = support_in(verdict, families, floor)
        return {arch: known[arch] for arch in archs}


class Line(Struct, frozen=True, eq=False):
    """One release, toolkit and platform: its Python builds that agree."""

    build: Build
    distribution: Distribution
    """As a cache key."""
    vendor: str
    pythons: tuple[str, ...]
    generations: tuple[Generation, ...]
    """The columns of its matrix."""
    support: dict[str, Support]
    """On each capability of those."""

    def cells(self) -> tuple[tuple[Mark, ...], ...]:
        return tuple(
            _cell(each, tuple(self.support[arch] for arch in each.archs))
            for each in self.generations
        )

    def supports(self, generation: Generation) -> tuple[str, ...]:
        """The capabilities of this generation that it runs on."""
        return tuple(arch for arch in generation.archs if self.support[arch].runs)

    @property
    def product(self) -> str:
        return title_of(self.build.name)

    @property
    def toolkit(self) -> Toolkit:
        return self.distribution.toolkit

    @property
    def min_driver(self) -> str:
        return min_driver(self.toolkit, self.build.platform)

    @property
    def release(self) -> str:
        return self.build.release + (f" ({self.build.withdrawn})" if self.build.withdrawn else "")


def fold(rows: Iterable[Row], support: KnownSupport | None = None) -> list[Line]:
    """Frameworks come first, and the newest builds first within each package."""
    support = support or KnownSupport({})
    newest = sorted(rows, key=newest_first, reverse=True)
    columns = _columns(newest)
    lines: dict[tuple[object, ...], Line] = {}
    for row in newest:
        build, distribution = row.build, as_cache_key(row.distribution)
        for vendor in distribution.code.vendors:
            its_columns = columns[title_of(build.name), build.platform, vendor]
            verdicts = support.of(distribution, its_columns)
            # Python builds agree in all that a line shows, though their libraries differ.
            key = row.sibling_key, build.withdrawn, vendor, row.code.built_for, *verdicts.values()
            line = lines.get(key) or Line(build, distribution, vendor, (), its_columns, verdicts)
            pythons = sorted({*line.pythons, build.python} - {""}, key=python_order)
            lines[key] = replace(line, pythons=tuple(pythons))
    return sorted(
        lines.values(), key=lambda e: (not profile_of(e.build.name).is_framework, e.product)
    )


@cache
def new_architectures(built_for: tuple[str, ...]) -> tuple[str, ...]:
    return sort_targets(filter(is_beyond_generations, processors(built_for)))


def _columns(rows: Iterable[Row]) -> dict[tuple[str, str, str], tuple[Generation, ...]]:
    """By product, platform and vendor. An architecture that is not known yet gets its own."""
    new: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for row in rows:
        archs = new_architectures(row.code.built_for)
        for vendor in row.distribution.code.vendors:
            matrix = title_of(row.build.name), row.build.platform, vendor
            new[matrix].update(arch for arch in archs if parse_target(arch).vendor == vendor)
    return {
        (product, platform, vendor): (
            *generations(vendor, platform),
            *(Generation(arch, (arch,), ()) for arch in sort_targets(archs)),
        )
        for (product, platform, vendor), archs in new.items()
    }


@cache
def _cell(generation: Generation, verdicts: tuple[Support, ...]) -> tuple[Mark, ...]:
    """One mark if the generation's capabilities agree, else one for each state but `no`."""
    by_mark = defaultdict(list)
    for arch, verdict in zip(generation.archs, verdicts, strict=True):
        state = "partial" if verdict.has_few_kernels else verdict.answer
        by_mark[Mark(state, blocked=verdict.is_blocked)].append(capability(arch))
    if len(by_mark) == 1:
        return tuple(by_mark)
    marks = [m._replace(capabilities=tuple(only)) for m, only in by_mark.items() if m.state != "no"]
    return tuple(sorted(marks, key=lambda mark: STATES.index(mark.state)))


def source_title(name: str) -> str:
    return "PyPI" if name == "pypi" else name
