"""table.md, for the main package, and a page like it for each of the others."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from urllib.parse import quote

from archmatrix.common.files import safe_name
from archmatrix.common.text import count, listed
from archmatrix.common.text import escape_markdown as escape
from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.reference import Generation
from archmatrix.model.code import Code
from archmatrix.model.pythons import python_order, python_range
from archmatrix.model.rows import Row, SourceStatus, Summary
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.versions import local_part, version_order
from archmatrix.output.findings import VENDOR_TITLES
from archmatrix.output.matrix import Line, Mark
from archmatrix.profiles.packages import profile_of, title_of

PAGES = "packages"
_MAX_BYTES = 400_000  # so that it stays quick to open on GitHub
_ROOM_FOR_LINKS = 5_000
_MAX_ODDITIES = 100
_SYMBOLS = {"native": "✅", "jit": "JIT", "partial": "◐", "unknown": "?", "no": "–"}
_LEGEND = (
    "✅ native code · JIT: runs once the driver has compiled its PTX, so the first start is slow · "
    "◐ partial: only a few kernels, so it fails · – no code · ? unknown · "
    "† its cuDNN lacks the card, so convolutions fail. "
    "A number limits a mark to that compute capability. "
    "Driver is the oldest that runs the native code; JIT can need a newer one."
)
_COMPLETE = "Every source has been scanned completely."


def render(summary: Summary, lines: list[Line]) -> dict[str, str]:
    """By file name. Nothing is ever cut: lists that do not fit table.md get a page of their own."""
    lines_of, rows_of = defaultdict(list), defaultdict(list)
    for line in lines:
        lines_of[line.product].append(line)
    for row in summary.table:
        rows_of[title_of(row.build.name)].append(row)
    main, *others = lines_of or [""]
    pages = {
        _page_name(product): _text(_package_page(summary, lines_of[product], rows_of[product]))
        for product in others
    }
    top = _text(_front(summary, lines_of[main], others))
    bottom = _text(_scanned(summary))
    lists, room = [], _MAX_BYTES - len((top + bottom).encode())
    for place, rows in _by_place(rows_of[main]).items():
        text = _text(_builds(rows))
        if len(text.encode()) > room - _ROOM_FOR_LINKS:
            name = _page_name(" ".join([main, *place]))
            pages[name] = text
            text = f"{text.splitlines()[0]}\n\nThey have [a page of their own]({quote(name)}).\n"
        lists.append(text)
        room -= len(text.encode()) + 1
    return {"table.md": "\n".join([top, *lists, bottom]), **pages}


def _text(parts: Iterable[str]) -> str:
    return "\n".join(parts).rstrip() + "\n"


def _page_name(title: str) -> str:
    return f"{PAGES}/{safe_name(title.lower().replace(' ', '-'))}.md"


def evidence_sentence(summary: Summary) -> str:
    states = Counter(row.state for row in summary.rows)
    imported = f", with {states['imported']:,} more imported" if states["imported"] else ""
    return f"Read from the GPU code in {count(states['scanned'], 'published build')}{imported}."


def coverage_sentence(sources: Sequence[SourceStatus]) -> str:
    scanned = [source for source in sources if not source.is_retired]
    failing = [f"{s.name} has been failing since {s.trouble.since}." for s in scanned if s.trouble]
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


def _front(summary: Summary, lines: list[Line], other_products: list[str]) -> Iterator[str]:
    yield "# GPU support matrix\n"
    yield f"{evidence_sentence(summary)} {escape(coverage_sentence(summary.sources))}\n"
    if links := [f"[{escape(each)}]({quote(_page_name(each))})" for each in other_products]:
        yield f"Other packages: {' · '.join(links)}\n"
    yield from _matrices(summary, lines)


def _package_page(summary: Summary, lines: list[Line], rows: list[Row]) -> Iterator[str]:
    yield f"# GPU support of {escape(lines[0].product)}\n"
    yield "[table.md](../table.md#what-has-been-scanned) says what has been scanned.\n"
    yield from _matrices(summary, lines)
    for of_one_place in _by_place(rows).values():
        yield from _builds(of_one_place)


def _matrices(summary: Summary, lines: list[Line]) -> Iterator[str]:
    yield _LEGEND + "\n"
    matrices = defaultdict(list)
    for line in lines:
        matrices[line.build.platform, line.vendor].append(line)
    for platform, vendor in sorted(matrices, key=lambda key: (key[0], key[1] == "amd")):
        yield f"## {escape(lines[0].product)} on {escape(platform)}, {VENDOR_TITLES[vendor]}\n"
        yield from _matrix(matrices[platform, vendor])
        yield from _last_builds(matrices[platform, vendor], summary)


def _scanned(summary: Summary) -> Iterator[str]:
    yield "## What has been scanned\n"
    yield from _table(
        ["source", "coverage"],
        ([escape(s.name), escape(s.sentence)] for s in summary.sources),
    )
    yield "[unscanned.csv](unscanned.csv) gives the reason for each selected build without a row.\n"
    yield from _oddities(
        "Declared against shipped",
        "These builds embed a list that differs from what they are built for.",
        unlike_declared(summary.table),
    )
    yield from _oddities(
        "Doubtful imported rows",
        "These lack architectures that another Python build of the same release has.",
        lacking_beside_siblings(summary.table),
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |"
    yield "|" + "---|" * len(header)
    for row in rows:
        yield f"| {' | '.join(row)} |"
    yield ""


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
    yield from _table(
        ["release", "toolkit", "source", "Python", *["driver"] * has_driver, *columns], rows
    )


def _mark(mark: Mark) -> str:
    return " ".join([_SYMBOLS[mark.state] + "†" * mark.blocked, *mark.capabilities])


def _last_builds(lines: list[Line], summary: Summary) -> Iterator[str]:
    by_source = defaultdict(list)
    for line in lines:
        if not line.build.withdrawn and not line.distribution.code.unmeasured:
            by_source[line.build.source].append(line)
    if not by_source:
        return
    names = sorted(by_source)
    package = profile_of(lines[0].build.name).names
    complete = {name for name in names if summary.source(name).coverage_of(package).is_complete}
    header = [
        f"last {'' if name in complete else 'scanned '}build in {escape(name)} "
        f"({escape(lines[0].build.platform)})"
        for name in names
    ]
    rows = (
        [g.name, *(_last_build(by_source[name], g) for name in names)] for g in lines[0].generations
    )
    yield from _table(["generation", *header], rows)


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
        remarks += ["by JIT"] if any(line.verdict(arch).answer == "jit" for arch in archs) else []
        newest = version_order(line.build.release) == version_order(lines[0].build.release)
        words = [
            line.build.release,
            f"({line.toolkit.title or 'toolkit unknown'})",
            *remarks,
        ]
        parts.append(escape(" ".join(words)) + (", the newest above" if newest else ""))
    return "; ".join(parts) or "none"


def _oddities(title: str, explanation: str, found: list[tuple[Row, str]]) -> Iterator[str]:
    if found:
        yield f"## {title}\n\n{explanation}\n"
        for row, difference in found[:_MAX_ODDITIES]:
            yield f"- {escape(row.build.package)} ({escape(row.build.source)}) {escape(difference)}"
        more = len(found) - _MAX_ODDITIES
        yield f"- and {more:,} more, in [table.csv](table.csv)\n" if more > 0 else ""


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
    yield from _table(
        ["package", "architectures", "only a few kernels"],
        ([_package(group), *_lists(group[0].code)] for group in alike.values()),
    )


@cache
def _lists(code: Code) -> tuple[str, str]:
    return escape(", ".join(code.architectures)), escape(", ".join(code.partial))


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
