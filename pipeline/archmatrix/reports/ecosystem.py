"""ecosystem.md and its picture: how ready the packages of each source are for each generation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from archmatrix.common.templating import fill
from archmatrix.common.text import count, listed, markdown_table
from archmatrix.common.text import escape_markdown as escape
from archmatrix.hardware.reference import Generation, generations
from archmatrix.model.rows import Row, SourceStatus
from archmatrix.model.targets import VENDOR_TITLES
from archmatrix.model.verdicts import BEST_TO_WORST, Answer, worst
from archmatrix.model.versions import canonical_name, numbers, version_order
from archmatrix.profiles.built_with import is_only_a_compiler
from archmatrix.reports.markdown import package_link
from archmatrix.reports.matrix import KnownSupport, Line, fold, source_title
from archmatrix.reports.releases import by_release

_COUNTED: dict[Answer, str] = {
    "native": "native",
    "jit": "by JIT",
    "unknown": "unknown",
    "no": "not at all",
}


class PackageStanding(Struct, frozen=True, array_like=True):
    """How one package of a source and platform does on one generation."""

    name: str
    source: str
    platform: str
    vendor: str
    generation: str
    verdict: Answer
    release: str
    """The newest that was scanned. The verdict is that of its best build."""
    last_release: str
    """The newest that runs."""
    min_driver: str
    toolkit_driver: str
    """Set if its toolkit alone would accept this older driver."""
    has_a_page: bool


def standings_of(
    rows: Iterable[Row], lines: list[Line], support: KnownSupport
) -> list[PackageStanding]:
    """A package that only compiles at run time has no line in a matrix, but it counts here."""
    without_code = (row for row in rows if row.state == "no-gpu-code")
    compilers = fold((r for r in without_code if is_only_a_compiler(r.distribution)), support)
    offered = (line for line in (*lines, *compilers) if not line.build.withdrawn)
    found = []
    for releases in by_release(offered).values():
        stable = {r: each for r, each in releases.items() if not version_order(r).is_prerelease}
        every = [line for of_release in (stable or releases).values() for line in of_release]
        for generation in dict.fromkeys(g for line in every for g in line.generations):
            of_vendor = [line for line in every if generation in line.generations]
            found.append(_standing(of_vendor, generation, has_a_page=bool(lines)))
    return found


def _verdict_on(line: Line, generation: Generation) -> Answer:
    return worst(line.support[arch].outcome for arch in generation.archs)


def _driver_for(line: Line, generation: Generation) -> str:
    return max((line.support[arch].min_driver for arch in generation.archs), key=numbers)


def _standing(lines: list[Line], generation: Generation, *, has_a_page: bool) -> PackageStanding:
    """The newest release comes first in `lines`."""

    def preference(line: Line) -> tuple[int, tuple[int, ...]]:
        verdict = _verdict_on(line, generation)
        return BEST_TO_WORST.index(verdict), numbers(_driver_for(line, generation))

    build = lines[0].build
    best = min((line for line in lines if line.build.release == build.release), key=preference)
    running = [line for line in lines if line.supports(generation) == generation.archs]
    needs_more = any(best.support[arch].needs_more_than_toolkit for arch in generation.archs)
    runs = best.supports(generation) == generation.archs
    return PackageStanding(
        build.name,
        build.source,
        build.platform,
        best.vendor,
        generation.name,
        _verdict_on(best, generation),
        build.release,
        running[0].build.release if running else "",
        _driver_for(best, generation) if runs else "",
        best.min_driver if runs and needs_more else "",
        has_a_page,
    )


def render(sources: Sequence[SourceStatus], standings: list[PackageStanding]) -> dict[str, str]:
    """By file name. The picture shows the source that is searched whole, or else the largest."""
    sections: dict[tuple[str, str, str], list[PackageStanding]] = defaultdict(list)
    for each in standings:
        sections[each.source, each.platform, each.vendor].append(each)
    censuses = {source.name for source in sources if source.is_census}
    in_order = sorted(
        sections.values(),
        key=lambda some: (some[0].source not in censuses, -len(_names(some)), _title(some)),
    )
    parts = [
        "# Which packages run on which GPUs\n",
        "Each package counts with its newest scanned release, and with the best build of that. "
        "It runs on a generation only if it runs on every capability of the generation. "
        "[ecosystem.csv](ecosystem.csv) has one row for each package and generation.\n",
        *(["![The first table as bars](ecosystem.svg)\n"] if in_order else []),
        *_how_much_was_scanned(sources, standings),
        *(line for some in in_order for line in _section(some)),
    ]
    picture = _picture(sources, in_order[0] if in_order else [])
    return {"ecosystem.md": "\n".join(parts).rstrip() + "\n", "ecosystem.svg": picture}


def _names(standings: Iterable[PackageStanding]) -> set[str]:
    return {canonical_name(each.name) for each in standings}


def _title(some: list[PackageStanding]) -> str:
    first = some[0]
    return f"{source_title(first.source)} on {first.platform}, {VENDOR_TITLES[first.vendor]}"


def _how_much_was_scanned(
    sources: Sequence[SourceStatus], standings: list[PackageStanding]
) -> Iterator[str]:
    yield "## How much was scanned\n"
    rows = (
        [
            escape(source.name),
            _searched_for(source),
            _packages_scanned(source, len(_names(e for e in standings if e.source == source.name))),
            escape(source.sentence),
        ]
        for source in sources
    )
    yield from markdown_table(["source", "meant to cover", "packages", "builds"], rows)
    yield "The counts below are of those packages alone. One that is not listed was not judged.\n"


def _searched_for(source: SourceStatus) -> str:
    if not source.is_census:
        return "only the packages that are named"
    newest = f", with the newest {count(source.latest, 'release')} of each" if source.latest else ""
    return f"every GPU package{newest}"


def _packages_scanned(source: SourceStatus, counted: int) -> str:
    known = (source.packages or {}).values()
    waiting = sum(not each.scanned and bool(each.left) for each in known)
    return f"{counted:,} counted" + (f", {waiting:,} not scanned yet" if waiting else "")


def _counts(some: list[PackageStanding]) -> dict[str, Counter[Answer]]:
    counts: dict[str, Counter[Answer]] = {g.name: Counter() for g in _generations(some)}
    for each in some:
        # An architecture without a generation is judged only for the packages that have it.
        if each.generation in counts:
            counts[each.generation][each.verdict] += 1
    return counts


def _generations(some: list[PackageStanding]) -> tuple[Generation, ...]:
    return generations(some[0].vendor, some[0].platform)


def _section(some: list[PackageStanding]) -> Iterator[str]:
    yield f"## {escape(_title(some))}: {count(len(_names(some)), 'package')}\n"
    rows = (
        [name, *(f"{counted[verdict]:,}" for verdict in _COUNTED)]
        for name, counted in _counts(some).items()
    )
    yield from markdown_table(["generation", *_COUNTED.values()], rows)
    yield from _lagging(some)
    yield from _needing_a_newer_driver(some)


def _named(standing: PackageStanding) -> str:
    name = package_link(standing.name) if standing.has_a_page else escape(standing.name)
    return f"{name} {escape(standing.release)}"


def _lagging(some: list[PackageStanding]) -> Iterator[str]:
    """A Jetson is no successor of the cards before it."""
    newest = [each for each in _generations(some) if not each.only_on][-1].name
    lagging = [each for each in some if each.generation == newest and each.verdict != "native"]
    if lagging:
        yield f"### Without native code for {newest}\n"
        lagging.sort(key=lambda each: (-BEST_TO_WORST.index(each.verdict), each.name))
        rows = ([_named(each), _COUNTED[each.verdict]] for each in lagging)
        yield from markdown_table(["package", "runs"], rows)


def _needing_a_newer_driver(some: list[PackageStanding]) -> Iterator[str]:
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for each in sorted(some, key=lambda each: each.name):
        if each.toolkit_driver:
            alike[_named(each), each.min_driver, each.toolkit_driver].append(each.generation)
    if alike:
        yield "### Needing a newer driver than their toolkit\n"
        yield "On these generations the driver has to compile their PTX, or to unpack their code.\n"
        rows = ([name, listed(on), needs, own] for (name, needs, own), on in alike.items())
        yield from markdown_table(["package", "on", "needs", "its toolkit needs"], rows)


def _picture(sources: Sequence[SourceStatus], some: list[PackageStanding]) -> str:
    cards = {each.name: ", ".join(each.cards) for each in _generations(some)} if some else {}
    is_whole = any(
        s.is_census and s.is_complete and s.name == e.source for s in sources for e in some[:1]
    )
    number = count(len(_names(some)), "package")
    return fill(
        Path(__file__).with_name("templates") / "ecosystem.svg",
        title=_title(some) if some else "Nothing has been scanned",
        subtitle=f"The newest release of {'all ' if is_whole else ''}{number}"
        + ("" if is_whole else " scanned so far"),
        rows=[
            (name, cards.get(name, ""), [(verdict, counted[verdict]) for verdict in _COUNTED])
            for name, counted in (_counts(some) if some else {}).items()
        ],
        total=len(_names(some)),
        words=_COUNTED,
    )
