"""The command `check`: does this file, project or list of architectures run on these GPUs?"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from archmatrix.commands import options
from archmatrix.commands.options import EXIT_NO, EXIT_USAGE, answer_each, mention_detection
from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode, mention
from archmatrix.hardware.arch_lists import parse_arch_list
from archmatrix.hardware.machines import machines_for, usual_platform, with_gpus
from archmatrix.inputs.typed import ToJudge, environments_in
from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution, unpackaged
from archmatrix.model.environments import Policy, Report, environment_of
from archmatrix.model.machines import Fleet
from archmatrix.model.platforms import local_platform
from archmatrix.model.projects import ProjectOptions
from archmatrix.model.pythons import parse_python
from archmatrix.model.remedies import Problem
from archmatrix.model.toolkits import Toolkit, parse_toolkit
from archmatrix.model.verdicts import refuse_if_namesakes_differ
from archmatrix.text.as_json import Json, check_json
from archmatrix.text.checks import (
    problem_text,
    project_title,
    show_file_report,
    show_file_reports_in_markdown,
    show_report,
)
from archmatrix.text.terminal import MarkdownStyle, TextStyle, show, show_json
from archmatrix.text.why import why_json, why_lines
from archmatrix.verdict.assess import assess


@dataclass(frozen=True, slots=True)
class Checked:
    report: Report
    problems: list[Problem]
    """With their remedies. A single file gets none, as nobody chooses what it is built for here."""

    @property
    def is_file(self) -> bool:
        return self.report.environment.kind == "file"


@dataclass(frozen=True, slots=True)
class Checker:
    fleet_for: Callable[[Path], Fleet]
    """The machines for a project in this folder."""
    policy: Policy
    options: ProjectOptions
    toolkit: Toolkit
    """If known, it overrides what a file says."""

    def check(self, typed: str) -> list[Checked]:
        return list(map(self._judged, environments_in(typed, self.fleet_for, self.options)))

    def check_list(self, archs: str) -> list[Checked]:
        targets = parse_arch_list(archs)
        distribution = Distribution(unpackaged(), (), Toolkit(), Code(targets, targets))
        # A list has no platform of its own, whose driver numbers could apply.
        fleet = [
            replace(card, platform=card.platform or local_platform())
            for card in self.fleet_for(Path())
        ]
        return [self._judged(ToJudge(environment_of(distribution), fleet))]

    def _judged(self, asked: ToJudge) -> Checked:
        environment, policy = asked.environment, replace(self.policy, waivers=asked.waivers)
        if environment.kind == "file":
            (package,) = environment.packages
            own = replace(
                package.distribution, toolkit=self.toolkit or package.distribution.toolkit
            )
            environment = replace(environment, packages=(replace(package, distribution=own),))
        fleet = asked.fleet
        if environment.container:  # its cards chose the image for the usual platform
            fleet = [replace(card, platform=card.platform or usual_platform()) for card in fleet]
        report = assess(environment, fleet, policy)
        refuse_if_namesakes_differ(report.verdicts)
        if environment.kind == "file":
            return Checked(report, [])
        from archmatrix.advice.remedies import stored_remedies

        return Checked(report, stored_remedies(report, self.options.folder))


def expect_one_kind_of_input(paths: Sequence[str], archs: str | None) -> None:
    if bool(paths) == (archs is not None):
        raise UsageError("give either files or specs to check, or --archs LIST")


def checks_json(results: Sequence[Checked], *, why: bool) -> list[Json]:
    entries = []
    for each in results:
        cards = each.report.verdicts if why else ()
        coverage = {card: {"coverage": why_json(each.report, card)} for card in cards}
        entries += check_json(each.report, each.problems, coverage)
    return entries


def show_checks(
    results: Sequence[Checked], required: Sequence[str], *, markdown: bool, why: bool
) -> None:
    files = [each.report for each in results if each.is_file]
    projects = [each for each in results if not each.is_file]
    if markdown:
        show_file_reports_in_markdown(files)
    else:
        for report in files:
            show_file_report(report, required)
    for each in projects:
        environment = each.report.environment
        title = project_title(environment, is_one_of_several=len(projects) > 1)
        problems = [problem_text(problem, environment) for problem in each.problems]
        if each is not projects[0]:
            show()
        show_report(title, each.report, problems, MarkdownStyle() if markdown else TextStyle())
    failing = sum(bool(each.problems) for each in projects)
    if failing and len(projects) > 1:  # else a pass could be the last word
        show()
        show(f"There are problems in {failing} of {len(projects)} environments.")
    for line in (line for each in results if why for line in why_lines(each.report)):
        show(f"    {line}".rstrip() if markdown else line)  # indented, it is a block of code


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH|SPEC]...")
@options.single_option(
    "--archs", metavar="LIST", help="Judge this list instead of files; - reads standard input."
)
@options.single_option(
    "--cuda", metavar="VERSION", help="The toolkit it was built with, such as 12.6."
)
@options.gpu
@options.driver
@options.fleet
@options.platform
@options.for_projects
@click.option(
    "--require",
    type=click.Choice(["native", "complete"], case_sensitive=False),
    multiple=True,
    help="native: JIT fails too. complete: so does any source file that lacks a GPU. Repeatable.",
)
@click.option("--every-library", is_flag=True, help="Fail if any library lacks a GPU.")
@click.option("--strict", is_flag=True, help="Fail if any package was not examined.")
@click.option("--why", is_flag=True, help="Show how much of the code is native, JIT or missing.")
@options.markdown
@options.json
def check(
    paths: tuple[str, ...],
    archs: str | None,
    cuda: str | None,
    gpus: tuple[str, ...],
    driver: str | None,
    fleet: str | None,
    platform: str | None,
    python: str | None,
    require: tuple[str, ...],
    every_library: bool,
    strict: bool,
    why: bool,
    markdown: bool,
    as_json: bool,
    **for_projects: Any,
) -> int:
    """Say whether wheels, libraries, lock files, packages or images run on your GPUs."""

    if markdown and as_json:
        raise UsageError("give either --markdown or --json")
    archs = decode(sys.stdin.buffer.read()) if archs == "-" else archs

    @cache
    def fleet_for(folder: Path) -> Fleet:
        cards = with_gpus(machines := machines_for(gpus, driver, platform, fleet, folder))
        mention_detection(machines)
        return cards

    named = fleet_for(Path()) if gpus or fleet else None  # a fault in these is said only once
    checker = Checker(
        lambda folder: named or fleet_for(folder),
        Policy(strict=strict, every_library=every_library),
        ProjectOptions(parse_python(python) if python else "", **for_projects),
        parse_toolkit(cuda) if cuda else Toolkit(),
    )
    expect_one_kind_of_input(paths, archs)
    if archs is None:
        results, all_read = answer_each(paths, checker.check)
    else:
        results, all_read = checker.check_list(archs), True
    if as_json:
        show_json(checks_json(results, why=why))
    else:
        show_checks(results, require, markdown=markdown, why=why)
    for report in (each.report for each in results if not each.is_file):
        if report.passes() and not report.passes(require):
            unmet = {name for each in report.verdicts.values() for name in each.unmet(require)}
            mention(f"it runs, but --require {min(unmet)} refuses it; --json has every finding")
    if not all_read:
        return EXIT_USAGE
    return 0 if all(each.report.passes(require) for each in results) else EXIT_NO


COMMANDS = [check]
