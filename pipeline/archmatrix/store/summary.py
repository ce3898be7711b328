"""summary.json: every row in one file, so that a question need not open thousands of records."""

from collections.abc import Collection
from dataclasses import replace

from archmatrix.model.builds import Build
from archmatrix.model.errors import DamagedError
from archmatrix.model.files import short_digest
from archmatrix.model.plain import from_plain, to_plain
from archmatrix.model.rows import Code, Row, SourceStatus, Summary
from archmatrix.model.versions import canonical_name
from archmatrix.store.selection import one_per_line
from archmatrix.store.workspace import FORMAT, parse_stored

FILENAME = "summary.json"


def dump_summary(summary: Summary) -> str:
    # Many builds have the same code. It is stored once, under a name that does not shift.
    names = {code: short_digest(repr(code)) for code in {row.code for row in summary.rows}}
    return one_per_line(
        {"format": FORMAT},
        sources=to_plain(summary.sources),
        codes=[
            {"id": name, **to_plain(code)} for code, name in sorted(names.items(), key=_by_name)
        ],
        rows=[
            {**to_plain(replace(row, code=Code())), "code_id": names[row.code]}
            for row in summary.rows
        ],
    )


def _by_name(item: tuple[Code, str]) -> str:
    return item[1]


def parse_summary(data: bytes, names: Collection[str] | None = None) -> Summary:
    """`names` keeps only the rows of those packages, which is quicker."""
    document = parse_stored(data)
    try:
        rows = [
            row
            for row in document["rows"]
            if names is None or canonical_name(row["build"]["name"]) in names
        ]
        used = {row["code_id"] for row in rows}
        codes = {c["id"]: from_plain(Code, c) for c in document["codes"] if c["id"] in used}
        return Summary(
            tuple(from_plain(SourceStatus, source) for source in document["sources"]),
            tuple(
                Row(
                    from_plain(Build, row["build"]),
                    row["state"],
                    codes[row["code_id"]],
                    tuple(row.get("declared", ())),
                    row.get("reason", ""),
                )
                for row in rows
            ),
        )
    except (KeyError, TypeError) as error:
        raise DamagedError("not a valid summary") from error
