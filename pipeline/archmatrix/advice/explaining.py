"""The cause of a pasted error.

A cause is named only if it is of the error's kind, in the package that raised the error, and on a
card that can have raised it.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import msgspec

from archmatrix.advice.nearest import nearest_python
from archmatrix.advice.pasted_builds import CatalogueOf, PastedBuilds
from archmatrix.advice.queries import query_remedies
from archmatrix.advice.ranking import Advice, Query
from archmatrix.advice.remedies import remedies
from archmatrix.hardware.arch_lists import compiles_for
from archmatrix.hardware.gpu_names import is_integrated
from archmatrix.hardware.reference import NVIDIA
from archmatrix.model.builds import Build
from archmatrix.model.code import Code
from archmatrix.model.distributions import unpackaged
from archmatrix.model.environments import Package, Report
from archmatrix.model.findings import (
    Conflict,
    FamiliesMissing,
    Finding,
    failure,
    no_code_for,
    note,
    warning,
)
from archmatrix.model.machines import Card, Fleet, names_of_cards
from archmatrix.model.pastes import Explanation, MissingFact, PastedPackage, Situation, Symptom
from archmatrix.model.remedies import (
    GeneralAdvice,
    InstallLibraries,
    Problem,
    Remedy,
    UnknownPackage,
    UseBuild,
)
from archmatrix.model.targets import parse_target
from archmatrix.model.toolkits import toolkit_from
from archmatrix.model.verdicts import cards_by_finding, runs_on_all
from archmatrix.model.versions import Spec
from archmatrix.profiles.built_with import describe
from archmatrix.profiles.packages import common_name, main_framework, profile_of, project_of
from archmatrix.profiles.pastes import known_messages
from archmatrix.profiles.vendors import VENDORS
from archmatrix.verdict.assess import verdicts_of
from archmatrix.verdict.compilers import compiler_refuses_card

_ENDED_BY_ANOTHER_BUILD = ("no-code", "few-kernels", "old-driver", "cpu-only", "needs-jit")
_CONDITIONS = ("driver-needed", "jetson", "needs-jit", "older-toolkit")
"""The findings on an advised build that are worth a line."""

Look = Callable[[], tuple[Report, list[Problem]] | None]
"""Examines the user's installed environment, if there is one."""


class _Cause(NamedTuple):
    finding: Finding
    cards: Fleet
    advice: str = ""


def explain(
    situation: Situation, catalogue_of: CatalogueOf, look: Look, *, looks_first: bool
) -> Explanation:
    """Explain a paste by its own facts, by the installed environment, or by its message alone."""
    explainer = _Explainer(situation, catalogue_of, look)
    ways = [explainer.by_the_text, explainer.by_the_environment]
    if looks_first:
        ways.reverse()
    for way in *ways, explainer.by_the_message:
        if explanation := way():
            return explanation
    return explainer.without_a_cause()


