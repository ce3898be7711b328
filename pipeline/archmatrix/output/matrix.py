"""The support matrix that every report shows: builds folded into lines, judged by generation."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.drivers import min_driver
from archmatrix.hardware.reference import Generation, generations, is_beyond_generations
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Card, Gpu
from archmatrix.model.pythons import python_order
from archmatrix.model.rows import Row, Summary, newest_first
from archmatrix.model.targets import parse_target, processors, sort_targets
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Verdict
from archmatrix.profiles.packages import profile_of, title_of
from archmatrix.verdict.assess import verdicts_of
from archmatrix.verdict.package import as_cache_key

STATES = ("native", "jit", "partial", "unknown", "no")


class Mark(NamedTuple):
    state: str
    capabilities: tuple[str, ...] = ()
    """Empty if it holds for the whole generation."""
    blocked: bool = False


class Line(Struct, frozen=True):
    """One release, toolkit and platform: its Python builds that agree."""

    build: Build
    distribution: Distribution
    """As a cache key."""
    vendor: str
    pythons: tuple[str, ...]
    generations: tuple[Generation, ...]
    """The columns of its matrix."""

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

    def verdict(self, arch: str) -> Verdict:
        return verdicts_by_arch(self.distribution, self.generations)[arch]

    def cells(self) -> tuple[tuple[Mark, ...], ...]:
        return _cells(self.distribution, self.generations)

    def supports(self, generation: Generation) -> tuple[str, ...]:
        """The capabilities of this generation that it runs on."""
        return tuple(arch for arch in generation.archs if self.verdict(arch).runs)


def fold(summary: Summary) -> list[Line]:
    """Frameworks come first, and the newest builds first within each package."""
    groups: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in sorted(summary.table, key=newest_first, reverse=True):
        groups[
            row.sibling_key, row.build.withdrawn, _outcome(as_cache_key(row.distribution))
        ].append(row)
    columns = _columns(rows[0] for rows in groups.values())
    lines = []
    for first, *others in groups.values():
        labels = {row.build.python for row in (first, *others)} - {""}
        pythons = tuple(sorted(labels, key=python_order))
        distribution = as_cache_key(first.distribution)
        for vendor in _vendors(distribution):
            its_columns = columns[title_of(first.build.name), first.build.platform, vendor]
            lines.append(Line(first.build, distribution, vendor, pythons, its_columns))
    return sorted(
        lines, key=lambda line: (not profile_of(line.build.name).is_framework, line.product)
    )


@cache
def new_architectures(built_for: tuple[str, ...]) -> tuple[str, ...]:
    return sort_targets(filter(is_beyond_generations, processors(built_for)))


def _columns(rows: Iterable[Row]) -> dict[tuple[str, str, str], tuple[Generation, ...]]:
    """By product, platform and vendor. An architecture that is not known yet gets its own."""
    new: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for row in rows:
        archs = new_architectures(row.code.built_for)
        for vendor in _vendors(row.distribution):
            matrix = title_of(row.build.name), row.build.platform, vendor
            new[matrix].update(arch for arch in archs if parse_target(arch).vendor == vendor)
    return {
        (product, platform, vendor): (
            *generations(vendor, platform),
            *(Generation(arch, (arch,), ()) for arch in sort_targets(archs)),
        )
        for (product, platform, vendor), archs in new.items()
    }


def _vendors(distribution: Distribution) -> list[str]:
    return sorted({parse_target(name).vendor for name in distribution.code.targets}, reverse=True)


@cache
def _outcome(distribution: Distribution) -> tuple[object, ...]:
    """All that a line shows of it. Python builds agree in this, though their libraries differ."""
    matrices = (
        generations(vendor, distribution.metadata.platform) for vendor in _vendors(distribution)
    )
    verdicts = (v for columns in matrices for v in verdicts_by_arch(distribution, columns).values())
    shown = tuple((v.answer, v.via, v.runs, v.has("few-kernels"), v.without) for v in verdicts)
    return distribution.code.built_for, shown


@cache
def verdicts_by_arch(
    distribution: Distribution, columns: tuple[Generation, ...]
) -> dict[str, Verdict]:
    """On each capability of the matrix, given a driver that suits both."""
    fleet = [Card(Gpu(arch, arch)) for each in columns for arch in each.archs]
    return {card.gpu.target: each for card, each in verdicts_of(distribution, fleet).items()}


@cache
def _cells(
    distribution: Distribution, columns: tuple[Generation, ...]
) -> tuple[tuple[Mark, ...], ...]:
    verdicts = verdicts_by_arch(distribution, columns)
    return tuple(_cell(verdicts, each) for each in columns)


def _cell(verdicts: dict[str, Verdict], generation: Generation) -> tuple[Mark, ...]:
    """One mark if the generation's capabilities agree, else one for each state but `no`."""
    by_mark = defaultdict(list)
    for arch in generation.archs:
        verdict = verdicts[arch]
        state = "partial" if verdict.has("few-kernels") else verdict.answer
        by_mark[Mark(state, blocked=verdict.is_blocked)].append(capability(arch))
    if len(by_mark) == 1:
        return tuple(by_mark)
    marks = [m._replace(capabilities=tuple(only)) for m, only in by_mark.items() if m.state != "no"]
    return tuple(sorted(marks, key=lambda mark: STATES.index(mark.state)))


def source_title(name: str) -> str:
    return "PyPI" if name == "pypi" else name
