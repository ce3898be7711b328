"""matrix.svg: the newest lines of the main matrix, for a README."""

from archmatrix.model.rows import Summary
from archmatrix.model.versions import toolkit_title
from archmatrix.rendering.matrix import Line
from archmatrix.rendering.templating import fill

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
        (line.release, toolkit_title(line.build.toolkit), line.build.source, line.cells()): line
        for line in lines
        if matrix_of(line) == main
    }
    first = next(iter(distinct.values()), None)
    return fill(
        "matrix.svg",
        title=f"{first.product} on {first.build.platform}" if first else "Nothing has been scanned",
        generations=first.generations if first else (),
        rows=list(distinct)[:_MAX_LINES],
        complete=all(source.is_complete for source in summary.sources),
    )
