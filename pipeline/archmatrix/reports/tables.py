"""The CSV files, and the Frictionless descriptor of them."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from operator import itemgetter

from archmatrix.model.builds import Build
from archmatrix.model.code import Code
from archmatrix.model.rows import Row, Summary
from archmatrix.model.targets import parse_target
from archmatrix.model.verdicts import Verdict
from archmatrix.reports.columns import (
    FORMULA_STARTS,
    LIST_SEPARATOR,
    TABLES,
    TYPES,
    VERSION_COLUMNS,
)
from archmatrix.reports.matrix import Line
from archmatrix.rules.drivers import min_driver

Cells = dict[str, str]

_MAX_TARGETS_BYTES = 50_000_000  # GitHub refuses a file of 100 MB


def render(summary: Summary, lines: list[Line]) -> dict[str, str]:
    table = summary.table
    unscanned = [row for row in summary.rows if not row.in_table and row.state != "cpu-only"]
    targets = _csv("targets", _target_cells(table, bundled=True))
    if len(targets) > _MAX_TARGETS_BYTES:
        targets = _csv("targets", _target_cells(table, bundled=False))
    return {
        "table.csv": _csv("table", map(_table_cells, table)),
        "targets.csv": targets,
        "support.csv": _csv("support", _support_cells(lines)),
        "unscanned.csv": _csv(
            "unscanned",
            ({**_identity(r.build), "state": r.state, "reason": r.reason} for r in unscanned),
        ),
        "datapackage.json": json.dumps(_descriptor(), indent=1) + "\n",
    }


def _identity(build: Build) -> Cells:
    names = (
        "package",
        "name",
        "version",
        "release",
        "source",
        "platform",
        "variant",
        "withdrawn",
    )
    return {name: getattr(build, name) for name in names}


def _table_cells(row: Row) -> Cells:
    build, join = row.build, LIST_SEPARATOR.join
    return _identity(build) | {
        "toolkit": row.toolkit.exact_name,
        "architectures": join(row.code.architectures),
        "python": build.python,
        "built_for": join(row.code.built_for),
        "partial": join(row.code.partial),
        "declared": join(row.code.arch_flags),
        "min_driver": min_driver(row.toolkit, build.platform),
        "published": build.published,
        "evidence": row.state,
        "sha256": build.sha256,
    }


def _target_cells(rows: list[Row], *, bundled: bool) -> Iterator[Cells]:
    for row in rows:
        build = row.build
        shared = {
            "build": build.package,
            "source": build.source,
            "platform": build.platform,
            "variant": build.variant,
        }
        for cells in _library_cells(row.code):
            if bundled or cells["role"] != "bundled":
                yield shared | cells


@lru_cache(maxsize=256)  # the builds that share their code are near each other
def _library_cells(code: Code) -> list[Cells]:
    guests = defaultdict(set)
    for share in code.kernel_groups:
        for target in share.targets if share.family else ():
            guests[share.library, target].add(share.family)
    return [
        {
            "library": part.path,
            "target": target,
            "kind": parse_target(target).kind,
            "count": str(count),
            "role": part.role,
            "families": LIST_SEPARATOR.join(sorted(guests[part.path, target], key=str.lower)),
        }
        for part in code.libraries
        for target, count in part.entries
    ]


def _support_cells(lines: list[Line]) -> Iterator[Cells]:
    for line in lines:
        shared = _identity(line.build) | {
            "toolkit": line.toolkit.exact_name,
            "python": LIST_SEPARATOR.join(line.pythons),
        }
        for generation in line.generations:
            for arch in generation.archs:
                verdict = line.verdict(arch)
                yield shared | {
                    "capability": arch,
                    "generation": generation.name,
                    "verdict": verdict.answer,
                    "via": verdict.via,
                    "caveat": _caveat(verdict),
                    "without": LIST_SEPARATOR.join(verdict.without),
                }


def _caveat(verdict: Verdict) -> str:
    if verdict.has("few-kernels"):
        return "few-kernels"
    return "cudnn" if verdict.is_blocked else ""


def _csv(name: str, rows: Iterable[Cells]) -> str:
    columns = list(TABLES[name].columns)
    if versions := [column for column in columns if column in VERSION_COLUMNS]:
        rows = list(rows)
        for column in versions:
            _keep_as_text(rows, column)
    data = io.BytesIO()  # a StringIO takes four bytes for each character
    text = io.TextIOWrapper(data, "utf-8", newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    in_order = itemgetter(*columns)
    writer.writerows(map(_never_a_formula, in_order(row)) for row in rows)
    text.flush()
    return data.getvalue().decode()


@cache  # millions of cells have a few thousand values
def _never_a_formula(cell: str) -> str:
    return "'" + cell if cell.startswith(FORMULA_STARTS) else cell


def _keep_as_text(rows: list[Cells], column: str) -> None:
    """pandas reads a column of nothing but numbers as floats, where 1.10 would become 1.1."""
    values = {row[column] for row in rows} - {""}
    if all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", value) for value in values):
        for row in rows:
            if re.fullmatch(r"[0-9]+\.[0-9]+0", row[column]):
                row[column] += ".0"


def _descriptor() -> dict[str, object]:
    resources = [
        {
            "name": name,
            "type": "table",
            "path": f"{name}.csv",
            "format": "csv",
            "mediatype": "text/csv",
            "encoding": "utf-8",
            "description": table.description,
            "dialect": {"csv": {"delimiter": ","}},
            "schema": {
                "fields": [
                    {"name": column, "type": TYPES.get(column, "string"), "description": meaning}
                    for column, meaning in table.columns.items()
                ]
            },
        }
        for name, table in TABLES.items()
    ]
    return {
        "name": "archmatrix",
        "title": "GPU architectures compiled into published packages",
        "licenses": [{"name": "MIT"}],
        "resources": resources,
    }
