"""The command `which`."""

import click

from archmatrix.cli import options
from archmatrix.cli.shared import EXIT_NO, mention_detection
from archmatrix.output.terminal import mention, show, show_json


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
    from archmatrix.advice.queries import worthwhile_split
    from archmatrix.inventory.machines import machines_for, with_gpus
    from archmatrix.output import advice as words
    from archmatrix.output.as_json import which_json
    from archmatrix.questions.which import ask

    machines = machines_for(gpus, driver, platform, fleet)
    advice = ask(spec, with_gpus(machines), python, sources, folder, data, tool)
    mention_detection(machines)
    remark = mention if as_json or tool else show
    for line in words.what_to_change(advice):
        remark(line)
    if as_json:
        show_json(which_json(advice, everything=everything, tool=tool, may_split=bool(fleet)))
    elif tool:
        words.show_settings(advice, tool)
    else:
        if advice.best or everything:
            words.show_advice(advice, everything=everything)
        if parts := worthwhile_split(advice):
            words.show_split(parts, has_one_for_all=bool(advice.best))
            return 0 if advice.best else EXIT_NO
    for line in words.closing_remarks(advice):
        remark(line)
    return 0 if advice.best else EXIT_NO
