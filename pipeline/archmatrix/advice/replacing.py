"""Finds the build or the driver that ends the failure of one package in its environment."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import msgspec

from archmatrix.advice.installing import judge_install, left_out_by, unjudged_frameworks
from archmatrix.advice.nearest import (
    after,
    driver_for_a_build,
    nearest_driver,
    nearest_python,
    no_known_build,
    unsupported_card,
)
from archmatrix.advice.ranking import Advice, Query, RankedBuild, fewest_parts
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Distribution
from archmatrix.model.environments import Environment, Package, Report
from archmatrix.model.findings import (
    CompilerPredatesCard,
    Conflict,
    FrameworkAbi,
    LoadsAlternative,
    RequirementFails,
    SymbolsMissing,
)
from archmatrix.model.machines import Card, Fleet, gpus_of, without_drivers
from archmatrix.model.remedies import (
    ChangeDriver,
    ChangeQuery,
    ChangeToolkit,
    GeneralAdvice,
    Problem,
    Rebuild,
    Remedy,
    RemoveCompanion,
    UseBuild,
    UseMatchingWheel,
)
from archmatrix.model.rows import Row
from archmatrix.model.toolkits import Toolkit, toolkit_in
from archmatrix.model.verdicts import Verdicts, cards_by_finding, runs_on_all
from archmatrix.model.versions import Spec, version_order
from archmatrix.profiles.packages import (
    framework_of,
    profile_of,
    whole_of,
)
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.sources.kinds import metadata_of
from archmatrix.store.candidates import Candidate
from archmatrix.store.catalogue import Catalogue
from archmatrix.verdict.assess import assess, verdicts_of
from archmatrix.verdict.roles import bears_on_gpus
from archmatrix.verdict.together import conflicts_with


class Replacer:
    """Finds what can take the place of one package in its environment."""

    def __init__(
        self,
        package: Package,
        report: Report,
        catalogue: Catalogue,
        new_framework: Distribution | None,
    ) -> None:
        """`new_framework` is the build that an earlier remedy advises, which this one must keep."""
        self._package, self._environment, self._catalogue = package, report.environment, catalogue
        self._fleet = [card for card in report.verdicts if card.gpu.is_identified]
        self._name = whole_of(package.name).name
        self._is_framework = whole_of(package.name).is_framework
        self._is_editable = bool(package.on_disk and package.on_disk.editable)
        self._is_unowned = bool(package.on_disk and not package.on_disk.installed_by)
        frameworks = (
            e
            for e in self._environment.packages
            if profile_of(e.name).is_framework and e.use != "unused"
        )
        self._framework = None if self._is_framework else next(frameworks, None)
        self._must_keep_framework = new_framework is not None
        if new_framework and self._framework:
            self._framework = Package(new_framework)

    def solve(self, problem: Problem) -> Iterator[Remedy]:
        if problem.verdicts:
            return self._for_failure(problem.verdicts)
        for finding in problem.findings:
            if isinstance(finding, SymbolsMissing):
                return self._for_missing_symbols(finding.framework)
        return self._for_mismatch()

    def _for_failure(self, verdicts: Verdicts) -> Iterator[Remedy]:
        """One build for the whole fleet, or else a remedy for each card that has one."""
        failing = list(verdicts)
        drivers = {card: self._driver_for_it(card) for card in failing}
        for_all = self._usable(self._builds, self._fleet)
        if for_all and for_all[0].answer == "native":
            uses = list(self._use(for_all))
            if not all(drivers.values()):
                yield from uses
            elif any(not framework_of(each.name) for each in uses[0].unmatched):
                # The other build would break a package that works, and a driver breaks none.
                yield from self._driver_changes(drivers, is_alternative=False)
                yield msgspec.structs.replace(uses[0], is_alternative=True)
            else:
                yield from uses
                yield from self._driver_changes(drivers, is_alternative=True)
            return
        yield from self._driver_changes(drivers, is_alternative=False)

        left = [card for card in failing if not drivers[card]]
        for part in fewest_parts(self._builds, left):
            yield from self._use(self._usable(self._builds, part), cards=self._unless_all(part))
            left = [card for card in left if card not in part]

        platform = self._environment.platform
        drivers = {card: driver_for_a_build(self._builds_on, [card], platform) for card in left}
        for change, cards in _cards_by_change(drivers).items():
            yield from self._with_driver_and_build(change, cards)
        if left := [card for card in left if not drivers[card]]:
            yield from self._without_a_build({card: verdicts[card] for card in left})

    def _for_mismatch(self) -> Iterator[Remedy]:
        fitting = list(filter(self._keeps_framework, self._builds))
        if builds := self._usable(fitting, self._fleet):
            yield from self._use(builds)
        elif self._framework and framework_of(self._name):
            yield RemoveCompanion(self._framework.name)
        else:
            yield GeneralAdvice("matching-release")
            if (
                self._fleet
                and self._is_an_extension
                and not unsupported_card(self._name, self._fleet)
            ):
                yield Rebuild(_archs_of(self._fleet), is_alternative=True)

    def _for_missing_symbols(self, framework: FrameworkAbi) -> Iterator[Remedy]:
        """Yield the remedies for missing symbols.

        A build that takes any release of the framework may lack symbols just the same.
        """

        def is_made_for_it(build: RankedBuild) -> bool:
            theirs = build.candidate.row.distribution
            needs = (need for need in theirs.needs if profile_of(need.name).is_framework)
            is_tied = profile_of(theirs.name).is_framework or any(
                e.keeps_to_a_series for e in needs
            )
            return is_tied and self._keeps_framework(build)

        builds = self._usable(list(filter(is_made_for_it, self._builds)), self._fleet)
        if builds:
            yield from self._use(builds)
        if not self._must_keep_framework:  # else it would name the one that is about to go
            yield UseMatchingWheel(framework, is_alternative=bool(builds))
        if not builds and self._fleet and not unsupported_card(self._name, self._fleet):
            yield Rebuild(_archs_of(self._fleet), is_alternative=not self._must_keep_framework)

    # Another driver

    def _driver_for_it(self, card: Card) -> ChangeDriver | None:
        """Find a driver with which the package runs as it is."""

        def runs_on(fleet: Fleet) -> bool:
            packages = assess(self._gpu_environment, fleet).packages
            own = next(each for each in packages if each.name == self._package.name)
            others = (Conflict,) if self._is_framework else (Conflict, RequirementFails)
            return all(verdict.leaving_out(*others).runs for verdict in own.verdicts.values())

        return nearest_driver([card], self._environment.platform, runs_on)

    @cached_property
    def _gpu_environment(self) -> Environment:
        """Return the environment without the packages that cannot bear on a verdict."""
        packages = tuple(
            each
            for each in self._environment.packages
            if bears_on_gpus(each) or each.name == self._package.name
        )
        return msgspec.structs.replace(self._environment, packages=packages)

    def _driver_changes(
        self, drivers: dict[Card, ChangeDriver | None], *, is_alternative: bool
    ) -> Iterator[Remedy]:
        for change, cards in _cards_by_change(drivers).items():
            yield msgspec.structs.replace(
                change, cards=self._unless_all(cards), is_alternative=is_alternative
            )

    def _with_driver_and_build(self, change: ChangeDriver, cards: list[Card]) -> Iterator[Remedy]:
        changed = {card: after(change, [card])[0] for card in cards}
        fleet = list(dict.fromkeys(changed.values()))
        builds = self._builds_on(fleet)
        for part in fewest_parts(builds, fleet):
            as_they_are = self._unless_all([card for card in cards if changed[card] in part])
            yield from self._use(self._usable(builds, part), cards=as_they_are, driver=change)

    def _unless_all(self, cards: Fleet) -> tuple[Card, ...]:
        return () if len(cards) == len(self._fleet) else tuple(cards)

    # Another build

    @cached_property
    def _builds(self) -> list[RankedBuild]:
        return self._builds_on(self._fleet)

    def _builds_on(self, fleet: Fleet) -> list[RankedBuild]:
        """The builds that could replace the package, whether or not they run."""
        if self._is_editable or not fleet:
            return []
        installer = self._package.distribution.metadata.installer
        query = Query(Spec(self._name), self._environment.platform, self._environment.python)
        builds = Advice(self._catalogue, replace(query, installer=installer), fleet).ranked
        if self._is_framework and installer != "pip" and not any(e.is_usable for e in builds):
            # A wheel will do in a conda environment too.
            builds += Advice(self._catalogue, replace(query, installer="pip"), fleet).ranked
        others = [each for each in builds if not self._is_the_same(each.candidate.row)]
        if self._must_keep_framework:
            others = list(filter(self._keeps_framework, others))
        return [*self._framework_with_its_companion(query, fleet), *others]

    def _is_the_same(self, row: Row) -> bool:
        own = self._package.distribution
        is_alike = (row.distribution.release, row.toolkit) == (own.release, own.toolkit)
        return is_alike and own.code.exists

    def _framework_with_its_companion(self, query: Query, fleet: Fleet) -> Iterator[RankedBuild]:
        """Return the builds of a companion's framework whose command brings another companion."""
        if not (self._framework and framework_of(self._name)):
            return
        framework, own = self._framework.distribution, self._package.distribution
        same_framework = replace(
            query,
            spec=Spec(framework.name, f"=={framework.release}"),
            installer=framework.metadata.installer,
            toolkit=framework.toolkit,
        )
        for build in Advice(self._catalogue, same_framework, fleet).ranked:
            companions = {each.name: each for each in build.co_installed.companions}
            if self._name in companions and self._name not in build.failing_companions:
                is_same_release = companions[self._name].release == own.release
                if not (is_same_release and own.toolkit == framework.toolkit):
                    yield build

    def _usable(self, builds: list[RankedBuild], cards: Fleet) -> list[RankedBuild]:
        """Return the builds that would do: another variant first, then the nearest release."""
        own = version_order(self._package.distribution.release)
        releases = sorted({own, *(version_order(e.candidate.build.release) for e in builds)})
        present = {each.name for each in self._environment.packages}

        def size_of_change(build: RankedBuild) -> tuple[object, ...]:
            release = version_order(build.candidate.build.release)
            is_through_framework = whole_of(build.candidate.build.name).name != self._name
            steps = 0 if is_through_framework else releases.index(release) - releases.index(own)
            return (
                build.rank,
                not self._keeps_framework(build),
                any(self._refusing([build.candidate.build])) and not self._is_framework,
                bool(build.failing_companions & present),
                release.is_prerelease,
                (abs(steps), steps < 0),
            )

        on_these_cards = (build.on(cards) for build in builds) if cards else ()
        return sorted((each for each in on_these_cards if each.is_usable), key=size_of_change)

    def _keeps_framework(self, build: RankedBuild) -> bool:
        """Tell whether a build leaves the framework in place that the other packages work with."""
        if self._framework is None:
            return True
        theirs, framework = build.candidate.row.distribution, self._framework.distribution
        if profile_of(theirs.name).is_framework:
            return True
        conflicts = conflicts_with(theirs, [theirs, framework])
        return not any(each.severity == "fails" for each in conflicts)

    def _use(
        self,
        builds: list[RankedBuild],
        *,
        cards: tuple[Card, ...] = (),
        driver: ChangeDriver | None = None,
    ) -> Iterator[UseBuild]:
        """Advise the first build. If that is only declared, add the nearest measured one."""
        best = builds[0]
        yield msgspec.structs.replace(self._installing(best), cards=cards, driver=driver)
        measured = next((each for each in builds if each.candidate.evidence != "declared"), None)
        if measured and measured is not best:
            second = self._installing(measured)
            yield msgspec.structs.replace(second, cards=cards, driver=driver, is_alternative=True)

    def _installing(self, build: RankedBuild) -> UseBuild:
        install, keeps_framework = (
            build.install(self._catalogue.summary),
            self._keeps_framework(build),
        )
        # The command for a new environment names more than this one has, or has to change.
        first, *others = install.builds
        if not keeps_framework:
            others += self._companions_of_its_framework(build)
        elif self._framework:
            others = [each for each in others if each.name == self._name]
        present = {whole_of(each.name).name for each in self._environment.packages}
        changing = {
            e.name: e for e in (first, *others) if whole_of(e.name).name in present or e is first
        }
        unmatched = list(self._refusing(list(changing.values())))
        if self._is_framework or not keeps_framework:
            companions = (e for e in self._environment.packages if framework_of(e.name))
            unmatched += [e for e in companions if e.name not in changing and e not in unmatched]
        unjudged = unjudged_frameworks(build.candidate, build.co_installed)
        return UseBuild(
            msgspec.structs.replace(install, builds=tuple(changing.values())),
            build.candidate.evidence,
            unscanned_framework=None if keeps_framework else next(iter(unjudged), None),
            unmatched=tuple(unmatched),
            remove_first=tuple(self._overwritten(build)) if self._is_framework else (),
        )

    def _companions_of_its_framework(self, build: RankedBuild) -> Iterator[Build]:
        for row in build.co_installed.pinned:
            with_it = self._catalogue.co_installed(row)
            verdicts = judge_install(Candidate(row, "scanned"), with_it, list(build.verdicts))
            failing = left_out_by(*verdicts.values())
            yield from (each for each in with_it.companions if each.name not in failing)

    def _refusing(self, builds: list[Build]) -> Iterator[Package]:
        """The GPU packages that stay, and whose requirements rule out one of the new builds."""
        new = {whole_of(build.name).name: metadata_of(build) for build in builds}
        for package in self._environment.packages:
            stays = whole_of(package.name).name not in new and package.use != "unused"
            if stays and package.distribution.code.exists:
                asked = (
                    (need, new.get(profile_of(need.name).name))
                    for need in package.distribution.needs
                )
                if any(
                    said and not need.admits(said.version, said.build_string)
                    for need, said in asked
                ):
                    yield package

    def _overwritten(self, build: RankedBuild) -> Iterator[Package]:
        for package in self._environment.packages:
            is_hollow = package.on_disk and package.on_disk.has_lost_files
            if is_hollow and toolkit_in(package.name).major == build.candidate.row.toolkit.major:
                yield package

    # Where no known build runs

    def _without_a_build(self, verdicts: Verdicts) -> Iterator[Remedy]:
        cards = list(verdicts)
        if unsupported := unsupported_card(self._name, cards):
            yield msgspec.structs.replace(unsupported, cards=self._unless_all(unsupported.cards))
            cards = [card for card in cards if card not in unsupported.cards]
        if cards:
            for remedy in self._last_resorts({card: verdicts[card] for card in cards}):
                yield msgspec.structs.replace(remedy, cards=self._unless_all(cards))

    def _last_resorts(self, verdicts: Verdicts) -> Iterator[Remedy]:
        cards, findings = list(verdicts), cards_by_finding(verdicts)
        if any(isinstance(each, CompilerPredatesCard) for each in findings):
            yield GeneralAdvice("newer-compiler")
        elif libraries := self._alternatives_that_run(cards):
            yield ChangeToolkit(libraries)
        elif self._framework and framework_of(self._name) and not self._is_editable:
            yield RemoveCompanion(self._framework.name)
        elif is_vendor_package(self._name):
            yield GeneralAdvice("other-toolkit")
        elif self._is_unowned and not self._catalogue.rows(self._name):
            yield GeneralAdvice("own-files")
        else:
            yield self._other_python(cards) or no_known_build(self._name, cards, self._catalogue)
            if self._is_framework or self._is_an_extension:
                unsupported = unsupported_card(self._name, self._fleet)
                able = [c for c in self._fleet if not (unsupported and c in unsupported.cards)]
                yield Rebuild(_archs_of(able), is_alternative=True)

    def _other_python(self, cards: Fleet) -> ChangeQuery | None:
        """Return another Python, if it is the environment's that rules every build out."""
        query = Query(Spec(self._name), self._environment.platform, self._environment.python)
        installer = self._package.distribution.metadata.installer
        advice = Advice(self._catalogue, replace(query, installer=installer), cards)
        return None if advice.best or self._is_editable else nearest_python(advice)

    def _alternatives_that_run(self, cards: Fleet) -> tuple[str, ...]:
        if not self._package.distribution.code.alternatives:
            return ()
        with_any_toolkit = msgspec.structs.replace(self._package.distribution, toolkit=Toolkit())
        verdicts = verdicts_of(with_any_toolkit, without_drivers(cards))
        loaded = [
            f.libraries for f in cards_by_finding(verdicts) if isinstance(f, LoadsAlternative)
        ]
        if not (loaded and runs_on_all(verdicts)):
            return ()
        return tuple(name for name in loaded[0] if all(name in names for names in loaded))

    @property
    def _is_an_extension(self) -> bool:
        """Tell whether it extends the main framework, whose list of GPUs then applies to it."""
        needs = self._package.distribution.needs
        requires_it = any(profile_of(need.name).is_framework for need in needs)
        return profile_of(self._name).is_an_extension or requires_it


def _cards_by_change(drivers: dict[Card, ChangeDriver | None]) -> dict[ChangeDriver, list[Card]]:
    found: dict[ChangeDriver, list[Card]] = {}
    for card, change in drivers.items():
        if change:
            found.setdefault(change, []).append(card)
    return found


def _archs_of(fleet: Fleet) -> tuple[str, ...]:
    return tuple(dict.fromkeys(gpu.target for gpu in gpus_of(fleet)))
