"""The command `which`: which build should I install?"""

import re
from collections.abc import Sequence

import click

from archmatrix.advice.queries import worthwhile_split
from archmatrix.advice.ranking import Advice, Query
from archmatrix.commands import options
from archmatrix.commands.options import EXIT_NO, mention_detection
from archmatrix.common.errors import UsageError
from archmatrix.common.files import Where
from archmatrix.common.text import mention, suggestion
from archmatrix.hardware.machines import common_platform, machines_for, with_gpus
from archmatrix.model.machines import Fleet
from archmatrix.model.pythons import parse_python
from archmatrix.model.rows import Summary
from archmatrix.model.versions import local_part, parse_spec
from archmatrix.profiles.packages import main_framework, related_names
from archmatrix.store.catalogue import Catalogue
from archmatrix.store.lookup import stored_summary
from archmatrix.text import advice as words
from archmatrix.text.as_json import which_json
from archmatrix.text.settings import TAKES_CONDA, TOOLS
from archmatrix.text.terminal import show, show_json


def ask(
    spec: str,
    fleet: Fleet,
    python: str | None,
    sources: Sequence[str],
    folder: Where | None,
    data: Where | None,
    tool: str | None = None,
) -> Advice:
    """Answer `which` for the options as the user typed them."""
    fleet = [card for card in fleet if card.gpu.is_identified]  # the others have been named
    if not fleet:
        raise UsageError("the GPU of no node is identified")
    if tool and tool not in TOOLS:
        raise UsageError(f"there are no settings for {tool!r}; {suggestion(tool, TOOLS)}")
    if re.fullmatch(r"[0-9.]+(\+[\w.]+)?", spec):  # a version alone means that series of torch
        series = spec if local_part(spec) else spec.rstrip(".") + ".*"
        spec = f"{main_framework().name}=={series}"
    query = Query(
        parse_spec(spec),
        common_platform(fleet),
        parse_python(python) if python else "",
        tuple(name.lower() for name in sources),
        "pip" if tool and tool not in TAKES_CONDA else "",
    )
    summary = _summary(related_names([query.spec.name]), folder, data)
    known = [source.name for source in summary.sources]
    for name in query.sources:
        if name not in known:
            raise UsageError(f"there is no source {name!r}; {suggestion(name, known)}")
    return Advice(Catalogue(summary, query.spec.name), query, fleet)


def _summary(names: set[str], folder: Where | None, data: Where | None) -> Summary:
    if data is None:
        return stored_summary(folder, names)
    from archmatrix.reports.published import published_summary

    return published_summary(data, names)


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
@click.option("--why", is_flag=True, help="Show every finding, and the next best builds.")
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
    why: bool,
    everything: bool,
    tool: str | None,
    folder: str | None,
    data: str | None,
    as_json: bool,
) -> int:
    """Find the newest builds that run on your GPUs."""

    machines = machines_for(gpus, driver, platform, fleet)
    advice = ask(
        spec,
        fleet=with_gpus(machines),
        python=python,
        sources=sources,
        folder=folder,
        data=data,
        tool=tool,
    )
    mention_detection(machines)
    remark = mention if as_json or tool else show
    is_brief = not (why or everything or as_json)
    for line in words.what_to_change(advice):
        remark(line)
    if as_json:
        show_json(which_json(advice, everything=everything, tool=tool, may_split=bool(fleet)))
    elif tool:
        words.show_settings(advice, tool)
    else:
        if advice.best and is_brief:
            words.show_best(advice)
        elif advice.best or everything:
            words.show_advice(advice, everything=everything)
        if parts := worthwhile_split(advice):
            words.show_split(parts, has_one_for_all=bool(advice.best), is_brief=is_brief)
            return 0 if advice.best else EXIT_NO
    for line in words.closing_remarks(advice, is_brief=is_brief):
        remark(line)
    if advice.best and is_brief and not tool:
        show("--why shows the details, and the next best builds.")
    return 0 if advice.best else EXIT_NO


COMMANDS = [which]
