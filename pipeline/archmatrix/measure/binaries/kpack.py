"""ROCm's kpack archives, and the reference that is left in a library whose code they hold.

An archive is a header, the code objects, and a MessagePack table that lists them by library and
target. Only the table is read. Its `gfx_arches` is ignored, as it may name a target that has
hardly any entries.
"""

import re
import struct
from collections import Counter
from collections.abc import Callable, Sequence

import msgspec

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.streams import Cursor, bounded
from archmatrix.common.text import printable
from archmatrix.measure.binaries.headers import Section
from archmatrix.model.libraries import KPACK_ARCHIVE, CodeSet, KpackReference

MAGIC = b"KPAK"
REFERENCE_SECTIONS = (".rocm_kpack_ref", ".kpackrf")
RECORD_SECTIONS = (".hipFatBinSegment", ".hipFatB")  # PE cuts names to eight characters

_HEADER = struct.Struct("<4xIQ")  # version, the table's offset
_CODE_STARTS_AT = 64
_RECORD = struct.Struct("<4s12xI4x")  # HIPK, and the index of its code
_TARGET = re.compile(r"(gfx[0-9][0-9a-z-]{2,20}|amdgcnspirv)(:[a-z]{1,12}[+-]){0,4}")
_MAX_NAME, _MAX_SEARCH_PATHS, _MAX_CODE_SETS = 512, 256, 16_384
_BAD_MESSAGE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _TableEntry(msgspec.Struct, gc=False):
    original_size: int = 0


class _KpackTable(msgspec.Struct):
    toc: dict[str, dict[str, _TableEntry]]


class _Marker(msgspec.Struct):
    kernel_name: str
    kpack_search_paths: list[str]


def read_archive(cursor: Cursor) -> tuple[CodeSet, ...]:
    version, table_at = _HEADER.unpack(cursor.read(_HEADER.size))
    if version != 1:
        raise DamagedError(f"the kpack archive has version {version}, and only version 1 is read")
    if table_at < _HEADER.size:
        raise DamagedError("the kpack archive has a bad header")
    cursor.skip(table_at - _HEADER.size)
    fatbins: Counter[tuple[str, str]] = Counter()
    unpacked: Counter[tuple[str, str]] = Counter()
    for key, targets in _table(cursor).toc.items():
        host = printable(key.rpartition("#")[0] or key)[:_MAX_NAME]
        for target, entry in targets.items():
            if not _TARGET.fullmatch(target):
                raise DamagedError(f"the kpack archive has a bad target, {printable(target)[:40]}")
            fatbins[host, target] += 1
            unpacked[host, target] += max(entry.original_size, 1)
    limits.enforce(len(fatbins), _MAX_CODE_SETS, "the number of libraries in a kpack archive")
    stored, total = max(table_at - _CODE_STARTS_AT, 0), unpacked.total()
    return tuple(
        _code_set(host, target, number, stored * unpacked[host, target] // total)
        for (host, target), number in sorted(fatbins.items())
    )


def _table(cursor: Cursor) -> _KpackTable:
    data = b"".join(bounded(cursor.rest(), limits.KPACK_TABLE_BYTES, "the size of a kpack table"))
    try:
        return msgspec.msgpack.decode(data, type=_KpackTable)
    except _BAD_MESSAGE as error:
        raise DamagedError("the table of the kpack archive is corrupt or truncated") from error


def _code_set(host: str, target: str, fatbins: int, size: int) -> CodeSet:
    entries, sizes = {target: fatbins}, {target: size}
    return CodeSet(KPACK_ARCHIVE, entries, fatbins, size, target_bytes=sizes, host=host)


def read_reference(
    sections: Sequence[Section], contents: Callable[[Section], bytes]
) -> KpackReference | None:
    """Read a library's reference to kpack archives. None if it has none that can be read."""
    marker = next((each for each in sections if each.name in REFERENCE_SECTIONS), None)
    records = next((each for each in sections if each.name in RECORD_SECTIONS), None)
    if marker is None or records is None:
        return None
    try:
        said = msgspec.msgpack.decode(contents(marker).rstrip(b"\0"), type=_Marker)
    except _BAD_MESSAGE:
        return None
    number = (records.end - records.start) // _RECORD.size
    if table := contents(records)[: number * _RECORD.size]:  # several records may share their code
        number = len({index for magic, index in _RECORD.iter_unpack(table) if magic == b"HIPK"})
    paths = (printable(path)[:_MAX_NAME] for path in said.kpack_search_paths[:_MAX_SEARCH_PATHS])
    name = printable(said.kernel_name)[:_MAX_NAME]
    return KpackReference(name, tuple(paths), number) if number else None
