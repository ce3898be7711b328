"""What the page needs in order to answer as `which` does, for any card, driver and Python."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import combinations

from archmatrix.advice.catalogue import Catalogue, CoInstalled
from archmatrix.advice.installing import install_of, on_evidence, on_installing
from archmatrix.advice.options import Candidate
from archmatrix.model.platforms import DEFAULT_PLATFORMS
from archmatrix.model.pythons import RELEASED_PYTHONS, python_order, python_range, python_title
from archmatrix.model.rows import Summary
from archmatrix.model.versions import version_order
from archmatrix.output.remedies import PHRASES, command_of, scanned_so_far
from archmatrix.packages.profiles import framework_of, main_framework, profile_of, title_of
from archmatrix.packages.vendors import is_vendor_package
from archmatrix.reports.page_verdicts import PageVerdicts
from archmatrix.rules.drivers import driver_branches


def advice_data(summary: Summary) -> dict[str, object]:
    catalogue = Catalogue(summary)
    first = main_framework().name
    names = [
        name for name in dict.fromkeys([first, *catalogue.names]) if catalogue.candidates(name)
    ]
    names.sort(key=lambda name: (name != first, is_vendor_package(name), name))
    known = {label for name in names for label in catalogue.known_pythons(name)}
    pythons = ["", *sorted({*RELEASED_PYTHONS, *known}, key=python_order, reverse=True)]
    tables = _Packages(catalogue, pythons)
    packages = [tables.package(name) for name in names]
    of_options = {each.platform for name in names for each in catalogue.candidates(name)}
    platforms = sorted({*DEFAULT_PLATFORMS, *of_options} - {""})
    return {
        "phrases": PHRASES,
        "pythons": [python_title(label) for label in pythons],
        "platforms": {platform: driver_branches(platform) for platform in platforms},
        "sources": [source.name for source in summary.sources],
        "packages": packages,
        **tables.verdicts.as_data(),
    }


def _newness(releases: set[str]) -> dict[str, int]:
    """Each one's place, oldest first. Two spellings of a release, as 2.0 and 2.0.0, share one."""
    in_order = sorted({version_order(release) for release in releases})
    places = {version: place for place, version in enumerate(in_order)}
    return {release: places[version_order(release)] for release in releases}


class _Packages:
    def __init__(self, catalogue: Catalogue, pythons: list[str]) -> None:
        self._catalogue, self._pythons = catalogue, pythons
        self.verdicts = PageVerdicts()

    def package(self, name: str) -> dict[str, object]:
        catalogue = self._catalogue
        unjudged = [row.build for row in catalogue.unjudged(name)]
        builds = *unjudged, *(candidate.build for candidate in catalogue.candidates(name))
        newness = _newness({build.release for build in builds})
        waiting = {(build.platform, build.source, build.release) for build in unjudged}
        return {
            "name": name,
            "names": profile_of(name).names,
            "title": title_of(name),
            "framework": framework.name if (framework := framework_of(name)) else "",
            "pythons": [python_title(label) for label in catalogue.known_pythons(name)],
            "partly": catalogue.partly_listed(name),
            "scanned": ""
            if catalogue.is_all_scanned(name)
            else scanned_so_far(catalogue.scanned_releases(name)),
            "lowest": profile_of(name).min_capability,
            "waiting": [(*each, newness[each[-1]]) for each in sorted(waiting)],
            "elsewhere": [(e.platform, e.archs, e.where) for e in profile_of(name).elsewhere],
            "candidates": self._candidates(name, newness),
        }

    def _candidates(self, name: str, newness: dict[str, int]) -> list[dict[str, object]]:
        """The most advisable first. Python builds that read the same are one entry."""
        alike: dict[tuple[tuple[str, Hashable], ...], list[Candidate]] = defaultdict(list)
        for candidate in self._catalogue.candidates(name):
            alike[tuple(self._entry(candidate).items())].append(candidate)
        return [
            {
                **dict(entry),
                "newness": newness[candidates[0].build.release],
                "fits": self._fitting(candidates),
                "pythons": python_range(self._catalogue.pythons_of(candidates)),
            }
            for entry, candidates in alike.items()
        ]

    def _fitting(self, candidates: list[Candidate]) -> list[int]:
        pythons = enumerate(self._pythons)
        return [
            at for at, python in pythons if any(each.fits_python(python) for each in candidates)
        ]

    def _entry(self, candidate: Candidate) -> dict[str, Hashable]:
        summary, build = self._catalogue.summary, candidate.build
        co_installed = self._catalogue.co_installed(candidate.row)
        verdicts, left_out = self.verdicts.of_install(candidate, co_installed)
        return {
            "title": candidate.title,
            "release": f"{build.name} {build.release}",
            "toolkit": candidate.row.toolkit.title,
            "source": build.source,
            "platform": candidate.platform,
            "evidence": candidate.evidence,
            "obstacle": summary.why_not_offered(build),
            "commands": tuple(self._commands(candidate, co_installed, sorted(left_out))),
            "before": self.verdicts.of_findings(on_evidence(candidate, summary)),
            "after": self.verdicts.of_findings(on_installing(candidate, co_installed)),
            "verdicts": verdicts,
        }

    def _commands(
        self, candidate: Candidate, co_installed: CoInstalled, companions: list[str]
    ) -> Iterator[tuple[tuple[str, ...], str]]:
        """One for each set of companions that some cards leave out. The fullest comes first."""
        for size in range(len(companions) + 1):
            for left_out in combinations(companions, size):
                summary = self._catalogue.summary
                install = install_of(candidate.row, co_installed, summary, left_out=left_out)
                yield left_out, command_of(install)
