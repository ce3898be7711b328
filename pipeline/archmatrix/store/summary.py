"""The summary on disk: summary.json lists the packages, and summary/ has the rows of each.

A question then reads only the packages that it is about, and a day changes only a few files.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common import limits
from archmatrix.common.files import digest_of, remove_all_but, safe_name, write_bytes
from archmatrix.model.builds import Build
from archmatrix.model.code import Code
from archmatrix.model.distributions import VersionFile
from archmatrix.model.needs import needs_anywhere
from archmatrix.model.rows import Row, SourceStatus, State, Summary, in_table_order
from archmatrix.profiles.built_with import describe, is_toolkit_package
from archmatrix.profiles.packages import common_name, profile_of
from archmatrix.sources.kinds import metadata_of
from archmatrix.store.formats import StoredRequirements, one_per_line, read_stored, shared_ids
from archmatrix.store.old_formats import format1
from archmatrix.store.old_formats.format3 import upgraded_rows

FILENAME, FOLDER = "summary.json", "summary"
_PACKAGES_KEPT = 24  # the frameworks and toolkit libraries are wanted again and again


class PackageEntry(Struct, frozen=True, omit_defaults=True):
    """One package, under any of its names."""

    name: str
    digest: str
    """Of its files."""
    files: int
    pins: tuple[str, ...] = ()
    """The packages of which one of its builds may ask for a particular build."""
    pythons: tuple[str, ...] = ()

    @property
    def paths(self) -> list[str]:
        """Return the paths of its files. No package's name has a dot, so these never collide."""
        numbers = ("", *(f".{number}" for number in range(2, self.files + 1)))
        return [f"{FOLDER}/{safe_name(self.name)}{number}.json" for number in numbers]


class _SummaryIndex(Struct):
    sources: tuple[SourceStatus, ...]
    packages: tuple[PackageEntry, ...]


class StoredSummary:
    """`read` gives the bytes of a file, by its path beside summary.json."""

    def __init__(
        self,
        sources: tuple[SourceStatus, ...],
        packages: Iterable[PackageEntry],
        read: Callable[[str], bytes],
    ) -> None:
        self.sources, self._read = sources, read
        self.packages = {each.name: each for each in sorted(packages, key=lambda each: each.name)}
        self.rows_of = lru_cache(_PACKAGES_KEPT)(self._rows_of)

    def _rows_of(self, name: str) -> list[Row]:
        files = map(self._read, self.packages[name].paths)
        return [row for data in files for row in read_stored(data, _ROW_READERS)]

    def with_pinned(self, names: Iterable[str]) -> list[str]:
        """Those of these packages that it has, those that they pin, and so on."""
        found, waiting = set(), {profile_of(name).name for name in names} & self.packages.keys()
        while waiting:
            found.add(name := waiting.pop())
            waiting |= (self.packages.keys() & self.packages[name].pins) - found
        return sorted(found)

    def select(self, names: Collection[str] | None = None) -> Summary:
        """Read the rows. With `names`, only those packages and what they pin are read."""
        wanted = list(self.packages)
        if names is not None:
            wanted = self.with_pinned([*names, *(n for n in wanted if common_name(n) in names)])
        return Summary(self.sources, tuple(row for name in wanted for row in self.rows_of(name)))

    def write_to(self, folder: Path) -> None:
        """Write the files, the list last, so that it names no file that is not there."""
        paths = [path for each in self.packages.values() for path in each.paths]
        for path in paths:
            write_bytes(folder / path, self._read(path))
        index = one_per_line({}, sources=self.sources, packages=self.packages.values())
        write_bytes(folder / FILENAME, index.encode())
        remove_all_but(folder / FOLDER, {folder / path for path in paths})


def open_summary(read: Callable[[str], bytes]) -> StoredSummary:
    def split(data: bytes) -> StoredSummary:
        index = msgspec.json.decode(data, type=_SummaryIndex)
        for each in index.packages:
            limits.enforce(each.files, limits.SUMMARY_FILES, "the number of files of a package")
        return StoredSummary(index.sources, index.packages, read)

    readers: dict[int, Callable[[bytes], StoredSummary]] = {
        1: lambda data: in_memory(format1.read_summary(data)),
        2: lambda data: in_memory(_read_format_2(data)),
        3: split,
        4: split,
    }
    return read_stored(read(FILENAME), readers)


