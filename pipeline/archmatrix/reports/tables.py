"""The CSV files: their columns, their rows, and the Frictionless descriptor of them."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict
from packaging.version import Version

from archmatrix.common import limits
from archmatrix.common.files import in_parts
from archmatrix.common.text import without_formula
from archmatrix.hardware.drivers import min_driver
from archmatrix.model.builds import Build
from archmatrix.model.code import Code
from archmatrix.model.rows import Row, table_order
from archmatrix.model.targets import parse_target
from archmatrix.model.versions import version_order
from archmatrix.profiles.packages import project_of
from archmatrix.reports.ecosystem import Readiness
from archmatrix.reports.matrix import Line
from archmatrix.reports.releases import ReleaseChange, release_changes
from archmatrix.reports.support import SupportTable


class Table(NamedTuple):
    description: str
    columns: dict[str, str]


LIST_SEPARATOR = ", "
LIST_COLUMNS = ("architectures", "built_for", "partial", "declared")
NAME_LIST_COLUMNS = ("families", "without")
"""Lists too, but their items may hold spaces."""
VERSION_COLUMNS = ("version", "release", "min_driver", "previous", "last_release")
INTEGER_COLUMNS = ("count", "empty", "bytes", "size", "release_order")
TYPES = dict.fromkeys(INTEGER_COLUMNS, "integer") | {"published": "date", "runs": "boolean"}

_PACKAGE = "The file name without its extension."
_NAME = "The package's name."
_SOURCE = "The name of the channel or index."
_PLATFORM = "The platform as conda spells it, for wheels too: linux-64."
_VARIANT = "The index folder of a wheel, such as cu128."
_TOOLKIT = "The toolkit it was built with: cuda12.6 or rocm7.2. Empty if not known."
_RELEASE = "The version without a local part such as +cu126."
_EVIDENCE = "scanned, or imported from a bare list."
_PROJECT = "The name that people use, across sources and split packages."
_RELEASE_ORDER = "An integer that sorts the releases of one project, oldest first."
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
            "size": "The archive's size in bytes.",
            "release_order": _RELEASE_ORDER,
            "project": _PROJECT,
            "code_in": "The builds whose archives hold the code, where those are others.",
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
            "bytes": "What these entries take in the library, as stored.",
            "empty": "How many of the entries hold no function.",
            "project": _PROJECT,
        },
    ),
    "support": Table(
        "How each release does on each capability, with the packages that it pins.",
        {
            "release": _RELEASE,
            "toolkit": _TOOLKIT,
            "platform": _PLATFORM,
            "capability": "The GPU's architecture: sm_86 or gfx90a.",
            "generation": "The GPU generation that has this capability: Ampere.",
            "verdict": "native, jit, no or unknown. A build that is sure to fail is no.",
            "via": "The target that serves the capability.",
            "caveat": ("On a no that has some code: few-kernels, cudnn or dependency."),
            "name": _NAME,
            "source": _SOURCE,
            "variant": _VARIANT,
            "python": "The Python builds that this holds for.",
            "withdrawn": _WITHDRAWN,
            "without": "The vendored kernels that it lacks on this capability, although it runs.",
            "runs": "true or false. Empty where that is unknown.",
            "min_driver": "The oldest NVIDIA driver with which it runs on this capability.",
            "evidence": "scanned, imported from a bare list, or declared by its publisher.",
            "project": _PROJECT,
            "release_order": _RELEASE_ORDER,
        },
    ),
    "changes": Table(
        "The capabilities on which a release differs from the scanned release before it.",
        {
            "name": _NAME,
            "source": _SOURCE,
            "platform": _PLATFORM,
            "release": _RELEASE,
            "previous": "The scanned release before it.",
            "capability": "The GPU's architecture: sm_86 or gfx90a.",
            "before": "The best verdict among the builds of the previous release.",
            "after": "The best verdict among the builds of this release.",
            "project": _PROJECT,
            "published": "The date of the release's first build, where the index has one.",
        },
    ),
    "ecosystem": Table(
        "How the newest scanned release of each package does on each GPU generation.",
        {
            "name": _NAME,
            "source": _SOURCE,
            "platform": _PLATFORM,
            "generation": "The GPU generation: Ampere.",
            "verdict": "That of the release's best build, on the generation's worst capability.",
            "release": "The newest scanned release.",
            "last_release": "The newest scanned release that runs on the whole generation.",
            "min_driver": "The oldest NVIDIA driver with which the newest release runs there.",
            "project": _PROJECT,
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


FURTHER_FILES = tuple(f"{name}-[0-9]*.csv" for name in TABLES)
_NUMBER, _ENDS_IN_ZERO = re.compile(r"([0-9]+(\.[0-9]+)?)?"), re.compile(r"[0-9]+\.[0-9]+0")
_IN_NATURAL_ORDER = ("table", "unscanned")


class PackageTables(Struct):
    """The lines of CSV that one package has in each table."""

    texts: dict[str, str]
    by_build: dict[str, list[tuple[str, str, str]]]
    """For the tables that are sorted across packages: each build's package, key and line."""


