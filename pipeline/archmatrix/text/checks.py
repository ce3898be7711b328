"""A report as `check` and `doctor` show it: a grid of packages against cards, then the problems."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archmatrix.common.text import count, listed, some_of
from archmatrix.model import findings as found
from archmatrix.model.environments import Environment, Package, PackageReport, Report
from archmatrix.model.machines import Card, names_of_cards
from archmatrix.model.projects import DEFAULT
from archmatrix.model.pythons import python_title
from archmatrix.model.remedies import Problem
from archmatrix.model.verdicts import (
    Verdict,
    cards_by_finding,
    runs_on_all,
    sentences_on_cards,
    worst_answer,
)
from archmatrix.profiles.vendors import is_runtime_package
from archmatrix.text.remedies import remedy_lines
from archmatrix.text.terminal import (
    MarkdownStyle,
    TextStyle,
    show,
    show_notes,
    show_verdict,
)

_BRANDS = ("NVIDIA ", "GeForce ", "Tesla ", "Instinct ", "Radeon ")

_MOST_UNEXAMINED = 3
"""More share one row of the grid."""


class ProblemText(NamedTuple):
    problem: str
    details: Sequence[str] = ()
    way_out: Sequence[str] = ()
    """Sentences, and commands, which are indented."""


def show_report(
    title: str, report: Report, problems: Sequence[ProblemText], style: TextStyle
) -> None:
    style.title(title)
    if report.environment.is_for_cpus:
        show("  It is for machines without a GPU, and is not counted.")
        return
    if report.verdicts:
        show()
        style.grid(list(map(card_heading, report.verdicts)), _grid(report))
    if remarks := list(_remarks(report)):
        show()
        style.notes(remarks)
    for each in problems:
        show()
        style.item(each.problem, each.details, each.way_out, bold=True)
    show()
    cards, caveat = names_of_cards(list(report.verdicts)), _caveat(report)
    if problems:
        style.line(f"{count(len(problems), 'problem')} found.")
    else:
        style.line(f"No problems found for {cards}{f', with {caveat}' if caveat else ''}.")


def _caveat(report: Report) -> str:
    """What a pass does not cover."""
    if unexamined := sum(bool(each.package.not_examined) for each in report.packages):
        return f"{count(unexamined, 'package')} not examined"
    return "" if report.environment.resolution == "complete" else "requirements not resolved"


def project_title(environment: Environment, *, is_one_of_several: bool) -> str:
    title, label, alike = environment.path or "", environment.label, environment.alike
    if label not in ("", DEFAULT) or (label and is_one_of_several):
        others = f", and {len(alike)} with the same GPU packages" if alike else ""
        title += f" ({label}{others})"
    if environment.python:
        packages = count(len(environment.packages), "package")
        python = python_title(environment.python)
        title += f": {packages} for Python {python} on {environment.platform}"
    return title


# The grid


def card_heading(card: Card) -> tuple[str, str]:
    """Return a card's heading, in two short lines."""
    gpu = card.gpu.name
    for brand in _BRANDS:
        gpu = gpu.removeprefix(brand)
    driver = f"R{card.driver.branch}" if card.driver else ""
    machines = card.machines or (f"{len(card.hosts):,} machines" if len(card.hosts) > 1 else "")
    return (machines, f"{gpu} {driver}".strip()) if machines else (gpu, driver)


