"""matrix.svg: the history of the main package, one line for each minor release, for a README."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from archmatrix.common.templating import fill
from archmatrix.model.rows import SourceStatus
from archmatrix.model.versions import numbers
from archmatrix.reports.matrix import Line


def render(sources: Sequence[SourceStatus], lines: list[Line]) -> str:
    shown = _one_for_each_series(_main_matrix(lines))
    first = next(iter(shown), None)
    return fill(
        Path(__file__).with_name("templates") / "matrix.svg",
        title=f"{first.product} on {first.build.platform}" if first else "Nothing has been scanned",
        generations=first.generations if first else (),
        rows=[(e.release, e.toolkit.title, e.build.source, e.cells()) for e in shown],
        complete=all(each.is_complete for each in sources if not each.is_retired),
    )


def _main_matrix(lines: list[Line]) -> list[Line]:
    def matrix_of(line: Line) -> tuple[bool, bool, str, bool, str]:
        return (
            line.product != lines[0].product,
            line.vendor != "nvidia",
            line.product,
            line.build.platform != "linux-64",
            line.build.platform,
        )

    main = min(map(matrix_of, lines), default=None)
    return [line for line in lines if matrix_of(line) == main]


def _one_for_each_series(newest_first: list[Line]) -> list[Line]:
    """The build that a plain `pip install` gives, or else that of the source with most releases."""
    releases = {(line.build.source, numbers(line.build.release)[:2]) for line in newest_first}
    series_by_source = Counter(source for source, _ in releases)

    def preference(line: Line) -> tuple[bool, bool, int]:
        is_plain = line.build.installer == "pip" and not line.build.variant
        return bool(line.build.withdrawn), not is_plain, -series_by_source[line.build.source]

    best: dict[tuple[int, ...], Line] = {}
    for line in sorted(newest_first, key=preference):
        best.setdefault(numbers(line.build.release)[:2], line)
    return [best[series] for series in sorted(best, reverse=True)]
