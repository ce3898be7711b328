"""Stage 7: write reports/ from the summary. Only the packages that changed are worked out anew."""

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
from archmatrix.output import ecosystem, markdown, page, picture, tables
from archmatrix.output.matrix import KnownSupport, Support, fold
from archmatrix.profiles.packages import in_report_order, profile_of, related_names
from archmatrix.store.progress_notes import program_stamp
from archmatrix.store.summary import StoredSummary
from archmatrix.store.workspace import Workspace


class _OfOnePackage(Struct):
    """All that the reports say of it."""

    tables: tables.PackageTables
    markdown: markdown.PackageMarkdown
    standings: list[ecosystem.PackageStanding]
    picture: str
    page: page.PackagePage


class _Remembered(Struct):
    program: str
    inputs: str
    reports: msgspec.Raw
    support: msgspec.Raw
    """Decoded only if the package has changed. Most of its builds have not, even then."""


def report(workspace: Workspace, summary: StoredSummary) -> None:
    names = in_report_order(summary.packages)
    folder = workspace.cache / "reports"
    paths = {name: folder / f"{safe_name(name)}.msgpack" for name in names}
    pythons = page.pythons_to_offer(p for each in summary.packages.values() for p in each.pythons)
    packages = [_of_package(summary, name, pythons, paths[name]) for name in names]
    remove_all_but(folder, set(paths.values()), "*.msgpack")
    summary.write_to(workspace.reports)
    written = set()
    for name, text in _files(summary.sources, pythons, packages):
        write_text(workspace.reports / name, text)
        written.add(workspace.reports / name)
    for pattern in f"{markdown.PAGES}/*.md", *tables.FURTHER_FILES:
        remove_all_but(workspace.reports, written, pattern)


def _files(
    sources: tuple[SourceStatus, ...], pythons: list[str], packages: list[_OfOnePackage]
) -> Iterator[tuple[str, str]]:
    """One after another, as the largest have tens of megabytes."""
    yield from tables.render([each.tables for each in packages])
    texts = [each.markdown for each in packages]
    yield from markdown.render(sources, texts).items()
    standings = [standing for each in packages for standing in each.standings]
    yield from ecosystem.render(sources, standings).items()
    evidence = markdown.evidence_sentence(texts)
    yield "index.html", page.render(sources, evidence, pythons, [each.page for each in packages])
    pictures = (each.picture for each in packages if each.picture)
    yield "matrix.svg", next(pictures, "") or picture.render(sources, [])


def _of_package(summary: StoredSummary, name: str, pythons: list[str], path: Path) -> _OfOnePackage:
    needed = summary.with_pinned(related_names([name]))
    digests = [summary.packages[each].digest for each in needed]
    inputs = digest_of_values(digests, pythons, _what_sources_say(summary.sources, needed))
    earlier = _recall(path)
    if earlier and earlier.inputs == inputs:
        return msgspec.msgpack.decode(earlier.reports, type=_OfOnePackage)
    support, earlier_page = KnownSupport({}), None
    if earlier:
        known = msgspec.msgpack.decode(earlier.support, type=dict[str, dict[str, Support]])
        support = KnownSupport(known)
        earlier_page = msgspec.msgpack.decode(earlier.reports, type=_OfOnePackage).page
    own = Summary(summary.sources, tuple(summary.rows_of(name)))
    with_others = Summary(summary.sources, tuple(r for e in needed for r in summary.rows_of(e)))
    lines = fold(own.table, support)
    standings = ecosystem.standings_of(own.rows, lines, support)
    reports = _OfOnePackage(
        tables.of_package(own, lines, standings),
        markdown.of_package(own, lines),
        standings,
        picture.render(summary.sources, lines) if lines else "",
        page.of_package(with_others, name, lines, pythons, earlier_page),
    )
    packed = (msgspec.Raw(msgspec.msgpack.encode(each)) for each in (reports, support.in_use))
    with replacing(path) as file:
        file.write(msgspec.msgpack.encode(_Remembered(program_stamp(), inputs, *packed)))
    return reports


def _recall(path: Path) -> _Remembered | None:
    try:
        earlier = msgspec.msgpack.decode(path.read_bytes(), type=_Remembered)
    except (OSError, msgspec.DecodeError):
        return None
    return earlier if earlier.program == program_stamp() else None


def _what_sources_say(sources: tuple[SourceStatus, ...], packages: list[str]) -> list[object]:
    """Without the counts of the other packages' builds, which change every day."""
    names = [name for package in packages for name in profile_of(package).names]
    return [
        (
            (source.name, source.installer, source.home, source.is_retired, source.is_complete),
            [source.packages.get(name) for name in names] if source.packages else source.coverage,
        )
        for source in sources
    ]