def _grid(report: Report) -> list[list[str]]:
    """Return a row for each package, and one for the whole. Like toolkit libraries share one."""
    rows = []
    libraries: dict[tuple[str, ...], list[PackageReport]] = {}
    unexamined: dict[tuple[str, ...], list[PackageReport]] = {}
    is_crowded = sum(bool(each.package.not_examined) for each in report.packages) > _MOST_UNEXAMINED
    for package in report.gpu_packages:
        cells = tuple(_cell(package, card) for card in report.verdicts)
        if is_crowded and package.package.not_examined and not package.package.gpu_source:
            unexamined.setdefault(cells, []).append(package)
        elif is_runtime_package(package.name):
            libraries.setdefault(cells, []).append(package)
        else:
            rows.append([_row_name(package.package), *cells])
    for groups, what in (libraries, "toolkit libraries"), (unexamined, "packages not examined"):
        for cells, alike in groups.items():
            name = _row_name(alike[0].package) if len(alike) == 1 else f"{len(alike):,} {what}"
            rows.append([name, *cells])
    whole = (
        verdict_word(v) if report.counts_on(card) else "waived"
        for card, v in report.verdicts.items()
    )
    caveat = _caveat(report) if any(each.runs for each in report.verdicts.values()) else ""
    return [*rows, [f"altogether ({caveat})" if caveat else "altogether", *whole]]


def _row_name(package: Package) -> str:
    is_second_hand = package.evidence not in ("", "scanned")
    return f"{_title(package)} [{package.evidence}]" if is_second_hand else _title(package)


def _title(package: Package) -> str:
    is_unowned = package.on_disk and not package.on_disk.installed_by
    return f"{package.title} (no package owns it)" if is_unowned else package.title


def verdict_word(verdict: Verdict) -> str:
    return "fails" if verdict.is_blocked else verdict.answer


def _cell(package: PackageReport, card: Card) -> str:
    verdict = package.verdicts[card]
    if card in package.waivers:
        return "waived"
    fails_nothing = package.is_advisory or card in package.passed_over
    return (
        f"({verdict_word(verdict)})"
        if fails_nothing and not verdict.runs
        else verdict_word(verdict)
    )


# What is worth knowing beside the problems


def _remarks(report: Report) -> Iterator[str]:
    yield from report.environment.notes
    for role, reason in (
        ("optional", "only special features use"),
        ("unused", "no installed package requires"),
    ):
        failing = (e for e in report.packages if e.verdicts and not runs_on_all(e.verdicts))
        if names := [each.name for each in failing if each.role == role]:
            yield f"a verdict in brackets fails nothing, as {reason} {some_of(names)}"
    if any(
        not e.verdicts[card].runs
        for e in report.packages
        for card in e.passed_over
        if card.gpu.is_identified
    ):
        yield "a verdict in brackets fails nothing where the program has another backend that runs"

    cards_by_remark: dict[str, list[Card]] = {}
    for finding, cards in cards_by_finding(report.verdicts).items():
        if finding.id.startswith("container-") and not finding.rules_out_a_pass:
            cards_by_remark[finding.sentence] = cards
    for package in report.packages:
        for card in report.verdicts:
            for remark in _remarks_on(package, card):
                cards_by_remark.setdefault(remark, []).append(card)
    for remark, cards in cards_by_remark.items():
        is_for_all = len(cards) >= len(report.verdicts)
        yield remark if is_for_all else f"on {names_of_cards(cards)}, {remark}"

    titles_by_reason: dict[str, list[str]] = {}
    for each in (each.package for each in report.packages if each.package.not_examined):
        titles_by_reason.setdefault(each.not_examined, []).append(each.title)
    for reason, titles in titles_by_reason.items():
        yield f"{count(len(titles), 'package')} not examined ({some_of(titles)}): {reason}"


def _remarks_on(package: PackageReport, card: Card) -> Iterator[str]:
    verdict, title = package.verdicts[card], package.package.title
    if waiver := package.waivers.get(card):
        yield f"{title} is waived: {waiver.reason}"
    if not package.is_gpu_package:
        yield from (each.with_subject for each in package.conflicts if not each.rules_out_a_pass)
    if not verdict.runs or card in package.passed_over or package.role != "decides":
        return
    if verdict.without:
        yield f"{title} runs without its {some_of(verdict.without)} kernels"
    # The grid shows what it requires, and single source files are too fine a detail.
    shown = verdict.leaving_out(
        found.RequirementFails, found.FamiliesMissing, found.SourceFilesMissing
    )
    for finding in shown.findings:
        is_for_all_packages = isinstance(finding, found.RunsThroughCudaCompat)
        yield finding.sentence if is_for_all_packages else finding.with_subject


