"""What `explain` prints. Of the paste itself it shows only versions and names that are known."""

from collections.abc import Iterator

from archmatrix.common.text import listed
from archmatrix.model.environments import Environment
from archmatrix.model.findings import Finding
from archmatrix.model.machines import names_of_cards
from archmatrix.model.pastes import Explanation, MissingFact
from archmatrix.model.pythons import python_title
from archmatrix.model.remedies import UseBuild
from archmatrix.model.versions import local_part
from archmatrix.profiles.packages import profile_of
from archmatrix.profiles.pastes import paste_patterns
from archmatrix.profiles.vendors import is_runtime_package
from archmatrix.text.as_json import Json, findings_json
from archmatrix.text.remedies import command_of, remedy_lines
from archmatrix.text.terminal import aligned, show, show_notes


def _understood(explanation: Explanation) -> list[tuple[str, str]]:
    situation = explanation.situation
    gpus = [gpu.label for gpu in situation.gpus] + [
        "one whose name is not known"
    ] * situation.has_unknown_gpu
    rows = [
        ("GPU", listed(gpus)),
        ("driver", situation.driver.version if situation.driver else ""),
        ("Python", python_title(situation.python) if situation.python else ""),
        ("platform", situation.platform),
        *(("package", _package(name, explanation)) for name in _shown_packages(explanation)),
        ("failed in", situation.failed_in if not situation.shows("out-of-memory") else ""),
    ]
    return [(what, value) for what, value in rows if value]


def _shown_packages(explanation: Explanation) -> list[str]:
    situation = explanation.situation
    told = (name for name, each in situation.packages.items() if each.version or each.archs)
    return [name for name in told if name == situation.failed_in or not is_runtime_package(name)]


def _package(name: str, explanation: Explanation) -> str:
    pasted, build = explanation.situation.packages[name], explanation.builds.get(name)
    title = f"{name} {pasted.version}".strip()
    if build is None:
        return f"{title}, which has not been scanned"
    if build.evidence == "listed":
        targets = ", ".join(build.distribution.code.built_for)
        return f"{title}, built for {targets}" if targets else f"{title}, without GPU code"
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


def _remedy_lines(explanation: Explanation) -> Iterator[str]:
    for number, (remedy, package) in enumerate(explanation.remedies):
        yield from remedy_lines(remedy, package, Environment((), "pasted"))
        if isinstance(remedy, UseBuild):
            yield f"  {command_of(remedy.install)}"
        if not number:
            yield from (
                f"  - {text}"
                for text in dict.fromkeys(each.sentence for each in explanation.conditions)
            )
    has_a_command = any(isinstance(remedy, UseBuild) for remedy, _ in explanation.remedies)
    if has_a_command and not explanation.situation.platform:
        yield f"That is for {explanation.platform}. For another system, give --platform."


def _command_for(explanation: Explanation) -> str:
    """The one that prints all that is missing."""
    commands, missing, situation = (
        paste_patterns().commands,
        explanation.missing,
        explanation.situation,
    )
    is_framework = profile_of(explanation.suspect).is_framework
    if "archs" in missing and not is_framework:
        return "archmatrix doctor"
    if "version" in missing and is_framework:
        return commands["framework"]
    is_amd = any(each.vendor == "amd" for each in situation.symptoms)
    parts = [commands["amd" if is_amd else "nvidia"]] if {"gpu", "driver"} & {*missing} else []
    if "version" in missing:
        parts.append(commands["versions"])
    if "archs" in missing:
        parts.append(commands["framework_list"])
    return "; ".join(parts)


def _missing_lines(explanation: Explanation) -> Iterator[str]:
    words: dict[MissingFact, str] = {
        "gpu": "the GPU",
        "driver": "the driver",
        "version": f"the version of {explanation.suspect}",
        "archs": f"what this build of {explanation.suspect} is built for",
    }
    command = _command_for(explanation)
    yield f"Not found in the text: {listed(words[each] for each in explanation.missing)}."
    if command.startswith("archmatrix"):
        yield "Run this in the environment that failed:"
    else:
        by_option = ", or name the card with --gpu" if "gpu" in explanation.missing else ""
        yield f"Add the output of this command to it{by_option}:"
    yield f"  {command}"


def _without_a_cause(explanation: Explanation) -> str:
    situation = explanation.situation
    if explanation.missing:
        return "The cause is not known yet."
    if situation.shows("out-of-memory") and not situation.shows("no-kernel"):
        return "The GPU ran out of memory. That has nothing to do with what a package is built for."
    if {each.kind for each in situation.symptoms} == {"other-error"}:
        return "This error is not of a kind that a missing kernel or an old driver causes."
    if explanation.findings and not situation.shows("no-kernel"):
        return "There is nothing to change."
    return (
        "What is known of these packages shows no cause. `archmatrix doctor` examines the files "
        "that are really installed."
    )


def show_explanation(explanation: Explanation) -> None:
    for line in aligned(rows := _understood(explanation)):
        show(line)
    if rows:
        show()
    if explanation.cause:
        show(_cause_sentence(explanation, explanation.cause), bold=True)
        show_notes(dict.fromkeys(each.sentence for each in explanation.findings), "  ")
    else:
        show(_without_a_cause(explanation), bold=True)
        show_notes(dict.fromkeys(each.with_subject for each in explanation.findings), "  ")
    for line in _remedy_lines(explanation):
        show(line)
    if explanation.missing:
        for line in _missing_lines(explanation):
            show(line)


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
    }
