"""The page's support matrix, with the words by which its filter finds each line."""

from collections.abc import Iterator
from itertools import accumulate

from archmatrix.model.pythons import RELEASED_PYTHONS, python_fits, python_range, python_title
from archmatrix.packages.profiles import profile_of
from archmatrix.reports.matrix import Line
from archmatrix.reports.pools import ValueTable


def matrix_data(lines: list[Line]) -> dict[str, object]:
    columns, cells, word_lists = ValueTable(), ValueTable(), ValueTable()
    rows = [
        {
            "package": profile_of(line.build.name).name,
            "platform": line.distribution.metadata.platform,
            "source": line.build.source,
            "release": line.release,
            "toolkit": line.toolkit.title,
            "python": python_range(line.pythons),
            "driver": line.min_driver,
            "withdrawn": bool(line.build.withdrawn),
            "columns": columns(tuple((g.name, g.cards, g.archs) for g in line.generations)),
            "cells": cells(line.cells()),
            "words": word_lists(tuple(dict.fromkeys(_words(line)))),
        }
        for line in lines
    ]
    return {
        "lines": rows,
        "columns": columns.values,
        "cells": cells.values,
        "words": word_lists.values,
    }


def _words(line: Line) -> Iterator[str]:
    """In lower case and without spaces. Its release is matched apart."""
    yield from profile_of(line.build.name).names
    yield line.build.source
    if toolkit := line.toolkit:
        for version in accumulate(toolkit.version.split("."), "{}.{}".format):
            yield toolkit.family + version
            yield ("cu" if toolkit.is_cuda else toolkit.family) + version.replace(".", "")
        yield from (toolkit.family, toolkit.version)
    for python in RELEASED_PYTHONS:
        if any(python_fits((), label, "", python) for label in line.pythons):
            yield f"python{python_title(python)}"
    for generation in line.generations:
        if served := line.supports(generation):
            yield generation.name.lower().replace(" ", "")
            yield from served
