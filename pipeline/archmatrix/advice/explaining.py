"""The cause of a pasted error. It is named only where a verdict or the message itself shows it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import msgspec

from archmatrix.advice.queries import query_remedies
from archmatrix.advice.ranking import Advice, Query
from archmatrix.advice.remedies import remedies
from archmatrix.common.errors import UsageError
from archmatrix.hardware.arch_lists import parse_arch_list
from archmatrix.hardware.machines import usual_platform
from archmatrix.model.builds import Build
from archmatrix.model.code import Code
from archmatrix.model.distributions import Metadata, unpackaged
from archmatrix.model.environments import Environment, Package
from archmatrix.model.findings import (
    Conflict,
    FamiliesMissing,
    Finding,
    NoGpuCode,
    failure,
    no_code_for,
    note,
    warning,
)
from archmatrix.model.machines import Card, Fleet, Machine, fleet_of
from archmatrix.model.pastes import Explanation, MissingFact, PastedPackage, Situation
from archmatrix.model.remedies import GeneralAdvice, Remedy, UseBuild
from archmatrix.model.rows import Row
from archmatrix.model.targets import parse_target
from archmatrix.model.toolkits import toolkit_in
from archmatrix.model.verdicts import Verdicts, cards_by_finding, runs_on_all
from archmatrix.model.versions import Spec, local_part, release_of, version_order
from archmatrix.profiles.built_with import describe
from archmatrix.profiles.packages import common_name, main_framework, profile_of
from archmatrix.store.catalogue import Catalogue
from archmatrix.verdict.assess import assess, verdicts_of
from archmatrix.verdict.compilers import compiler_refuses_card

_DRIVER_IS_OLD = "the driver is too old for the CUDA version that some of its code was built with"
_NEEDS_JIT = "it has no machine code for this card, so the driver has to compile its PTX"

_NO_FAILURE_OF_A_BUILD = {"out-of-memory", "warning", "other-error"}

CatalogueOf = Callable[[str], Catalogue]
"""Gives the catalogue in which a name stands for all the packages behind it."""


def explain(situation: Situation, catalogue_of: CatalogueOf) -> Explanation:
    return _Explainer(situation, catalogue_of).explanation()


class _Explainer:
    def __init__(self, situation: Situation, catalogue_of: CatalogueOf) -> None:
        self._situation, self._catalogue_of = situation, catalogue_of
        self._platform = situation.platform or usual_platform()
        self._fleet = fleet_of([Machine(situation.gpus, situation.driver, self._platform)])
        self._pinned: dict[str, Package] = {}
        builds = {name: self._build(name, each) for name, each in situation.packages.items()}
        self._builds = {name: build for name, build in builds.items() if build}
        own = {build.name: build for build in self._builds.values()}
        pinned = (e for name, e in self._pinned.items() if name not in {*own, *situation.packages})
        environment = Environment(
            (*own.values(), *pinned), "pasted", platform=self._platform, python=situation.python
        )
        self._report = assess(environment, self._fleet)

    def explanation(self) -> Explanation:
        unexplained = Explanation(self._situation, self._builds, platform=self._platform)
        kinds = {each.kind for each in self._situation.symptoms}
        suspects = self._suspects()
        if kinds == {"other-error"} or (
            "out-of-memory" in kinds and kinds <= _NO_FAILURE_OF_A_BUILD
        ):
            on_the_side = (each for name in suspects for each in self._findings_of(name))
            return replace(unexplained, findings=tuple(on_the_side))
        for find in self._by_verdict, self._by_range, self._by_lost_family, self._by_message:
            for name in suspects:
                if found := find(name):
                    return self._explained(unexplained, name, *found)
        false_warnings = tuple(self._false_warnings())
        if false_warnings and kinds <= _NO_FAILURE_OF_A_BUILD:
            return replace(unexplained, findings=false_warnings)
        suspect = next((name for name in suspects if name not in self._builds), suspects[0])
        missing = tuple(self._missing(suspect))
        return replace(unexplained, findings=false_warnings, missing=missing, suspect=suspect)

    def _explained(
        self, start: Explanation, name: str, cause: Finding, cards: Fleet
    ) -> Explanation:
        found = list(self._remedies(name, cause))
        if not found and cause.id == "old-driver":
            found.append((GeneralAdvice("newer-driver"), None))
        advised = (remedy.install.build for remedy, _ in found[:1] if isinstance(remedy, UseBuild))
        return replace(
            start,
            cause=cause,
            cards=tuple(cards),
            findings=tuple(each for each in self._findings_of(name) if each != cause),
            remedies=tuple(found),
            conditions=tuple(
                each for build in advised for each in self._conditions_of(build, name)
            ),
            missing=() if self._fleet or self._platform.startswith("osx") else ("gpu",),
        )

    def _conditions_of(self, build: Build, name: str) -> Iterator[Finding]:
        query = Query(
            Spec(build.name, f"=={build.release}"), self._platform, self._situation.python
        )
        for ranked in Advice(self._catalogue_of(name), query, self._fleet).ranked:
            if ranked.candidate.build == build:
                yield from (
                    f
                    for f in cards_by_finding(ranked.verdicts)
                    if f.id in ("driver-needed", "jetson")
                )

    # What each package is

    def _build(self, name: str, pasted: PastedPackage) -> Package | None:
        """Return the build that the paste is about. A list in it outranks the stored one."""
        said = Metadata(
            "conda" if pasted.conda_build else "pip",
            name,
            pasted.version,
            pasted.conda_build,
            platform=self._platform,
        )
        if targets := _targets_in(pasted.archs):
            listed = describe(said, Code(targets, targets))
            toolkit = pasted.toolkit or listed.toolkit
            return Package(msgspec.structs.replace(listed, toolkit=toolkit), evidence="listed")
        is_said_so = self._situation.shows("cpu-only") and name == self._situation.failed_in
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
        """Return the stored builds of the version. Without a label, that is pip's default build."""
        if not pasted.version:
            return
        toolkit = pasted.toolkit or toolkit_in(local_part(pasted.version))
        vendors = {gpu.vendor for gpu in self._situation.gpus}
        for candidate in catalogue.candidates(name):
            build, said = candidate.build, candidate.row.distribution.metadata
            if pasted.conda_build:
                is_it = said.build_string == pasted.conda_build
            elif toolkit:
                is_it = build.installer == "pip" and candidate.row.toolkit == toolkit
            else:
                is_it = build.installer == "pip" and local_part(build.version) == local_part(
                    pasted.version
                )
            is_same_release = version_order(build.release) == version_order(
                release_of(pasted.version)
            )
            is_another_vendors = (
                build.name != name and vendors and vendors.isdisjoint(candidate.row.code.vendors)
            )
            if (
                is_it
                and is_same_release
                and candidate.platform in ("", self._platform)
                and not is_another_vendors
            ):
                yield candidate.row, candidate.evidence

    def _suspects(self) -> list[str]:
        """Return the package that failed, and then the framework that it may have called."""
        situation, framework = self._situation, main_framework().name
        if not situation.failed_in:
            judged = [name for name, build in self._builds.items() if self._counts(build)]
            return sorted(judged or situation.packages or [framework], key=lambda n: n != framework)
        is_by_wording = any(each.package == situation.failed_in for each in situation.symptoms)
        behind = (name for name in self._builds if common_name(name) == situation.failed_in != name)
        failed = next(behind, situation.failed_in)
        if is_by_wording or framework not in situation.packages:
            return [failed]
        return list(dict.fromkeys([failed, framework]))

    def _counts(self, build: Package) -> bool:
        return any(e.name == build.name and not e.is_advisory for e in self._report.gpu_packages)

    def _verdicts(self, name: str) -> Verdicts:
        build = self._builds.get(name)
        reports = (each for each in self._report.packages if build and each.name == build.name)
        own = next((each.verdicts for each in reports), {})
        # Versions that do not fit each other fail in other ways than a missing kernel does.
        return {card: verdict.leaving_out(Conflict) for card, verdict in own.items()}

    def _findings_of(self, name: str) -> Iterator[Finding]:
        every = cards_by_finding(self._verdicts(name))
        return (each for each in every if each.severity == "fails" or each.id == "cuda-compat")

    def _title(self, name: str) -> str:
        return f"{name} {self._situation.packages.get(name, PastedPackage()).version}".strip()

    # Four ways to a cause. Each gives it with its cards, or nothing.

    def _by_verdict(self, name: str) -> tuple[Finding, Fleet] | None:
        verdicts = self._verdicts(name)
        failing = {
            card: each
            for card, each in verdicts.items()
            if each.answer != "unknown" and not each.runs
        }
        if not failing:
            return None
        cause = max(failing.values(), key=lambda verdict: verdict.rank).cause
        return cause, cards_by_finding(failing)[cause]

    def _by_range(self, name: str) -> tuple[Finding, Fleet] | None:
        """Find a cause in the range of cards that the paste states.

        A card runs the code of an earlier capability of its own generation.
        """
        pasted, profile = self._situation.packages.get(name, PastedPackage()), profile_of(name)
        lowest = _number(pasted.lowest) or profile.min_capability
        highest = 0 if pasted.archs else _number(pasted.highest)  # the list may have PTX
        for card in self._fleet:
            number = parse_target(card.gpu.target).number
            if 0 < number < lowest or 0 < highest // 10 < number // 10:
                cards = [each for each in self._fleet if each.gpu.arch == card.gpu.arch]
                cause = _outside_stated_range(card.gpu.arch, lowest, highest)
                if profile.compiles_at_run_time:
                    cause = compiler_refuses_card(
                        profile.compiles_at_run_time, profile.compiler, lowest
                    )
                return msgspec.structs.replace(cause, subject=self._title(name)), cards
        return None

    def _by_lost_family(self, name: str) -> tuple[Finding, Fleet] | None:
        """Find a cause in vendored kernels that the error names and that lack the card."""
        text = (
            re.sub(r"[\W_]", "", self._situation.text) if self._situation.shows("no-kernel") else ""
        )
        for finding, cards in cards_by_finding(self._verdicts(name)).items():
            groups = finding.missing if isinstance(finding, FamiliesMissing) else ()
            if named := tuple(e for e in groups if re.sub(r"\W", "", e.family.lower()) in text):
                return FamiliesMissing(named, subject=finding.subject), cards
        return None

    def _by_message(self, name: str) -> tuple[Finding, Fleet] | None:
        situation = self._situation
        subject = self._title(name) if name in situation.packages else ""
        if situation.shows("old-driver"):
            # Where the package's own code suits the driver, the PTX is that of some other code.
            is_another = situation.driver and runs_on_all(self._verdicts(name))
            is_its_wording = any(
                e.package == name and e.kind == "old-driver" for e in situation.symptoms
            )
            about = subject if is_its_wording or not is_another else ""
            return failure("old-driver", _DRIVER_IS_OLD, about), self._fleet
        if situation.shows("cpu-only") or situation.packages.get(name, PastedPackage()).is_cpu_only:
            return NoGpuCode(subject=subject), self._fleet
        if situation.shows("needs-jit"):
            return warning("needs-jit", _NEEDS_JIT, subject), self._fleet
        by_jit = {card: each for card, each in self._verdicts(name).items() if each.answer == "jit"}
        if not (by_jit and situation.shows("warning") and name == situation.failed_in):
            return None
        if not situation.shows("no-kernel"):
            return warning("needs-jit", _NEEDS_JIT, subject), list(by_jit)
        # The error shows that the PTX in its list did not cover all of its kernels.
        listed = self._builds[name].distribution.code.built_for
        machine_code = tuple(each for each in listed if parse_target(each).kind != "ptx")
        card = next(iter(by_jit))
        return no_code_for(card.gpu.arch, machine_code, subject=subject), [card]

    # The rest of the answer

    def _false_warnings(self) -> Iterator[Finding]:
        for name in {each.package for each in self._situation.symptoms if each.kind == "warning"}:
            served = dict(self._served_natively(name))
            # With several cards, the warning is about one that is not served.
            if len(served) == len(self._fleet):
                for arch, via in dict.fromkeys((c.gpu.arch, via) for c, via in served.items()):
                    if via != arch:
                        yield note(
                            "false-warning",
                            f"its warning is false, because an {arch} card runs its {via} code",
                            self._title(name),
                        )

    def _served_natively(self, name: str) -> Iterator[tuple[Card, str]]:
        """Tell whether the pasted list serves the card. A range has code only at its two ends."""
        pasted, verdicts = self._situation.packages.get(name, PastedPackage()), self._verdicts(name)
        ends = tuple(f"sm_{_number(each)}" for each in (pasted.lowest, pasted.highest) if each)
        verdicts = verdicts or verdicts_of(describe(unpackaged(), Code(ends, ends)), self._fleet)
        return ((card, e.via) for card, e in verdicts.items() if e.answer == "native" and e.runs)

    def _remedies(self, name: str, cause: Finding) -> Iterator[tuple[Remedy, Package | None]]:
        if not self._fleet or not cause.subject:
            return
        catalogue, build = self._catalogue_of(name), self._builds.get(name)
        if build and build.distribution.version and cause in cards_by_finding(self._verdicts(name)):
            problems = [each for each in remedies(self._report, lambda: catalogue) if each.verdicts]
            own = [each for each in problems if each.package == build] or problems[:1]
            if own:
                yield from ((remedy, own[0].package) for remedy in own[0].remedies)
                return
        # The smallest change is not known without the version, so the best build is advised.
        advice = Advice(
            catalogue, Query(Spec(name), self._platform, self._situation.python), self._fleet
        )
        pasted = self._situation.packages.get(name, PastedPackage())
        if best := advice.best:
            is_installed = best.candidate.build.version == pasted.version and cause.id != "cpu-only"
            is_no_better = cause.id == "needs-jit" and best.answer != "native"
            if not (is_installed or is_no_better):
                yield UseBuild(advice.install(best), best.candidate.evidence), None
        yield from ((remedy, None) for remedy in query_remedies(advice))

    def _missing(self, suspect: str) -> Iterator[MissingFact]:
        situation = self._situation
        if not situation.gpus or situation.has_unknown_gpu:
            yield "gpu"
        has_nvidia = any(each.vendor == "nvidia" for each in situation.gpus or situation.symptoms)
        if not situation.driver and (has_nvidia or not (situation.gpus or situation.symptoms)):
            yield "driver"
        if suspect not in self._builds:
            yield "archs" if situation.packages.get(suspect, PastedPackage()).version else "version"


def _targets_in(archs: str) -> tuple[str, ...]:
    with suppress(UsageError):
        return parse_arch_list(archs)
    return ()


def _number(capability: str) -> int:
    """Return 86 for 8.6 or (8, 6), and 0 for an empty text."""
    return int("".join(filter(str.isdecimal, capability)) or 0)


def _outside_stated_range(arch: str, lowest: int, highest: int) -> Finding:
    bounds = [f"from sm_{lowest}" if lowest else "", f"up to sm_{highest}" if highest else ""]
    supported = " ".join(filter(None, bounds))
    return failure("no-code", f"it has kernels for the cards {supported}, and this one is {arch}")
