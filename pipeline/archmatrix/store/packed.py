"""A copy of all records in one file of the cache, so that a run opens only those that changed."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common.files import replacing
from archmatrix.model.libraries import Library
from archmatrix.model.records import Record
from archmatrix.store.stamps import program_stamp


class Stamped(NamedTuple):
    stamp: str
    """Of the file that the record was read from."""
    record: Record


class _Entry(Struct, array_like=True):
    path: str
    stamp: str
    record: Record
    libraries: list[int]


class _Pack(Struct):
    program: str
    libraries: list[Library]
    entries: list[_Entry]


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
        _Entry(
            name,
            stamp,
            with_libraries(record, ()),
            [places.setdefault(library, len(places)) for library in record.contents.libraries],
        )
        for name, (stamp, record) in records.items()
    ]
    with replacing(path) as file:
        file.write(msgspec.msgpack.encode(_Pack(program_stamp(), list(places), entries)))
