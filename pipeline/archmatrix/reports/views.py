"""Works out each support table once, and writes every view of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct
from packaging.version import Version

from archmatrix.common.cores import on_every_core
from archmatrix.model.versions import version_order
from archmatrix.profiles.packages import is_scanned_first, profile_of, project_of, title_of
from archmatrix.reports import api, ecosystem, markdown, picture, tables
from archmatrix.reports.matrix import fold
from archmatrix.reports.page import files as page_files
from archmatrix.reports.page import project as page
from archmatrix.reports.support import (
    PythonChoices,
    SupportTable,
    load_support_table,
    support_tables,
)
from archmatrix.store.catalogue import Installable
from archmatrix.store.summary import StoredSummary

FILES_THAT_COME_AND_GO = (
    *(f"{markdown.PAGES}/*.md", markdown.FURTHER_FILES, *tables.FURTHER_FILES),
    *(f"{page_files.FOLDER}/*.js", f"{api.FOLDER}/*.json"),
)


class _Views(Struct):
    """The part that one support table has in each report."""

    tables: tables.PackageTables
    markdown: markdown.ProjectMarkdown
    readiness: list[ecosystem.Readiness]
    picture: str
    page: page.ProjectPage | None
    api: tuple[str, str] | None


def report_files(summary: StoredSummary) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each report in turn, as the largest have many megabytes."""
    pythons = PythonChoices(e for package in summary.packages.values() for e in package.pythons)
    projects = _by_project(summary)
    work = partial(_views_of_project, summary, pythons, {})
    views: list[_Views] = []
    with_api = []
    size = sum(source.coverage.selected for source in summary.sources)
    for of_project in on_every_core(work, list(projects.values()), size):
        for each in of_project:
            if each.api:
                yield each.api
                with_api.append(each.markdown.name)
            each.api = None
            views.append(each)
    sources, texts = summary.sources, [each.markdown for each in views]
    yield from api.index_files(with_api)
    yield from tables.render([each.tables for each in views])
    yield from markdown.render(sources, texts)
    yield from ecosystem.render(sources, [one for each in views for one in each.readiness]).items()
    pages = [each.page for each in views if each.page]
    yield from page_files.render(
        sources,
        markdown.evidence_sentence(texts),
        pythons.titles,
        pages,
    )
    pictures = (each.picture for each in views if each.picture)
    yield "matrix.svg", next(pictures, "") or picture.render("", [])


def csv_lines(summary: StoredSummary) -> list[tables.PackageTables]:
    """Return the lines of the CSV files alone."""
    found = []
    for names in _by_project(summary).values():
        of_project = [load_support_table(summary, *each) for each in names.items()]
        found += [_csv_lines(table, of_project) for table in of_project]
    return found


def _by_project(summary: StoredSummary) -> dict[str, dict[str, list[str]]]:
    """Group the support tables by project. The frameworks come first."""
    projects: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for name, packages in support_tables(summary).items():
        projects[project_of(name)][name] = packages
    in_order = sorted(
        projects,
        key=lambda name: (not is_scanned_first(name), not profile_of(name).is_framework, name),
    )
    return {name: projects[name] for name in in_order}


def _views_of_project(
    summary: StoredSummary,
    pythons: PythonChoices,
    installable: Installable,
    names: dict[str, list[str]],
) -> list[_Views]:
    of_project = [
        load_support_table(summary, name, behind, installable) for name, behind in names.items()
    ]
    views = []
    for table in sorted(of_project, key=lambda each: each.name != project_of(each.name)):
        lines, is_the_project = fold(table.builds), table.name == project_of(table.name)
        with_code = [line for line in lines if line.row.state != "no-gpu-code"]
        views.append(
            _Views(
                tables=_csv_lines(table, of_project),
                markdown=markdown.of_project(table, lines),
                readiness=ecosystem.of_project(lines) if is_the_project else [],
                picture=picture.render(title_of(table.name), with_code) if with_code else "",
                page=page.of_project(table, pythons) if table.builds else None,
                api=api.project_file(table, pythons) if is_the_project and lines else None,
            )
        )
    return views


def _csv_lines(table: SupportTable, of_project: Sequence[SupportTable]) -> tables.PackageTables:
    builds = (each.candidate.build for one in of_project for each in one.builds)
    listed = (row.build for one in of_project for row in one.rows)
    releases: list[Version] = sorted({version_order(each.release) for each in (*builds, *listed)})
    places = {release: place for place, release in enumerate(releases, 1)}
    lines = fold(table.builds + table.holders)
    with_code = [line for line in lines if line.row.state != "no-gpu-code"]
    return tables.lines_of(table, with_code, ecosystem.of_packages(lines), places)
