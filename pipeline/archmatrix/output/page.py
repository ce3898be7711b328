"""index.html. Its verdicts and words are worked out in Python, and its scripts look them up."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import accumulate, combinations
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from archmatrix.advice.candidates import Candidate
from archmatrix.advice.catalogue import Catalogue, CoInstalled
from archmatrix.advice.installing import (
    bound_for_card,
    install_cache_key,
    install_of,
    judge_install,
    left_out_by,
    on_evidence,
    on_installing,
)
from archmatrix.common import limits
from archmatrix.common.files import digest_of_values
from archmatrix.common.templating import fill
from archmatrix.common.text import listed, quote
from archmatrix.hardware.drivers import driver_branches
from archmatrix.hardware.gpu_names import search_data
from archmatrix.hardware.reference import gpu_names
from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import FamiliesMissing, Finding
from archmatrix.model.machines import Card, Fleet, Gpu
from archmatrix.model.platforms import DEFAULT_PLATFORMS
from archmatrix.model.pythons import (
    RELEASED_PYTHONS,
    python_fits,
    python_order,
    python_range,
    python_title,
)
from archmatrix.model.rows import SourceStatus, Summary
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.verdicts import Verdict, Verdicts
from archmatrix.model.versions import numbers, version_order
from archmatrix.output.findings import sentence
from archmatrix.output.markdown import coverage_sentence
from archmatrix.output.matrix import Line
from archmatrix.output.remedies import PHRASES, command_of, scanned_so_far
from archmatrix.profiles.packages import (
    framework_of,
    is_scanned_first,
    main_framework,
    profile_of,
    title_of,
)
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.verdict.drivers import driver_steps
from archmatrix.verdict.kernels import one_library_of
from archmatrix.verdict.package import as_cache_key


class ValueTable:
    def __init__(self) -> None:
        self._positions: dict[Hashable, int] = {}

    def __call__(self, value: Hashable) -> int:
        """Its position in `values`."""
        return self._positions.setdefault(value, len(self._positions))

    @property
    def values(self) -> list[Any]:
        return list(self._positions)


_ANY_DATA_CENTRE_CARD = "Tesla card"  # for any other, the script drops the hint at cuda-compat


class VerdictTables(Struct):
    """A number in one table is a position in the table before it."""

    findings: list[tuple[str, str, bool]]
    verdicts: list[
        tuple[str, str, tuple[int, ...], tuple[int, ...], tuple[str, ...], str, tuple[str, ...]]
    ]
    by_driver: list[tuple[tuple[tuple[int, ...] | None, int], ...]]
    by_gpu: list[tuple[int, ...]]
    installs: dict[str, tuple[int, tuple[str, ...]]]
    """By a digest of what is installed: its verdicts, and the companions that some cards lose."""


class PackagePage(Struct):
    name: str
    platforms: list[str]
    data: str
    """Its JSON. Every position in it is into its own tables, so no other package can shift it."""
    tables: VerdictTables
    """Kept so that the next run has to judge only the builds that are new."""


class PageVerdicts:
    """Each method returns a position in one of the tables that the page gets."""

    def __init__(self, earlier: VerdictTables | None) -> None:
        self._earlier = earlier
        self._gpus = [Gpu(_ANY_DATA_CENTRE_CARD, arch) for arch in sort_targets(gpu_names())]
        self._findings, self._verdicts = ValueTable(), ValueTable()
        self._by_driver, self._by_gpu = ValueTable(), ValueTable()
        self._done: dict[str, tuple[int, tuple[str, ...]]] = {}
        self._carried_over: dict[int, int] = {}
        self._finding_positions: dict[Finding, int] = {}

    def tables(self) -> VerdictTables:
        tables = self._findings, self._verdicts, self._by_driver, self._by_gpu
        findings, verdicts, by_driver, by_gpu = (each.values for each in tables)
        return VerdictTables(findings, verdicts, by_driver, by_gpu, self._done)

    def of_install(
        self, candidate: Candidate, co_installed: CoInstalled
    ) -> tuple[int, tuple[str, ...]]:
        """Its verdicts on every GPU, and the companions that are left out on some."""
        key = digest_of_values(install_cache_key(candidate, co_installed))
        if key not in self._done and self._earlier and key in self._earlier.installs:
            position, left_out = self._earlier.installs[key]
            by_gpu = (self._carry_over(self._earlier, at) for at in self._earlier.by_gpu[position])
            self._done[key] = self._by_gpu(tuple(by_gpu)), left_out
        elif key not in self._done:
            self._done[key] = self._on_every_gpu(candidate, co_installed)
        return self._done[key]

    def _carry_over(self, earlier: VerdictTables, by_driver: int) -> int:
        """In the order in which judging would fill the tables, so that the page is the same."""
        if by_driver not in self._carried_over:
            steps = []
            for driver, position in earlier.by_driver[by_driver]:
                answer, via, findings, *rest = earlier.verdicts[position]
                findings = tuple(self._findings(earlier.findings[at]) for at in findings)
                steps.append((driver, self._verdicts((answer, via, findings, *rest))))
            self._carried_over[by_driver] = self._by_driver(tuple(steps))
        return self._carried_over[by_driver]

    def of_findings(self, findings: Iterable[Finding]) -> tuple[int, ...]:
        return tuple(map(self._of_finding, findings))

    def _of_finding(self, finding: Finding) -> int:
        if finding not in self._finding_positions:
            repeats_without = isinstance(finding, FamiliesMissing)
            position = self._findings((finding.id, sentence(finding), repeats_without))
            self._finding_positions[finding] = position
        return self._finding_positions[finding]

    def _on_every_gpu(
        self, candidate: Candidate, co_installed: CoInstalled
    ) -> tuple[int, tuple[str, ...]]:
        rows = candidate.row, *co_installed.pinned, *co_installed.measured_companions
        packages = [as_cache_key(row.distribution) for row in rows]
        cards = {gpu: _at_each_driver_step(gpu, packages) for gpu in self._gpus}
        fleet = [card for of_gpu in cards.values() for card in of_gpu]
        verdicts = judge_install(candidate, co_installed, fleet)
        by_gpu = tuple(
            self._on_one_gpu(
                of_gpu, verdicts, bound_for_card(candidate.row, co_installed, gpu.target)
            )
            for gpu, of_gpu in cards.items()
        )
        left_out = {name for verdict in verdicts.values() for name in left_out_by(verdict)}
        return self._by_gpu(by_gpu), tuple(sorted(left_out))

    def _on_one_gpu(self, cards: Fleet, verdicts: Verdicts, bound: str) -> int:
        """The verdict without a driver, and then from each driver at which it changes."""
        steps: list[tuple[tuple[int, ...] | None, int]] = []
        for card in cards:
            position = self._of_verdict(verdicts[card], bound)
            if not steps or position != steps[-1][1]:
                steps.append((numbers(card.driver.version) if card.driver else None, position))
        return self._by_driver(tuple(steps))

    def _of_verdict(self, verdict: Verdict, bound: str) -> int:
        rank, findings = tuple(map(int, verdict.rank)), self.of_findings(verdict.findings)
        for_command = bound and quote(bound), left_out_by(verdict)
        return self._verdicts(
            (verdict.answer, verdict.via, findings, rank, verdict.without, *for_command)
        )


def _at_each_driver_step(gpu: Gpu, packages: list[Distribution]) -> Fleet:
    target = parse_target(gpu.target)
    steps = {
        driver
        for package in packages
        for code in [one_library_of(package, each) for each in package.code.alternatives]
        or [package]
        for driver in driver_steps(code, target)
    }
    in_order = sorted(steps, key=lambda driver: numbers(driver.version))
    return [Card(gpu, driver) for driver in (None, *in_order)]


TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("common.js", "gpus.js", "advice.js", "matrix.js", "view.js")


def pythons_to_offer(known: Iterable[str]) -> list[str]:
    """The newest first, after the empty one that stands for any."""
    plain = {label.rstrip("+") for label in known if "." in python_title(label)}
    return ["", *sorted({*RELEASED_PYTHONS, *plain}, key=python_order, reverse=True)]


def of_package(
    summary: Summary, name: str, lines: list[Line], pythons: list[str], earlier: PackagePage | None
) -> PackagePage:
    """`summary` also has the packages that are installed with it."""
    catalogue = Catalogue(summary)
    verdicts = PageVerdicts(earlier.tables if earlier else None)
    if not catalogue.candidates(name) and not lines:
        return PackagePage(name, [], "", verdicts.tables())
    package = _Packages(catalogue, pythons, verdicts).package(name)
    tables = verdicts.tables()
    data = {
        "package": package,
        "findings": tables.findings,
        "verdicts": tables.verdicts,
        "verdictsByDriver": tables.by_driver,
        "verdictsByGpu": tables.by_gpu,
        **matrix_data(lines),
    }
    platforms = sorted({each.platform for each in catalogue.candidates(name)})
    return PackagePage(name, platforms, _embedded(data), tables)


def _embedded(data: object) -> str:
    """No "<" is left that could close the script element."""
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")


def render(
    sources: Sequence[SourceStatus], evidence: str, pythons: list[str], packages: list[PackagePage]
) -> str:
    first = main_framework().name
    shown, left_out = _fitting_the_page([each for each in packages if each.data])
    shown.sort(key=lambda each: (each.name != first, is_vendor_package(each.name), each.name))
    platforms = {*DEFAULT_PLATFORMS, *(name for each in shown for name in each.platforms)} - {""}
    common = {
        "search": search_data(),
        "phrases": PHRASES,
        "pythons": [python_title(label) for label in pythons],
        "platforms": {platform: driver_branches(platform) for platform in sorted(platforms)},
        "sources": [source.name for source in sources],
        "archs": sort_targets(gpu_names()),
    }
    return fill(
        TEMPLATES / "page.html",
        data="[" + ",\n".join([_embedded(common), *(each.data for each in shown)]) + "]",
        style=(TEMPLATES / "page.css").read_text("utf-8"),
        script="\n".join((TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS),
        evidence=evidence,
        sources=sources,
        coverage=coverage_sentence(sources),
        left_out=listed(sorted(each.name for each in left_out)),
    )


def _fitting_the_page(packages: list[PackagePage]) -> tuple[list[PackagePage], list[PackagePage]]:
    """Those that fit, and the largest ones that do not. The main framework always fits."""
    in_order = sorted(packages, key=lambda each: (not is_scanned_first(each.name), len(each.data)))
    sizes = accumulate(len(each.data) for each in in_order)
    number = max(sum(size <= limits.COMMITTED_FILE_BYTES for size in sizes), 1)
    return in_order[:number], in_order[number:]


def _newness(releases: set[str]) -> dict[str, int]:
    """Each one's place, oldest first. Two spellings of a release, as 2.0 and 2.0.0, share one."""
    in_order = sorted({version_order(release) for release in releases})
    places = {version: place for place, version in enumerate(in_order)}
    return {release: places[version_order(release)] for release in releases}


