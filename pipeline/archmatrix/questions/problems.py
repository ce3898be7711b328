"""Turns the examination of an environment into problems."""

from collections.abc import Iterator
from dataclasses import dataclass

from archmatrix.machine.trial import Step
from archmatrix.model.builds import COMPANIONS, TORCH_NAMES
from archmatrix.model.rows import Summary
from archmatrix.model.text import listed
from archmatrix.model.vendors import is_vendor_package
from archmatrix.model.verdicts import runs
from archmatrix.model.versions import toolkit_title
from archmatrix.questions.check import joined_notes
from archmatrix.questions.doctor import TORCH_PACKAGES, Examination, toolkit_of
from archmatrix.questions.remedies import another_torch, way_out


@dataclass(frozen=True, slots=True)
class Problem:
    problem: str
    details: tuple[str, ...] = ()
    way_out: tuple[str, ...] = ()
    """Sentences, and commands, which are indented."""


def find_problems(examination: Examination, summary: Summary, steps: list[Step]) -> list[Problem]:
    problems = []
    if examination.environment.trouble:
        problems.append(
            Problem(examination.environment.trouble, way_out=("Create the environment again.",))
        )
    if not examination.hardware.gpus:
        problems.append(
            Problem(
                examination.hardware.why_empty, way_out=("Name one with --gpu to get verdicts.",)
            )
        )
    if all(each.is_advisory for each in examination.packages):
        problems.append(
            Problem(
                "no package with GPU code was found, so nothing was checked",
                way_out=("If this is the wrong environment, name yours with --env.",),
            )
        )
    if examination.hardware.gpus:
        problems += _failures(examination, summary)
    problems += _mismatches(examination, summary)
    problems += [
        Problem(f"running torch failed at '{step.step}'", (step.detail,))
        for step in steps
        if not step.ok
    ]
    return problems


def _failures(examination: Examination, summary: Summary) -> Iterator[Problem]:
    failing = [
        each
        for each in examination.packages
        if not each.is_advisory and (not runs(each.answer) or any(v.blocked for v in each.verdicts))
    ]
    torch_fails = any(each.package.name in TORCH_PACKAGES for each in failing)
    # These are replaced along with torch, so they are one problem and not a dozen.
    following = [
        each.package.name
        for each in failing
        if torch_fails and (each.package.name in COMPANIONS or is_vendor_package(each.package.name))
    ]
    for each in failing:
        if each.package.name in following:
            continue
        bad = [
            (gpu, verdict)
            for gpu, verdict in zip(examination.hardware.distinct_gpus, each.verdicts, strict=True)
            if not runs(verdict.answer) or verdict.blocked
        ]
        title = f"{each.package.name} {each.package.version or '(no package owns it)'}"
        details = joined_notes([gpu for gpu, _ in bad], [verdict for _, verdict in bad])
        gpus = listed(gpu.label for gpu, _ in bad)
        if not each.subject.code.exists:
            headline, details = f"{title} is a CPU-only build, and cannot use {gpus}", []
        elif each.answer == "unknown":
            headline = f"{title} could not be judged"
        else:
            headline = f"{title} will fail on {gpus}"
        if following and each.package.name in TORCH_PACKAGES:
            details.append(f"these come with torch and fail too: {listed(following)}")
        yield Problem(headline, tuple(details), way_out(each, examination, summary))


def _mismatches(examination: Examination, summary: Summary) -> Iterator[Problem]:
    packages = {each.name: each for each in reversed(examination.installed) if each.installer}
    torch = next((packages[name] for name in TORCH_NAMES if name in packages), None)
    ours = toolkit_title(toolkit_of(torch, examination.environment)) if torch else ""
    for name in (name for name in COMPANIONS if ours and name in packages):
        theirs = toolkit_title(toolkit_of(packages[name], examination.environment))
        advice = f"Install {name} from the same index as torch."
        if packages[name].version.endswith("+cpu"):
            yield Problem(f"{name} is a CPU-only build, so its GPU operators fail", (), (advice,))
        elif theirs and theirs != ours:
            yield Problem(
                f"torch and {name} are from different {ours.split()[0]} versions",
                (f"torch is built with {ours} and {name} with {theirs}; it may refuse to load",),
                (advice, *another_torch(examination, summary, "Or install")),
            )
