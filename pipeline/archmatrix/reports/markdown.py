"""table.md, for the main package, and a page like it for each of the others."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from urllib.parse import quote

from msgspec import Struct

from archmatrix.common.files import in_parts, safe_name
from archmatrix.common.text import count, listed, markdown_table
from archmatrix.common.text import escape_markdown as escape
from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.reference import Generation, gpu_names
from archmatrix.measure.analysis.describe import difference_from_declared
from archmatrix.model.code import Code
from archmatrix.model.pythons import python_range
from archmatrix.model.rows import Row, SourceStatus
from archmatrix.model.targets import VENDOR_TITLES, sort_targets
from archmatrix.model.versions import local_part, numbers
from archmatrix.profiles.packages import profile_of, title_of
from archmatrix.profiles.pytorch.declared import DECLARER
from archmatrix.reports.matrix import Line, Mark, matrix_order, source_title
from archmatrix.reports.support import JudgedBuild, SupportTable

PAGES = "packages"
FURTHER_FILES = "table-[0-9]*.md"
_MAX_LENGTH = 300_000  # characters, so that GitHub still renders it
_MAX_ODDITIES = 100
_SYMBOLS = {"native": "✅", "jit": "JIT", "unknown": "❓", "no": "❌"}
_LEGEND = (
    "✅ runs · JIT runs after a slow first start · ❌ fails · ❓ unknown · "
    "a number limits a mark to that compute capability\n"
)
_DECLARED = (
    f"*Declared* means that {DECLARER} lists the card for the build, which has not been measured."
)
_COMPLETE = "Every source has been scanned completely."


class ProjectMarkdown(Struct):
    name: str
    sections: list[str]
    scanned: int
    imported: int
    last_published: str
    unlike_declared: list[str]
    doubtful: list[str]


def of_project(support: SupportTable, lines: list[Line]) -> ProjectMarkdown:
    """Write the sections of one support table. `lines` are of the builds that can be advised."""
    table = [row for row in support.rows if row.in_table]
    states = Counter(row.state for row in table)
    in_matrix = [
        each for each in lines if each.evidence == "declared" or each.row.state == "scanned"
    ]
    sections = list(_best_builds(support, in_matrix)) if table or in_matrix else []
    for title, some in _matrices(in_matrix).items():
        heading = f"## {escape(title_of(support.name))} on {escape(title)}\n"
        sections.append(_text([heading, _LEGEND, *_matrix(some)]))
    sections += (_text(_builds(rows)) for rows in _by_place(table).values())
    return ProjectMarkdown(
        support.name,
        sections,
        scanned=states["scanned"],
        imported=states["imported"],
        last_published=max((row.build.published for row in table), default=""),
        unlike_declared=[
            _oddity(row, how) for row in table if (how := difference_from_declared(row.code))
        ],
        doubtful=[_oddity(*each) for each in lacking_beside_siblings(table)],
    )


def render(
    sources: Sequence[SourceStatus], projects: Sequence[ProjectMarkdown]
) -> Iterator[tuple[str, str]]:
    """Yield each file's name and text. table.md has the framework, or without one every project."""
    shown = [each for each in projects if each.sections]
    in_front = [each for each in shown if profile_of(each.name).is_framework][:1]
    others = [each for each in shown if each not in in_front]
    for each in others:
        title = f"# GPU support of {escape(title_of(each.name))}\n"
        scanned = "[table.md](../table.md#what-has-been-scanned) says what has been scanned.\n"
        yield from _pages(_page_name(each.name), _text([title, scanned]), each.sections)
    sections = [section for each in in_front or shown for section in each.sections]
    bottom = _text([*_links(others if in_front else []), *_scanned(sources, projects)])
    yield from _pages("table.md", _text(_front(sources, projects)), sections, bottom)


def _pages(name: str, top: str, sections: list[str], bottom: str = "") -> Iterator[tuple[str, str]]:
    """Yield a page, and further ones for the sections that do not fit it."""
    (_, first), *further = in_parts(name, sections, _MAX_LENGTH)
    links = [
        f"[part {n}]({quote(path.rpartition('/')[2])})" for n, (path, _) in enumerate(further, 2)
    ]
    goes_on = f"This page goes on in {listed(links)}.\n" if links else ""
    yield name, "\n".join(filter(None, [top, *first, goes_on, bottom]))
    for path, part in further:
        yield path, "\n".join(part)


def package_link(name: str) -> str:
    page = "table.md" if profile_of(name).is_framework else _page_name(name)
    return f"[{escape(name)}]({quote(page)})"


def _page_name(name: str) -> str:
    return f"{PAGES}/{safe_name(name)}.md"


def evidence_sentence(packages: Sequence[ProjectMarkdown]) -> str:
    scanned, imported = sum(e.scanned for e in packages), sum(e.imported for e in packages)
    more = f", with {imported:,} more imported" if imported else ""
    return f"Read from the GPU code in {count(scanned, 'published build')}{more}."


