"""Printing for a terminal. Results go to standard output, and all else to standard error."""

import json
from collections.abc import Iterable, Sequence

import click

from archmatrix.common.text import printable

_WIDTH = 100
_COLOURS = {
    "native": "green",
    "jit": "blue",
    "old-driver": "yellow",
    "unknown": "yellow",
    "no": "red",
    "fails": "red",
    "lost": "red",
    "worse": "yellow",
    "gained": "green",
    "better": "green",
}


def show(line: str = "", *, bold: bool = False) -> None:
    click.secho(printable(line), bold=bold or None)


def show_json(value: object) -> None:
    is_long = isinstance(value, list) and len(value) > 200  # indenting is ten times slower
    click.echo(json.dumps(value, indent=None if is_long else 2))


def show_verdict(before: str, answer: str, after: str = "") -> None:
    click.echo(
        printable(before)
        + click.style(answer, fg=_COLOURS.get(answer), bold=True)
        + printable(after)
    )


def show_grid(headings: Sequence[tuple[str, str]], rows: Sequence[Sequence[str]]) -> None:
    """Each heading has two lines. Columns that do not fit the width go on in a further block."""
    top = [["", *line] for line in zip(*headings, strict=True) if any(line)]
    table = [[printable(cell) for cell in row] for row in (*top, *rows)]
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    blocks = [[0, 1]]
    for column in range(2, len(widths)):
        if sum(widths[each] for each in (*blocks[-1], column)) > _WIDTH:
            blocks.append([0])
        blocks[-1].append(column)
    for block in blocks:
        if block is not blocks[0]:
            click.echo()
        for row in table:
            padded = [row[at].ljust(widths[at] if at != block[-1] else 0) for at in block]
            coloured = (click.style(text, fg=_COLOURS.get(text.strip())) for text in padded)
            click.echo("  " + "".join(coloured))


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