def lines_of(
    support: SupportTable,
    lines: list[Line],
    readiness: list[Readiness],
    places: Mapping[Version, int],
) -> PackageTables:
    """Write the lines of one support table. `places` orders the releases of its project."""
    table = [row for row in support.rows if row.in_table]
    unscanned = [row for row in support.rows if not row.in_table and row.state != "cpu-only"]
    texts = {
        "targets": _target_lines(table),
        "support": _csv(
            "support", (each for line in lines for each in _support_cells(line, places))
        ),
        "changes": _csv("changes", _change_cells(release_changes(support.rows, lines))),
        "ecosystem": _csv("ecosystem", map(asdict, readiness)),
    }
    cells = {
        "table": [(r, _table_cells(r, places[version_order(r.build.release)])) for r in table],
        "unscanned": [
            (row, {**_identity(row.build), "state": row.state, "reason": row.reason})
            for row in unscanned
        ],
    }
    by_build = {
        name: [(row.build.package, row.build.key, _csv(name, [each])) for row, each in rows]
        for name, rows in cells.items()
    }
    return PackageTables(texts, by_build)


def render(packages: Sequence[PackageTables]) -> Iterator[tuple[str, str]]:
    """Yield each file's name and text."""
    paths: dict[str, list[str]] = defaultdict(list)
    for name, table in TABLES.items():
        if name in _IN_NATURAL_ORDER:
            builds = [build for each in packages for build in each.by_build[name]]
            builds.sort(key=lambda build: table_order(*build[:2]), reverse=True)
            pieces = [line for _, _, line in builds]
        else:
            pieces = [each.texts[name] for each in packages]
        # Most readers want all of table.csv, so that one is split last.
        limit = limits.COMMITTED_FILE_BYTES * (2 if name == "table" else 1)
        lines = (
            line for each in _with_versions_as_text(name, pieces) for line in io.StringIO(each)
        )
        for path, part in in_parts(f"{name}.csv", lines, limit):
            paths[name].append(path)
            yield path, ",".join(table.columns) + "\n" + "".join(part)
    yield "datapackage.json", json.dumps(_descriptor(paths), indent=1) + "\n"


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
    return {name: getattr(build, name) for name in names} | {"project": project_of(build.name)}


def _table_cells(row: Row, release_order: int) -> Cells:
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
        "size": str(build.size or ""),
        "release_order": str(release_order),
        "code_in": join(build.holders),
    }


def _target_lines(rows: list[Row]) -> str:
    """Write targets.csv. It can have millions of lines, so what builds share is written once."""
    lines = []
    for row in rows:
        build = row.build
        package, project = _line([build.package]), _line([project_of(build.name)])
        place = _line([build.source, build.platform, build.variant])
        for before, after in _library_lines(row.code):
            lines.append(f"{package},{before},{place},{after},{project}\n")
    return "".join(lines)


