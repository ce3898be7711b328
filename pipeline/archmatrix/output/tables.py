"""The CSV files: their columns, their rows, and the Frictionless descriptor of them."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from operator import itemgetter
from typing import NamedTuple

from archmatrix.hardware.drivers import min_driver
from archmatrix.model.builds import Build
from archmatrix.model.code import Code
from archmatrix.model.rows import Row, Summary
from archmatrix.model.targets import parse_target
from archmatrix.model.verdicts import Verdict
from archmatrix.output.matrix import Line


class Table(NamedTuple):
    description: str
    columns: dict[str, str]


LIST_SEPARATOR = ", "
LIST_COLUMNS = ("architectures", "built_for", "partial", "declared")
NAME_LIST_COLUMNS = ("families", "without")
"""Lists too, but their items may hold spaces."""
VERSION_COLUMNS = ("version", "release", "min_driver")
TYPES = {"count": "integer", "published": "date"}
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")

_PACKAGE = "The file name without its extension."
_NAME = "The package's name."
_SOURCE = "The name of the channel or index."
_PLATFORM = "The platform as conda spells it, for wheels too: linux-64."
_VARIANT = "The index folder of a wheel, such as cu128."
_TOOLKIT = "The toolkit it was built with: cuda12.6 or rocm7.2. Empty if not known."
_RELEASE = "The version without a local part such as +cu126."
_EVIDENCE = "scanned, or imported from a bare list."
_WITHDRAWN = "removed or yanked, if the source has withdrawn it."

TABLES = {
    "table": Table(
        "One row per build that has GPU code. Lists are in natural order, joined by ', '.",
        {
            "package": _PACKAGE,
            "architectures": "Every target in the package's own libraries, with PTX written sm_NN.",
            "name": _NAME,
            "version": "The package's version, as its installer takes it.",
            "source": _SOURCE,
            "platform": _PLATFORM,
            "variant": _VARIANT,
            "python": (
                "py311; py313t if free-threaded; py39+ for the stable ABI; py3 or empty for any."
            ),
            "toolkit": _TOOLKIT,
            "built_for": "What the package's own code is compiled for. compute_NN is PTX.",
            "partial": "The rest of architectures: only vendored or special kernels have these.",
            "declared": "The list that the build itself embeds, if any.",
            "min_driver": "The oldest NVIDIA driver that runs its machine code on this platform.",
            "published": "The date, where the index has a reliable one.",
            "evidence": _EVIDENCE,
            "withdrawn": _WITHDRAWN,
            "sha256": "The archive's hash as the index claims it. May be empty.",
            "release": _RELEASE,
        },
    ),
    "targets": Table(
        "The GPU code in long form: one row per build, library and target.",
        {
            "build": (
                "The build's package in table.csv. With source, platform and variant it is unique."
            ),
            "library": "The library's path in the archive that holds the code.",
            "target": "sm_86, compute_90 or gfx90a.",
            "kind": "sass, ptx, gfx, or other for code that no driver loads, such as LTO-IR.",
            "count": "The number of entries, normally one per source file.",
            "role": "main, secondary, alternative, kernel-files, or bundled if a vendor's.",
            "source": _SOURCE,
            "platform": _PLATFORM,
            "variant": _VARIANT,
            "families": "The vendored kernels in this library with this target: FlashAttention.",
        },
    ),
    "support": Table(
        "The verdict of each release on each capability, given a driver that suits both.",
        {
            "release": _RELEASE,
            "toolkit": _TOOLKIT,
            "platform": _PLATFORM,
            "capability": "The GPU's architecture: sm_86 or gfx90a.",
            "generation": "The GPU generation that has this capability: Ampere.",
            "verdict": "native, jit, no or unknown.",
            "via": "The target that serves the capability.",
            "caveat": (
                "few-kernels on a no that has some code, or cudnn where its cuDNN lacks the card."
            ),
            "name": _NAME,
            "source": _SOURCE,
            "variant": _VARIANT,
            "python": "The Python builds that this holds for.",
            "withdrawn": _WITHDRAWN,
            "without": "The vendored kernels that it lacks on this capability, although it runs.",
        },
    ),
    "unscanned": Table(
        "The selected builds that have no row in table.csv.",
        {
            "package": _PACKAGE,
            "source": _SOURCE,
            "platform": _PLATFORM,
            "state": "pending, failed, missing-dependency, no-gpu-code or external.",
            "reason": "Why, in words.",
            "variant": _VARIANT,
        },
    ),
}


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
    families = defaultdict(set)
    for group in code.kernel_groups:
        for target in group.targets if group.family else ():
            families[group.library, target].add(group.family)
    return [
        {
            "library": library.path,
            "target": target,
            "kind": parse_target(target).kind,
            "count": str(count),
            "role": library.role,
            "families": LIST_SEPARATOR.join(sorted(families[library.path, target], key=str.lower)),
        }
        for library in code.libraries
        for target, count in library.entries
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
