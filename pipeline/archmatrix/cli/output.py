"""What the commands share: exit codes, common options and ways to print."""

import json
from collections.abc import Iterable, Sequence

import click

from archmatrix.model.text import printable

EXIT_NO, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130
_COLOURS = {
    "native": "green",
    "jit": "blue",
    "old-driver": "yellow",
    "unknown": "yellow",
    "no": "red",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
gpu_option = click.option(
    "--gpu", "gpus", multiple=True, metavar="GPU", help="A name, 8.6, sm_86 or gfx90a. Repeatable."
)
driver_option = click.option(
    "--driver", metavar="VERSION", help="The NVIDIA driver, such as 580 or 570.124.06."
)
data_dir_option = click.option(
    "--dir",
    "folder",
    metavar="DIR",
    help="The folder that holds data/. Default: this one if it does, else the bundled data.",
)
work_dir_option = click.option(
    "--dir", "folder", default=".", metavar="DIR", help="The folder that holds data/ and reports/."
)


def show(line: str = "", *, bold: bool = False) -> None:
    click.secho(printable(line), bold=bold or None)


def show_json(value: object) -> None:
    is_long = isinstance(value, list) and len(value) > 200  # indenting is ten times slower
    click.echo(json.dumps(value, indent=None if is_long else 2))


def show_verdict(before: str, answer: str, after: str = "") -> None:
    click.echo(
        printable(before) + click.style(answer, fg=_COLOURS[answer], bold=True) + printable(after)
    )


def show_notes(notes: Iterable[str], indent: str) -> None:
    for note in notes:
        show(f"{indent}- {note}")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def mention(message: str) -> None:
    click.echo(printable(message), err=True)


def complain(message: str) -> None:
    click.echo("error: " + "\n".join(map(printable, message.split("\n"))), err=True)
