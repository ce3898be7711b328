"""The command `check`."""

import sys
from collections.abc import Callable
from typing import Any

import click

from archmatrix.cli import options
from archmatrix.cli.options import Command
from archmatrix.cli.shared import EXIT_NO, EXIT_USAGE, answer_each, mention_detection
from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode
from archmatrix.output.terminal import mention, show_json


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
@click.option("--why", is_flag=True, help="Show how much of the code is native, JIT or missing.")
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
    every_library: bool,
    strict: bool,
    why: bool,
    markdown: bool,
    as_json: bool,
    **for_projects: Any,
) -> int:
    """Say whether wheels, libraries, lock files or packages run on your GPUs."""
    from archmatrix.inventory.machines import machines_for, with_gpus
    from archmatrix.model.environments import Policy
    from archmatrix.model.projects import ProjectOptions
    from archmatrix.model.pythons import parse_python
    from archmatrix.model.toolkits import Toolkit, parse_toolkit
    from archmatrix.questions.check import (
        Checker,
        checks_json,
        expect_one_kind_of_input,
        show_checks,
    )

    if markdown and as_json:
        raise UsageError("give either --markdown or --json")
    archs = decode(sys.stdin.buffer.read()) if archs == "-" else archs
    machines = machines_for(gpus, driver, platform, fleet)
    checker = Checker(
        with_gpus(machines),
        Policy(strict=strict, every_library=every_library),
        ProjectOptions(parse_python(python) if python else "", **for_projects),
        parse_toolkit(cuda) if cuda else Toolkit(),
    )
    expect_one_kind_of_input(paths, archs)
    mention_detection(machines)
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