# The problems


def problem_text(problem: Problem, environment: Environment) -> ProblemText:
    # The headline says as much for a CPU-only build, and a remedy speaks of the driver.
    on_cards = (
        text
        for finding, text in sentences_on_cards(problem.verdicts)
        if not isinstance(finding, found.NoGpuCode)
    )
    details = [*on_cards, *(each.sentence for each in problem.findings)]
    if problem.followers:
        details.append(f"these come with it and fail too: {listed(problem.followers)}")
    lines = (remedy_lines(remedy, problem.package, environment) for remedy in problem.remedies)
    return ProblemText(_headline(problem), details, [line for each in lines for line in each])


def _headline(problem: Problem) -> str:
    kinds = {type(each) for each in (*problem.findings, *cards_by_finding(problem.verdicts))}
    title = _title(problem.package) if problem.package else "the environment"
    cards = names_of_cards(list(problem.verdicts))
    if found.NoGpuPackage in kinds:
        return "no package with GPU code was found, so nothing was checked"
    if found.NotWhatIsInstalled in kinds:
        return "other packages may be installed than those that were judged"
    if found.NoGpuCode in kinds:
        return f"{title} is a CPU-only build, and cannot use {cards}"
    if problem.verdicts:
        outcome = "may not run" if worst_answer(problem.verdicts) == "unknown" else "fails"
        return f"{title} {outcome} on {cards}"
    if found.LostFiles in kinds:
        return f"{title} is no longer whole"
    if kinds == {found.KpackRedirected}:
        return f"{title} may not find its kernels"
    if found.CannotBeImported in kinds:
        return f"{title} is not built for this environment"
    if kinds == {found.LibrariesOutOfReach}:
        return f"{title} may not find a library"
    if kinds <= {found.MissingLibraries, found.LibrariesOutOfReach}:
        return f"{title} lacks a library"
    if problem.package:
        return f"{title} does not match the packages beside it"
    return "the environment cannot be used as it is"


# A report on one file


def show_file_report(report: Report, required: Sequence[str], *, is_brief: bool) -> None:
    path = report.environment.path
    indent = "  " if path else ""
    if path:
        show(path, bold=True)
    for card, verdict in report.verdicts.items():
        show_verdict(
            f"{indent}{card.label}: ", verdict.answer, _after_the_answer(verdict, required)
        )
        if not is_brief:
            notes = [each.sentence for each in verdict.findings]
        elif verdict.runs:  # the line above has named the families that it lacks
            notes = [each.brief for each in verdict.leaving_out(found.FamiliesMissing).findings]
        else:
            notes = [each.brief for each in verdict.findings]
        show_notes(notes, indent + "  ")


def show_file_reports_in_markdown(reports: Sequence[Report]) -> None:
    rows = [
        [
            report.environment.path or "the list",
            card.label,
            verdict_word(verdict),
            "; ".join(each.sentence for each in verdict.findings),
        ]
        for report in reports
        for card, verdict in report.verdicts.items()
    ]
    if rows:
        MarkdownStyle().figures(["file", "GPU", "verdict", "findings"], rows)


def _after_the_answer(verdict: Verdict, required: Sequence[str]) -> str:
    if not verdict.kernels_load:
        return ""
    remarks = f" through {verdict.via}" if verdict.via else ""
    if verdict.is_blocked:
        return f"{remarks}, but it will fail"
    if verdict.without:
        remarks += f", without its {listed(verdict.without)} kernels"
    if unmet := verdict.unmet(required):
        remarks += f", which --require {unmet[0]} refuses"
    return remarks
