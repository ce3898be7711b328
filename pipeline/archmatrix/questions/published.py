"""Reads published reports, from a folder or a URL."""

import csv
import io
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from archmatrix.model import limits
from archmatrix.model.builds import Build
from archmatrix.model.errors import DamagedError, NotFoundError, SourceError
from archmatrix.model.rows import Code, Row, SourceStatus, Summary
from archmatrix.model.targets import sort_targets
from archmatrix.model.text import decode, printable
from archmatrix.questions.stored import Where, stored_summary
from archmatrix.rendering.columns import FORMULA_STARTS
from archmatrix.store.summary import FILENAME, parse_summary
from archmatrix.store.workspace import bundled_data

_MAX_BYTES = 256 * limits.MIB
_BUILD_COLUMNS = (
    "source",
    "platform",
    "name",
    "version",
    "variant",
    "python",
    "toolkit",
    "withdrawn",
)
_NEEDED_COLUMNS = ("package", "architectures", "built_for", "partial", "evidence", *_BUILD_COLUMNS)
_WHEEL_TAGS = re.compile(r"-[a-z]+[0-9][^-]*-[^-]+-[^-]*(linux|win|macos)[^-]*$")


def published_file(where: Where, name: str) -> bytes:
    """One of the reports, given their folder, the folder above it, or any one of them."""
    text = os.fspath(where)
    base, _, last = text.partition("#")[0].replace("\\", "/").rpartition("/")
    is_file = last.lower().endswith((".csv", ".json", ".html", ".md"))
    if (
        is_file
        and last.lower().endswith(".csv")
        and name == "table.csv"
        and last.lower() not in ("targets.csv", "support.csv", "unscanned.csv")
    ):
        places = [text]
    else:
        root = ((base or ".") if is_file else text).rstrip("/")
        places = [f"{root}/{name}", f"{root}/reports/{name}"]
    for place in places:
        try:
            return _download(place) if "://" in place else Path(place).expanduser().read_bytes()
        except (NotFoundError, FileNotFoundError, NotADirectoryError):
            continue
    raise NotFoundError(f"{_shown(text)} has no {name}; give the place of a reports/ folder")


def _shown(where: str) -> str:
    from archmatrix.sources.locations import locate

    return locate(where).url if "://" in where else where


def _download(url: str) -> bytes:
    import tempfile
    from contextlib import closing

    from archmatrix.sources.http import Client, Patience
    from archmatrix.sources.locations import locate
    from archmatrix.sources.pages import fetch_page

    location = locate(url)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Client(location, Patience.from_environment())) as client,
    ):
        try:
            fetch_page(client, location.url, Path(folder, "copy"), _MAX_BYTES)
        except NotFoundError:
            raise
        except SourceError as error:
            raise SourceError(f"{location.url}: {error}") from error
        return Path(folder, "copy").read_bytes()


def read_csv(
    where: Where, name: str, required: Collection[str]
) -> tuple[list[str], list[dict[str, str]]]:
    """The header and rows of a report, also after a spreadsheet has saved it."""
    text = decode(published_file(where, name))
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        header, *lines = [
            line for line in csv.reader(io.StringIO(text), delimiter=delimiter) if any(line)
        ] or [[]]
    except csv.Error as error:
        raise DamagedError(f"{name} in {_shown(os.fspath(where))} is not CSV ({error})") from error
    header = [column.strip().lower() for column in header]
    if missing := [column for column in required if column not in header]:
        raise DamagedError(f"{name} in {_shown(os.fspath(where))} has no column {missing[0]!r}")
    for number, line in enumerate(lines, 2):
        if len(line) != len(header):
            raise DamagedError(
                f"{name} in {_shown(os.fspath(where))} is cut or damaged in row {number}"
            )
    return header, [dict(zip(header, map(_unescaped, line), strict=True)) for line in lines]


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell.strip()


def split_list(cell: str) -> list[str]:
    return cell.replace(",", " ").split()


def published_summary(where: Where, names: Collection[str] | None) -> Summary:
    try:
        return parse_summary(published_file(where, FILENAME), names)
    except NotFoundError:
        return _from_table(where)
    except DamagedError as error:
        raise DamagedError(f"{FILENAME} in {_shown(os.fspath(where))} is {error}") from error


def _from_table(where: Where) -> Summary:
    """Where only table.csv is published. It lacks the pairing and the notes on single libraries."""
    rows = [_row(cells) for cells in read_csv(where, "table.csv", _NEEDED_COLUMNS)[1]]
    bundled = stored_summary(bundled_data().parent, ())
    statuses = []
    for name in sorted({row.build.source for row in rows}):
        own = [row.build for row in rows if row.build.source == name]
        home = bundled.source(name).home
        statuses.append(SourceStatus(name, own[0].installer, "partial", home, len(own), len(own)))
    return Summary(tuple(statuses), tuple(rows))


def _row(cells: dict[str, str]) -> Row:
    package, built_for = printable(cells["package"]), sort_targets(split_list(cells["built_for"]))
    fields: dict[str, Any] = {column: printable(cells[column]) for column in _BUILD_COLUMNS}
    build = Build(
        filename=package + (".whl" if _WHEEL_TAGS.search(package) else ".conda"), **fields
    )
    rest = split_list(cells["partial" if built_for else "architectures"])
    unmeasured = "" if built_for else "the table does not say what it is built for"
    code = Code(built_for, sort_targets([*built_for, *rest]), unmeasured=unmeasured)
    return Row(build, "imported" if cells["evidence"] == "imported" else "scanned", code)