@lru_cache(maxsize=256)  # the builds that share their code are near each other
def _library_lines(code: Code) -> list[tuple[str, str]]:
    """Return the cells before and after those that say where the build is from."""
    families = defaultdict(set)
    for group in filter(lambda group: group.family, code.kernel_groups):
        for target in group.targets:
            families[group.library, target].add(group.family)
    lines = []
    for library in code.libraries:
        blank = dict(library.blank_entries)
        sizes = list(map(str, library.target_bytes)) or [""] * len(library.entries)
        for (target, count), size in zip(library.entries, sizes, strict=True):
            names = LIST_SEPARATOR.join(sorted(families[library.path, target], key=str.lower))
            before = library.path, target, parse_target(target).kind, str(count), library.role
            after = names, size, str(blank.get(target, 0))
            lines.append((_line(before), _line(after)))
    return lines


def _change_cells(changes: Iterable[ReleaseChange]) -> Iterator[dict[str, object]]:
    """Yield the changes of a verdict. The table has no column for the others."""
    for each in changes:
        if each.before.outcome != each.after.outcome:
            verdicts = {"before": each.before.outcome, "after": each.after.outcome}
            project = {"project": project_of(each.place.name)}
            yield each._asdict() | each.place._asdict() | verdicts | project


def _support_cells(line: Line, places: Mapping[Version, int]) -> Iterator[Cells]:
    shared = _identity(line.build) | {
        "toolkit": line.toolkit.exact_name,
        "python": LIST_SEPARATOR.join(line.pythons),
        "evidence": line.evidence,
        "release_order": str(places[version_order(line.build.release)]),
    }
    for generation in line.generations:
        for arch in generation.archs:
            support = line.support[arch]
            yield shared | {
                "capability": arch,
                "generation": generation.name,
                "verdict": support.outcome,
                "via": support.via,
                "caveat": support.caveat,
                "without": LIST_SEPARATOR.join(support.without),
                "runs": "" if support.answer == "unknown" else str(support.runs).lower(),
                "min_driver": support.min_driver,
            }


def _csv(name: str, rows: Iterable[Mapping[str, Any]]) -> str:
    in_order = itemgetter(*TABLES[name].columns)
    return "".join(_line(in_order(row)) + "\n" for row in rows)


def _line(cells: Iterable[str]) -> str:
    return ",".join(map(_as_cell, cells))


@lru_cache(maxsize=65536)  # millions of cells have a few thousand values
def _as_cell(value: str) -> str:
    """Quote a value if need be, and keep it from being a formula."""
    text = io.StringIO()
    csv.writer(text).writerow([without_formula(value), ""])
    return text.getvalue().removesuffix(",\r\n")


def _with_versions_as_text(name: str, pieces: list[str]) -> list[str]:
    """Write 1.10 as 1.10.0 in a column of nothing but numbers, which pandas reads as floats."""

    def rows() -> Iterator[list[str]]:
        return csv.reader(line for piece in pieces for line in io.StringIO(piece))

    columns = [at for at, column in enumerate(TABLES[name].columns) if column in VERSION_COLUMNS]
    as_numbers = [at for at in columns if all(_NUMBER.fullmatch(row[at]) for row in rows())]
    if not as_numbers:
        return pieces
    text = io.StringIO()
    for row in rows():
        for at in as_numbers:
            row[at] += ".0" if _ENDS_IN_ZERO.fullmatch(row[at]) else ""
        csv.writer(text, lineterminator="\n").writerow(row)
    return [text.getvalue()]


def _descriptor(paths: Mapping[str, list[str]]) -> dict[str, object]:
    resources = [
        {
            "name": name,
            "type": "table",
            "path": paths[name] if len(paths[name]) > 1 else paths[name][0],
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
