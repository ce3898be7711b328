"""table.md: the matrix for people, what has been scanned, and every build."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from archmatrix.common.text import count, listed
from archmatrix.model.rows import Row, SourceStatus, Summary
from archmatrix.model.versions import version_order
from archmatrix.packages.profiles import profile_of
from archmatrix.reports.matrix import Line, Mark, python_range
from archmatrix.reports.oddities import lacking_beside_siblings, unlike_declared
from archmatrix.rules.arch_lists import capability
from archmatrix.rules.findings import VENDOR_TITLES
from archmatrix.rules.reference import Generation

_MAX_BYTES = 1_900_000  # GitHub does not render a file of 2 MB
_MAX_ODDITIES = 100
_SYMBOLS = {"native": "✅", "jit": "JIT", "partial": "◐", "unknown": "?", "no": "–"}
_LEGEND = (
    "✅ native code · JIT: runs once the driver has compiled its PTX, so the first start is slow · "
    "◐ partial: only a few kernels, so it fails · – no code · ? unknown · "
    "† its cuDNN has dropped the card, so convolutions fail. "
    "A number limits a mark to that compute capability. "
    "Driver is the oldest that runs the native code; JIT can need a newer one."
)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def escape(text: str) -> str:
    """Text from a package must stay text. Inside a word an underscore already does."""
    special = r"[&<>\\`*\[\]|~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)"
    return re.sub(special, lambda match: _ENTITIES.get(match[0], "\\" + match[0]), text)


def render(summary: Summary, lines: list[Line]) -> str:
    """Only a table too large for GitHub is shortened: first its lists, then its matrices."""
    numbered, newest = False, len(lines)
    while True:
        text = "\n".join(_document(summary, lines, numbered, newest)).rstrip() + "\n"
        if len(text.encode()) <= _MAX_BYTES or newest < 20:
            return text
        numbered, newest = True, newest // 2 if numbered else newest


def evidence_sentence(summary: Summary) -> str:
    states = Counter(row.state for row in summary.rows)
    imported = f", with {states['imported']:,} more imported" if states["imported"] else ""
    return f"Read from the GPU code in {count(states['scanned'], 'published build')}{imported}."


def coverage_sentence(sources: Sequence[SourceStatus]) -> str:
    never = [source.name for source in sources if source.coverage.is_untouched]
    partly = [s.name for s in sources if not s.coverage.is_complete and s.name not in never]
    if not never and not partly:
        return "Every source has been scanned completely."
    clauses = (
        [f"{listed(never)} {'was' if len(never) == 1 else 'were'} never scanned"] if never else []
    )
    clauses += (
        [f"{listed(partly)} {'is' if len(partly) == 1 else 'are'} incomplete"] if partly else []
    )
    is_start = not any(source.coverage.seen == "whole" for source in sources)
    opening = "This is a starting set" if is_start else "This is not the whole picture"
    return f"{opening}: {', and '.join(clauses)}. A build that is not listed may still exist."


def _document(summary: Summary, lines: list[Line], numbered: bool, newest: int) -> Iterator[str]:
    yield "# GPU support matrix\n"
    yield f"{evidence_sentence(summary)} {escape(coverage_sentence(summary.sources))}\n"
    yield _LEGEND + "\n"
    matrices = defaultdict(list)
    for line in lines:
        matrices[line.product, line.build.platform, line.vendor].append(line)
    products = list(dict.fromkeys(line.product for line in lines))
    for key in sorted(matrices, key=lambda k: (products.index(k[0]), k[1], k[2] == "amd")):
        yield f"## {escape(key[0])} on {escape(key[1])}, {VENDOR_TITLES[key[2]]}\n"
        yield from _matrix(matrices[key], newest)
        if key[0] == products[0]:
            yield from _last_builds(matrices[key], summary)
    yield "## What has been scanned\n"
    yield from _table(
        ["source", "coverage"],
        ([escape(s.name), escape(s.coverage.sentence)] for s in summary.sources),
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
    yield from _every_build(summary, numbered)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |"
    yield "|" + "---|" * len(header)
    for row in rows:
        yield f"| {' | '.join(row)} |"
    yield ""


def _matrix(lines: list[Line], newest: int) -> Iterator[str]:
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
        for line in lines[:newest]
    )
    yield from _table(
        ["release", "toolkit", "source", "Python", *["driver"] * has_driver, *columns], rows
    )
    if len(lines) > newest:
        yield f"The {len(lines) - newest:,} older lines are in [support.csv](support.csv).\n"


def _mark(mark: Mark) -> str:
    return " ".join([_SYMBOLS[mark.state] + "†" * mark.blocked, *mark.capabilities])


def _last_builds(lines: list[Line], summary: Summary) -> Iterator[str]:
    by_source = defaultdict(list)
    for line in lines:
        if not line.build.withdrawn and not line.essence.code.unmeasured:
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


def _every_build(summary: Summary, numbered: bool) -> Iterator[str]:
    def lists(row: Row) -> tuple[str, str]:
        return escape(", ".join(row.code.architectures)), escape(", ".join(row.code.partial))

    cells = {code: lists(row) for code, row in {row.code: row for row in summary.table}.items()}
    uses = Counter(text for row in summary.table for text in cells[row.code] if len(text) > 12)
    repeated = [text for text, times in uses.items() if numbered and times > 1]
    names = {text: f"list {number}" for number, text in enumerate(repeated, 1)}
    by_place = defaultdict(list)
    for row in summary.table:
        by_place[row.build.source, row.build.platform].append(row)
    for (source, platform), rows in sorted(by_place.items()):
        yield f"## Builds in {escape(source)}, {escape(platform)}\n"
        yield from _table(
            ["package", "architectures", "only a few kernels"],
            ([_package(row), *(names.get(text, text) for text in cells[row.code])] for row in rows),
        )
    if names:
        yield "## Architecture lists\n"
        yield from _table(["list", "architectures"], ([name, text] for text, name in names.items()))


def _package(row: Row) -> str:
    build = row.build
    folder = build.variant if build.variant not in build.package else ""
    remarks = ", ".join(
        filter(None, [folder, build.withdrawn, "imported" * (row.state == "imported")])
    )
    return escape(build.package + (f" ({remarks})" if remarks else ""))
