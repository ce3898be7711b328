"""Finds the builds that a paste speaks of, and judges them on its cards."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from archmatrix.common.errors import UsageError
from archmatrix.hardware.arch_lists import parse_arch_list
from archmatrix.hardware.machines import usual_platform
from archmatrix.model.code import Code
from archmatrix.model.distributions import Metadata
from archmatrix.model.environments import Environment, Package
from archmatrix.model.machines import Machine, fleet_of
from archmatrix.model.pastes import PastedPackage, Situation
from archmatrix.model.rows import Row
from archmatrix.model.toolkits import toolkit_in
from archmatrix.model.verdicts import Verdicts
from archmatrix.model.versions import local_part, release_of, version_order
from archmatrix.profiles.built_with import describe
from archmatrix.store.catalogue import Catalogue
from archmatrix.verdict.assess import assess

CatalogueOf = Callable[[str], Catalogue]
"""Gives the catalogue in which a name stands for all the packages behind it."""


class PastedBuilds:
    def __init__(self, situation: Situation, catalogue_of: CatalogueOf) -> None:
        self._situation, self._catalogue_of = situation, catalogue_of
        self.platform = situation.platform or usual_platform()
        self.fleet = fleet_of([Machine(situation.gpus, situation.driver, self.platform)])
        self._pinned: dict[str, Package] = {}
        builds = {name: self._build(name, each) for name, each in situation.packages.items()}
        self.by_name = {name: build for name, build in builds.items() if build}
        own = {build.name: build for build in self.by_name.values()}
        pinned = (e for name, e in self._pinned.items() if name not in {*own, *situation.packages})
        environment = Environment(
            (*own.values(), *pinned), "pasted", platform=self.platform, python=situation.python
        )
        self.report = assess(environment, self.fleet)

    def verdicts(self, name: str) -> Verdicts:
        build = self.by_name.get(name)
        reports = (each for each in self.report.packages if build and each.name == build.name)
        return next((each.verdicts for each in reports), {})

    def counts(self, name: str) -> bool:
        """Tell whether a package would fail its environment by failing."""
        build = self.by_name.get(name)
        reports = (each for each in self.report.gpu_packages if build and each.name == build.name)
        return any(not each.is_advisory for each in reports)

    def _build(self, name: str, pasted: PastedPackage) -> Package | None:
        """Return the build that the paste is about. A list in it outranks the stored one."""
        said = Metadata(
            "conda" if pasted.conda_build else "pip",
            name,
            pasted.version,
            pasted.conda_build,
            platform=self.platform,
        )
        if targets := _targets_in(pasted.archs):
            listed = describe(said, Code(targets, targets))
            toolkit = pasted.toolkit or listed.toolkit
            return Package(msgspec.structs.replace(listed, toolkit=toolkit), evidence="listed")
        is_said_so = any(
            each.program == name and each.stated and each.stated.id == "cpu-only"
            for each in self._situation.symptoms
        )
        if pasted.is_cpu_only or said.is_labelled_cpu or is_said_so:
            return Package(describe(said), evidence="listed")
        catalogue = self._catalogue_of(name)
        row, evidence = next(self._stored_builds(catalogue, name, pasted), (None, ""))
        if row is None:
            return None
        self._pinned |= {
            e.distribution.name: Package(e.distribution) for e in catalogue.co_installed(row).pinned
        }
        return Package(row.distribution, evidence=evidence)

    def _stored_builds(
        self, catalogue: Catalogue, name: str, pasted: PastedPackage
    ) -> Iterator[tuple[Row, str]]:
        """Yield the stored builds that the paste may mean, each with its evidence."""
        vendors = {gpu.vendor for gpu in self._situation.gpus}
        for candidate in catalogue.candidates(name):
            row = candidate.row
            is_for_other_cards = bool(vendors) and vendors.isdisjoint(row.code.vendors)
            if row.build.name != name and is_for_other_cards:
                continue
            if candidate.platform in ("", self.platform) and _is_meant(row, pasted):
                yield row, candidate.evidence


def _is_meant(row: Row, pasted: PastedPackage) -> bool:
    """Tell whether a build has the pasted version. Without a label, that is pip's default build."""
    build, label = row.build, local_part(pasted.version)
    is_same_release = version_order(build.release) == version_order(release_of(pasted.version))
    if not (pasted.version and is_same_release):
        return False
    if pasted.conda_build:
        return row.distribution.metadata.build_string == pasted.conda_build
    if toolkit := pasted.toolkit or toolkit_in(label):
        return build.installer == "pip" and row.toolkit == toolkit
    return build.installer == "pip" and local_part(build.version) == label


def _targets_in(archs: str) -> tuple[str, ...]:
    with suppress(UsageError):
        return parse_arch_list(archs)
    return ()
