"""The support matrix that every report shows: builds folded into lines, judged by generation."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from archmatrix.compatibility.arch_lists import capability
from archmatrix.compatibility.drivers import min_driver
from archmatrix.compatibility.reference import Generation, generations
from archmatrix.compatibility.rules import judge
from archmatrix.compatibility.subject import Subject
from archmatrix.model.builds import TORCH_NAMES, Build
from archmatrix.model.rows import Row, Summary
from archmatrix.model.targets import parse_target
from archmatrix.model.verdicts import Verdict, runs
from archmatrix.model.versions import numbers, python_title, version_order

PYTORCH = "PyTorch"
STATES = ("native", "jit", "partial", "unknown", "no")
VENDOR_TITLES = {"nvidia": "NVIDIA", "amd": "AMD"}


class Mark(NamedTuple):
    state: str
    capabilities: tuple[str, ...] = ()
    """Empty if it holds for the whole generation."""
    blocked: bool = False


@dataclass(frozen=True, slots=True)
class Line:
    """One release, toolkit and platform: its Python builds that agree."""

    build: Build
    subject: Subject
    vendor: str
    pythons: tuple[str, ...]

    @property
    def product(self) -> str:
        return product_of(self.build.name)

    @property
    def generations(self) -> tuple[Generation, ...]:
        return generations(self.vendor, self.build.platform)

    @property
    def min_driver(self) -> str:
        return min_driver(self.build.toolkit, self.build.platform)

    @property
    def release(self) -> str:
        return self.build.release + (f" ({self.build.withdrawn})" if self.build.withdrawn else "")

    def verdict(self, arch: str) -> Verdict:
        return _verdict(self.subject, arch)

    def cells(self) -> tuple[tuple[Mark, ...], ...]:
        return _cells(self.subject, self.vendor)

    def supports(self, generation: Generation) -> tuple[str, ...]:
        """The capabilities of this generation that it runs on."""
        verdicts = ((arch, self.verdict(arch)) for arch in generation.archs)
        return tuple(arch for arch, each in verdicts if runs(each.answer) and not each.blocked)


def product_of(name: str) -> str:
    return PYTORCH if name in TORCH_NAMES else name


def newest_first(build: Build) -> tuple[object, ...]:
    """A key for sorting in reverse."""
    toolkit = build.toolkit.startswith("cuda"), numbers(build.toolkit)
    return (
        version_order(build.release),
        toolkit,
        build.source,
        numbers(build.python),
        numbers(build.package.rpartition("_")[2]),
        build.key,
    )


def most_advisable(build: Build) -> tuple[object, ...]:
    """A key for sorting in reverse, among builds that run equally well."""
    release = version_order(build.release)
    return not release.is_prerelease, release, build.installer == "pip", newest_first(build)


def fold(summary: Summary) -> list[Line]:
    groups: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in sorted(summary.table, key=lambda row: newest_first(row.build), reverse=True):
        groups[row.build.family, row.build.withdrawn, _deciding(row)].append(row)
    lines = []
    for rows in groups.values():
        pythons = tuple(
            sorted(
                {row.build.python for row in rows} - {""},
                key=lambda tag: (numbers(python_title(tag)), tag),
            )
        )
        for vendor in sorted(
            {parse_target(name).vendor for name in rows[0].code.targets}, reverse=True
        ):
            lines.append(Line(rows[0].build, _deciding(rows[0]), vendor, pythons))
    return sorted(lines, key=lambda line: (line.product != PYTORCH, line.product))


def _deciding(row: Row) -> Subject:
    """Only what decides an answer: the other libraries add notes, and differ by Python."""
    alternatives = tuple(
        part for part in Subject.of(row).essence().code.parts if part.role == "alternative"
    )
    return replace(Subject.of(row), code=replace(row.code, parts=alternatives))


@cache
def _verdict(subject: Subject, arch: str) -> Verdict:
    return judge(subject, arch)


@cache
def _cells(subject: Subject, vendor: str) -> tuple[tuple[Mark, ...], ...]:
    return tuple(_cell(subject, generation) for generation in generations(vendor, subject.platform))


def _cell(subject: Subject, generation: Generation) -> tuple[Mark, ...]:
    by_state = defaultdict(list)
    for arch in generation.archs:
        verdict = _verdict(subject, arch)
        by_state["partial" if verdict.few_kernels else verdict.answer, verdict.blocked].append(arch)
    if len(by_state) == 1:
        return tuple(Mark(state, (), blocked) for state, blocked in by_state)
    marks = (
        Mark(s, tuple(map(capability, archs)), b) for (s, b), archs in by_state.items() if s != "no"
    )
    return tuple(sorted(marks, key=lambda mark: STATES.index(mark.state)))


def python_range(tags: Iterable[str]) -> str:
    """A range for a run without holes, and else a list."""
    titles = [python_title(tag) for tag in tags]
    plain = [title for title in titles if title.replace(".", "").isdigit() and "." in title]
    versions = [numbers(title) for title in plain]
    if len(plain) > 2 and versions[-1] == (versions[0][0], versions[0][1] + len(plain) - 1):
        return ", ".join([f"{plain[0]}–{plain[-1]}", *(t for t in titles if t not in plain)])
    return ", ".join(titles)


def source_title(name: str) -> str:
    return "PyPI" if name == "pypi" else name
