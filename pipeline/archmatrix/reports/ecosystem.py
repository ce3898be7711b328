"""ecosystem.md and its picture: how ready the projects of each source are for each generation."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from archmatrix.common.templating import fill
from archmatrix.common.text import count, listed, markdown_table
from archmatrix.common.text import escape_markdown as escape
from archmatrix.hardware.drivers import min_driver
from archmatrix.hardware.reference import Generation, generations
from archmatrix.model.builds import Build
from archmatrix.model.rows import SourceStatus
from archmatrix.model.targets import VENDOR_TITLES
from archmatrix.model.verdicts import BEST_TO_WORST, Answer, worst
from archmatrix.model.versions import canonical_name, numbers, version_order
from archmatrix.profiles.packages import project_of
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.reports.markdown import package_link
from archmatrix.reports.matrix import Line, source_title

_COUNTED: dict[Answer, str] = {
    "native": "native",
    "jit": "by JIT",
    "unknown": "unknown",
    "no": "not at all",
}


class Readiness(Struct, frozen=True, array_like=True):
    """How one package or project of a source and platform does on one generation."""

    name: str
    project: str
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


def of_packages(lines: Iterable[Line]) -> list[Readiness]:
    """Return how each package does, for ecosystem.csv."""
    return list(_readiness(lines, lambda build: build.name))


def of_project(lines: Iterable[Line]) -> list[Readiness]:
    """Return how a project does with the best of its packages, for ecosystem.md."""
    return list(_readiness(lines, lambda build: project_of(build.name)))


def _readiness(lines: Iterable[Line], name_of: Callable[[Build], str]) -> Iterator[Readiness]:
    """Go by the measured builds. A package that only compiles at run time counts too."""
    by_place = defaultdict(list)
    for line in lines:
        if line.is_measured and not line.build.withdrawn:
            by_place[name_of(line.build), line.build.source, line.build.platform].append(line)
    for (name, _, _), every in sorted(by_place.items()):
        stable = [line for line in every if not version_order(line.build.release).is_prerelease]
        counted = stable or every
        for generation in dict.fromkeys(each for line in counted for each in line.generations):
            yield _on(
                generation, name, [line for line in counted if generation in line.generations]
            )


def _verdict_on(line: Line, generation: Generation) -> Answer:
    return worst(line.support[arch].outcome for arch in generation.archs)


def _driver_for(line: Line, generation: Generation) -> str:
    return max((line.support[arch].min_driver for arch in generation.archs), key=numbers)


def _on(generation: Generation, name: str, newest_first: list[Line]) -> Readiness:
    def preference(line: Line) -> tuple[int, tuple[int, ...]]:
        verdict = _verdict_on(line, generation)
        return BEST_TO_WORST.index(verdict), numbers(_driver_for(line, generation))

    build = newest_first[0].build
    best = min((e for e in newest_first if e.build.release == build.release), key=preference)
    last = next((line.build.release for line in newest_first if line.runs_on(generation)), "")
    needs_more = any(best.support[arch].needs_more_than_toolkit for arch in generation.archs)
    runs = best.runs_on(generation)
    return Readiness(
        name=name,
        project=project_of(build.name),
        source=build.source,
        platform=build.platform,
        vendor=best.vendor,
        generation=generation.name,
        verdict=_verdict_on(best, generation),
        release=build.release,
        last_release=last,
        min_driver=_driver_for(best, generation) if runs else "",
        toolkit_driver=min_driver(best.toolkit, build.platform) if runs and needs_more else "",
        has_a_page=best.row.in_table,
    )


def render(sources: Sequence[SourceStatus], readiness: list[Readiness]) -> dict[str, str]:
    """Return the files by name. The picture shows the source that is searched whole."""
    projects = [each for each in readiness if not is_vendor_package(each.project)]
    of_vendors = [each for each in readiness if is_vendor_package(each.project)]
    sections = _by_place(sources, projects)
    parts = [
        "# Which projects run on which GPUs\n",
        "Each project counts once, with its newest scanned release and the best build of that. "
        "It runs on a generation only if it runs on every capability of the generation. "
        "[ecosystem.csv](ecosystem.csv) has one row for each package and generation.\n",
    ]
    if sections:
        parts.append("![The first table as bars](ecosystem.svg)\n")
    parts += _how_much_was_scanned(sources, projects)
    for some in sections:
        parts += _section(f"## {escape(_title(some))}: {count(len(_names(some)), 'project')}", some)
    for some in _by_place(sources, of_vendors):
        libraries = count(len(_names(some)), "library", "libraries")
        parts += _section(f"## The vendor's own {libraries}, {escape(_title(some))}", some)
    picture = _picture(sources, sections[0] if sections else [])
    return {"ecosystem.md": "\n".join(parts).rstrip() + "\n", "ecosystem.svg": picture}


def _by_place(sources: Sequence[SourceStatus], readiness: list[Readiness]) -> list[list[Readiness]]:
    """Group by source, platform and vendor: a census first, and then the largest."""
    sections: dict[tuple[str, str, str], list[Readiness]] = defaultdict(list)
    for each in readiness:
        sections[each.source, each.platform, each.vendor].append(each)
    censuses = {source.name for source in sources if source.is_census}
    return sorted(
        sections.values(),
        key=lambda some: (some[0].source not in censuses, -len(_names(some)), _title(some)),
    )


def _names(readiness: Iterable[Readiness]) -> set[str]:
    return {canonical_name(each.name) for each in readiness}


def _title(some: list[Readiness]) -> str:
    first = some[0]
    return f"{source_title(first.source)} on {first.platform}, {VENDOR_TITLES[first.vendor]}"


def _how_much_was_scanned(
    sources: Sequence[SourceStatus], readiness: list[Readiness]
) -> Iterator[str]:
    yield "## How much was scanned\n"
    rows = (
        [
            escape(source.name),
            _searched_for(source),
            _packages_scanned(source, len(_names(e for e in readiness if e.source == source.name))),
            escape(source.sentence),
        ]
        for source in sources
    )
    yield from markdown_table(["source", "meant to cover", "projects", "builds"], rows)
    yield "The counts below are of those projects alone. One that is not listed was not judged.\n"


def _searched_for(source: SourceStatus) -> str:
    if not source.is_census:
        return "only the packages that are named"
    newest = f", with the newest {count(source.latest, 'release')} of each" if source.latest else ""
    return f"every GPU package{newest}"


def _packages_scanned(source: SourceStatus, counted: int) -> str:
    known = (source.packages or {}).values()
    waiting = sum(not each.scanned and bool(each.left) for each in known)
    return f"{counted:,} counted" + (
        f", {count(waiting, 'package')} not scanned yet" if waiting else ""
    )


def _counts(some: list[Readiness]) -> dict[str, Counter[Answer]]:
    counts: dict[str, Counter[Answer]] = {g.name: Counter() for g in _generations(some)}
    for each in some:
        # An architecture without a generation is judged only for the packages that have it.
        if each.generation in counts:
            counts[each.generation][each.verdict] += 1
    return counts


def _generations(some: list[Readiness]) -> tuple[Generation, ...]:
    return generations(some[0].vendor, some[0].platform)


def _section(heading: str, some: list[Readiness]) -> Iterator[str]:
    yield f"{heading}\n"
    rows = (
        [name, *(f"{counted[verdict]:,}" for verdict in _COUNTED)]
        for name, counted in _counts(some).items()
    )
    yield from markdown_table(["generation", *_COUNTED.values()], rows)
    yield from _lagging(some)
    yield from _needing_a_newer_driver(some)


def _named(one: Readiness) -> str:
    name = package_link(one.name) if one.has_a_page else escape(one.name)
    return f"{name} {escape(one.release)}"


def _lagging(some: list[Readiness]) -> Iterator[str]:
    """Name those without native code for the newest generation, which is never a Jetson."""
    newest = [each for each in _generations(some) if not each.only_on][-1].name
    lagging = [each for each in some if each.generation == newest and each.verdict != "native"]
    if lagging:
        yield f"### Without native code for {newest}\n"
        lagging.sort(key=lambda each: (-BEST_TO_WORST.index(each.verdict), each.name))
        rows = ([_named(each), _COUNTED[each.verdict]] for each in lagging)
        yield from markdown_table(["project", "runs"], rows)


def _needing_a_newer_driver(some: list[Readiness]) -> Iterator[str]:
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for each in sorted(some, key=lambda each: each.name):
        if each.toolkit_driver:
            alike[_named(each), each.min_driver, each.toolkit_driver].append(each.generation)
    if alike:
        yield "### Needing a newer driver than their toolkit\n"
        yield "On these generations the driver has to compile their PTX, or to unpack their code.\n"
        rows = ([name, listed(on), needs, own] for (name, needs, own), on in alike.items())
        yield from markdown_table(["project", "on", "needs", "its toolkit needs"], rows)


def _picture(sources: Sequence[SourceStatus], some: list[Readiness]) -> str:
    cards = {each.name: ", ".join(each.cards) for each in _generations(some)} if some else {}
    is_whole = any(
        s.is_census and s.is_complete and s.name == e.source for s in sources for e in some[:1]
    )
    number = count(len(_names(some)), "project")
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
