"""Printing for a terminal. Results go to standard output, and all else to standard error."""

import json
from collections.abc import Iterable, Sequence

import click

from archmatrix.common.text import escape_markdown, markdown_table, printable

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
    """Show a grid with two-line headings. Columns that do not fit go on in a further block."""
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


_MARKS = {
    **dict.fromkeys(("native", "jit", "gained", "better"), "✅"),
    **dict.fromkeys(("no", "fails", "old-driver", "lost"), "❌"),
    "worse": "⚠️",
    "unknown": "❓",
}


class TextStyle:
    """Lays out the parts of a report for a terminal."""

    def title(self, text: str) -> None:
        show(text, bold=True)

    def line(self, text: str) -> None:
        show(text)

    def grid(
        self,
        headings: Sequence[tuple[str, str]],
        rows: Sequence[Sequence[str]],
        what: str = "package",
    ) -> None:
        show_grid(headings, rows)

    def notes(self, notes: Iterable[str]) -> None:
        show_notes(notes, "  ")

    def item(
        self, title: str, notes: Iterable[str], lines: Iterable[str] = (), *, bold: bool = False
    ) -> None:
        show(f"  {title}", bold=bold)
        show_notes(notes, "    ")
        for line in lines:
            show(f"    {line}")

    def figures(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        for name, *figures in headings, *rows:
            show(f"  {name:<16}{''.join(figure.rjust(10) for figure in figures)}")

    def table(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        for line in aligned([headings, *rows]):
            show(f"  {line}")

    def changes(self, changes: Iterable[tuple[str, str, str, list[str]]]) -> None:
        """Show each change, with its cards, what changes, and the reasons."""
        for change, cards, what, reasons in changes:
            show_verdict("  ", change, f"{' ' * (8 - len(change))}{cards}: {what}")
            show_notes(reasons, " " * 10)


class MarkdownStyle(TextStyle):
    """Lays out the same parts in Markdown, for the summary of a CI job."""

    def title(self, text: str) -> None:
        show(f"### {escape_markdown(text)}")

    def line(self, text: str) -> None:
        show(escape_markdown(text))

    def grid(
        self,
        headings: Sequence[tuple[str, str]],
        rows: Sequence[Sequence[str]],
        what: str = "package",
    ) -> None:
        self.figures([what, *(" ".join(lines).strip() for lines in headings)], rows)

    def notes(self, notes: Iterable[str]) -> None:
        show_notes(map(escape_markdown, notes), "")

    def item(
        self, title: str, notes: Iterable[str], lines: Iterable[str] = (), *, bold: bool = False
    ) -> None:
        show(f"- **{escape_markdown(title)}**")
        show_notes(map(escape_markdown, [*notes, *lines]), "  ")

    def figures(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        def marked(cell: str) -> str:
            return f"{_MARKS.get(cell, '')} {escape_markdown(cell)}".strip()

        escaped = ([escape_markdown(name), *map(marked, cells)] for name, *cells in rows)
        for line in markdown_table([escape_markdown(heading) for heading in headings], escaped):
            show(line)

    def table(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self.figures(headings, rows)

    def changes(self, changes: Iterable[tuple[str, str, str, list[str]]]) -> None:
        rows = [
            [f"{_MARKS.get(change, '')} {change}".strip(), cards, ". ".join([what, *reasons])]
            for change, cards, what, reasons in changes
        ]
        self.figures(["change", "cards", "verdict"], rows)


def style_of(*, markdown: bool) -> TextStyle:
    return MarkdownStyle() if markdown else TextStyle()
