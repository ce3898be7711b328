"""summary.json: every row in one file, so that a question need not open thousands of records."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common.files import write_text
from archmatrix.model.builds import Build
from archmatrix.model.code import Code
from archmatrix.model.distributions import VersionFile
from archmatrix.model.rows import Row, SourceStatus, State, Summary
from archmatrix.model.versions import canonical_name, name_in
from archmatrix.sources.kinds import describe, metadata_of
from archmatrix.store.formats import StoredRequirements, one_per_line, read_stored, shared_ids
from archmatrix.store.old_formats import format1
from archmatrix.store.workspace import Workspace

FILENAME = "summary.json"


class _StoredRow(Struct, omit_defaults=True):
    build: Build
    state: State
    code: str
    requires: str | None = None
    """This and `code` are ids."""
    version_file: VersionFile | None = None
    reason: str = ""
    python_classifiers: str = ""
    """Parted by spaces."""


class _StoredCode(Struct):
    id: str
    code: msgspec.Raw
    """Decoded only if a wanted row has it."""


class _SummaryFile(Struct):
    sources: tuple[SourceStatus, ...]
    requirements: tuple[StoredRequirements, ...]
    codes: tuple[_StoredCode, ...]
    rows: tuple[_StoredRow, ...]


def save_summary(workspace: Workspace, summary: Summary) -> None:
    write_text(workspace.data / FILENAME, dump_summary(summary))
    workspace.unsummarized.unlink(missing_ok=True)


def dump_summary(summary: Summary) -> str:
    every_requires = (row.distribution.metadata.requires for row in summary.rows)
    requires_ids = shared_ids(lines for lines in every_requires if lines is not None)
    code_ids = shared_ids(row.code for row in summary.rows)

    def stored(row: Row) -> _StoredRow:
        said = row.distribution.metadata
        build = replace(
            row.build.bare,
            requires_python=said.requires_python,
            stated_toolkit=said.stated_toolkit,
            constrains=said.constrains,
        )
        requires = None if said.requires is None else requires_ids[said.requires]
        code = code_ids[row.code]
        pythons = " ".join(said.python_classifiers)
        return _StoredRow(build, row.state, code, requires, said.version_file, row.reason, pythons)

    return one_per_line(
        {},
        sources=summary.sources,
        requirements=[StoredRequirements(name, lines) for lines, name in requires_ids.items()],
        codes=[{"id": name, "code": code} for code, name in code_ids.items()],
        rows=map(stored, summary.rows),
    )


def parse_summary(data: bytes, names: Collection[str] | None = None) -> Summary:
    """With `names`, only those packages and what they require are read, which is quicker."""
    readers: dict[int, Callable[[bytes], Summary]] = {
        1: format1.read_summary,
        2: partial(_read, names=names),
        3: partial(_read, names=names),
    }
    return read_stored(data, readers)


def _with_required(
    rows: Sequence[_StoredRow], lines: Mapping[str, tuple[str, ...]], names: Collection[str]
) -> list[_StoredRow]:
    """The rows of these packages, of those that they require, and so on."""
    requirements = defaultdict(set)
    for row in rows:
        if row.requires:
            requirements[canonical_name(row.build.name)].add(row.requires)
    wanted, waiting = set(), set(names)
    while waiting:
        wanted.add(name := waiting.pop())
        required = {line for each in requirements.get(name, ()) for line in lines[each]}
        waiting |= {name_in(line) for line in required if "extra ==" not in line} - wanted
    return [row for row in rows if canonical_name(row.build.name) in wanted]


def _read(data: bytes, names: Collection[str] | None) -> Summary:
    file = msgspec.json.decode(data, type=_SummaryFile)
    lines = {each.id: each.lines for each in file.requirements}
    wanted = file.rows if names is None else _with_required(file.rows, lines, names)
    used = {row.code for row in wanted}
    codes = {c.id: msgspec.json.decode(c.code, type=Code) for c in file.codes if c.id in used}
    rows = []
    for row in wanted:
        requires = lines[row.requires] if row.requires else None
        said = replace(
            metadata_of(row.build),
            requires=requires,
            version_file=row.version_file,
            python_classifiers=tuple(row.python_classifiers.split()),
        )
        rows.append(Row(row.build, row.state, describe(said, codes[row.code]), row.reason))
    return Summary(file.sources, tuple(rows))
