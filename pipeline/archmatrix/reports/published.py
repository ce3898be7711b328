"""Reads published reports, from a folder or a URL."""

import csv
import io
import json
import os
import re
from collections.abc import Collection, Hashable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError, NotFoundError, SourceError
from archmatrix.common.files import Where
from archmatrix.common.text import FORMULA_STARTS, decode, printable
from archmatrix.model.builds import Build
from archmatrix.model.code import Code, Unmeasured
from archmatrix.model.rows import Row, ScanCoverage, SourceStatus, Summary
from archmatrix.model.targets import sort_targets
from archmatrix.profiles.built_with import describe
from archmatrix.reports.tables import TABLES
from archmatrix.sources.kinds import metadata_of
from archmatrix.sources.source import load_config
from archmatrix.store.summary import FILENAME, open_summary
from archmatrix.store.workspace import bundled_data

if TYPE_CHECKING:
    import pandas

_MAX_BYTES = 256 * limits.MIB
_NEEDED_COLUMNS = (
    *("package", "architectures", "built_for", "partial", "evidence", "source", "platform"),
    *("name", "version", "variant", "python", "toolkit", "withdrawn"),
)
_OTHER_TABLES = tuple(f"{name}.csv" for name in TABLES if name != "table")
_WHEEL_TAGS = re.compile(r"-[a-z]+[0-9][^-]*-[^-]+-[^-]*(linux|win|macos)[^-]*$")


def published_file(where: Where, name: str) -> bytes:
    """One of the reports, given their folder, the folder above it, or any one of them."""
    text = os.fspath(where)
    base, _, last = text.partition("#")[0].replace("\\", "/").rpartition("/")
    last = last.lower()
    if name == "table.csv" and last.endswith(".csv") and last not in _OTHER_TABLES:
        places = [text]  # the table, perhaps saved under another name
    else:
        is_file = last.endswith((".csv", ".json", ".html", ".md"))
        root = ((base or ".") if is_file else text).rstrip("/")
        places = [f"{root}/{name}", f"{root}/reports/{name}"]
    for place in places:
        try:
            return _download(place) if "://" in place else Path(place).expanduser().read_bytes()
        except (NotFoundError, FileNotFoundError, NotADirectoryError):
            continue
    raise NotFoundError(f"{_shown(text)} has no {name}; give the place of a reports/ folder")


def _shown(where: str) -> str:
    from archmatrix.sources.http.locations import locate

    return locate(where).url if "://" in where else where


def _download(url: str) -> bytes:
    import tempfile
    from contextlib import closing

    from archmatrix.sources.http.client import Client, Timeouts
    from archmatrix.sources.http.locations import locate
    from archmatrix.sources.http.transfer import fetch_page

    location = locate(url)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Client(location, Timeouts.from_environment())) as client,
    ):
        try:
            fetch_page(client, location.url, Path(folder, "copy"), _MAX_BYTES)
        except NotFoundError:
            raise
        except SourceError as error:
            raise SourceError(f"{location.url}: {error}") from error
        return Path(folder, "copy").read_bytes()


def read_table(where: Where, name: str, required: Collection[str]) -> "pandas.DataFrame":
    """Read a table as text, from all of its files. datapackage.json lists those of a large one."""
    import pandas

    further = [f"{name}-{number}.csv" for number in range(2, _number_of_files(where, name) + 1)]
    parts = [_read_csv(where, filename, required) for filename in [f"{name}.csv", *further]]
    return pandas.concat(parts, ignore_index=True)


def _number_of_files(where: Where, name: str) -> int:
    with suppress(SourceError, ValueError, LookupError, TypeError):
        for resource in json.loads(published_file(where, "datapackage.json"))["resources"]:
            if resource["name"] == name and isinstance(resource["path"], list):
                return len(resource["path"])
    return 1


def _read_csv(where: Where, name: str, required: Collection[str]) -> "pandas.DataFrame":
    import pandas

    text, file = decode(published_file(where, name)), f"{name} in {_shown(os.fspath(where))}"
    try:
        # With sep=None, pandas also reads the semicolons that some spreadsheets save.
        lines = pandas.read_csv(
            io.StringIO(text.lstrip()),
            sep=None,
            engine="python",
            header=None,
            dtype=str,
            keep_default_na=False,
        )
    except (ValueError, csv.Error) as error:
        raise DamagedError(f"{file} is not CSV ({error})") from error
    # With header=0, pandas would take an extra field for an index, and shift every column.
    frame = lines[1:].set_axis(lines.iloc[0].str.strip().str.lower().tolist(), axis="columns")
    if missing := [column for column in required if column not in frame]:
        raise DamagedError(f"{file} has no column {missing[0]!r}")
    if cut := list(frame.index[frame.isna().any(axis="columns")]):
        raise DamagedError(f"{file} is cut or damaged in row {cut[0] + 1}")
    return frame.map(_unescaped)


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell.strip()


def split_list(cell: str) -> list[str]:
    return cell.replace(",", " ").split()


def published_summary(where: Where, names: Collection[str] | None) -> Summary:
    try:
        index = published_file(where, FILENAME)
    except NotFoundError:
        return _from_table(where)
    try:
        summary = open_summary(
            lambda path: index if path == FILENAME else published_file(where, path)
        )
        return summary.select(names)
    except DamagedError as error:
        raise DamagedError(f"the summary in {_shown(os.fspath(where))} is {error}") from error


def _from_table(where: Where) -> Summary:
    """Where only table.csv is published. It lacks the pairing and the notes on single libraries."""
    table = read_table(where, "table", _NEEDED_COLUMNS)
    rows = [_row(cells) for cells in table.to_dict("records")]
    homes = {each.name: each.home for each in load_config(bundled_data() / "sources.toml", Path())}
    statuses = []
    for name in sorted({row.build.source for row in rows}):
        own = [row.build for row in rows if row.build.source == name]
        coverage = ScanCoverage("partial", selected=len(own), scanned=len(own))
        statuses.append(SourceStatus(name, own[0].installer, homes.get(name, ""), coverage))
    return Summary(tuple(statuses), tuple(rows))


def _row(typed: dict[Hashable, str]) -> Row:
    cells = {column: printable(cell) for column, cell in typed.items()}
    extension = ".whl" if _WHEEL_TAGS.search(cells["package"]) else ".conda"
    build = Build(
        cells["source"],
        cells["platform"],
        cells["package"] + extension,
        cells["name"],
        cells["version"],
        cells["variant"],
        cells["python"],
        withdrawn=cells["withdrawn"],
        stated_toolkit=cells["toolkit"],
    )
    built_for = sort_targets(split_list(cells["built_for"]))
    rest = split_list(cells["partial" if built_for else "architectures"])
    unmeasured = None if built_for else Unmeasured("not-in-table")
    code = Code(built_for, sort_targets([*built_for, *rest]), unmeasured=unmeasured)
    is_imported = cells["evidence"] == "imported"
    return Row(build, "imported" if is_imported else "scanned", describe(metadata_of(build), code))
