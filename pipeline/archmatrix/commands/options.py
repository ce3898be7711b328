"""What the commands share: options, exit codes, and going through their inputs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import click

from archmatrix.common.errors import ArchmatrixError
from archmatrix.common.text import complain, mention
from archmatrix.model.machines import Machine

Command = TypeVar("Command", bound=Callable[..., Any])


def single_option(
    name: str, way_out: str = "give it once", **settings: Any
) -> Callable[[Command], Command]:
    """Make an option that may be given only once. Click would silently keep the last."""

    def only_value(
        context: click.Context, option: click.Parameter, values: tuple[str, ...]
    ) -> str | None:
        if len(set(values)) > 1:
            raise click.UsageError(f"{name} is given more than once; {way_out}")
        return values[0] if values else None

    return click.option(name, multiple=True, callback=only_value, **settings)


json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
gpu = click.option(
    "--gpu",
    "gpus",
    multiple=True,
    metavar="GPU[@DRIVER]",
    help="A name, 8.6, sm_86 or gfx90a. Repeatable.",
)
driver = single_option(
    "--driver",
    "give each GPU its own with GPU@DRIVER, as in --gpu V100@535 --gpu H100@570",
    metavar="VERSION",
    help="The NVIDIA driver, such as 580 or 570.124.06.",
)
fleet = single_option(
    "--fleet", metavar="FILE", help="Machines, as TOML or as the CSV that nvidia-smi prints."
)
engine = click.option(
    "--engine",
    type=click.Choice(["native", "cuobjdump"], case_sensitive=False),
    default="native",
    help="What reads the GPU code.",
)
data_dir = click.option(
    "--dir",
    "folder",
    metavar="DIR",
    help="The folder that holds data/. Default: this one if it does, else the bundled data.",
)

env = click.option(
    "--env",
    metavar="PYTHON|PREFIX",
    help="An interpreter, venv or conda prefix. Default: the active one.",
)
work_dir = click.option(
    "--dir", "folder", default=".", metavar="DIR", help="The folder that holds data/ and reports/."
)
platform = single_option(
    "--platform", metavar="SUBDIR", help="The machine's, such as win-64 or linux-aarch64."
)
markdown = click.option("--markdown", is_flag=True, help="Print Markdown, for a CI job's summary.")


def for_projects(command: Command) -> Command:
    """Add --python, and an option for each further field of `ProjectOptions`."""

    every = [
        single_option("--python", metavar="VERSION", help="The Python to check for."),
        repeatable("--extra", "extras", "NAME", "Install this extra."),
        repeatable("--group", "groups", "NAME", "Install this dependency group."),
        repeatable(
            "--environment",
            "environments",
            "NAME",
            "Only this environment; `default` has no extra.",
        ),
        click.option(
            "--offline", is_flag=True, help="Fetch nothing; go by what has been measured."
        ),
        click.option(
            "--mirror", default="", metavar="URL|PATH", help="Fetch from this mirror alone."
        ),
        single_option("--index-url", metavar="URL|PATH", help="The index for what is not locked."),
        repeatable("--extra-index-url", "extra_index_urls", "URL|PATH", "Another index."),
        repeatable("--find-links", "find_links", "URL|PATH", "A page or folder of wheels."),
        data_dir,
    ]
    for option in reversed(every):
        command = option(command)
    return command


EXIT_NO, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130

Typed = TypeVar("Typed")


Answered = TypeVar("Answered")


def answer_each(
    inputs: Iterable[Typed], answer: Callable[[Typed], Sequence[Answered]]
) -> tuple[list[Answered], bool]:
    """Answer each input, past any that cannot be read. Also tells whether all were read."""
    answers: list[Answered] = []
    all_read = True
    for each in inputs:
        try:
            answers += answer(each)
        except ArchmatrixError as error:
            complain(str(error))
            all_read = False
    return answers, all_read


def mention_detection(machines: "Sequence[Machine]") -> None:
    for machine in machines:
        for note in machine.notes:
            mention(note)


def repeatable(name: str, plural: str, metavar: str, what: str) -> Callable[[Command], Command]:
    return click.option(name, plural, multiple=True, metavar=metavar, help=f"{what} Repeatable.")
