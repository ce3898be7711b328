"""Does this file, project or list of architectures run on these GPUs?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.inventory.projects.reading import is_project
from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution, unpackaged
from archmatrix.model.environments import Policy, Report, environment_of
from archmatrix.model.machines import Fleet
from archmatrix.model.platforms import local_platform
from archmatrix.model.projects import ProjectOptions
from archmatrix.model.remedies import Problem
from archmatrix.model.toolkits import Toolkit
from archmatrix.output.as_json import Json, check_json
from archmatrix.output.reports import (
    problem_text,
    project_title,
    show_file_report,
    show_file_reports_in_markdown,
    show_report,
    show_report_in_markdown,
)
from archmatrix.output.terminal import show
from archmatrix.output.why import why_json, why_lines
from archmatrix.rules.arch_lists import parse_arch_list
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
    fleet: Fleet
    policy: Policy
    options: ProjectOptions
    toolkit: Toolkit
    """If known, it overrides what a file says."""

    def check(self, typed: str) -> list[Checked]:
        if is_project(typed):
            return list(self._check_project(typed))
        from archmatrix.inventory.files import measure_path

        return [self._check_one(e.distribution, e.path, self.fleet) for e in measure_path(typed)]

    def check_list(self, archs: str) -> list[Checked]:
        targets = parse_arch_list(archs)
        distribution = Distribution(unpackaged(), (), Toolkit(), Code(targets, targets))
        # A list has no platform of its own, whose driver numbers could apply.
        fleet = [replace(card, platform=card.platform or local_platform()) for card in self.fleet]
        return [self._check_one(distribution, None, fleet)]

    def _check_one(self, distribution: Distribution, path: str | None, fleet: Fleet) -> Checked:
        distribution = replace(distribution, toolkit=self.toolkit or distribution.toolkit)
        return Checked(assess(environment_of(distribution, path), fleet, self.policy), [])

    def _check_project(self, typed: str) -> Iterator[Checked]:
        from archmatrix.questions.projects.checking import project_environments, waivers_for
        from archmatrix.questions.stored import stored_remedies

        policy = replace(self.policy, waivers=waivers_for(typed))
        for environment, fleet in project_environments(typed, self.fleet, self.options):
            report = assess(environment, fleet, policy)
            yield Checked(report, stored_remedies(report, self.options.folder))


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
    for report in () if markdown else files:
        show_file_report(report, required)
    for each in projects:
        environment = each.report.environment
        title = project_title(environment, is_one_of_several=len(projects) > 1)
        problems = [problem_text(problem, environment) for problem in each.problems]
        if each is not projects[0] and not markdown:
            show()
        (show_report_in_markdown if markdown else show_report)(title, each.report, problems)
    for line in (line for each in results if why for line in why_lines(each.report)):
        show(f"    {line}".rstrip() if markdown else line)  # indented, it is a block of code
