"""What the page needs in order to answer as `which` does, for any card, driver and Python."""

from collections import defaultdict
from collections.abc import Hashable

from archmatrix.advice.catalogue import Catalogue
from archmatrix.advice.dead_ends import known_pythons
from archmatrix.advice.installing import command_of, install_of
from archmatrix.advice.judging import on_evidence, on_installing
from archmatrix.advice.options import Option
from archmatrix.advice.phrases import PHRASES
from archmatrix.advice.remarks import partly_listed
from archmatrix.model.platforms import DEFAULT_PLATFORMS
from archmatrix.model.pythons import RELEASED_PYTHONS, python_order, python_range, python_title
from archmatrix.model.rows import Summary
from archmatrix.model.versions import version_order
from archmatrix.packages.profiles import framework_of, main_framework, profile_of, title_of
from archmatrix.packages.vendors import is_vendor_package
from archmatrix.reports.page_verdicts import PageVerdicts
from archmatrix.rules.drivers import driver_branches


def advice_data(summary: Summary) -> dict[str, object]:
    catalogue = Catalogue(summary)
    first = main_framework().name
    names = [name for name in dict.fromkeys([first, *catalogue.names]) if catalogue.options(name)]
    names.sort(key=lambda name: (name != first, is_vendor_package(name), name))
    known = {label for name in names for label in known_pythons(catalogue, name)}
    pythons = ["", *sorted({*RELEASED_PYTHONS, *known}, key=python_order, reverse=True)]
    tables = _Packages(catalogue, pythons)
    packages = [tables.package(name) for name in names]
    of_options = {each.platform for name in names for each in catalogue.options(name)}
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
        builds = *unjudged, *(option.build for option in catalogue.options(name))
        newness = _newness({build.release for build in builds})
        waiting = {(build.platform, build.source, build.release) for build in unjudged}
        return {
            "name": name,
            "names": profile_of(name).names,
            "title": title_of(name),
            "framework": framework.name if (framework := framework_of(name)) else "",
            "pythons": [python_title(label) for label in known_pythons(catalogue, name)],
            "partly": partly_listed(catalogue, name),
            "waiting": [(*each, newness[each[-1]]) for each in sorted(waiting)],
            "elsewhere": [(e.platform, e.archs, e.where) for e in profile_of(name).elsewhere],
            "options": self._options(name, newness),
        }

    def _options(self, name: str, newness: dict[str, int]) -> list[dict[str, object]]:
        """The most advisable first. Python builds that read the same are one entry."""
        alike: dict[tuple[tuple[str, Hashable], ...], list[Option]] = defaultdict(list)
        for option in self._catalogue.options(name):
            alike[tuple(self._entry(option).items())].append(option)
        return [
            {
                **dict(entry),
                "newness": newness[options[0].build.release],
                "fits": self._fitting(options),
                "pythons": python_range(self._catalogue.pythons_of(options)),
            }
            for entry, options in alike.items()
        ]

    def _fitting(self, options: list[Option]) -> list[int]:
        pythons = enumerate(self._pythons)
        return [at for at, python in pythons if any(each.fits_python(python) for each in options)]

    def _entry(self, option: Option) -> dict[str, Hashable]:
        summary, build = self._catalogue.summary, option.build
        company = self._catalogue.company(option.row)
        return {
            "title": option.title,
            "release": f"{build.name} {build.release}",
            "toolkit": option.row.toolkit.title,
            "source": build.source,
            "platform": option.platform,
            "evidence": option.evidence,
            "obstacle": summary.why_not_offered(build),
            "command": command_of(install_of(option.row, company, summary)),
            "before": self.verdicts.findings(on_evidence(option, summary)),
            "after": self.verdicts.findings(on_installing(option, company)),
            "subject": self.verdicts.subject(option, company),
        }