class _Explainer:
    def __init__(self, situation: Situation, catalogue_of: CatalogueOf, look: Look) -> None:
        self._situation, self._catalogue_of, self._look = situation, catalogue_of, look
        self._builds = builds = PastedBuilds(situation, catalogue_of)
        self._fleet = builds.fleet
        self._unexplained = Explanation(situation, builds.by_name, platform=builds.platform)
        self._suspects = self._find_suspects()

    def _find_suspects(self) -> list[str]:
        """Return the package that failed, and then the framework that it may have called."""
        situation, framework = self._situation, main_framework().name
        if not situation.failed_in:
            judged = list(filter(self._builds.counts, situation.packages))
            listed = sorted(judged or situation.packages, key=lambda name: name != framework)
            if not situation.symptoms:  # a report without an error is about all of its packages
                return listed
            return listed[:1] if listed[:1] == [framework] or len(listed) == 1 else []
        names = self._builds.by_name
        behind = (name for name in names if common_name(name) == situation.failed_in != name)
        failed = next(behind, situation.failed_in)
        if situation.symptoms[0].program or framework not in situation.packages:
            return [failed]
        return list(dict.fromkeys([failed, framework]))

    def _can_have_raised_it(self, cards: Fleet, fleet: Fleet, *, is_its_own: bool) -> bool:
        """Tell whether a fault on some cards explains the error, though others may be in use."""
        situation = self._situation
        if is_its_own and situation.singles_out_a_card and not situation.is_failed_in_a_guess:
            return True
        return len(cards) == len(fleet) and not situation.has_unknown_gpu

    # By the versions and lists in the text

    def by_the_text(self) -> Explanation | None:
        for find in self._by_verdict, self._by_range, self._by_lost_family, self._despite_ptx:
            for name in self._suspects:
                for cause in find(name):
                    is_its_own = name == self._suspects[0]
                    if self._situation.may_be_caused_by(cause.finding) and self._can_have_raised_it(
                        self._failing_like(cause, name), self._fleet, is_its_own=is_its_own
                    ):
                        return self._explained(name, cause)
        return None

    def _failing_like(self, cause: _Cause, name: str) -> Fleet:
        """Return the cards of a cause, and those on which the package fails in another way."""
        failing = (card for card, each in self._builds.verdicts(name).items() if not each.runs)
        return list({*cause.cards, *failing})

    def _by_verdict(self, name: str) -> Iterator[_Cause]:
        verdicts = self._builds.verdicts(name)
        cards_of = cards_by_finding(verdicts)
        for verdict in verdicts.values():
            if verdict.answer != "unknown" and not verdict.runs:
                failures = [each for each in verdict.findings if each.severity == "fails"]
                yield from (_Cause(each, cards_of[each]) for each in failures or [verdict.cause])

    def _by_range(self, name: str) -> Iterator[_Cause]:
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
                yield _Cause(msgspec.structs.replace(cause, subject=self._title(name)), cards)

    def _by_lost_family(self, name: str) -> Iterator[_Cause]:
        """Find a cause in vendored kernels that the error names and that lack the card."""
        if not self._situation.singles_out_a_card:
            return
        text = re.sub(r"[\W_]", "", self._situation.text)
        for finding, cards in cards_by_finding(self._builds.verdicts(name)).items():
            groups = finding.missing if isinstance(finding, FamiliesMissing) else ()
            if named := tuple(e for e in groups if re.sub(r"\W", "", e.family.lower()) in text):
                yield _Cause(FamiliesMissing(named, subject=finding.subject), cards)

    def _despite_ptx(self, name: str) -> Iterator[_Cause]:
        """Find a cause where the package warns of a card that only the PTX in its list serves."""
        symptoms = self._situation.symptoms
        if not any(each.is_warning and each.program == name for each in symptoms):
            return
        for card, verdict in self._builds.verdicts(name).items():
            if verdict.answer == "jit" and symptoms[0].is_warning:
                says = known_messages().causes["needs-jit"].says
                yield _Cause(warning("needs-jit", says, self._title(name)), [card])
            elif verdict.answer == "jit" and name == self._situation.failed_in:
                # The error shows that the PTX did not cover all of its kernels.
                listed = self._builds.by_name[name].distribution.code.built_for
                machine_code = [each for each in listed if parse_target(each).kind != "ptx"]
                yield _Cause(no_code_for(card.gpu.arch, machine_code, self._title(name)), [card])

    # By what is installed here

    def by_the_environment(self) -> Explanation | None:
        symptoms = self._situation.symptoms
        if not (symptoms and symptoms[0].kind.causes and (examined := self._look())):
            return None
        report, problems = examined
        in_traceback_first = sorted(problems, key=lambda each: not self._is_in_traceback(each))
        for problem in filter(self._is_about_a_suspect, in_traceback_first):
            cards, fleet = list(problem.verdicts), list(report.verdicts)
            if cards and not self._can_have_raised_it(cards, fleet, is_its_own=True):
                continue
            findings = *problem.findings, *cards_by_finding(problem.verdicts)
            grave = (each for each in findings if each.rules_out_a_pass)
            if cause := next(filter(self._situation.may_be_caused_by, grave), None):
                return replace(
                    self._unexplained,
                    cause=cause,
                    cards=tuple(cards),
                    remedies=tuple((remedy, problem.package) for remedy in problem.remedies),
                    environment=report.environment,
                )
        return None

    def _is_in_traceback(self, problem: Problem) -> bool:
        return problem.package is not None and problem.package.name in self._situation.modules

    def _is_about_a_suspect(self, problem: Problem) -> bool:
        """Tell whether an installed package can be the one of the text, which may be anybody's."""
        situation = self._situation
        if problem.package is None:
            return False
        package = problem.package.distribution
        pasted = situation.packages.get(package.name, PastedPackage()).version
        if pasted and pasted not in (package.version, package.release):
            return False
        if self._is_in_traceback(problem) or not (situation.failed_in or situation.modules):
            return True
        projects = {project_of(name) for name in (package.name, *problem.followers)}
        was_called = profile_of(package.name).is_framework and bool(situation.modules)
        return project_of(situation.failed_in) in projects or (
            was_called and not situation.symptoms[0].program
        )

    # By a message that states its own cause

    def by_the_message(self) -> Explanation | None:
        name = next(iter(self._suspects), "") if self._situation.failed_in else ""
        for symptom in self._situation.symptoms:
            cause = self._stated_by(symptom, name)
            if cause and self._situation.may_be_caused_by(cause.finding):
                return self._explained(name, self._on_this_machine(cause))
        return None

    def _on_this_machine(self, cause: _Cause) -> _Cause:
        """Correct a message that takes NVIDIA's cards for granted."""
        finding, fleet = cause.finding, self._fleet
        if finding.id == "cpu-only" and self._situation.platform.startswith("osx"):
            on_a_mac = known_messages().causes["no-cuda-on-a-mac"]
            return _Cause(failure(finding.id, on_a_mac.says, finding.subject), [], on_a_mac.remedy)
        if finding.id == "driver-missing" and {card.gpu.vendor for card in fleet} == {"amd"}:
            return _Cause(no_code_for(fleet[0].gpu.arch, (), finding.subject), fleet)
        return cause

    def _stated_by(self, symptom: Symptom, name: str) -> _Cause | None:
        if (stated := symptom.stated) is None:
            return None
        facts = {**symptom.facts, "program": name}
        # Where the package's own code suits the driver, the PTX is that of some other code.
        is_other_code = (
            stated.id == "old-driver"
            and symptom.program != name
            and bool(self._situation.driver)
            and runs_on_all(self._builds.verdicts(name))
        )
        subject = "" if is_other_code else self._title(name)
        made = warning if stated.id == "needs-jit" else failure
        finding = made(stated.id, stated.says.format_map(facts), subject)
        advice = stated.remedy.format_map(facts)
        # Of several cards, nothing tells which one the message is about.
        is_one_card = len(self._fleet) == 1 and not self._situation.has_unknown_gpu
        cards = self._fleet if is_one_card and symptom.kind.singles_out_a_card else []
        if stated == known_messages().causes["compiler"]:
            arch = symptom.facts.get("arch") or "".join(card.gpu.arch for card in cards)
            cards = [card for card in cards if _number(card.gpu.arch) == _number(arch)]
            advice += _toolkits_for(_number(arch))
        return _Cause(finding, cards, advice)

    # The rest of the answer

    def _explained(self, name: str, cause: _Cause) -> Explanation:
        found = self._remedies(name, cause.finding)
        integrated = {card for card in self._fleet if is_integrated(card.gpu)}
        if integrated and {*cause.cards} == integrated != {*self._fleet}:
            found = [(GeneralAdvice("hide-integrated"), None)]
        advised = (remedy.install.build for remedy, _ in found[:1] if isinstance(remedy, UseBuild))
        has_a_card = self._fleet or self._builds.platform.startswith("osx")
        is_card_needed = cause.finding.id in _ENDED_BY_ANOTHER_BUILD and not has_a_card
        others = (each for each in self._failures_of(name) if each != cause.finding)
        return replace(
            self._unexplained,
            cause=cause.finding,
            cards=tuple(cause.cards),
            findings=tuple(others),
            remedies=tuple(found),
            advice="" if found else cause.advice,
            conditions=tuple(e for build in advised for e in self._conditions_of(build, name)),
            missing=("gpu",) if is_card_needed else (),
        )

    def without_a_cause(self) -> Explanation:
        situation = self._situation
        error = next(iter(situation.symptoms), None)
        if error and not error.kind.causes:
            return self._unexplained
        false_warnings = tuple(self._false_warnings())
        if error and error.is_warning and false_warnings:
            return replace(self._unexplained, findings=false_warnings)
        unknown = [name for name in self._suspects if name not in self._builds.by_name]
        suspect = next(iter(unknown or self._suspects), "")
        return replace(
            self._unexplained,
            findings=(*false_warnings, *self._other_faults()),
            missing=tuple(self._missing(suspect)),
            suspect=suspect,
        )

    def _other_faults(self) -> Iterator[Finding]:
        """Yield the faults in the text that cannot be tied to its error."""
        for name in filter(self._builds.counts, self._situation.packages):
            cards_of = cards_by_finding(self._builds.verdicts(name))
            for fault in islice(self._failures_of(name), 1):
                cards = names_of_cards(cards_of[fault])
                unsure = f"it would fail on {cards}, but this error may have another cause"
                yield warning(fault.id, unsure, self._title(name))

    def _failures_of(self, name: str) -> Iterator[Finding]:
        every = cards_by_finding(self._builds.verdicts(name))
        failures = (each for each in every if each.severity == "fails" or each.id == "cuda-compat")
        return (each for each in failures if not isinstance(each, Conflict))

    def _title(self, name: str) -> str:
        return f"{name} {self._situation.packages.get(name, PastedPackage()).version}".strip()

    def _conditions_of(self, build: Build, name: str) -> Iterator[Finding]:
        query = Query(
            Spec(build.name, f"=={build.release}"), self._builds.platform, self._situation.python
        )
        for ranked in Advice(self._catalogue_of(name), query, self._fleet).ranked:
            if ranked.candidate.build == build:
                findings = cards_by_finding(ranked.verdicts)
                yield from (each for each in findings if each.id in _CONDITIONS)

    def _false_warnings(self) -> Iterator[Finding]:
        for name in {each.program for each in self._situation.symptoms if each.is_warning} - {""}:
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
        """Yield each served card with its target. A range has code only at its two ends."""
        pasted, verdicts = (
            self._situation.packages.get(name, PastedPackage()),
            self._builds.verdicts(name),
        )
        ends = tuple(f"sm_{_number(each)}" for each in (pasted.lowest, pasted.highest) if each)
        verdicts = verdicts or verdicts_of(describe(unpackaged(), Code(ends, ends)), self._fleet)
        return ((card, e.via) for card, e in verdicts.items() if e.answer == "native" and e.runs)

    def _remedies(self, name: str, cause: Finding) -> list[tuple[Remedy, Package | None]]:
        build, verdicts = self._builds.by_name.get(name), self._builds.verdicts(name)
        libraries = (each.facts.get("library") for each in self._situation.symptoms)
        library = next(filter(None, libraries), "") if cause.id == "missing-library" else ""
        # A library is not worth installing for a build that would fail with it too.
        is_to_be_replaced = cause in cards_by_finding(verdicts) or (
            library and any(self._failures_of(name))
        )
        if build and build.distribution.version and is_to_be_replaced:
            every = remedies(self._builds.report, lambda: self._catalogue_of(name))
            problems = [each for each in every if each.verdicts]
            if own := [each for each in problems if each.package == build] or problems:
                return [(remedy, own[0].package) for remedy in own[0].remedies]
        if library:
            wheels = tuple(filter(None, [VENDORS.wheels.get(library)]))
            other_build = GeneralAdvice("build-for-your-cuda", is_alternative=True)
            return [(InstallLibraries(wheels), None), (other_build, None)]
        return [(remedy, None) for remedy in self._best_build(name, cause)]

    def _best_build(self, name: str, cause: Finding) -> list[Remedy]:
        """Advise the best build, as the smallest change is not known without the version."""
        situation, catalogue = self._situation, self._catalogue_of(name)
        is_machine_known = self._fleet and (situation.driver or cause.id != "old-driver")
        if not (is_machine_known and cause.id in _ENDED_BY_ANOTHER_BUILD and cause.subject):
            return []
        if not catalogue.scanned_releases(name):
            return []
        query = Query(Spec(name), self._builds.platform, situation.python)
        advice = Advice(catalogue, query, self._fleet)
        if not (best := advice.best):
            return [e for e in query_remedies(advice) if not isinstance(e, UnknownPackage)]
        if best.answer != "native" and (python := nearest_python(advice, natively=True)):
            return [python]
        pasted = situation.packages.get(name, PastedPackage())
        is_installed = best.candidate.build.version == pasted.version and cause.id != "cpu-only"
        if is_installed or (cause.id == "needs-jit" and best.answer != "native"):
            return []
        return [UseBuild(advice.install(best), best.candidate.evidence)]

    def _missing(self, suspect: str) -> Iterator[MissingFact]:
        situation = self._situation
        if not situation.gpus or situation.has_unknown_gpu:
            yield "gpu"
        vendors = {gpu.vendor for gpu in situation.gpus} | {e.vendor for e in situation.symptoms}
        if not (situation.driver or "amd" in vendors):
            yield "driver"
        if suspect not in self._builds.by_name:
            yield "archs" if situation.packages.get(suspect, PastedPackage()).version else "version"


def _toolkits_for(number: int) -> str:
    """Return a sentence on the toolkits that compile for a capability, if those are known."""
    if number not in NVIDIA.first_toolkit:
        return ""
    every = [toolkit_from("cuda", version) for version in NVIDIA.toolkits]
    able = [each for each in every if compiles_for(each, f"sm_{number}")]
    if not able:
        return ""
    first = NVIDIA.first_toolkit[number]
    span = f"{first} or newer" if able[-1] == every[-1] else f"{first} to {able[-1].version}"
    return f" For sm_{number}, that is CUDA {span}."


def _number(capability: str) -> int:
    """Return 86 for 8.6 or (8, 6), and 0 for an empty text."""
    return int("".join(filter(str.isdecimal, capability)) or 0)


def _outside_stated_range(arch: str, lowest: int, highest: int) -> Finding:
    bounds = [f"from sm_{lowest}" if lowest else "", f"up to sm_{highest}" if highest else ""]
    supported = " ".join(filter(None, bounds))
    return failure("no-code", f"it has kernels for the cards {supported}, and this one is {arch}")
