"""Turns the examination of an environment into problems."""

from collections.abc import Iterator
from dataclasses import dataclass

from archmatrix.common.text import listed
from archmatrix.inventory.machines import why_no_gpu
from archmatrix.inventory.trial import Step
from archmatrix.model.machines import gpus_of
from archmatrix.model.rows import Summary
from archmatrix.model.verdicts import Assessment, Verdict
from archmatrix.packages.profiles import framework_of, main_framework
from archmatrix.packages.vendors import is_runtime_package
from archmatrix.questions.doctor import Examination, Examined
from archmatrix.questions.remedies import another_framework, way_out


@dataclass(frozen=True, slots=True)
class Problem:
    problem: str
    details: tuple[str, ...] = ()
    way_out: tuple[str, ...] = ()
    """Sentences, and commands, which are indented."""


def find_problems(examination: Examination, summary: Summary, steps: list[Step]) -> list[Problem]:
    failed_steps = (step for step in steps if not step.ok)
    framework = main_framework().name
    return [
        *_with_the_examination(examination),
        *_failures(examination, summary),
        *_conflicts(examination, summary),
        *(Problem(f"running {framework} failed at '{s.step}'", (s.detail,)) for s in failed_steps),
    ]


def _with_the_examination(examination: Examination) -> Iterator[Problem]:
    if trouble := examination.environment.trouble:
        yield Problem(trouble, way_out=("Create the environment again.",))
    if not gpus_of(examination.fleet):
        advice = "Name one with --gpu to get verdicts."
        yield Problem(why_no_gpu(examination.fleet[0]), way_out=(advice,))
    if all(each.excuse for each in examination.gpu_packages):
        advice = "If this is the wrong environment, name yours with --env."
        yield Problem("no package with GPU code was found, so nothing was checked", (), (advice,))


def _failures(examination: Examination, summary: Summary) -> Iterator[Problem]:
    judged = ((each, _where_it_fails(each)) for each in examination.gpu_packages if not each.excuse)
    failing = [(each, failure) for each, failure in judged if failure.verdicts]
    framework_fails = any(each.is_framework for each, _ in failing)
    # These are replaced along with the framework, so they are one problem and not a dozen.
    following = [
        each.name
        for each, _ in failing
        if framework_fails and (framework_of(each.name) or is_runtime_package(each.name))
    ]
    for each, failure in failing:
        if each.name in following:
            continue
        details = [finding.message for finding in failure.findings if finding.id != "cpu-only"]
        if following and each.is_framework:
            details.append(
                f"these come with {main_framework().name} and fail too: {listed(following)}"
            )
        yield Problem(_headline(each, failure), tuple(details), way_out(each, examination, summary))


def _where_it_fails(each: Examined) -> Assessment:
    """Only the cards on which it fails by itself. Its conflicts are problems of their own."""
    whole, failing = each.assessment, {}
    # A framework is replaced together with what it requires. Any other package is not.
    of_others = {*whole.conflicts, *(() if each.is_framework else whole.inherited)}
    for card, verdict in whole.verdicts.items():
        own = tuple(finding for finding in verdict.findings if finding not in of_others)
        alone = Verdict(verdict.answer, verdict.via, own)
        if not alone.runs:
            failing[card] = alone
    return Assessment(whole.distribution, failing)


def _headline(each: Examined, failure: Assessment) -> str:
    title = f"{each.name} {each.distribution.version or '(no package owns it)'}"
    cards = listed(card.label for card in failure.verdicts)
    if any(verdict.has("cpu-only") for verdict in failure.verdicts.values()):
        return f"{title} is a CPU-only build, and cannot use {cards}"
    if failure.answer == "unknown":
        return f"{title} could not be judged"
    return f"{title} will fail on {cards}"


def _conflicts(examination: Examination, summary: Summary) -> Iterator[Problem]:
    framework = main_framework().name
    for each in examination.installed:
        advice = f"Install {each.name} from the same index as {framework}."
        for conflict in each.assessment.conflicts:
            if conflict.id == "version-mismatch":
                headline = f"{framework} and {each.name} are from different toolkits"
                other = another_framework(examination, summary, "Or install")
                yield Problem(headline, (conflict.message,), (advice, *other))
            else:
                yield Problem(conflict.message, way_out=(advice,))
