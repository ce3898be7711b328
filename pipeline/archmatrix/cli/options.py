"""The options that several commands have."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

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
