"""The command `check`: does this file, project or list of architectures run on these GPUs?"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from archmatrix.commands import options
from archmatrix.commands.options import EXIT_NO, EXIT_USAGE, answer_each, mention_detection
from archmatrix.common.errors import UsageError
from archmatrix.common.text import complain, decode, listed, mention
from archmatrix.hardware.arch_lists import compiles_for, parse_build_list
from archmatrix.hardware.machines import machines_for, usual_platform, with_gpus
from archmatrix.inputs.typed import ToJudge, environments_in
from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution, unpackaged
from archmatrix.model.environments import Policy, Report, environment_of
from archmatrix.model.machines import Fleet, Machine, fleet_of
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
from archmatrix.text.overview import reason_of, show_csv, show_overview
from archmatrix.text.scheduling import refusal, restriction
from archmatrix.text.terminal import show, show_json, style_of
from archmatrix.text.why import why_json, why_lines
from archmatrix.verdict.assess import assess


@dataclass(frozen=True, slots=True)
class Checked:
    report: Report
    problems: list[Problem]
    """With their remedies. A single file gets none, as nobody chooses what it is built for here."""


@dataclass(frozen=True, slots=True)
class Checker:
    fleet_for: Callable[[Path], Fleet]
    """The machines for a project in this folder."""
    policy: Policy
    options: ProjectOptions
    toolkit: Toolkit
    """If known, it overrides what a file says."""

    def check(self, typed: str, beside: Sequence[str]) -> list[Checked]:
        return list(map(self._judged, environments_in(typed, self.fleet_for, self.options, beside)))

    def check_list(self, archs: str) -> list[Checked]:
        targets = parse_build_list(archs, self.toolkit)
        if refused := [name for name in targets if not compiles_for(self.toolkit, name)]:
            raise UsageError(f"{self.toolkit.title} cannot compile for {listed(refused)}")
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
        if environment.kind == "file" or environment.is_in_a_tree:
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
    style, files, in_trees, projects = style_of(markdown=markdown), [], [], []
    for each in results:
        if each.report.environment.is_in_a_tree:
            in_trees.append(each.report)
        elif each.report.environment.is_a_single_file:
            files.append(each.report)
        else:
            projects.append(each)
    for _, reports in groupby(in_trees, key=lambda report: report.environment.path):
        show_overview(list(reports), required, style)
    if markdown:
        show_file_reports_in_markdown(files)
    else:
        for report in files:
            show_file_report(report, required, is_brief=not (why or required))
    for each in projects:
        environment = each.report.environment
        title = project_title(environment, is_one_of_several=len(projects) > 1)
        problems = [problem_text(problem, environment) for problem in each.problems]
        if each is not projects[0]:
            show()
        show_report(title, each.report, problems, style)
    failing = sum(bool(each.problems) for each in projects)
    if failing and len(projects) > 1:  # else a pass could be the last word
        show()
        show(f"There are problems in {failing} of {len(projects)} environments.")
    for line in (line for each in results if why for line in why_lines(each.report)):
        show(f"    {line}".rstrip() if markdown else line)  # indented, it is a block of code


def _mention_if_only_refused(report: Report, required: Sequence[str]) -> None:
    """Say that --require fails an environment which runs. A file's own line says so."""
    if report.passes() and not (report.passes(required) or report.environment.is_a_single_file):
        unmet = {name for verdict in report.verdicts.values() for name in verdict.unmet(required)}
        mention(f"it runs, but --require {min(unmet)} refuses it; --json has every finding")


class _CheckCommand(click.Command):
    """Prints a constraint that no node meets if `check --for` ends in an error.

    `sbatch $(…)` sees no exit code, and would otherwise send the job to any node.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # The words are read here, as an empty variable can make --for another option's value.
        asked = re.search(r"(?im)^--for(?:$|=)\n?(kubernetes)?", "\n".join(args))
        ctx.meta["refusal"] = asked and refusal("kubernetes" if asked[1] else "slurm")
        with self._refusing_on_failure(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with self._refusing_on_failure(ctx):
            return super().invoke(ctx)

    @contextmanager
    def _refusing_on_failure(self, ctx: click.Context) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if ctx.meta["refusal"] and not isinstance(error, click.exceptions.Exit):  # as --help
                click.echo(ctx.meta["refusal"])
            raise


def _show_restriction(
    scheduler: str, results: Sequence[Checked], nodes: Sequence[Machine], required: Sequence[str]
) -> int:
    """Print what keeps a job to the nodes on which every input runs, and why the rest are out."""
    unfit: dict[str, None] = {}
    for report in (each.report for each in results):
        for card, verdict in report.verdicts.items():
            if report.counts_on(card) and (reason := reason_of(verdict, required)):
                unfit |= {name: None for _, name in card.hosts}
                mention(f"not on {card.name}: {reason}")
    if any(gpu.vendor == "nvidia" for node in nodes if not node.driver for gpu in node.gpus):
        mention("a driver that is not known was not checked; give it with --driver")
    fit = {each.name for each in nodes} - unfit.keys()
    if not fit:
        complain("IT RUNS ON NO NODE. What is printed makes the scheduler refuse the job.")
    if text := restriction(scheduler, nodes, fit) if fit else refusal(scheduler):
        click.echo(text)
    return 0 if fit else EXIT_NO


@click.command(cls=_CheckCommand)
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
@click.option("--why", is_flag=True, help="Name missing kernels, and weigh the code.")
@click.option(
    "--for",
    "scheduler",
    type=click.Choice(["slurm", "kubernetes"], case_sensitive=False),
    help="Print only what keeps a job to the nodes of --fleet on which it runs.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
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
    scheduler: str | None,
    as_csv: bool,
    markdown: bool,
    as_json: bool,
    **for_projects: Any,
) -> int:
    """Say whether wheels, libraries, lock files, packages or images run on your GPUs."""

    if sum(map(bool, (markdown, as_json, as_csv, scheduler))) > 1:
        raise UsageError("give only one of --markdown, --json, --csv and --for")

    @cache
    def machines_in(folder: Path) -> list[Machine]:
        machines = machines_for(gpus, driver, platform, fleet, folder)
        with_gpus(machines)
        mention_detection(machines)
        return machines

    if scheduler and not fleet:
        raise UsageError("--for needs the scheduler's nodes; give them with --fleet")
    named = machines_in(Path()) if gpus or fleet else None  # a fault in these is said only once
    checker = Checker(
        cache(lambda folder: fleet_of(named or machines_in(folder))),
        Policy(strict=strict, every_library=every_library, required=require),
        ProjectOptions(parse_python(python) if python else "", **for_projects),
        parse_toolkit(cuda) if cuda else Toolkit(),
    )
    expect_one_kind_of_input(paths, archs)
    if archs is None:
        results, all_read = answer_each(paths, lambda path: checker.check(path, paths))
    else:
        written = decode(sys.stdin.buffer.read()) if archs == "-" else archs
        results, all_read = checker.check_list(written), True

    if scheduler:
        if not all_read:
            raise UsageError("not every input could be read")
        return _show_restriction(scheduler, results, machines_in(Path()), require)
    if as_json:
        show_json(checks_json(results, why=why))
    elif as_csv:
        show_csv([each.report for each in results], require)
    else:
        show_checks(results, require, markdown=markdown, why=why)
    for result in results:
        _mention_if_only_refused(result.report, require)
    if not all_read:
        return EXIT_USAGE
    return 0 if all(each.report.passes(require) for each in results) else EXIT_NO


COMMANDS = [check]
