"""matrix.svg, for a README: on which generations the releases of the main package run."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from archmatrix.common.templating import fill
from archmatrix.model.verdicts import BEST_TO_WORST
from archmatrix.reports.matrix import Line, Mark, marks_of, matrix_order

_MOST_ROWS = 8


class _Cell(NamedTuple):
    mark: Mark
    """The best, where the capabilities of a generation differ."""
    is_declared: bool


def render(title: str, lines: Sequence[Line]) -> str:
    """Draw the first matrix, with the best build of each release. Like releases share a row."""
    offered = [each for each in lines if each.evidence != "imported" and not each.build.withdrawn]
    main = min(map(matrix_order, offered), default=None)
    shown = [line for line in offered if matrix_order(line) == main]
    by_series = defaultdict(list)
    for line in shown:
        by_series[".".join(line.build.release.split(".")[:2])].append(line)
    rows = []
    for cells, alike in groupby(by_series, key=lambda series: _cells(by_series[series])):
        newest, *older = alike
        rows.append((f"{older[-1]} to {newest}" if older else newest, cells))
    return fill(
        Path(__file__).with_name("templates") / "matrix.svg",
        title=f"{title} on {shown[0].build.platform}" if shown else "Nothing has been scanned",
        generations=shown[0].generations if shown else (),
        rows=rows[:_MOST_ROWS],
        has_more=len(rows) > _MOST_ROWS,
    )


def _cells(lines: list[Line]) -> list[_Cell]:
    def preference(line: Line, arch: str) -> tuple[int, bool]:
        return BEST_TO_WORST.index(line.support[arch].outcome), line.evidence == "declared"

    cells = []
    for generation in lines[0].generations:
        best = {arch: min(lines, key=lambda e: preference(e, arch)) for arch in generation.archs}
        mark = marks_of(generation, {a: line.support[a].outcome for a, line in best.items()})[0]
        running = (line for arch, line in best.items() if line.support[arch].runs)
        cells.append(_Cell(mark, any(line.evidence == "declared" for line in running)))
    return cells
