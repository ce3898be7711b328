"""Turns the examination of an environment into problems: at most one for each package."""

from collections.abc import Iterator
from dataclasses import dataclass

from archmatrix.common.text import listed
from archmatrix.inventory.machines import why_no_gpu
from archmatrix.inventory.trial import Step
from archmatrix.model.machines import gpus_of
from archmatrix.model.verdicts import Assessment
from archmatrix.packages.profiles import framework_of, main_framework
from archmatrix.questions.doctor.examination import Examination, Examined
from archmatrix.questions.doctor.remedies import Remedies
from archmatrix.rules.environments import Failure, failures


@dataclass(frozen=True, slots=True)
class Problem:
    problem: str
    details: tuple[str, ...] = ()
    way_out: tuple[str, ...] = ()
    """Sentences, and commands, which are indented."""


def find_problems(examination: Examination, folder: str | None, steps: list[Step]) -> list[Problem]:
    failed_steps = (step for step in steps if not step.ok)
    framework = main_framework().name
    return [
        *_with_the_examination(examination),
        *_with_packages(examination, Remedies(examination, folder)),
        *(Problem(f"running {framework} failed at '{s.step}'", (s.detail,)) for s in failed_steps),
    ]


def _with_the_examination(examination: Examination) -> Iterator[Problem]:
    if trouble := examination.environment.trouble:
        yield Problem(trouble, way_out=("Create the environment again.",))
    if not gpus_of(examination.fleet):
        advice = "Name one with --gpu to get verdicts."
        yield Problem(why_no_gpu(examination.fleet[0]), way_out=(advice,))
    if all(each.judged.excuse for each in examination.gpu_packages):
        advice = "If this is the wrong environment, name yours with --env."
        yield Problem("no package with GPU code was found, so nothing was checked", (), (advice,))


def _with_packages(examination: Examination, remedies: Remedies) -> Iterator[Problem]:
    whole = [each for each in examination.gpu_packages if not each.has_lost_files]
    by_name = {each.judged.name: each for each in whole}
    failing = failures([each.judged for each in whole])
    covered = {name for each in failing for name in (each.package.name, *each.following)}
    for failure in failing:
        yield _of_failure(failure, by_name[failure.package.name], remedies)
    is_framework_replaced = any(each.package.is_framework for each in failing)
    for each in examination.installed:
        is_replaced = is_framework_replaced and framework_of(each.name)
        if each.has_lost_files:
            headline = f"{_title(each)} is no longer whole"
            yield Problem(headline, _conflicts(each), remedies.for_lost_files(each))
        elif _conflicts(each) and not (
            each.judged.name in covered or each.judged.excuse or is_replaced
        ):
            yield _of_conflicts(each, remedies)


def _title(each: Examined) -> str:
    return f"{each.name} {each.distribution.version or '(no package owns it)'}"


def _conflicts(each: Examined) -> tuple[str, ...]:
    return tuple(f.message for f in each.assessment.conflicts if f.severity == "fails")


def _of_failure(failure: Failure, each: Examined, remedies: Remedies) -> Problem:
    details = [f.message for f in failure.assessment.findings if f.id != "cpu-only"]
    details += _conflicts(each)
    if failure.following:
        framework = main_framework().name
        details.append(f"these come with {framework} and fail too: {listed(failure.following)}")
    way_out = remedies.for_failure(each, failure.assessment)
    return Problem(_headline(each, failure.assessment), tuple(details), way_out)


def _headline(each: Examined, failure: Assessment) -> str:
    cards = listed(card.label for card in failure.verdicts)
    if any(verdict.has("cpu-only") for verdict in failure.verdicts.values()):
        return f"{_title(each)} is a CPU-only build, and cannot use {cards}"
    if failure.answer == "unknown":
        return f"{_title(each)} could not be judged"
    return f"{_title(each)} will fail on {cards}"


def _of_conflicts(each: Examined, remedies: Remedies) -> Problem:
    ids = {finding.id for finding in each.assessment.conflicts if finding.severity == "fails"}
    if ids == {"missing-library"}:
        headline = f"{_title(each)} lacks a library"
        return Problem(headline, _conflicts(each), remedies.for_missing_libraries(each))
    headline = f"{_title(each)} does not match the packages beside it"
    return Problem(headline, _conflicts(each), remedies.for_mismatch(each))
