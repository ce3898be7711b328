"""Prints what `check` found in a project: for a terminal, or in Markdown for a CI job."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from archmatrix.cli.output import show, show_grid, show_notes

if TYPE_CHECKING:
    from archmatrix.questions.projects.verdicts import EnvironmentCheck

_FOR_CPUS = "It is for machines without a GPU, and is not counted."
_MARKS = {
    "native": "✅",
    "jit": "✅",
    "no": "❌",
    "fails": "❌",
    "old-driver": "❌",
    "unknown": "❓",
}


def show_environments(checks: "Sequence[EnvironmentCheck]") -> None:
    from archmatrix.questions.grids import column_of
    from archmatrix.questions.projects.failures import explain
    from archmatrix.questions.projects.report import grid_of, remarks_on, title_of

    for number, check in enumerate(checks):
        if number:
            show()
        show(title_of(check, is_one_of_several=len(checks) > 1), bold=True)
        if check.is_advisory:
            show(f"  {_FOR_CPUS}")
            continue
        show()
        show_grid(list(map(column_of, check.verdicts)), grid_of(check))
        if remarks := list(remarks_on(check)):
            show()
            show_notes(remarks, "  ")
        for failure in explain(check):
            show()
            show(f"  {failure.headline}", bold=True)
            show_notes(failure.causes, "    ")
            for mend in failure.mends:
                show(f"    {mend}")


def show_markdown(checks: "Sequence[EnvironmentCheck]") -> None:
    from archmatrix.questions.grids import column_of
    from archmatrix.questions.projects.failures import explain
    from archmatrix.questions.projects.report import grid_of, remarks_on, title_of
    from archmatrix.reports.markdown import escape

    for check in checks:
        show(f"### {escape(title_of(check, is_one_of_several=len(checks) > 1))}")
        show()
        if check.is_advisory:
            show(_FOR_CPUS)
            show()
            continue
        headings = [" ".join(column_of(card)).strip() for card in check.verdicts]
        show_markdown_table(["package", *headings], grid_of(check))
        for remark in remarks_on(check):
            show(f"- {escape(remark)}")
        for failure in explain(check):
            show(f"- **{escape(failure.headline)}**")
            for line in *failure.causes, *failure.mends:
                show(f"  - {escape(line)}")
        show()


def show_markdown_table(headings: list[str], rows: list[list[str]]) -> None:
    from archmatrix.reports.markdown import escape

    show(f"| {' | '.join(map(escape, headings))} |")
    show("|" + "---|" * len(headings))
    for name, *cells in rows:
        marked = (f"{_MARKS.get(cell, '')} {escape(cell)}".strip() for cell in cells)
        show(f"| {escape(name)} | {' | '.join(marked)} |")
    show()
