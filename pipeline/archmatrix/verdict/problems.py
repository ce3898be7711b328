"""The problems in a report: at most one for each package, and then those of the whole."""

from collections.abc import Iterator

from msgspec.structs import replace

from archmatrix.model.environments import PackageReport, Report
from archmatrix.model.findings import (
    CompatRefusesCard,
    Conflict,
    ContainerRefused,
    DriverLibraryForced,
    LostFiles,
    NoGpuPackage,
    RequirementFails,
)
from archmatrix.model.machines import Card
from archmatrix.model.remedies import Problem
from archmatrix.model.verdicts import Verdict, worst_answer
from archmatrix.profiles.packages import framework_of, whole_of
from archmatrix.profiles.vendors import is_runtime_package


def problems_in(report: Report) -> list[Problem]:
    """Return a report's problems, without remedies. There are none only if it runs."""
    if report.environment.is_for_cpus:
        return []
    failing = _with_followers([problem for each in report.packages if (problem := _failure(each))])
    found = [*failing, *_conflicts(report, failing)]
    return [*found, *_of_the_whole(report, found)]


def _failing_conflicts(report: PackageReport) -> tuple[Conflict, ...]:
    return tuple(each for each in report.conflicts if each.rules_out_a_pass)


def _failure(report: PackageReport) -> Problem | None:
    conflicts = _failing_conflicts(report)
    has_lost_files = any(isinstance(each, LostFiles) for each in conflicts)
    if not report.is_gpu_package or report.package.not_examined or has_lost_files:
        return None
    # A framework is replaced together with what it requires. Any other package is not.
    is_framework = whole_of(report.name).is_framework
    of_others = (Conflict,) if is_framework else (Conflict, RequirementFails)
    own = {card: verdict.leaving_out(*of_others) for card, verdict in report.verdicts.items()}
    failing = {
        card: verdict
        for card, verdict in own.items()
        if report.counts_on(card) and not (verdict.runs or _is_only_doubted(report.verdicts[card]))
    }
    return Problem(report.package, failing, conflicts) if failing else None


def _is_only_doubted(verdict: Verdict) -> bool:
    """Tell whether a conflict, which is a problem of its own, has made the verdict `unknown`."""
    doubts = [each for each in verdict.findings if each.is_doubt]
    return (
        verdict.answer == "unknown"
        and all(isinstance(e, Conflict) for e in doubts)
        and bool(doubts)
    )


def _with_followers(problems: list[Problem]) -> list[Problem]:
    """Fold what is replaced along with the framework into the framework's problem."""
    leader = next((each for each in problems if _is_of_a_framework(each)), None)
    if leader is None or worst_answer(leader.verdicts) == "unknown":
        return problems
    followers = {
        each.package.name: each
        for each in problems
        if each.package
        and (framework_of(each.package.name) or is_runtime_package(each.package.name))
        if worst_answer(each.verdicts) != "unknown"
        if all(_goes_with(leader.verdicts.get(card), own) for card, own in each.verdicts.items())
    }
    others = [each for each in problems if each is not leader and each not in followers.values()]
    return [Problem(leader.package, leader.verdicts, leader.findings, tuple(followers)), *others]


def _goes_with(leader: Verdict | None, follower: Verdict) -> bool:
    """Tell whether the framework's remedy covers another's, as a driver covers only a driver."""
    return leader is not None and (leader.answer != "old-driver" or follower.answer == "old-driver")


def _is_of_a_framework(problem: Problem) -> bool:
    return problem.package is not None and whole_of(problem.package.name).is_framework


def _conflicts(report: Report, failing: list[Problem]) -> Iterator[Problem]:
    """Yield the conflicts of the packages that are not about to be replaced anyway."""
    reported = {each.package.name for each in failing if each.package}
    is_framework_replaced = any(
        _is_of_a_framework(each) and worst_answer(each.verdicts) != "old-driver" for each in failing
    )
    for each in report.packages:
        conflicts = _failing_conflicts(each)
        is_replaced = each.name in reported or (is_framework_replaced and framework_of(each.name))
        is_waived = bool(each.verdicts) and len(each.waivers) == len(each.verdicts)
        if conflicts and not (each.is_advisory or is_waived or is_replaced):
            yield Problem(each.package, {}, conflicts)


def _of_the_whole(report: Report, of_packages: list[Problem]) -> Iterator[Problem]:
    if report.environment.findings:
        yield Problem(None, {}, report.environment.findings)
    elif not report.gpu_packages and report.environment.kind == "installed":
        yield Problem(None, {}, (NoGpuPackage(),))  # also where no GPU is there to be judged
    elif refused := _refused_by_container(report):
        yield Problem(None, refused)
    elif all(each.verdicts for each in of_packages):
        explained = {card for each in of_packages for card in each.verdicts}
        unexplained = {
            card: replace(verdict, findings=tuple(f for f in verdict.findings if not f.subject))
            for card, verdict in report.verdicts.items()
            if report.counts_on(card) and not verdict.runs and card not in explained
        }
        if unexplained:
            yield Problem(None, unexplained)


def _refused_by_container(report: Report) -> dict[Card, Verdict]:
    """Return the cards that the container refuses, which no other build would change."""
    refused = {}
    for card, verdict in report.verdicts.items():
        findings = (
            each
            for each in verdict.findings
            if isinstance(each, ContainerRefused | DriverLibraryForced | CompatRefusesCard)
        )
        if grave := tuple(each for each in findings if each.rules_out_a_pass):
            is_certain = any(each.severity == "fails" for each in grave)
            refused[card] = Verdict("no" if is_certain else "unknown", findings=grave)
    return refused
