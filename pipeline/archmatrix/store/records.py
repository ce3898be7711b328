"""One small file for each archive: its record, or until then its own list or its last failure."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common.errors import DamagedError
from archmatrix.common.files import json_files_in, replacing, safe_name, stamp_of, write_text
from archmatrix.measure.kernel_files import folded
from archmatrix.model.builds import Build
from archmatrix.model.libraries import Library
from archmatrix.model.records import Record, ScanFailure
from archmatrix.store.formats import NewerFormatError, indented, read_stored
from archmatrix.store.old_formats import format1
from archmatrix.store.progress_notes import program_stamp
from archmatrix.store.workspace import Workspace


class Stamped(NamedTuple):
    stamp: str
    """Of the file that the record was read from."""
    record: Record


class _PackedRecord(Struct, array_like=True):
    path: str
    stamp: str
    record: Record
    libraries: list[int]


class _Pack(Struct):
    """A copy of all records in one file of the cache, so that a run opens only changed ones."""

    program: str
    libraries: list[Library]
    entries: list[_PackedRecord]


def with_libraries(record: Record, libraries: tuple[Library, ...]) -> Record:
    return replace(record, contents=replace(record.contents, libraries=libraries))


def read_pack(path: Path) -> dict[str, Stamped]:
    """By the path of each record's file. Empty if it is missing, damaged or another release's."""
    try:
        pack = msgspec.msgpack.decode(path.read_bytes(), type=_Pack)
        return {
            entry.path: Stamped(
                entry.stamp,
                with_libraries(entry.record, tuple(pack.libraries[at] for at in entry.libraries)),
            )
            for entry in (pack.entries if pack.program == program_stamp() else ())
        }
    except (OSError, ValueError, IndexError, msgspec.DecodeError):
        return {}


def write_pack(path: Path, records: Mapping[str, Stamped]) -> None:
    places: dict[Library, int] = {}
    entries = [
        _PackedRecord(
            name,
            stamp,
            with_libraries(record, ()),
            [places.setdefault(library, len(places)) for library in record.contents.libraries],
        )
        for name, (stamp, record) in records.items()
    ]
    with replacing(path) as file:
        file.write(msgspec.msgpack.encode(_Pack(program_stamp(), list(places), entries)))


def _with_files_folded(record: Record) -> Record:
    """Fold the kernel files of a record from before format 3, which stored each by itself."""
    return with_libraries(record, folded(record.contents.libraries))


_RECORD_READERS: dict[int, Callable[[bytes], Record]] = {
    1: lambda data: _with_files_folded(format1.read_record(data)),
    2: lambda data: _with_files_folded(msgspec.json.decode(data, type=Record)),
    **dict.fromkeys((3, 4), msgspec.json.Decoder(Record).decode),
}
_FAILURE_READERS: dict[int, Callable[[bytes], ScanFailure]] = {
    1: format1.read_failure,
    **dict.fromkeys((2, 3, 4), msgspec.json.Decoder(ScanFailure).decode),
}


@dataclass
class Records:
    workspace: Workspace
    records: dict[str, Record] = field(default_factory=dict)
    failures: dict[str, ScanFailure] = field(default_factory=dict)
    lists: dict[str, Record] = field(default_factory=dict)
    """Of builds that wait for their scan: a record of only the file that states their list."""
    unreadable: dict[Path, DamagedError | NewerFormatError] = field(default_factory=dict)
    stamps: dict[str, str] = field(default_factory=dict)
    """By path, of each file as it was read or written here. It may have changed since."""
    hand_over: Workspace | None = None
    """Gets a copy of each file that is written."""
    dry_run: bool = False

    @classmethod
    def load(
        cls, workspace: Workspace, warn: Callable[[str], None], *, repack: bool = False
    ) -> "Records":
        """`repack` brings the cache's copy up to date, and needs the workspace's lock."""
        store, pack = cls(workspace), workspace.cache / "records.pack"
        packed = read_pack(pack)
        found = store._read_records(packed, warn)
        if repack and found != packed:
            write_pack(pack, found)
        store.records = {each.record.build.key: each.record for each in found.values()}
        for path in json_files_in(workspace.data / "failures"):
            store.stamps[path] = stamp_of(path)
            try:
                failure = read_stored(Path(path).read_bytes(), _FAILURE_READERS)
                store.failures[failure.build.key] = failure
            except (DamagedError, NewerFormatError):
                continue  # the build is simply tried again
        for path in json_files_in(workspace.data / "lists"):
            store.stamps[path] = stamp_of(path)
            with suppress(DamagedError, NewerFormatError):  # it is simply read again
                record = read_stored(Path(path).read_bytes(), _RECORD_READERS)
                store.lists[record.build.key] = record
        return store

    def _read_records(
        self, packed: dict[str, Stamped], warn: Callable[[str], None]
    ) -> dict[str, Stamped]:
        found = {}
        distinct: dict[Library, Library] = {}  # the Python builds of a release share most
        for path in json_files_in(self.workspace.data / "records"):
            self.stamps[path] = stamp = stamp_of(path)
            if path in packed and packed[path].stamp == stamp:
                found[path] = packed[path]
                continue
            try:
                record = read_stored(Path(path).read_bytes(), _RECORD_READERS)
            except (DamagedError, NewerFormatError) as error:
                self.unreadable[Path(path)] = error
                warn(f"{path} is not used: {error}")
                continue
            libraries = tuple(distinct.setdefault(each, each) for each in record.contents.libraries)
            found[path] = Stamped(stamp, with_libraries(record, libraries))
        return found

    def current(self, build: Build) -> Record | None:
        record = self.records.get(build.key)
        return record if record and record.describes(build) else None

    def failure(self, build: Build) -> ScanFailure | None:
        failure = self.failures.get(build.key)
        return failure if failure and failure.build.is_same_file(build) else None

    def own_list(self, build: Build) -> Record | None:
        record = self.lists.get(build.key)
        return record if record and record.describes(build) else None

    def problem(self, build: Build) -> DamagedError | NewerFormatError | None:
        """Why its record, which is on disk, could not be read."""
        return self.unreadable.get(self._path("records", build)) if self.unreadable else None

    def save(self, record: Record) -> None:
        self._write("records", record)
        self.records[record.build.key] = record
        self.unreadable.pop(self._path("records", record.build), None)
        self.forget_unfinished(record.build)

    def save_list(self, record: Record) -> None:
        self._write("lists", record)
        self.lists[record.build.key] = record

    def save_failure(self, failure: ScanFailure) -> None:
        self._write("failures", failure)
        self.failures[failure.build.key] = failure

    def forget_unfinished(self, build: Build) -> None:
        """Remove what is kept of a build until it is scanned: its failure and its list."""
        for kind, by_key in ("failures", self.failures), ("lists", self.lists):
            by_key.pop(build.key, None)
            self.stamps.pop(str(self._path(kind, build)), None)
            if not self.dry_run:
                self._path(kind, build).unlink(missing_ok=True)

    def is_as_on_disk(self) -> bool:
        """Tell whether the files are as they were read, and no `git pull` has changed them."""
        folders = (self.workspace.data / kind for kind in ("records", "failures", "lists"))
        paths = (path for folder in folders for path in json_files_in(folder))
        return self.stamps == {path: stamp_of(path) for path in paths}

    def _path(self, kind: str, build: Build) -> Path:
        return self.workspace.data / _place(kind, build)

    def _write(self, kind: str, stored: Record | ScanFailure) -> None:
        if self.dry_run:
            return
        text = indented(stored)
        write_text(self.workspace.unsummarized, "")
        for workspace in filter(None, [self.workspace, self.hand_over]):
            write_text(workspace.data / _place(kind, stored.build), text)
        path = str(self._path(kind, stored.build))
        self.stamps[path] = stamp_of(path)


def _place(kind: str, build: Build) -> Path:
    folders = map(safe_name, (build.source, build.platform, build.variant))
    return Path(kind, *folders, f"{safe_name(build.package)}.json")
