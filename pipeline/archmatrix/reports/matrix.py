"""The support table as a matrix: Python builds folded into lines, capabilities into generations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.reference import Generation, generations
from archmatrix.model.builds import Build
from archmatrix.model.pythons import python_order
from archmatrix.model.rows import Row, newest_first
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import BEST_TO_WORST, Answer
from archmatrix.reports.support import BuildSupport, JudgedBuild, new_architectures


class Mark(NamedTuple):
    outcome: Answer
    capabilities: tuple[str, ...] = ()
    """Empty if it holds for the whole generation."""


class Line(Struct, frozen=True, eq=False):
    """One release, toolkit and platform: its Python builds that agree."""

    row: Row
    evidence: str
    vendor: str
    pythons: tuple[str, ...]
    generations: tuple[Generation, ...]
    """The columns of its matrix."""
    support: dict[str, BuildSupport]
    """On each capability of those."""

    @property
    def build(self) -> Build:
        return self.row.build

    @property
    def toolkit(self) -> Toolkit:
        return self.row.toolkit

    @property
    def is_measured(self) -> bool:
        return self.evidence == "scanned" and not self.row.code.unmeasured

    def runs_on(self, generation: Generation) -> bool:
        return all(self.support[arch].runs for arch in generation.archs)

    def cells(self) -> list[list[Mark]]:
        outcomes = {arch: each.outcome for arch, each in self.support.items()}
        return [marks_of(generation, outcomes) for generation in self.generations]


def fold(builds: Iterable[JudgedBuild]) -> list[Line]:
    """Fold builds into lines, the newest first. A sibling would only repeat the measured build."""
    shown = (each for each in builds if each.candidate.evidence != "sibling")
    newest = sorted(shown, key=lambda each: newest_first(each.candidate.row), reverse=True)
    columns = _columns(each.candidate.row for each in newest)
    lines: dict[tuple[object, ...], Line] = {}
    for each in newest:
        row, evidence = each.candidate.row, each.candidate.evidence
        for vendor in row.code.vendors:
            generations = columns[row.build.platform, vendor]
            archs = (arch for generation in generations for arch in generation.archs)
            support = {arch: each.support[arch] for arch in archs}
            key = (
                row.sibling_key,
                row.build.withdrawn,
                evidence,
                row.code.built_for,
                *support.values(),
            )
            line = lines.get(key) or Line(row, evidence, vendor, (), generations, support)
            pythons = {*line.pythons, *each.candidate.pythons, row.build.python} - {""}
            lines[key] = replace(line, pythons=tuple(sorted(pythons, key=python_order)))
    return list(lines.values())


def _columns(rows: Iterable[Row]) -> dict[tuple[str, str], tuple[Generation, ...]]:
    """Return the columns by platform and vendor. An unknown architecture gets its own."""
    new: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows:
        archs = new_architectures(row.code.built_for)
        for vendor in row.code.vendors:
            of_vendor = (arch for arch in archs if parse_target(arch).vendor == vendor)
            new[row.build.platform, vendor].update(of_vendor)
    return {
        (platform, vendor): (
            *generations(vendor, platform),
            *(Generation(arch, (arch,), ()) for arch in sort_targets(archs)),
        )
        for (platform, vendor), archs in new.items()
    }


def marks_of(generation: Generation, outcomes: Mapping[str, Answer]) -> list[Mark]:
    """Return one mark if a generation's capabilities agree, and else one for each outcome."""
    by_outcome = defaultdict(list)
    for arch in generation.archs:
        by_outcome[outcomes[arch]].append(arch)
    if len(by_outcome) == 1:
        return [Mark(outcome) for outcome in by_outcome]
    in_order = sorted(by_outcome, key=BEST_TO_WORST.index)
    return [Mark(each, tuple(map(capability, by_outcome[each]))) for each in in_order]


def source_title(name: str) -> str:
    return "PyPI" if name == "pypi" else name


def matrix_order(line: Line) -> tuple[bool, str, bool]:
    """Return the key that sorts matrices by platform and vendor, linux-64 and NVIDIA first."""
    return line.build.platform != "linux-64", line.build.platform, line.vendor != "nvidia"
