"""The reports as pandas frames, with lists as lists and versions in their order."""

import os
from pathlib import Path

import pandas

from archmatrix.common.errors import UsageError
from archmatrix.common.files import Where
from archmatrix.common.text import suggestion
from archmatrix.model.pythons import python_order
from archmatrix.model.versions import numbers, version_order
from archmatrix.reports.published import read_table, split_list
from archmatrix.reports.tables import (
    INTEGER_COLUMNS,
    LIST_COLUMNS,
    NAME_LIST_COLUMNS,
    TABLES,
    VERSION_COLUMNS,
)
from archmatrix.store.lookup import stored_summary
from archmatrix.store.summary import in_memory

_ORDERS = {
    **dict.fromkeys(VERSION_COLUMNS, lambda value: (version_order(value), value)),
    "toolkit": lambda value: (value[:4], numbers(value), value),
    "python": python_order,
}


def load(where: Where | None, table: str) -> pandas.DataFrame:
    name = table.lower().removesuffix(".csv")
    if name not in TABLES:
        raise UsageError(f"there is no table {table!r}; {suggestion(name, TABLES)}")
    required = list(TABLES[name].columns)[:2]
    if where is None and not Path("reports", f"{name}.csv").exists():
        frame = _bundled(name, required)
    else:
        frame = read_table(where or os.curdir, name, required)

    for column in frame.columns:
        values = list(frame[column])
        if column in LIST_COLUMNS or (name, column) == ("support", "python"):
            frame[column] = pandas.Series(map(split_list, values), dtype=object)
        elif column in NAME_LIST_COLUMNS:
            lists = ([name.strip() for name in cell.split(",") if name.strip()] for cell in values)
            frame[column] = pandas.Series(lists, dtype=object)
        elif column in _ORDERS:
            categories = sorted(filter(None, dict.fromkeys(values)), key=_ORDERS[column])
            frame[column] = pandas.Categorical(
                [v or None for v in values], categories, ordered=True
            )
        elif column == "runs":
            known = {"true": True, "false": False}
            frame[column] = pandas.array([known.get(v.lower()) for v in values], dtype="boolean")
        elif column == "count":
            frame[column] = frame[column].astype(int)
        elif column in INTEGER_COLUMNS:
            frame[column] = pandas.array([int(v) if v else None for v in values], dtype="Int64")
        elif column == "published":
            frame[column] = pandas.to_datetime(frame[column], format="ISO8601")
    return frame


def _bundled(name: str, required: list[str]) -> pandas.DataFrame:
    """Make the table on the spot, as the package bundles data/ but not reports/."""
    import tempfile

    from archmatrix.reports import tables
    from archmatrix.reports.views import csv_lines

    with tempfile.TemporaryDirectory() as folder:
        for path, text in tables.render(csv_lines(in_memory(stored_summary(None)))):
            Path(folder, path).write_text(text, "utf-8")
        return read_table(folder, name, required)
