"""Which of the packages of an environment decide whether it runs, and which of them fail."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Fleet
from archmatrix.model.verdicts import Assessment, Finding, Verdict
from archmatrix.packages.profiles import framework_of, profile_of, whole_of
from archmatrix.packages.vendors import is_runtime_package, is_special_purpose, is_vendor_package
from archmatrix.rules.assess import assess
from archmatrix.rules.dependencies import is_only_a_compiler
from archmatrix.rules.essence import one_library_of
from archmatrix.rules.together import as_installed_with


@dataclass(frozen=True, slots=True)
class Judged:
    assessment: Assessment
    is_gpu_package: bool
    excuse: str = ""
    """Why a bad verdict on it fails no environment, if that is so."""

    @property
    def distribution(self) -> Distribution:
        return self.assessment.distribution

    @property
    def name(self) -> str:
        return self.distribution.name

    @property
    def is_framework(self) -> bool:
        return whole_of(self.name).is_framework

    @property
    def place_in_a_list(self) -> tuple[bool, bool, str]:
        """The framework first, and the vendors' packages last."""
        return not self.is_framework, is_vendor_package(self.name), self.name


def with_conflicts(judged: Judged, findings: Sequence[Finding]) -> Judged:
    """With more findings that hold on any GPU."""
    whole = judged.assessment
    verdicts = {card: each.with_worst_first(*findings) for card, each in whole.verdicts.items()}
    conflicts = *whole.conflicts, *findings
    return replace(
        judged, assessment=Assessment(whole.distribution, verdicts, conflicts, whole.inherited)
    )


@dataclass(frozen=True, slots=True)
class Failure:
    package: Judged
    assessment: Assessment
    """Only of the cards on which it fails."""
    following: tuple[str, ...] = ()
    """Packages that come with it and fail too."""


def judge_environment(
    distributions: Sequence[Distribution],
    fleet: Fleet,
    leftovers: Collection[str] = (),
    *,
    every_library: bool = False,
) -> list[Judged]:
    """One for each distribution. `leftovers` are installed, though nothing uses them."""
    in_use = [each for each in distributions if each.name not in leftovers]
    has_kernels = any(each.code.exists for each in in_use if whole_of(each.name).is_framework)
    together = iter(assess(in_use, *fleet, every_library=every_library))
    judged = []
    for package in distributions:
        is_leftover = package.name in leftovers
        assessment = assess([package], *fleet)[0] if is_leftover else next(together)
        if _only_bundles(package):
            assessment = _by_worst_library(assessment, assess_libraries(package, in_use, fleet))
        # Half of a split framework has no code. One that has none in either half is the patient.
        is_patient = profile_of(package.name).is_framework and not has_kernels
        has_a_use = bool(package.code.exists or package.code.parts or is_only_a_compiler(package))
        excuse = "no installed package requires it" if is_leftover else _excuse(package, in_use)
        judged.append(Judged(assessment, has_a_use or is_patient, excuse))
    return judged


def assess_libraries(
    package: Distribution, others: Sequence[Distribution], fleet: Fleet
) -> dict[str, Assessment]:
    installed = as_installed_with(package, others)
    parts = package.code.parts
    return {part.path: assess([one_library_of(installed, part)], *fleet)[0] for part in parts}


def _only_bundles(package: Distribution) -> bool:
    has_a_use = package.code.exists or is_only_a_compiler(package)
    return bool(package.code.parts) and not has_a_use and not profile_of(package.name).is_framework


def _excuse(package: Distribution, in_use: Sequence[Distribution]) -> str:
    is_optional = is_only_a_compiler(package) or bool(
        package.code.unmeasured and profile_of(package.name).min_capability
    )
    frameworks = (each for each in in_use if whole_of(each.name).is_framework)
    is_brought = any(
        each.code.unmeasured or package.name in (need.name for need in each.needs)
        for each in frameworks
    )
    if (is_optional and is_brought) or _only_bundles(package) or is_special_purpose(package.name):
        return "only special features use it"
    return ""


def _by_worst_library(whole: Assessment, libraries: dict[str, Assessment]) -> Assessment:
    verdicts = {
        card: max((each.verdicts[card] for each in libraries.values()), key=lambda v: v.rank)
        for card in whole.verdicts
    }
    return Assessment(whole.distribution, verdicts, whole.conflicts)


def by_itself(assessment: Assessment, *, with_inherited: bool = False) -> Assessment:
    """Without what is the fault of another package, which is judged too."""
    of_others = {*assessment.conflicts, *(() if with_inherited else assessment.inherited)}
    verdicts = {
        card: Verdict(
            v.answer, v.via, tuple(f for f in v.findings if f not in of_others), v.without
        )
        for card, v in assessment.verdicts.items()
    }
    return Assessment(assessment.distribution, verdicts)


def failures(packages: Sequence[Judged]) -> list[Failure]:
    failing = []
    for each in (each for each in packages if each.is_gpu_package and not each.excuse):
        # A framework is replaced together with what it requires. Any other package is not.
        own = by_itself(each.assessment, with_inherited=each.is_framework).verdicts
        if bad := {card: verdict for card, verdict in own.items() if not verdict.runs}:
            failing.append(Failure(each, Assessment(each.distribution, bad)))
    return _with_followers(failing)


def _with_followers(failing: list[Failure]) -> list[Failure]:
    """What is replaced along with the framework makes one failure with it, and not a dozen."""
    leader = next((each for each in failing if each.package.is_framework), None)
    if leader is None or leader.assessment.answer == "unknown":
        return failing
    followers = [
        each
        for each in failing
        if framework_of(each.package.name) or is_runtime_package(each.package.name)
        if each.assessment.answer != "unknown"
        if each.assessment.verdicts.keys() <= leader.assessment.verdicts.keys()
    ]
    names = tuple(each.package.name for each in followers)
    others = [each for each in failing if each is not leader and each not in followers]
    return [Failure(leader.package, leader.assessment, names), *others]
