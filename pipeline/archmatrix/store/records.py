"""One small file per archive: its record, or why the last attempt to scan it failed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from archmatrix.common.errors import DamagedError
from archmatrix.common.files import safe_name, write_text
from archmatrix.model.builds import Build
from archmatrix.model.libraries import Library
from archmatrix.model.records import Failure, Record
from archmatrix.store import format1
from archmatrix.store.formats import NewerFormatError, indented, read_stored
from archmatrix.store.workspace import Workspace

_RECORD_READERS: dict[int, Callable[[bytes], Record]] = {
    1: format1.read_record,
    2: msgspec.json.Decoder(Record).decode,
}
_FAILURE_READERS: dict[int, Callable[[bytes], Failure]] = {
    1: format1.read_failure,
    2: msgspec.json.Decoder(Failure).decode,
}


@dataclass
class Records:
    workspace: Workspace
    records: dict[str, Record] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    unreadable: dict[Path, DamagedError | NewerFormatError] = field(default_factory=dict)

    @classmethod
    def load(cls, workspace: Workspace, warn: Callable[[str], None]) -> "Records":
        store = cls(workspace)
        for path in store._files("records"):
            try:
                record = read_stored(path.read_bytes(), _RECORD_READERS)
                store.records[record.build.key] = record
            except (DamagedError, NewerFormatError) as error:
                store.unreadable[path] = error
                warn(f"{path} is not used: {error}")
        for path in store._files("failures"):
            try:
                failure = read_stored(path.read_bytes(), _FAILURE_READERS)
                store.failures[failure.build.key] = failure
            except (DamagedError, NewerFormatError):
                continue  # the build is simply tried again
        return store

    def current(self, build: Build) -> Record | None:
        record = self.records.get(build.key)
        return record if record and record.describes(build) else None

    def failure(self, build: Build) -> Failure | None:
        failure = self.failures.get(build.key)
        return failure if failure and failure.build.is_same_file(build) else None

    def problem(self, build: Build) -> DamagedError | NewerFormatError | None:
        """Why its record, which is on disk, could not be read."""
        return self.unreadable.get(self._path("records", build)) if self.unreadable else None

    def libraries_by_sha256(self, strength: tuple[int, int]) -> dict[str, Library]:
        """Those that were measured by an engine and reader of exactly this strength."""
        return {
            library.sha256: library
            for record in self.records.values()
            if record.strength == strength
            for library in record.contents.libraries
        }

    def save(self, record: Record) -> None:
        self._write("records", record)
        self.records[record.build.key] = record
        self.unreadable.pop(self._path("records", record.build), None)
        self.forget_failure(record.build)

    def save_failure(self, failure: Failure) -> None:
        self._write("failures", failure)
        self.failures[failure.build.key] = failure

    def forget_failure(self, build: Build) -> None:
        self.failures.pop(build.key, None)
        self._path("failures", build).unlink(missing_ok=True)

    def _files(self, kind: str) -> list[Path]:
        return sorted((self.workspace.data / kind).rglob("*.json"), key=str)

    def _path(self, kind: str, build: Build) -> Path:
        folders = map(safe_name, (build.source, build.platform, build.variant))
        return self.workspace.data.joinpath(kind, *folders, f"{safe_name(build.package)}.json")

    def _write(self, kind: str, stored: Record | Failure) -> None:
        write_text(self.workspace.unsummarized, "")
        write_text(self._path(kind, stored.build), indented(stored))
