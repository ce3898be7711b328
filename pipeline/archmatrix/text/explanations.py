"""What `explain` prints. Of the paste itself it shows only versions and names that are known."""

from collections.abc import Iterator

from archmatrix.common.text import printable
from archmatrix.model.environments import Environment
from archmatrix.model.findings import Finding
from archmatrix.model.machines import names_of_cards
from archmatrix.model.pastes import Explanation
from archmatrix.model.pythons import python_title
from archmatrix.model.remedies import UseBuild
from archmatrix.model.versions import local_part
from archmatrix.profiles.packages import common_name, main_framework
from archmatrix.profiles.pastes import paste_patterns
from archmatrix.text.as_json import Json, findings_json
from archmatrix.text.remedies import command_of, remedy_lines
from archmatrix.text.terminal import show, show_notes


def _understood(explanation: Explanation) -> list[str]:
    """Return the facts of the text that the answer rests on."""
    situation = explanation.situation
    return [
        *(gpu.label for gpu in situation.gpus),
        *([f"driver {situation.driver.version}"] if situation.driver else []),
        *(_package(name, explanation) for name in _shown_packages(explanation)),
        *([f"Python {python_title(situation.python)}"] if situation.python else []),
        *filter(None, [situation.platform]),
    ]


def _shown_packages(explanation: Explanation) -> list[str]:
    situation = explanation.situation
    told = (name for name, each in situation.packages.items() if each.version or each.archs)
    concerned = {common_name(situation.failed_in), main_framework().name, explanation.suspect}
    return [name for name in told if common_name(name) in concerned]


def _package(name: str, explanation: Explanation) -> str:
    pasted, build = explanation.situation.packages[name], explanation.builds.get(name)
    title = f"{name} {pasted.version}".strip()
    if build is None:
        return f"{title} (not scanned)"
    if build.evidence == "listed":
        targets = ", ".join(build.distribution.code.built_for)
        return f"{title} (built for {targets})" if targets else f"{title} (without GPU code)"
    toolkit = build.distribution.toolkit.title
    is_assumed = not (pasted.toolkit or pasted.conda_build or local_part(pasted.version))
    remarks = [f"taken to be PyPI's {build.name}" if is_assumed else "", toolkit]
    remarks = list(filter(None, remarks))
    declared = " [declared]" if build.evidence == "declared" else ""
    return title + (f" ({', '.join(remarks)})" if remarks else "") + declared


def _cause_sentence(explanation: Explanation, cause: Finding) -> str:
    cards = names_of_cards(explanation.cards)
    who = cause.subject or "The program"
    verb = (
        "fails"
        if cause.severity == "fails" or cause.id == "missing-kernels"
        else "is slow to start"
    )
    return f"{who} {verb}{f' on {cards}' if cards else ''}: {cause.sentence}."


def _install(explanation: Explanation) -> str | None:
    """Return the install of the first remedy, or None if that is no other build."""
    first = next((remedy for remedy, _ in explanation.remedies), None)
    return command_of(first.install) if isinstance(first, UseBuild) else None


def _conditions(explanation: Explanation) -> list[str]:
    """Return what the advised build needs, without a sentence that another one only extends."""
    every = dict.fromkeys(each.sentence for each in explanation.conditions)
    return [text for text in every if not any(e.startswith(f"{text},") for e in every)]


def _remedy_lines(explanation: Explanation) -> Iterator[str]:
    installed = explanation.environment
    if explanation.advice:
        yield explanation.advice
    for number, (remedy, package) in enumerate(explanation.remedies):
        yield from remedy_lines(remedy, package, installed or Environment((), "pasted"))
        if isinstance(remedy, UseBuild) and not installed:
            yield f"  {command_of(remedy.install)}"
        if not number:
            yield from (f"  - {text}" for text in _conditions(explanation))
    has_a_command = any(isinstance(remedy, UseBuild) for remedy, _ in explanation.remedies)
    if has_a_command and not (installed or explanation.situation.platform):
        yield f"That is for {explanation.platform}. For another system, give --platform."


def _examined(explanation: Explanation) -> str:
    """Return the folder of the environment in which the cause was found, if it was."""
    installation = explanation.environment and explanation.environment.installation
    return printable(str(installation.prefix)) if installation else ""


def _on_what_is_missing(explanation: Explanation) -> str:
    missing, commands = explanation.missing, paste_patterns().commands
    is_amd = any(each.vendor == "amd" for each in explanation.situation.symptoms)
    parts = [commands["amd" if is_amd else "nvidia"]] if {"gpu", "driver"} & {*missing} else []
    parts += [commands["versions"]] if "version" in missing else []
    by_option = ", or name the card with --gpu" if "gpu" in missing else ""
    return f"Or add to the text what `{'; '.join(parts)}` prints{by_option}." if parts else ""


def _without_a_cause(explanation: Explanation) -> list[str]:
    """Return why no cause is named, and then the next step."""
    error = next(iter(explanation.situation.symptoms), None)
    if error and error.kind.remark:
        return [error.kind.remark]
    if error and not error.kind.causes:
        return [
            "This error is not of a kind that is known to come from a GPU build or a driver.",
            "To look for such faults anyway, run `archmatrix doctor`.",
        ]
    is_false = {each.id for each in explanation.findings} == {"false-warning"}
    if error and error.is_warning and is_false:
        return ["There is nothing to change."]
    return [
        "The text does not show the cause.",
        "Run `archmatrix doctor` in the environment that failed.",
        *filter(None, [_on_what_is_missing(explanation)]),
    ]


def show_explanation(explanation: Explanation) -> None:
    if explanation.cause:
        headline = _cause_sentence(explanation, explanation.cause)
        lines = list(_remedy_lines(explanation))
        if explanation.missing and explanation.cause.subject:
            lines.append("Name the card with --gpu to get an install command.")
    else:
        headline, *lines = _without_a_cause(explanation)
    show(headline, bold=True)
    others = (e.sentence if explanation.cause else e.with_subject for e in explanation.findings)
    show_notes(dict.fromkeys(others), "  ")
    for line in lines:
        show(line)
    if folder := _examined(explanation):
        show(f"This comes from the environment {folder}, and not from the text.")
    elif facts := _understood(explanation):
        show(f"Read from the text: {'; '.join(facts)}.")


def explanation_json(explanation: Explanation) -> Json:
    situation, cause = explanation.situation, explanation.cause
    findings = *([cause] if cause else []), *explanation.findings
    return {
        "gpus": list(dict.fromkeys(gpu.arch for gpu in situation.gpus)),
        "driver": situation.driver.version if situation.driver else None,
        "python": python_title(situation.python) if situation.python else None,
        "platform": situation.platform or None,
        "packages": {name: each.version or None for name, each in situation.packages.items()},
        "failed_in": situation.failed_in or None,
        "cause": cause.id if cause else None,
        "findings": findings_json((each, each.with_subject) for each in findings),
        "install": _install(explanation),
        "remedies": [line for line in _remedy_lines(explanation) if not line.startswith(" ")],
        "conditions": findings_json((each, each.sentence) for each in explanation.conditions),
        "missing": list(explanation.missing),
        "environment": _examined(explanation) or None,
    }
