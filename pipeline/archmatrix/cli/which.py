"""The command `which`."""

from typing import TYPE_CHECKING

import click

from archmatrix.cli import options, output
from archmatrix.cli.output import mention, show, show_findings, show_json, show_verdict
from archmatrix.common.text import count, listed

if TYPE_CHECKING:
    from archmatrix.model.verdicts import Assessment
    from archmatrix.questions.which import Advice, Candidate

_SHOWN = 3


@click.command()
@click.argument("spec", default="torch")
@options.gpu
@options.driver
@options.single_option("--python", metavar="VERSION", help="Such as 3.12. Default: any.")
@options.single_option(
    "--platform", metavar="SUBDIR", help="Such as win-64. Default: this machine's."
)
@click.option(
    "--source", "sources", multiple=True, metavar="NAME", help="Only this source. Repeatable."
)
@click.option("--all", "everything", is_flag=True, help="Show the verdict of every build.")
@options.data_dir
@click.option("--data", metavar="URL", help="Answer from somebody's published reports.")
@options.json
def which(
    spec: str,
    gpus: tuple[str, ...],
    driver: str | None,
    python: str | None,
    platform: str | None,
    sources: tuple[str, ...],
    everything: bool,
    folder: str | None,
    data: str | None,
    as_json: bool,
) -> int:
    """Find the newest builds that run on your GPUs."""
    from archmatrix.inventory.machines import fleet_for, with_gpus
    from archmatrix.questions.which import ask

    advice = ask(spec, with_gpus(fleet_for(gpus, driver, platform)), python, sources, folder, data)
    output.mention_detection(advice.fleet)
    if as_json:
        show_json(advice.as_json(everything=everything))
        for line in filter(None, [advice.unknown_name(), advice.passed_over(), *advice.coverage()]):
            mention(line)
    else:
        _show_advice(advice, everything)
    return 0 if advice.usable else output.EXIT_NO


def _show_advice(advice: "Advice", everything: bool) -> None:
    show(_heading(advice))
    folded = _folded(advice.candidates)
    usable = [group for group in folded if group[0].is_usable]
    if not usable:
        what = f"{advice.wish.spec.name}{advice.wish.spec.specifier}"
        none_fits = advice.unknown_name() or f"No build of {what} that fits has been scanned."
        show()
        show(f"No scanned build of {what} runs." if folded else none_fits, bold=True)
    for number, group in enumerate(folded if everything else usable[:_SHOWN], 1):
        _show_candidate(advice, number, group)
    show()
    if len(usable) > _SHOWN and not everything:
        older = count(len(usable) - _SHOWN, "older build runs", "older builds run")
        show(f"{older} too; --all shows every verdict.")
    if passed_over := advice.passed_over():
        show(f"{passed_over}.")
    show("Scanned so far:")
    for line in advice.coverage():
        show(f"  {line}")


def _heading(advice: "Advice") -> str:
    from archmatrix.model.pythons import python_title

    machines = [
        listed(gpu.label for gpu in machine.distinct_gpus)
        + (f", driver {machine.driver.version}" if machine.driver else "")
        for machine in advice.fleet
    ]
    python = f", Python {python_title(advice.wish.python)}" if advice.wish.python else ""
    return f"For {'; '.join(machines)}{python}, on {advice.wish.platform}:"


def _folded(candidates: "list[Candidate]") -> "list[list[Candidate]]":
    """The Python builds of a release that get the same answer."""
    groups: dict[tuple[object, ...], list[Candidate]] = {}
    for each in candidates:
        alike = each.row.family, each.evidence, each.assessment.answer, each.is_usable
        groups.setdefault(alike, []).append(each)
    return list(groups.values())


def _through(assessment: "Assessment") -> str:
    """With several cards, it says which target serves which."""
    served = {card.name: verdict.via for card, verdict in assessment.verdicts.items()}
    if len(served) == 1:
        return f" through {listed(served.values())}"
    return f" through {listed(f'{via} on {card}' for card, via in served.items())}"


def _show_candidate(advice: "Advice", number: int, group: "list[Candidate]") -> None:
    from archmatrix.model.pythons import python_order, python_title

    first = group[0]
    pythons = sorted({each.row.build.python for each in group} - {""}, key=python_order)
    remarks = ""
    if first.is_usable:
        remarks += _through(first.assessment)
    if pythons and not advice.wish.python:
        remarks += f", for Python {', '.join(map(python_title, pythons))}"
    if first.evidence != "scanned":
        remarks += f" [{first.evidence}]"
    show()
    show_verdict(f"{number}. {first.title}: ", first.assessment.answer, remarks)
    if first.is_usable:
        show(f"   {advice.install(first)}", bold=True)
    show_findings(advice.findings(first), "   ")