def _front(sources: Sequence[SourceStatus], packages: Sequence[ProjectMarkdown]) -> Iterator[str]:
    yield "# GPU support matrix\n"
    date = max((each.last_published for each in packages), default="")
    freshness = f" The newest of those that have a date is from {escape(date)}." if date else ""
    others = "[ecosystem.md](ecosystem.md) sums up all projects."
    yield f"{evidence_sentence(packages)}{freshness} {escape(coverage_sentence(sources))} {others}"


def _links(projects: list[ProjectMarkdown]) -> Iterator[str]:
    if links := [package_link(each.name) for each in projects]:
        yield f"## Other projects\n\n{' · '.join(links)}\n"


def _scanned(sources: Sequence[SourceStatus], packages: Sequence[ProjectMarkdown]) -> Iterator[str]:
    yield "## What has been scanned\n"
    rows = ([escape(each.name), escape(each.sentence)] for each in sources)
    yield from markdown_table(["source", "coverage"], rows)
    yield "[unscanned.csv](unscanned.csv) gives the reason for each selected build without a row.\n"
    yield from _oddities(
        "Declared against shipped",
        "These builds embed a list that differs from what they are built for.",
        [line for each in packages for line in each.unlike_declared],
    )
    yield from _oddities(
        "Doubtful imported rows",
        "These lack architectures that another Python build of the same release has.",
        [line for each in packages for line in each.doubtful],
    )


def _oddity(row: Row, difference: str) -> str:
    return f"- {escape(row.build.package)} ({escape(row.build.source)}) {escape(difference)}"


def _oddities(title: str, explanation: str, found: list[str]) -> Iterator[str]:
    if found:
        yield f"## {title}\n\n{explanation}\n"
        yield from found[:_MAX_ODDITIES]
        more = len(found) - _MAX_ODDITIES
        yield f"- and {more:,} more, in [table.csv](table.csv)\n" if more > 0 else ""


def _text(parts: Iterable[str]) -> str:
    return "\n".join(parts).rstrip() + "\n"


def coverage_sentence(sources: Sequence[SourceStatus]) -> str:
    scanned = [source for source in sources if not source.is_retired]
    failing = [f"{s.name} has been failing since {s.outage.since}." for s in scanned if s.outage]
    extent = _extent_sentence(scanned)
    return " ".join([*failing, *([] if failing and extent == _COMPLETE else [extent])])


def _extent_sentence(sources: Sequence[SourceStatus]) -> str:
    never = [source.name for source in sources if source.coverage.is_untouched]
    partly = [s.name for s in sources if not s.coverage.is_complete and s.name not in never]
    if not never and not partly:
        return _COMPLETE
    clauses = (
        [f"{listed(never)} {'was' if len(never) == 1 else 'were'} never scanned"] if never else []
    )
    clauses += (
        [f"{listed(partly)} {'is' if len(partly) == 1 else 'are'} incomplete"] if partly else []
    )
    is_start = not any(source.coverage.seen == "whole" for source in sources)
    opening = "This is a starting set" if is_start else "This is not the whole picture"
    return f"{opening}: {', and '.join(clauses)}. A build that is not listed may still exist."


# The best build for each generation


def _best_builds(support: SupportTable, lines: list[Line]) -> Iterator[str]:
    """Yield a table for each platform, of what `which` advises for any Python and driver."""
    for title, some in _matrices(lines).items():
        builds = support.on(some[0].row.distribution.metadata.platform)
        builds = [each for each in builds if each.candidate.evidence != "sibling"]
        archs_by_advice = defaultdict(list)
        for generation in reversed(some[0].generations):
            for arch in reversed(generation.archs):
                archs_by_advice[_advice(support, builds, arch)].append(arch)
        rows = [
            [_cards(archs, some[0].generations), *advice]
            for advice, archs in archs_by_advice.items()
        ]
        heading = f"## The best build of {escape(title_of(support.name))} on {escape(title)}\n"
        table = list(markdown_table(["your card", "build", "driver", "install"], rows))
        is_declared = any("*declared*" in row[1] for row in rows)
        yield _text([heading, *table, _DECLARED if is_declared else ""])


def _advice(table: SupportTable, builds: list[JudgedBuild], arch: str) -> tuple[str, str, str]:
    """Return the cells for the best build on a capability: the build, its drivers, its command."""
    running = table.best_first(builds, arch)
    if not running:
        is_open = any(e.support[arch].answer == "unknown" for e in builds if arch in e.support)
        return "❓ none is known to run" if is_open else "❌ no known build runs", "", ""
    best, support = running[0], running[0].support[arch]
    remarks = ["by JIT"] if support.answer == "jit" else []
    if best.candidate.evidence == "declared":
        remarks.append("*declared*")
        measured = (each.candidate for each in running if each.candidate.evidence == "scanned")
        remarks += [
            f"the best measured is {escape(each.build.release)}" for each in islice(measured, 1)
        ]
    build = _build_title(best.candidate.row, ", ".join(remarks))
    oldest = max([support.min_driver, *(e for _, e in support.companion_drivers)], key=numbers)
    drivers = f"{oldest} to {support.max_driver}" if support.max_driver else f"{oldest} or newer"
    command = table.command(best, support.left_out, support.bound)
    return build, drivers if oldest else "any", f"<code>{escape(command)}</code>"