class _Packages:
    def __init__(self, catalogue: Catalogue, pythons: list[str], verdicts: PageVerdicts) -> None:
        self._catalogue, self._pythons, self.verdicts = catalogue, pythons, verdicts

    def package(self, name: str) -> dict[str, object]:
        catalogue = self._catalogue
        unjudged = [row.build for row in catalogue.unjudged(name)]
        builds = *unjudged, *(candidate.build for candidate in catalogue.candidates(name))
        newness = _newness({build.release for build in builds})
        waiting = {(build.platform, build.source, build.release) for build in unjudged}
        return {
            "name": name,
            "names": profile_of(name).names,
            "title": title_of(name),
            "framework": framework.name if (framework := framework_of(name)) else "",
            "pythons": [python_title(label) for label in catalogue.known_pythons(name)],
            "partly": catalogue.partly_listed(name),
            "scanned": ""
            if catalogue.is_all_scanned(name)
            else scanned_so_far(catalogue.scanned_releases(name)),
            "lowest": profile_of(name).min_capability,
            "waiting": [(*each, newness[each[-1]]) for each in sorted(waiting)],
            "elsewhere": [(e.platform, e.archs, e.where) for e in profile_of(name).elsewhere],
            "candidates": self._candidates(name, newness),
        }

    def _candidates(self, name: str, newness: dict[str, int]) -> list[dict[str, object]]:
        """The most advisable first. Python builds that read the same are one entry."""
        alike: dict[tuple[tuple[str, Hashable], ...], list[Candidate]] = defaultdict(list)
        every = self._catalogue.candidates(name)
        # The oldest are entered first, so that a new release moves no position in the tables.
        entries = [self._entry(candidate) for candidate in reversed(every)]
        for candidate, entry in zip(every, reversed(entries), strict=True):
            alike[tuple(entry.items())].append(candidate)
        return [
            {
                **dict(entry),
                "newness": newness[candidates[0].build.release],
                "fits": self._fitting(candidates),
                "pythons": python_range(self._catalogue.pythons_of(candidates)),
            }
            for entry, candidates in alike.items()
        ]

    def _fitting(self, candidates: list[Candidate]) -> list[int]:
        pythons = enumerate(self._pythons)
        return [
            at for at, python in pythons if any(each.fits_python(python) for each in candidates)
        ]

    def _entry(self, candidate: Candidate) -> dict[str, Hashable]:
        summary, build = self._catalogue.summary, candidate.build
        co_installed = self._catalogue.co_installed(candidate.row)
        verdicts, left_out = self.verdicts.of_install(candidate, co_installed)
        return {
            "title": candidate.title,
            "release": f"{build.name} {build.release}",
            "toolkit": candidate.row.toolkit.title,
            "source": build.source,
            "platform": candidate.platform,
            "evidence": candidate.evidence,
            "obstacle": summary.why_not_offered(build),
            "commands": tuple(self._commands(candidate, co_installed, left_out)),
            "before": self.verdicts.of_findings(on_evidence(candidate, summary)),
            "after": self.verdicts.of_findings(on_installing(candidate, co_installed)),
            "verdicts": verdicts,
        }

    def _commands(
        self, candidate: Candidate, co_installed: CoInstalled, companions: Sequence[str]
    ) -> Iterator[tuple[tuple[str, ...], str]]:
        """One for each set of companions that some cards leave out. The fullest comes first."""
        for size in range(len(companions) + 1):
            for left_out in combinations(companions, size):
                summary = self._catalogue.summary
                install = install_of(candidate.row, co_installed, summary, left_out=left_out)
                yield left_out, command_of(install)


