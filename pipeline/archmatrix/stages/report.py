"""Stage 7: write reports/ from the summary. Only the packages that changed are worked out anew."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from archmatrix.common.files import (
    digest_of_values,
    remove_all_but,
    replacing,
    safe_name,
    write_text,
)
from archmatrix.model.rows import SourceStatus, Summary
from archmatrix.profiles.packages import common_name, in_report_order, profile_of, related_names
from archmatrix.reports import ecosystem, markdown, picture, tables
from archmatrix.reports.markdown import PackageMarkdown
from archmatrix.reports.matrix import KnownSupport, fold
from archmatrix.reports.page import files as page_files
from archmatrix.reports.page import package as page
from archmatrix.reports.page.verdicts import KnownVerdicts
from archmatrix.reports.tables import PackageTables
from archmatrix.store.catalogue import Catalogue, Installable
from archmatrix.store.progress_notes import program_stamp
from archmatrix.store.summary import StoredSummary
from archmatrix.store.workspace import Workspace
from archmatrix.verdict.support import Support


class _OfOnePackage(Struct):
    """All that the reports say of it, apart from the page."""

    tables: PackageTables
    markdown: PackageMarkdown
    standings: list[ecosystem.PackageStanding]
    picture: str


def report(workspace: Workspace, summary: StoredSummary) -> None:
    cache = _ReportCache(workspace.cache / "reports")
    packages = [_of_package(summary, name, cache) for name in in_report_order(summary.packages)]
    pythons = page.pythons_to_offer(p for each in summary.packages.values() for p in each.pythons)
    behind_name = defaultdict(list)
    for name in summary.packages:
        behind_name[common_name(name)].append(name)
    installable: Installable = {}
    pages = [_page_of(summary, *each, pythons, cache, installable) for each in behind_name.items()]
    cache.remove_unused()
    summary.write_to(workspace.reports)
    written = set()
    for name, text in _files(summary.sources, packages, pythons, pages):
        write_text(workspace.reports / name, text)
        written.add(workspace.reports / name)
    for pattern in f"{markdown.PAGES}/*.md", f"{page_files.FOLDER}/*.js", *tables.FURTHER_FILES:
        remove_all_but(workspace.reports, written, pattern)


def _files(
    sources: tuple[SourceStatus, ...],
    packages: list[_OfOnePackage],
    pythons: list[str],
    pages: list[page.PackagePage],
) -> Iterator[tuple[str, str]]:
    """One after another, as the largest have tens of megabytes."""
    yield from tables.render([each.tables for each in packages])
    texts = [each.markdown for each in packages]
    yield from markdown.render(sources, texts).items()
    standings = [standing for each in packages for standing in each.standings]
    yield from ecosystem.render(sources, standings).items()
    yield from page_files.render(sources, markdown.evidence_sentence(texts), pythons, pages)
    pictures = (each.picture for each in packages if each.picture)
    yield "matrix.svg", next(pictures, "") or picture.render(sources, [])


def _of_package(summary: StoredSummary, name: str, cache: "_ReportCache") -> _OfOnePackage:
    inputs = _digest_of_inputs(summary, [name])
    earlier = cache.recall(name)
    if earlier and earlier.inputs == inputs:
        return msgspec.msgpack.decode(earlier.result, type=_OfOnePackage)
    known = dict[str, dict[str, Support]]
    support = KnownSupport(msgspec.msgpack.decode(earlier.verdicts, type=known) if earlier else {})
    own = Summary(summary.sources, tuple(summary.rows_of(name)))
    lines = fold(own.table, support)
    standings = ecosystem.standings_of(own.rows, lines, support)
    reports = _OfOnePackage(
        tables.of_package(own, lines, standings),
        markdown.of_package(own, lines),
        standings,
        picture.render(summary.sources, lines) if lines else "",
    )
    cache.keep(name, inputs, reports, support.in_use)
    return reports


def _page_of(
    summary: StoredSummary,
    name: str,
    behind: list[str],
    pythons: list[str],
    cache: "_ReportCache",
    installable: Installable,
) -> page.PackagePage:
    needed = summary.with_pinned(related_names(behind))
    inputs = digest_of_values(_digest_of_inputs(summary, needed), pythons)
    earlier = cache.recall(f"{name}.page")
    if earlier and earlier.inputs == inputs:
        return msgspec.msgpack.decode(earlier.result, type=page.PackagePage)
    known = msgspec.msgpack.decode(earlier.verdicts, type=KnownVerdicts | None) if earlier else None
    with_others = Summary(summary.sources, tuple(r for e in needed for r in summary.rows_of(e)))
    result, known = page.of_package(Catalogue(with_others, name, installable), name, pythons, known)
    cache.keep(f"{name}.page", inputs, result, known)
    return result


def _digest_of_inputs(summary: StoredSummary, packages: list[str]) -> str:
    """Without the counts of the other packages' builds, which change every day."""
    names = [name for package in packages for name in profile_of(package).names]
    of_sources = [
        (
            (source.name, source.installer, source.home, source.is_retired, source.is_complete),
            [source.packages.get(name) for name in names] if source.packages else source.coverage,
        )
        for source in summary.sources
    ]
    return digest_of_values([summary.packages[each].digest for each in packages], of_sources)


class _Remembered(Struct):
    program: str
    inputs: str
    result: msgspec.Raw
    verdicts: msgspec.Raw
    """Decoded only if the package has changed. Most of its builds have not, even then."""


class _ReportCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used: set[Path] = set()

    def _path(self, name: str) -> Path:
        self._used.add(path := self._folder / f"{safe_name(name)}.msgpack")
        return path

    def recall(self, name: str) -> _Remembered | None:
        try:
            earlier = msgspec.msgpack.decode(self._path(name).read_bytes(), type=_Remembered)
        except (OSError, msgspec.DecodeError):
            return None
        return earlier if earlier.program == program_stamp() else None

    def keep(self, name: str, inputs: str, result: object, verdicts: object) -> None:
        packed = (msgspec.Raw(msgspec.msgpack.encode(each)) for each in (result, verdicts))
        with replacing(self._path(name)) as file:
            file.write(msgspec.msgpack.encode(_Remembered(program_stamp(), inputs, *packed)))

    def remove_unused(self) -> None:
        remove_all_but(self._folder, self._used, "*.msgpack")