def summary_in(folder: Path) -> StoredSummary:
    return open_summary(lambda path: (folder / path).read_bytes())


def in_memory(summary: Summary) -> StoredSummary:
    by_package: dict[str, list[Row]] = {}
    for row in summary.rows:
        by_package.setdefault(profile_of(row.build.name).name, []).append(row)
    stored = [dump_package(name, rows) for name, rows in by_package.items()]
    files = {path: data for _, of_package in stored for path, data in of_package.items()}
    return StoredSummary(summary.sources, (entry for entry, _ in stored), files.__getitem__)


# The files of one package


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
    code: Code


class _RowsFile(Struct):
    requirements: tuple[StoredRequirements, ...]
    codes: tuple[_StoredCode, ...]
    rows: tuple[_StoredRow, ...]
    sources: tuple[SourceStatus, ...] = ()
    """Only in format 2, which had one such file for everything."""


def dump_package(name: str, rows: Iterable[Row]) -> tuple[PackageEntry, dict[str, bytes]]:
    """Its entry, and its files by their paths."""
    rows = in_table_order(rows)
    files = list(_dumped(rows))
    needs = {need for row in rows for need in row.distribution.needs}
    if is_toolkit_package(name):  # it brings its parts through extras
        needs |= {
            n for row in rows for n in needs_anywhere(row.distribution.metadata.requires or ())
        }
    pinned = (n for n in needs if n.names_a_release or profile_of(n.name).is_framework)
    pins = {profile_of(need.name).name for need in pinned}
    pythons = {row.build.python for row in rows if row.state != "cpu-only"} - {""}
    entry = PackageEntry(
        name, digest_of(files), len(files), tuple(sorted(pins - {name})), tuple(sorted(pythons))
    )
    return entry, dict(zip(entry.paths, files, strict=True))


def _dumped(rows: Sequence[Row]) -> Iterator[bytes]:
    data = _dump_rows(rows).encode()
    if len(data) <= limits.COMMITTED_FILE_BYTES or len(rows) == 1:
        yield data
    else:
        yield from _dumped(rows[: len(rows) // 2])
        yield from _dumped(rows[len(rows) // 2 :])


def _dump_rows(rows: Sequence[Row]) -> str:
    every_requires = (row.distribution.metadata.requires for row in rows)
    requires_ids = shared_ids(lines for lines in every_requires if lines is not None)
    code_ids = shared_ids(row.code for row in rows)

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
        return _StoredRow(
            build,
            row.state,
            code,
            requires,
            version_file=said.version_file,
            reason=row.reason,
            python_classifiers=pythons,
        )

    return one_per_line(
        {},
        requirements=[StoredRequirements(name, lines) for lines, name in requires_ids.items()],
        codes=[_StoredCode(name, code) for code, name in code_ids.items()],
        rows=map(stored, rows),
    )


def _read_rows(data: bytes) -> list[Row]:
    return list(_rows_in(msgspec.json.decode(data, type=_RowsFile)))


_ROW_READERS: dict[int, Callable[[bytes], list[Row]]] = {
    3: lambda data: _read_rows(upgraded_rows(data)),
    4: _read_rows,
}


def _read_format_2(data: bytes) -> Summary:
    file = msgspec.json.decode(upgraded_rows(data), type=_RowsFile)
    return Summary(file.sources, tuple(_rows_in(file)))


def _rows_in(file: _RowsFile) -> Iterator[Row]:
    lines = {each.id: each.lines for each in file.requirements}
    codes = {each.id: each.code for each in file.codes}
    for row in file.rows:
        said = replace(
            metadata_of(row.build),
            requires=lines[row.requires] if row.requires else None,
            version_file=row.version_file,
            python_classifiers=tuple(row.python_classifiers.split()),
        )
        yield Row(row.build, row.state, describe(said, codes[row.code]), row.reason)
