"""What `check`, `doctor`, `which` and `detect` print under --json."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from archmatrix.advice.queries import worthwhile_split
from archmatrix.advice.ranking import Advice, RankedBuild
from archmatrix.model.environments import PackageReport, Report
from archmatrix.model.findings import Finding
from archmatrix.model.machines import Card, Machine
from archmatrix.model.remedies import Problem
from archmatrix.model.verdicts import Verdict, Verdicts, runs_on_all, worst_answer
from archmatrix.text.advice import findings_on_build
from archmatrix.text.remedies import command_of, remedy_lines
from archmatrix.text.settings import settings_for
from archmatrix.verdict.assess import verdicts_of
from archmatrix.verdict.kernels import one_library_of

Json = dict[str, Any]

_NOTES_ON_THE_WHOLE = ("missing-kernels", "waived", "container-requirement", "container-driver")


def findings_json(findings: Iterable[tuple[Finding, str]]) -> list[Json]:
    return [{"id": each.id, "severity": each.severity, "message": text} for each, text in findings]


def _findings(findings: Iterable[tuple[Finding, str]]) -> Json:
    every = findings_json(findings)
    return {"notes": [finding["message"] for finding in every], "findings": every}


def _verdict(card: Card, verdict: Verdict, *, with_subject: bool = False) -> Json:
    return {
        "gpu": card.gpu.name,
        "arch": card.gpu.arch,
        "driver": card.driver.version if card.driver else None,
        "machine": None,
        "verdict": verdict.answer,
        "runs": verdict.runs,
        "via": verdict.via or None,
        "without": list(verdict.without),
        **_findings(
            (each, each.with_subject if with_subject else each.sentence)
            for each in verdict.findings
        ),
    }


def _for_each_machine(entries: Mapping[Card, Json]) -> list[Json]:
    """Repeat an entry for each of the like machines that were judged together, in order."""
    named = [
        (position, {**entry, "machine": name or None})
        for card, entry in entries.items()
        for position, name in card.hosts or [(0, "")]
    ]
    return [entry for _, entry in sorted(named, key=lambda pair: pair[0])]


def _verdicts(verdicts: Verdicts) -> Json:
    entries = {card: _verdict(card, verdict) for card, verdict in verdicts.items()}
    return {
        "verdict": worst_answer(verdicts),
        "runs": runs_on_all(verdicts),
        "verdicts": _for_each_machine(entries),
    }


def check_json(
    report: Report, problems: Sequence[Problem], more: Mapping[Card, Json]
) -> list[Json]:
    """Return the JSON of `check`. `more` has further keys for the entry of each card."""
    entries = {}
    for card, verdict in report.verdicts.items():
        is_file = report.environment.is_a_single_file
        own = _verdict(card, verdict) if is_file else _project(report, problems, card)
        entries[card] = {"path": report.environment.path, **own, **more.get(card, {})}
    return _for_each_machine(entries)


def _project(report: Report, problems: Sequence[Problem], card: Card) -> Json:
    environment, whole = report.environment, report.verdicts[card]
    # The entries of the packages have the lesser notes.
    shown = (f for f in whole.findings if f.severity != "notes" or f.id in _NOTES_ON_THE_WHOLE)
    remedies_here = (
        remedy_lines(remedy, problem.package, environment)[0]
        for problem in problems
        if card in problem.verdicts or not problem.verdicts
        for remedy in problem.remedies
        if card in remedy.cards or not remedy.cards
    )
    return {
        **_verdict(card, replace(whole, via="", findings=tuple(shown)), with_subject=True),
        "environment": environment.label,
        "alike": list(environment.alike),
        "advisory": not report.counts_on(card),
        "python": environment.python or None,
        "platform": card.platform or environment.platform,
        "remarks": list(environment.notes),
        "mends": list(remedies_here),
        "packages": [_in_an_environment(each, card) for each in report.packages],
    }


def _in_an_environment(report: PackageReport, card: Card) -> Json:
    verdict, pin = report.verdicts[card], report.package.pin
    return {
        "name": pin.name if pin else report.name,
        "version": (pin.version if pin else report.package.distribution.version) or None,
        "file": (pin and pin.filename) or None,
        "sha256": (pin and pin.sha256) or None,
        "evidence": report.package.evidence or None,
        "verdict": verdict.answer,
        "runs": verdict.runs,
        "advisory": not report.counts_on(card),
        **_findings((each, each.sentence) for each in verdict.findings),
    }


def installed_json(report: PackageReport) -> Json:
    package, fleet = report.as_installed, list(report.verdicts)
    return {
        "name": package.metadata.name,
        "version": package.version,
        **_verdicts(report.verdicts),
        "advisory": report.is_advisory,
        "built_for": list(package.code.built_for),
        "libraries": [
            {"path": each.path, **_verdicts(verdicts_of(one_library_of(package, each), fleet))}
            for each in package.code.libraries
        ],
    }


def which_json(
    advice: Advice, *, everything: bool, tool: str | None, may_split: bool
) -> list[Json]:
    """Return the JSON of `which`. Unless `may_split`, each entry is judged on all the GPUs."""
    if may_split and not (advice.best or everything):
        return [_build(part, part.best, tool) for part in worthwhile_split(advice) if part.best]
    return [_build(advice, each, tool) for each in (advice.shown if everything else advice.usable)]


def _build(advice: Advice, ranked: RankedBuild, tool: str | None) -> Json:
    candidate, build, install = ranked.candidate, ranked.candidate.build, advice.install(ranked)
    return {
        "package": build.package,
        "name": build.name,
        "version": build.version,
        "source": build.source,
        "platform": build.platform,
        "python": advice.query.python if candidate.pythons else build.python,
        "toolkit": candidate.row.toolkit.exact_name,
        "evidence": candidate.evidence,
        **_verdicts(ranked.verdicts),
        "install": command_of(install),
        **({"settings": settings_for(tool, install)} if tool else {}),
        **_findings(findings_on_build(ranked, advice.catalogue.summary)),
    }


def machine_json(machine: Machine) -> Json:
    return {
        "driver": machine.driver.version if machine.driver else None,
        "cuda": machine.cuda or None,
        "gpus": [{"name": g.name, "vendor": g.vendor, "arch": g.arch} for g in machine.gpus],
        "notes": list(machine.notes),
    }
