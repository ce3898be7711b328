"""The command `check`."""

import sys
from itertools import groupby
from typing import TYPE_CHECKING

import click

from archmatrix.cli import options, output
from archmatrix.cli.output import show, show_findings, show_json, show_verdict
from archmatrix.common.text import decode, listed

if TYPE_CHECKING:
    from archmatrix.questions.check import Check


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@options.single_option(
    "--archs", metavar="LIST", help="Judge this list instead of files; - reads standard input."
)
@options.single_option(
    "--cuda", metavar="VERSION", help="The toolkit it was built with, such as 12.6."
)
@options.gpu
@options.driver
@options.single_option(
    "--platform", metavar="SUBDIR", help="The machine's, such as win-64 or linux-aarch64."
)
@click.option(
    "--require",
    type=click.Choice(["native", "jit", "complete"], case_sensitive=False),
    multiple=True,
    help="native: JIT fails too. complete: so does any source file that lacks a GPU. Repeatable.",
)
@click.option("--every-library", is_flag=True, help="Fail if any library lacks a GPU.")
@options.json
def check(
    paths: tuple[str, ...],
    archs: str | None,
    cuda: str | None,
    gpus: tuple[str, ...],
    driver: str | None,
    platform: str | None,
    require: tuple[str, ...],
    every_library: bool,
    as_json: bool,
) -> int:
    """Say whether files or an architecture list run on your GPUs."""
    from archmatrix.inventory.machines import fleet_for, with_gpus
    from archmatrix.questions.check import prepare

    archs = decode(sys.stdin.buffer.read()) if archs == "-" else archs
    fleet = with_gpus(fleet_for(gpus, driver, platform))
    checker = prepare(paths, archs, fleet, cuda, every_library)
    output.mention_detection(fleet)
    checks, all_read = output.answer_each(checker.paths, checker.check)
    if as_json:
        show_json([each.as_json() for each in checks])
    else:
        _show_checks(checks, require)
    if not all_read:
        return output.EXIT_USAGE
    return 0 if all(each.passes(require) for each in checks) else output.EXIT_NO


def _show_checks(checks: "list[Check]", require: tuple[str, ...]) -> None:
    for path, of_path in groupby(checks, key=lambda each: each.path):
        indent = "  " if path else ""
        if path:
            show(path, bold=True)
        for each in of_path:
            verdict = each.verdict
            show_verdict(f"{indent}{each.card.label}: ", verdict.answer, _remarks(each, require))
            show_findings(verdict.findings, indent + "  ")


def _remarks(check: "Check", require: tuple[str, ...]) -> str:
    verdict = check.verdict
    if not verdict.kernels_load:
        return ""
    remarks = f" through {verdict.via}" if verdict.via else ""
    if verdict.is_blocked:
        return f"{remarks}, but it will fail"
    if verdict.without:
        remarks += f", without its {listed(verdict.without)} kernels"
    if refusing := check.refused_by(require):
        remarks += f", which --require {refusing[0]} refuses"
    return remarks
