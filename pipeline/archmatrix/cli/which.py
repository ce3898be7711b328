"""The command `which`."""

import itertools
from typing import TYPE_CHECKING

import click

from archmatrix.cli import options, output
from archmatrix.cli.output import mention, show, show_findings, show_json, show_verdict
from archmatrix.common.text import count, listed

if TYPE_CHECKING:
    from archmatrix.advice.ranking import Advice, Candidate
    from archmatrix.model.verdicts import Assessment

_SHOWN = 3


@click.command()
@click.argument("spec", default="torch")
@options.gpu
@options.driver
@options.fleet
@options.single_option("--python", metavar="VERSION", help="Such as 3.12. Default: any.")
@options.single_option(
    "--platform", metavar="SUBDIR", help="Such as win-64. Default: this machine's."
)
@click.option(
    "--source", "sources", multiple=True, metavar="NAME", help="Only this source. Repeatable."
)
@click.option("--all", "everything", is_flag=True, help="Show the verdict of every build.")
@click.option(
    "--for",
    "tool",
    type=click.Choice(["uv", "poetry", "pixi"], case_sensitive=False),
    help="Print the settings for a project that this tool manages.",
)
@options.data_dir
@click.option("--data", metavar="URL", help="Answer from somebody's published reports.")
@options.json
def which(
    spec: str,
    gpus: tuple[str, ...],
    driver: str | None,
    fleet: str | None,
    python: str | None,
    platform: str | None,
    sources: tuple[str, ...],
    everything: bool,
    tool: str | None,
    folder: str | None,
    data: str | None,
    as_json: bool,
) -> int:
    """Find the newest builds that run on your GPUs."""
    from archmatrix.inventory.machines import fleet_for, with_gpus
    from archmatrix.questions import which as question

    machines = with_gpus(fleet_for(gpus, driver, platform, fleet))
    advice = question.ask(spec, machines, python, sources, folder, data, tool)
    output.mention_detection(machines)
    remark = mention if as_json or tool else show
    for line in question.what_to_change(advice):
        remark(line)
    if as_json:
        show_json(
            question.advice_json(advice, everything=everything, tool=tool, may_split=bool(fleet))
        )
    elif tool:
        _show_settings(advice, tool)
    else:
        if advice.best or everything:
            _show_advice(advice, everything)
        if parts := question.split_of(advice):
            _show_split(parts, has_one_for_all=bool(advice.best))
            return 0 if advice.best else output.EXIT_NO
    for line in question.closing_remarks(advice):
        remark(line)
    return 0 if advice.best else output.EXIT_NO


def _show_split(parts: "list[Advice]", *, has_one_for_all: bool) -> None:
    from archmatrix.questions.which import what_to_change

    if has_one_for_all:
        show("One build serves all of these only by JIT. Apart, they can have native code:")
    numbers = itertools.count(1)
    for part in parts:
        show()
        show(_heading(part))
        if part.best:
            _show_candidate(part, next(numbers), [part.best])
        for line in what_to_change(part):
            show(line)


def _show_settings(advice: "Advice", tool: str) -> None:
    from archmatrix.advice.settings import settings_for

    if best := advice.best:
        mention(f"{_heading(advice)} {best.option.title}, {best.assessment.answer}")
        for finding in advice.findings(best):
            mention(f"- {finding.message}")
        for line in settings_for(tool, advice.install(best)).split("\n"):
            show(line)


def _show_advice(advice: "Advice", everything: bool) -> None:
    show(_heading(advice))
    folded = _folded(advice.candidates)
    usable = [group for group in folded if group[0].is_usable]
    for number, group in enumerate(folded if everything else usable[:_SHOWN], 1):
        _show_candidate(advice, number, group)
    show()
    if len(usable) > _SHOWN and not everything:
        older = count(len(usable) - _SHOWN, "older build runs", "older builds run")
        show(f"{older} too; --all shows every verdict.")


def _heading(advice: "Advice") -> str:
    from archmatrix.model.pythons import python_title

    machines = [
        (f"{machine.name}: " if machine.name else "")
        + listed(gpu.label for gpu in machine.distinct_gpus)
        + (f", driver {machine.driver.version}" if machine.driver else "")
        for machine in advice.fleet
    ]
    python = f", Python {python_title(advice.wish.python)}" if advice.wish.python else ""
    return f"For {'; '.join(machines)}{python}, on {advice.wish.platform}:"


def _folded(candidates: "list[Candidate]") -> "list[list[Candidate]]":
    """The Python builds of a release that get the same answer."""
    groups: dict[tuple[object, ...], list[Candidate]] = {}
    for each in candidates:
        alike = each.option.row.family, each.option.evidence, each.assessment.answer, each.is_usable
        groups.setdefault(alike, []).append(each)
    return list(groups.values())


def _through(assessment: "Assessment") -> str:
    """With several cards, it says which target serves which."""
    served = {card.name: verdict.via for card, verdict in assessment.verdicts.items()}
    if not any(served.values()):
        return ""
    if len(served) == 1:
        return f" through {listed(served.values())}"
    return f" through {listed(f'{via} on {card}' for card, via in served.items())}"


def _show_candidate(advice: "Advice", number: int, group: "list[Candidate]") -> None:
    from archmatrix.model.pythons import python_range

    first, option = group[0], group[0].option
    pythons = advice.catalogue.pythons_of([each.option for each in group])
    remarks = ""
    if first.is_usable:
        remarks += _through(first.assessment)
    if pythons and not advice.wish.python:
        remarks += f", for Python {python_range(pythons)}"
    if option.evidence != "scanned":
        remarks += f" [{option.evidence}]"
    show()
    show_verdict(f"{number}. {option.title}: ", first.assessment.answer, remarks)
    if first.is_usable:
        show(f"   {advice.command(first)}", bold=True)
    show_findings(advice.findings(first), "   ")
