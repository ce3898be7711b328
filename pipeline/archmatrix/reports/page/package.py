"""All that the page knows of one package, under the name that people use for it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import msgspec
from msgspec import Struct

from archmatrix.advice.installing import install_of, on_evidence, on_installing
from archmatrix.hardware.drivers import min_driver
from archmatrix.hardware.reference import known_archs
from archmatrix.model.code import families_in
from archmatrix.model.pythons import RELEASED_PYTHONS, python_order, python_range, python_title
from archmatrix.model.targets import sort_targets
from archmatrix.model.versions import version_order
from archmatrix.profiles.packages import framework_of, profile_of
from archmatrix.reports.page.verdicts import KnownVerdicts, PageVerdicts, ValueTable, ranks_in
from archmatrix.reports.support import new_architectures
from archmatrix.store.candidates import Candidate
from archmatrix.store.catalogue import Catalogue, CoInstalled
from archmatrix.text.remedies import command_of, scanned_so_far


class PackagePage(Struct):
    """Each JSON has tables of its own, so that no other package can shift a position in it."""

    name: str
    other_names: list[str]
    platforms: list[str]
    whole: str
    """Empty if there is no build to advise."""
    abridged: str
    """With only the builds that can be the best for some question. It gives the same advice."""


class _SharedEntry(Struct, frozen=True, omit_defaults=True):
    """What the Python builds of a release have in common, if they share an entry."""

    name: str
    release: str
    toolkit: str
    source: str
    platform: str
    evidence: str
    vendors: tuple[str, ...]
    commands: tuple[tuple[tuple[str, ...], str], ...]
    verdicts: int
    before: tuple[int, ...]
    after: tuple[int, ...]
    """The findings that come before and after those on the cards."""
    obstacle: str = ""


def pythons_to_offer(known: Iterable[str]) -> list[str]:
    """The newest first, after the empty one that stands for any."""
    plain = {label.rstrip("+") for label in known if "." in python_title(label)}
    return ["", *sorted({*RELEASED_PYTHONS, *plain}, key=python_order, reverse=True)]


def of_package(
    catalogue: Catalogue, name: str, pythons: list[str], earlier: KnownVerdicts | None
) -> tuple[PackagePage, KnownVerdicts | None]:
    """`catalogue` has the packages behind the name, and those that are installed with them."""
    if not (candidates := catalogue.candidates(name)):
        return PackagePage(name, [], [], "", ""), None
    new = (arch for each in candidates for arch in new_architectures(each.row.code.built_for))
    archs = sort_targets({*known_archs(), *new})
    whole = _PackageData(catalogue, name, pythons, PageVerdicts(archs, earlier), candidates)
    known = whole.verdicts.known()
    contenders = whole.contenders(known)
    abridged = _PackageData(catalogue, name, pythons, PageVerdicts(archs, known), contenders)
    names = {*profile_of(name).names, *(row.distribution.name for row in catalogue.rows(name))}
    page = PackagePage(
        name,
        sorted(names - {name}),
        sorted({each.platform for each in candidates}),
        whole.as_json(is_abridged=False),
        abridged.as_json(is_abridged=True),
    )
    return page, known


def as_script_json(data: object) -> str:
    """No "<" is left that could close a script element."""
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")


class _PackageData:
    def __init__(
        self,
        catalogue: Catalogue,
        name: str,
        pythons: list[str],
        verdicts: PageVerdicts,
        candidates: Sequence[Candidate],
    ) -> None:
        """The most advisable of the `candidates` come first."""
        self._catalogue, self._name, self._pythons = catalogue, name, pythons
        self.verdicts = verdicts
        # The oldest are entered first, so that a new release moves no position in the tables.
        entries = [self._entry(candidate) for candidate in reversed(candidates)]
        self._alike: dict[_SharedEntry, list[Candidate]] = defaultdict(list)
        for candidate, entry in zip(candidates, reversed(entries), strict=True):
            self._alike[entry].append(candidate)

    def contenders(self, known: KnownVerdicts) -> list[Candidate]:
        """Without those for which a more advisable build does as well on every card and Python."""
        ranks, found = ranks_in(known.tables), []
        served: dict[tuple[object, ...], set[str]] = defaultdict(set)
        for entry, candidates in self._alike.items():
            place = entry.name, entry.platform, entry.source, entry.vendors
            rivals = *place, bool(entry.obstacle), ranks[entry.verdicts]
            fitting = self._fitting(candidates)
            if not served[rivals].issuperset(fitting):
                served[rivals].update(fitting)
                found += candidates
        return found

    def as_json(self, *, is_abridged: bool) -> str:
        catalogue, name = self._catalogue, self._name
        unjudged = [row.build for row in catalogue.unjudged(name)]
        builds = *unjudged, *(candidate.build for candidate in catalogue.candidates(name))
        newness = _newness({build.release for build in builds})
        oldest_first = sorted(unjudged, key=lambda build: newness[build.release])
        waiting = {(build.platform, build.source): build.release for build in oldest_first}
        fits, contents = ValueTable(), ValueTable()
        candidates = [
            {
                **msgspec.to_builtins(entry),
                "newness": newness[alike[0].build.release],
                "fits": fits(self._fitting(alike)),
                "pythons": python_range(catalogue.pythons_of(alike)),
                **({} if is_abridged else _for_the_matrix(alike[0], contents)),
            }
            for entry, alike in reversed(self._alike.items())
        ]
        scanned = scanned_so_far(catalogue.scanned_releases(name))
        data = {
            "name": name,
            "isAbridged": is_abridged,
            "framework": framework.name if (framework := framework_of(name)) else "",
            "pythons": [python_title(label) for label in catalogue.known_pythons(name)],
            "partly": catalogue.partly_listed(name),
            "scanned": "" if catalogue.is_all_scanned(name) else scanned,
            "lowest": profile_of(name).min_capability,
            "waiting": [(*at, release, newness[release]) for at, release in waiting.items()],
            "elsewhere": [(e.platform, e.archs, e.where) for e in profile_of(name).elsewhere],
            "tables": self.verdicts.known().tables,
            "fits": fits.values,
            "contents": contents.values,
            "candidates": candidates[::-1],
        }
        return as_script_json(data)

    def _fitting(self, candidates: list[Candidate]) -> tuple[str, ...]:
        fitting = (p for p in self._pythons if any(each.fits_python(p) for each in candidates))
        return tuple(map(python_title, fitting))

    def _entry(self, candidate: Candidate) -> _SharedEntry:
        summary, build = self._catalogue.summary, candidate.build
        co_installed = self._catalogue.co_installed(candidate.row)
        verdicts, left_out = self.verdicts.of_install(candidate, co_installed)
        return _SharedEntry(
            build.name,
            build.release,
            candidate.row.toolkit.title,
            build.source,
            candidate.platform,
            candidate.evidence,
            tuple(candidate.row.code.vendors),
            tuple(self._commands(candidate, co_installed, left_out)),
            verdicts,
            self.verdicts.of_findings(on_evidence(candidate, summary)),
            self.verdicts.of_findings(on_installing(candidate, co_installed)),
            summary.why_not_offered(build),
        )

    def _commands(
        self, candidate: Candidate, co_installed: CoInstalled, companions: Sequence[str]
    ) -> Iterator[tuple[tuple[str, ...], str]]:
        """One for each set of companions that some cards leave out. The fullest comes first."""
        for size in range(len(companions) + 1):
            for left_out in combinations(companions, size):
                summary = self._catalogue.summary
                install = install_of(candidate.row, co_installed, summary, left_out=left_out)
                yield left_out, command_of(install)


def _newness(releases: set[str]) -> dict[str, int]:
    """Each one's place, oldest first. Two spellings of a release, as 2.0 and 2.0.0, share one."""
    in_order = sorted({version_order(release) for release in releases})
    places = {version: place for place, version in enumerate(in_order)}
    return {release: places[version_order(release)] for release in releases}


def _for_the_matrix(candidate: Candidate, contents: ValueTable) -> dict[str, object]:
    row, code = candidate.row, candidate.row.code
    holds = (
        min_driver(row.toolkit, row.build.platform),
        code.built_for or code.targets,
        code.partial,
        tuple(families_in(code.kernel_groups).items()),
    )
    return {"contents": contents(holds), "size": row.build.size or 0}