def _cards(archs: list[str], generations: Sequence[Generation]) -> str:
    """Name generations with examples of their cards. Of a part of one, each capability is named."""
    lines = []
    for generation in reversed(generations):
        meant = [arch for arch in generation.archs if arch in archs]
        if len(meant) == len(generation.archs):
            lines.append(f"**{generation.name}** {', '.join(generation.cards)}")
        else:
            for arch in meant:
                example = "".join(gpu_names().get(arch, ())[-1:])
                lines.append(f"**{generation.name} {capability(arch)}** {example}")
    return "<br>".join(_unbroken(line.strip()) for line in lines)


def _unbroken(text: str) -> str:
    return text.replace(" ", "\N{NO-BREAK SPACE}")


def _build_title(row: Row, remarks: str) -> str:
    toolkit, source = escape(row.toolkit.title), escape(source_title(row.build.source))
    name = "" if profile_of(row.build.name).is_framework else f"{escape(row.build.name)} "
    title = f"{name}**{escape(row.build.release)}** {_unbroken(toolkit)}".strip()
    return f"{title}<br><sub>{', '.join(filter(None, [source, remarks]))}</sub>"


# The matrix


def _matrices(lines: list[Line]) -> dict[str, list[Line]]:
    """Group lines by platform and vendor, under their title. linux-64 and NVIDIA come first."""
    found = defaultdict(list)
    for line in sorted(lines, key=matrix_order):
        found[f"{line.build.platform}, {VENDOR_TITLES[line.vendor]}"].append(line)
    return found


def _matrix(lines: list[Line]) -> Iterator[str]:
    """Yield a matrix. Its headings are small, so that it fits GitHub's 1,000 pixels."""
    columns = [f"<sub>{'<br>'.join([g.name, *g.cards])}</sub>" for g in lines[0].generations]
    families = Counter((line.row.sibling_key, line.evidence) for line in lines)
    rows = []
    for line in lines:
        remarks = [
            "*declared*" if line.evidence == "declared" else "",
            escape(line.build.withdrawn),
        ]
        if families[line.row.sibling_key, line.evidence] > 1 and line.pythons:  # they disagree
            remarks.append(f"for Python {escape(python_range(line.pythons))}")
        title = _build_title(line.row, ", ".join(filter(None, remarks)))
        rows.append((title, *("<br>".join(map(_mark, cell)) for cell in line.cells())))
    yield from markdown_table(["build", *columns], dict.fromkeys(rows))


def _mark(mark: Mark) -> str:
    only = f" <sub>{' '.join(mark.capabilities)}</sub>" if mark.capabilities else ""
    return _SYMBOLS[mark.outcome] + only


# The list of builds


def _by_place(rows: list[Row]) -> dict[tuple[str, str], list[Row]]:
    by_place = defaultdict(list)
    for row in rows:
        by_place[row.build.source, row.build.platform].append(row)
    return dict(sorted(by_place.items(), key=lambda item: item[0][::-1]))


def _builds(rows: list[Row]) -> Iterator[str]:
    """List the builds of one source and platform. The Python builds that agree share a line."""
    alike = defaultdict(list)
    for row in rows:
        alike[row.sibling_key, _remarks(row), _lists(row.code)].append(row)
    yield f"## Builds in {escape(rows[0].build.source)}, {escape(rows[0].build.platform)}\n"
    yield from markdown_table(
        ["package", "built for", "extra targets of a few kernels"],
        ([_package(group), *_lists(group[0].code)] for group in alike.values()),
    )


@lru_cache(maxsize=256)
def _lists(code: Code) -> tuple[str, str]:
    """Return what it is built for, and its other targets. An imported row has only a bare list."""
    return escape(", ".join(code.built_for or code.architectures)), escape(", ".join(code.partial))


def _package(alike: list[Row]) -> str:
    first, remarks = alike[0], _remarks(alike[0])
    name = first.build.package
    if len(alike) > 1:
        name = f"{first.build.name}-{first.build.version}"
        toolkit = "" if local_part(first.build.version) else first.toolkit.title
        remarks = toolkit, f"{len(alike)} builds", *remarks
    said = ", ".join(filter(None, remarks))
    return escape(f"{name} ({said})" if said else name)


def _remarks(row: Row) -> tuple[str, ...]:
    build = row.build
    folder = build.variant if build.variant not in build.package else ""
    return folder, build.label, build.withdrawn, "imported" * (row.state == "imported")


def lacking_beside_siblings(rows: list[Row]) -> list[tuple[Row, str]]:
    """Find imported lists that lack targets, as those from an interrupted unpacking do."""
    families = defaultdict(list)
    for row in rows:
        families[row.sibling_key].append(row)
    found = []
    for row in (row for row in rows if row.state == "imported"):
        # A rebuild for the same Python may have changed its list on purpose.
        siblings = (
            each for each in families[row.sibling_key] if each.build.python != row.build.python
        )
        theirs = {name for each in siblings for name in each.code.architectures}
        if missing := theirs - set(row.code.architectures):
            found.append((row, f"lacks {', '.join(sort_targets(missing))}"))
    return found
