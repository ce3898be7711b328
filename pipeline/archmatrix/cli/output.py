"""What the commands share: exit codes, and ways to print."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

import click

from archmatrix.common.errors import ArchmatrixError
from archmatrix.common.text import printable

if TYPE_CHECKING:
    from archmatrix.model.machines import Fleet
    from archmatrix.model.verdicts import Finding

EXIT_NO, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130
_COLOURS = {
    "native": "green",
    "jit": "blue",
    "old-driver": "yellow",
    "unknown": "yellow",
    "no": "red",
    "fails": "red",
}

Input = TypeVar("Input")
Answer = TypeVar("Answer")


def show(line: str = "", *, bold: bool = False) -> None:
    click.secho(printable(line), bold=bold or None)


def show_json(value: object) -> None:
    is_long = isinstance(value, list) and len(value) > 200  # indenting is ten times slower
    click.echo(json.dumps(value, indent=None if is_long else 2))


def show_verdict(before: str, answer: str, after: str = "") -> None:
    click.echo(
        printable(before) + click.style(answer, fg=_COLOURS[answer], bold=True) + printable(after)
    )


def show_grid(headings: Sequence[tuple[str, str]], rows: Sequence[Sequence[str]]) -> None:
    """Packages against machines. Each heading has two lines."""
    top = [["", *line] for line in zip(*headings, strict=True) if any(line)]
    table = [[printable(cell) for cell in row] for row in (*top, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        padded = zip(row, map(str.ljust, row, [*widths[:-1], 0]), strict=True)
        coloured = (click.style(text, fg=_COLOURS.get(cell)) for cell, text in padded)
        click.echo("  " + "  ".join(coloured))


def show_notes(notes: Iterable[str], indent: str) -> None:
    for note in notes:
        show(f"{indent}- {note}")


def show_findings(findings: "Iterable[Finding]", indent: str) -> None:
    show_notes((finding.message for finding in findings), indent)


def mention_detection(fleet: "Fleet") -> None:
    for machine in fleet:
        for note in machine.notes:
            mention(note)


def answer_each(
    inputs: Iterable[Input], answer: Callable[[Input], Sequence[Answer]]
) -> tuple[list[Answer], bool]:
    """The answers, and whether all inputs were read. One that is not does not hide the others."""
    answers: list[Answer] = []
    all_read = True
    for each in inputs:
        try:
            answers += answer(each)
        except ArchmatrixError as error:
            complain(str(error))
            all_read = False
    return answers, all_read


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def mention(message: str) -> None:
    click.echo(printable(message), err=True)


def complain(message: str) -> None:
    click.echo("error: " + "\n".join(map(printable, message.split("\n"))), err=True)