def matrix_data(lines: list[Line]) -> dict[str, object]:
    columns, cells, word_lists = ValueTable(), ValueTable(), ValueTable()
    rows = [
        {
            "package": profile_of(line.build.name).name,
            "platform": line.distribution.metadata.platform,
            "source": line.build.source,
            "release": line.release,
            "toolkit": line.toolkit.title,
            "python": python_range(line.pythons),
            "driver": line.min_driver,
            "withdrawn": bool(line.build.withdrawn),
            "columns": columns(tuple((g.name, g.cards, g.archs) for g in line.generations)),
            "cells": cells(line.cells()),
            "words": word_lists(tuple(dict.fromkeys(_words(line)))),
        }
        for line in lines
    ]
    return {
        "lines": rows,
        "columns": columns.values,
        "cells": cells.values,
        "words": word_lists.values,
    }


def _words(line: Line) -> Iterator[str]:
    """In lower case and without spaces. Its release is matched apart."""
    yield from profile_of(line.build.name).names
    yield line.build.source
    if toolkit := line.toolkit:
        for version in accumulate(toolkit.version.split("."), "{}.{}".format):
            yield toolkit.family + version
            yield ("cu" if toolkit.is_cuda else toolkit.family) + version.replace(".", "")
        yield from (toolkit.family, toolkit.version)
    for python in RELEASED_PYTHONS:
        if any(python_fits((), label, "", python) for label in line.pythons):
            yield f"python{python_title(python)}"
    for generation in line.generations:
        if served := line.supports(generation):
            yield generation.name.lower().replace(" ", "")
            yield from served
