"""One small file per archive: its record, or why the last attempt to scan it failed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from archmatrix.model.builds import Build, Failure, Record
from archmatrix.model.errors import DamagedError
from archmatrix.model.files import safe_name, write_text
from archmatrix.model.plain import from_plain, to_plain
from archmatrix.store.workspace import FORMAT, NewerFormatError, Workspace, parse_stored

Stored = TypeVar("Stored", Record, Failure)


@dataclass
class Records:
    workspace: Workspace
    records: dict[str, Record] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    unreadable: dict[Path, DamagedError | NewerFormatError] = field(default_factory=dict)

    @classmethod
    def load(cls, workspace: Workspace) -> "Records":
        store = cls(workspace)
        store.records = {each.build.key: each for each in store._read(Record, "records")}
        store.failures = {each.build.key: each for each in store._read(Failure, "failures")}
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

    def _path(self, kind: str, build: Build) -> Path:
        folders = map(safe_name, (build.source, build.platform, build.variant))
        return self.workspace.data.joinpath(kind, *folders, f"{safe_name(build.package)}.json")

    def _write(self, kind: str, stored: Record | Failure) -> None:
        write_text(self.workspace.unsummarized, "")
        write_text(
            self._path(kind, stored.build), _dump({"format": FORMAT, **to_plain(stored)}) + "\n"
        )

    def _read(self, kind: type[Stored], folder: str) -> Iterator[Stored]:
        for path in sorted((self.workspace.data / folder).rglob("*.json"), key=str):
            try:
                yield from_plain(kind, parse_stored(path.read_bytes()))
            except (DamagedError, NewerFormatError) as error:
                if kind is Record:
                    self.unreadable[path] = error


def _dump(value: object, indent: str = "") -> str:
    """JSON for people and for diffs: a value that fits on a line gets one."""
    line = json.dumps(value)
    if len(line) <= 300 or not isinstance(value, dict | list):
        return line
    inner = indent + " "
    if isinstance(value, list):
        items, brackets = [_dump(item, inner) for item in value], "[]"
    else:
        items = [f"{json.dumps(key)}: {_dump(item, inner)}" for key, item in value.items()]
        brackets = "{}"
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{brackets[1]}"
