"""What the commands share: options, exit codes, and going through their inputs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import click

from archmatrix.common.errors import ArchmatrixError
from archmatrix.model.machines import Machine
from archmatrix.output.terminal import complain, mention

Command = TypeVar("Command", bound=Callable[..., Any])


def single_option(
    name: str, way_out: str = "give it once", **settings: Any
) -> Callable[[Command], Command]:
    """An option that describes the machine or the build. Click would silently keep the last."""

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
work_dir = click.option(
    "--dir", "folder", default=".", metavar="DIR", help="The folder that holds data/ and reports/."
)


EXIT_NO, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130

Typed = TypeVar("Typed")


Answered = TypeVar("Answered")


def answer_each(
    inputs: Iterable[Typed], answer: Callable[[Typed], Sequence[Answered]]
) -> tuple[list[Answered], bool]:
    """The answers, and whether all inputs were read. One that is not does not hide the others."""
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
