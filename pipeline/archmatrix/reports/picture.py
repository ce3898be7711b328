"""matrix.svg: the newest lines of the main matrix, for a README."""

from archmatrix.common.templating import fill
from archmatrix.model.rows import Summary
from archmatrix.reports.matrix import Line
from archmatrix.reports.page import TEMPLATES

_MAX_LINES = 14


def render(summary: Summary, lines: list[Line]) -> str:
    def matrix_of(line: Line) -> tuple[bool, bool, str, bool, str]:
        return (
            line.product != lines[0].product,
            line.vendor != "nvidia",
            line.product,
            line.build.platform != "linux-64",
            line.build.platform,
        )

    main = min(map(matrix_of, lines), default=None)
    distinct = {
        (line.release, line.toolkit.title, line.build.source, line.cells()): line
        for line in lines
        if matrix_of(line) == main
    }
    first = next(iter(distinct.values()), None)
    return fill(
        TEMPLATES / "matrix.svg",
        title=f"{first.product} on {first.build.platform}" if first else "Nothing has been scanned",
        generations=first.generations if first else (),
        rows=list(distinct)[:_MAX_LINES],
        complete=all(each.is_complete for each in summary.sources if not each.is_retired),
    )
