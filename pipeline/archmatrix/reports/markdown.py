"""table.md, for the main package, and a page like it for each of the others."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from urllib.parse import quote

from msgspec import Struct

from archmatrix.common.files import safe_name
from archmatrix.common.text import count, listed, markdown_table
from archmatrix.common.text import escape_markdown as escape
from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.reference import Generation
from archmatrix.model.builds import Build
from archmatrix.model.code import Code
from archmatrix.model.pythons import python_order, python_range
from archmatrix.model.rows import Row, SourceStatus, Summary
from archmatrix.model.targets import VENDOR_TITLES, parse_target, sort_targets
from archmatrix.model.versions import local_part, version_order
from archmatrix.profiles.packages import profile_of, title_of
from archmatrix.profiles.pytorch.declared import DECLARER
from archmatrix.reports.matrix import Line, Mark, fold
from archmatrix.store.candidates import candidates_among

PAGES = "packages"
_MAX_BYTES = 400_000  # so that it stays quick to open on GitHub
_ROOM_FOR_LINKS = 5_000
_MAX_ODDITIES = 100
_SYMBOLS = {"native": "✅", "jit": "JIT", "partial": "◐", "unknown": "?", "no": "–"}
_LEGEND = (
    "✅ native code · JIT: runs once the driver has compiled its PTX, so the first start is slow · "
    "◐ partial: only a few kernels, so it fails · – no code · ? unknown · "
    "† its cuDNN or cuBLAS lacks the card, so it fails. "
    "A number limits a mark to that compute capability. "
    "compute\\_NN is PTX, which serves that capability and every later one. "
    "Driver is the oldest that runs the native code; JIT can need a newer one."
)
_COMPLETE = "Every source has been scanned completely."


class PackageMarkdown(Struct):
    product: str
    is_framework: bool
    sections: list[tuple[str, str]]
    """Each text. For a list of builds, the name of the page that it can move to comes with it."""
    scanned: int
    imported: int
    unlike_declared: list[str]
    doubtful: list[str]


def of_package(summary: Summary, lines: list[Line]) -> PackageMarkdown:
    """`summary` has the rows of one package."""
    name, table = summary.rows[0].build.name, summary.table
    states = Counter(row.state for row in table)
    return PackageMarkdown(
        title_of(name),
        profile_of(name).is_framework,
        list(_sections(summary, lines)),
        states["scanned"],
        states["imported"],
        [_oddity(*each) for each in unlike_declared(table)],
        [_oddity(*each) for each in lacking_beside_siblings(table)],
    )


def _sections(summary: Summary, lines: list[Line]) -> Iterator[tuple[str, str]]:
    """For each platform: its matrices, then at once its builds, and then the last ones."""
    by_place = _by_place(summary.table)
    for platform in sorted({line.build.platform for line in lines}):
        here = [line for line in lines if line.build.platform == platform]
        matrices = [some for v in VENDOR_TITLES if (some := [e for e in here if e.vendor == v])]
        for some in matrices:
            title = f"{some[0].product} on {platform}, {VENDOR_TITLES[some[0].vendor]}"
            yield _text([f"## {escape(title)}\n", *_matrix(some)]), ""
        for (source, its_platform), rows in by_place.items():
            if its_platform == platform:
                yield _text(_builds(rows)), _page_name(f"{here[0].product} {source} {platform}")
        if last := [text for some in matrices for text in _last_builds(some, summary)]:
            yield _text([f"## The last build for each generation, {escape(platform)}\n", *last]), ""


def render(sources: Sequence[SourceStatus], packages: Sequence[PackageMarkdown]) -> dict[str, str]:
    """By file name. table.md has the framework, or without one as many packages as fit."""
    with_rows = [each for each in packages if each.sections]
    in_front = with_rows[:1] if with_rows and with_rows[0].is_framework else _fitting(with_rows)
    others = with_rows[len(in_front) :]
    pages: dict[str, str] = {}
    for each in with_rows if not in_front or not in_front[0].is_framework else others:
        scanned = "[table.md](../table.md#what-has-been-scanned) says what has been scanned.\n"
        top = _text([f"# GPU support of {escape(each.product)}\n", scanned, _LEGEND])
        body = _within(each.sections, _MAX_BYTES - len(top.encode()), pages, folder="")
        pages[_page_name(each.product)] = "\n".join([top, *body])
    top = _text(_front(sources, packages))
    bottom = _text([*_links(others), *_scanned(sources, packages)])
    room = _MAX_BYTES - len((top + bottom).encode())
    body = _within([s for each in in_front for s in each.sections], room, pages, f"{PAGES}/")
    return {"table.md": "\n".join([top, *body, bottom]), **pages}


def _fitting(packages: list[PackageMarkdown]) -> list[PackageMarkdown]:
    sizes = accumulate(sum(len(text.encode()) for text, _ in each.sections) for each in packages)
    return packages[: max(sum(size <= _MAX_BYTES / 2 for size in sizes), 1)]


def _within(
    sections: list[tuple[str, str]], room: int, pages: dict[str, str], folder: str
) -> Iterator[str]:
    """Nothing is ever cut: a list of builds that does not fit is added to `pages` instead."""
    room -= sum(len(text.encode()) + 1 for text, page in sections if not page)
    for text, page in sections:
        if page and len(text.encode()) > room - _ROOM_FOR_LINKS:
            pages[page] = text
            link = quote(folder + page.removeprefix(f"{PAGES}/"))
            text = f"{text.splitlines()[0]}\n\nThey have [a page of their own]({link}).\n"
        room -= len(text.encode()) + 1 if page else 0
        yield text


def package_link(name: str) -> str:
    page = "table.md" if profile_of(name).is_framework else _page_name(title_of(name))
    return f"[{escape(name)}]({quote(page)})"


def evidence_sentence(packages: Sequence[PackageMarkdown]) -> str:
    scanned, imported = sum(e.scanned for e in packages), sum(e.imported for e in packages)
    more = f", with {imported:,} more imported" if imported else ""
    return f"Read from the GPU code in {count(scanned, 'published build')}{more}."


def _front(sources: Sequence[SourceStatus], packages: Sequence[PackageMarkdown]) -> Iterator[str]:
    yield "# GPU support matrix\n"
    others = "[ecosystem.md](ecosystem.md) sums up all packages."
    yield f"{evidence_sentence(packages)} {escape(coverage_sentence(sources))} {others}\n"
    yield _LEGEND


def _links(packages: list[PackageMarkdown]) -> Iterator[str]:
    if links := [f"[{escape(e.product)}]({quote(_page_name(e.product))})" for e in packages]:
        yield f"## Other packages\n\n{' · '.join(links)}\n"


def _scanned(sources: Sequence[SourceStatus], packages: Sequence[PackageMarkdown]) -> Iterator[str]:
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


def _page_name(title: str) -> str:
    return f"{PAGES}/{safe_name(title.lower().replace(' ', '-'))}.md"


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


def _matrix(lines: list[Line]) -> Iterator[str]:
    columns = [f"{g.name}<br><sub>{'<br>'.join(g.cards)}</sub>" for g in lines[0].generations]
    has_driver = lines[0].vendor == "nvidia"
    rows = (
        [
            f"**{escape(line.release)}**",
            escape(line.toolkit.title),
            escape(line.build.source),
            escape(python_range(line.pythons)),
            *([line.min_driver] if has_driver else []),
            *(" ".join(map(_mark, cell)) for cell in line.cells()),
        ]
        for line in lines
    )
    yield from markdown_table(
        ["release", "toolkit", "source", "Python", *["driver"] * has_driver, *columns], rows
    )


def _mark(mark: Mark) -> str:
    return " ".join([_SYMBOLS[mark.state] + "†" * mark.blocked, *mark.capabilities])


def _last_builds(lines: list[Line], summary: Summary) -> Iterator[str]:
    measured = [e for e in lines if not e.build.withdrawn and not e.distribution.code.unmeasured]
    if not measured:
        return
    first, columns = lines[0].build, {}
    for name in sorted({line.build.source for line in measured}):
        is_complete = summary.source(name).coverage_of(profile_of(first.name).names).is_complete
        title = f"last {'' if is_complete else 'scanned '}build in {name} ({first.platform})"
        of_source = [line for line in measured if line.build.source == name]
        columns[escape(title)] = [_last_build(of_source, each) for each in lines[0].generations]
    declared = _declared_lines(summary, first, lines[0].vendor)
    later = [_later_declared(declared, measured, each) for each in lines[0].generations]
    if any(later):
        columns[f"a later build, declared by {DECLARER} and not measured"] = later
    rows = zip((each.name for each in lines[0].generations), *columns.values(), strict=True)
    yield from markdown_table(["generation", *columns], rows)


def _declared_lines(summary: Summary, like: Build, vendor: str) -> list[Line]:
    candidates = candidates_among(summary.rows, profile_of(like.name).name, summary)
    declared = (e.row for e in candidates if e.evidence == "declared" and not e.build.withdrawn)
    lines = fold(row for row in declared if row.build.platform == like.platform)
    return [line for line in lines if line.vendor == vendor]


def _later_declared(declared: list[Line], measured: list[Line], generation: Generation) -> str:
    """Empty unless it is later than every measured build that runs. The newest come first."""
    last = next((line for line in measured if line.supports(generation)), None)
    for line in declared:
        if generation in line.generations and (archs := line.supports(generation)):
            if last and version_order(line.build.release) <= version_order(last.build.release):
                return ""
            only = "" if archs == generation.archs else f" for {listed(map(capability, archs))}"
            return escape(f"{line.build.version}{only} (declared)")
    return ""


def _last_build(lines: list[Line], generation: Generation) -> str:
    """Capabilities of one generation can leave in different releases, so each last one is named."""
    found: dict[str, Line] = {}
    for line in lines:
        for arch in line.supports(generation):
            found.setdefault(arch, line)
        if len(found) == len(generation.archs):
            break
    parts = []
    for line in dict.fromkeys(found.values()):
        archs = [arch for arch in generation.archs if found.get(arch) == line]
        remarks = (
            [] if len(archs) == len(generation.archs) else [f"for {listed(map(capability, archs))}"]
        )
        remarks += ["by JIT"] if any(line.support[arch].answer == "jit" for arch in archs) else []
        newest = version_order(line.build.release) == version_order(lines[0].build.release)
        words = [
            line.build.release,
            f"({line.toolkit.title or 'toolkit unknown'})",
            *remarks,
        ]
        parts.append(escape(" ".join(words)) + (", the newest above" if newest else ""))
    return "; ".join(parts) or "none"


def _by_place(rows: list[Row]) -> dict[tuple[str, str], list[Row]]:
    by_place = defaultdict(list)
    for row in rows:
        by_place[row.build.source, row.build.platform].append(row)
    return dict(sorted(by_place.items(), key=lambda item: item[0][::-1]))


def _builds(rows: list[Row]) -> Iterator[str]:
    """Of one source and platform. The Python builds that agree share a line."""
    alike = defaultdict(list)
    for row in rows:
        alike[row.sibling_key, _remarks(row), _lists(row.code)].append(row)
    yield f"## Builds in {escape(rows[0].build.source)}, {escape(rows[0].build.platform)}\n"
    yield from markdown_table(
        ["package", "built for", "only a few kernels"],
        ([_package(group), *_lists(group[0].code)] for group in alike.values()),
    )


@lru_cache(maxsize=256)
def _lists(code: Code) -> tuple[str, str]:
    """An imported row has only a bare list of its architectures."""
    return escape(", ".join(code.built_for or code.architectures)), escape(", ".join(code.partial))


def _package(alike: list[Row]) -> str:
    first, remarks = alike[0], _remarks(alike[0])
    name = first.build.package
    if len(alike) > 1:
        name = f"{first.build.name}-{first.build.version}"
        pythons = python_range(sorted({row.build.python for row in alike} - {""}, key=python_order))
        toolkit = "" if local_part(first.build.version) else first.toolkit.title
        remarks = toolkit, f"Python {pythons}" if pythons else f"{len(alike)} builds", *remarks
    said = ", ".join(filter(None, remarks))
    return escape(f"{name} ({said})" if said else name)


def _remarks(row: Row) -> tuple[str, ...]:
    build = row.build
    folder = build.variant if build.variant not in build.package else ""
    return folder, build.label, build.withdrawn, "imported" * (row.state == "imported")


def unlike_declared(rows: list[Row]) -> list[tuple[Row, str]]:
    found = []
    for row in rows:
        if row.code.arch_flags and row.code.built_for:
            declared, built = _comparable(row.code.arch_flags), _comparable(row.code.built_for)
            differences = [
                f"{verb} {', '.join(sort_targets(names))}"
                for verb, names in (
                    ("declares but lacks", declared - built),
                    ("has undeclared", built - declared),
                )
                if names
            ]
            if differences:
                found.append((row, ", and ".join(differences)))
    return found


def _comparable(names: tuple[str, ...]) -> set[str]:
    """A declared gfx90a stands for the code of both xnack settings."""
    return {name.partition(":")[0] if parse_target(name).kind == "gfx" else name for name in names}


def lacking_beside_siblings(rows: list[Row]) -> list[tuple[Row, str]]:
    """An imported list that was made from an interrupted unpacking lacks some architectures."""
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
