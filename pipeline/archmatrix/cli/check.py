"""The command `check`."""

import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from archmatrix.cli import options, output
from archmatrix.cli.options import Command
from archmatrix.cli.output import mention, show, show_findings, show_json, show_verdict
from archmatrix.cli.project import show_environments, show_markdown, show_markdown_table
from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode, listed

if TYPE_CHECKING:
    from archmatrix.model.verdicts import Verdict
    from archmatrix.questions.check import Check
    from archmatrix.questions.projects.verdicts import EnvironmentCheck


def _repeatable(name: str, plural: str, what: str) -> Callable[[Command], Command]:
    return click.option(name, plural, multiple=True, metavar="NAME", help=f"{what} Repeatable.")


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
@options.single_option(
    "--platform", metavar="SUBDIR", help="The machine's, such as win-64 or linux-aarch64."
)
@options.single_option("--python", metavar="VERSION", help="The Python to check a project for.")
@_repeatable("--extra", "extras", "Install this extra.")
@_repeatable("--group", "groups", "Install this dependency group.")
@_repeatable("--environment", "environments", "Only this environment; `default` has no extra.")
@click.option(
    "--require",
    type=click.Choice(["native", "jit", "complete"], case_sensitive=False),
    multiple=True,
    help="native: JIT fails too. complete: so does any source file that lacks a GPU. Repeatable.",
)
@click.option("--every-library", is_flag=True, help="Fail if any library lacks a GPU.")
@click.option("--strict", is_flag=True, help="Fail if any package was not examined.")
@click.option("--offline", is_flag=True, help="Fetch nothing; go by what has been measured.")
@click.option("--mirror", default="", metavar="URL|PATH", help="Fetch from this mirror alone.")
@options.data_dir
@click.option("--markdown", is_flag=True, help="Print Markdown, for a CI job's summary.")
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
    markdown: bool,
    as_json: bool,
    **for_projects: Any,
) -> int:
    """Say whether wheels, libraries, lock files or packages run on your GPUs."""
    from archmatrix.inventory.machines import fleet_for, with_gpus
    from archmatrix.model.projects import Request
    from archmatrix.model.pythons import parse_python
    from archmatrix.questions.check import Check, checks_json, passes, prepare, refused_by

    if markdown and as_json:
        raise UsageError("give either --markdown or --json")
    archs = decode(sys.stdin.buffer.read()) if archs == "-" else archs
    machines = with_gpus(fleet_for(gpus, driver, platform, fleet))
    request = Request(parse_python(python) if python else "", **for_projects)
    checker = prepare(paths, archs, machines, cuda, request)
    output.mention_detection(machines)
    results, all_read = output.answer_each(checker.paths, checker.check)
    files = [each for each in results if isinstance(each, Check)]
    projects = [each for each in results if not isinstance(each, Check)]
    if as_json:
        show_json(checks_json(results))
    elif markdown:
        _show_files_in_markdown(files)
        show_markdown(projects)
    else:
        _show_files(files, require)
        show_environments(projects)
    counted = _counted_verdicts(projects)
    for name in {name for each in counted if each.runs for name in refused_by(each, require)}:
        mention(f"it runs, but --require {name} refuses it; --json has every finding")
    if not all_read:
        return output.EXIT_USAGE
    verdicts = *(each.verdict for each in files), *counted
    return 0 if all(passes(verdict, require) for verdict in verdicts) else output.EXIT_NO


def _counted_verdicts(projects: "Sequence[EnvironmentCheck]") -> "list[Verdict]":
    return [v for each in projects if not each.is_advisory for v in each.verdicts.values()]


def _show_files(checks: "list[Check]", require: tuple[str, ...]) -> None:
    for path, of_path in groupby(checks, key=lambda each: each.path):
        indent = "  " if path else ""
        if path:
            show(path, bold=True)
        for each in of_path:
            verdict = each.verdict
            show_verdict(f"{indent}{each.card.label}: ", verdict.answer, _remarks(verdict, require))
            show_findings(verdict.findings, indent + "  ")


def _show_files_in_markdown(checks: "list[Check]") -> None:
    from archmatrix.questions.grids import cell_of

    rows = [
        [
            *(each.path or "the list", each.card.label, cell_of(each.verdict)),
            "; ".join(finding.message for finding in each.verdict.findings),
        ]
        for each in checks
    ]
    if rows:
        show_markdown_table(["file", "GPU", "verdict", "findings"], rows)


def _remarks(verdict: "Verdict", require: tuple[str, ...]) -> str:
    from archmatrix.questions.check import refused_by

    if not verdict.kernels_load:
        return ""
    remarks = f" through {verdict.via}" if verdict.via else ""
    if verdict.is_blocked:
        return f"{remarks}, but it will fail"
    if verdict.without:
        remarks += f", without its {listed(verdict.without)} kernels"
    if refusing := refused_by(verdict, require):
        remarks += f", which --require {refusing[0]} refuses"
    return remarks
