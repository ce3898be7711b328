"""NVIDIA's fatbin. NVIDIA does not document it: see docs/measurement.md."""

import struct
import sys
from collections.abc import Iterator
from contextlib import suppress

import zstandard

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.streams import Cursor
from archmatrix.measure.binaries.fatbins import Fatbin
from archmatrix.measure.binaries.standalone import is_code_object

MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"  # the magic, version 1, header size 16

_FATBIN_HEADER = 16
_ENTRY_HEADER = 64
_FRAME = struct.Struct("<HxBIQ")  # kind, a byte that is always 1, header size, payload size
_CODE = struct.Struct("<H18xIHHIIIQ")  # kind, options, minor, major, arch, name, its length, flags

_PTX, _INDEX, _CONCATENATED = 1, 0x20, 0x100
_PREFIXES = {_PTX: "compute", 2: "sm", 8: "lto", 0x80: "tile"}
_FLAG_A, _FLAG_F = 0x100000, 0x200000
_MAX_ENTRIES = 65536
_BLANK_BYTES = 4096


def read_fatbin(cursor: Cursor) -> Fatbin | None:
    """Read the fatbin at the cursor. None, without moving, if the magic is there by chance."""
    start = cursor.offset
    head = cursor.peek(_FATBIN_HEADER + _FRAME.size)
    remaining = int.from_bytes(head[8:_FATBIN_HEADER], "little")
    if len(head) < _FATBIN_HEADER + (_FRAME.size if remaining else 0):
        raise DamagedError("truncated: the data ends inside a fatbin header")
    if remaining and not _entry_sizes(head[_FATBIN_HEADER:], remaining):
        return None
    cursor.skip(_FATBIN_HEADER)

    targets: list[str] = []
    ptx_version, blank = (0, 0), True
    while remaining:
        sizes = _entry_sizes(cursor.peek(_FRAME.size), remaining)
        if not sizes:
            raise DamagedError(f"the fatbin at byte {start} has a bad or truncated entry")
        header_size, payload_size = sizes
        for header in _member_headers(cursor.read(header_size)):
            kind, _, minor, major, arch, _, _, flags = _CODE.unpack_from(header)
            if kind == _PTX:
                ptx_version = max(ptx_version, (major, minor))
            if kind != _INDEX:
                suffix = "a" if flags & _FLAG_A else "f" if flags & _FLAG_F else ""
                prefix = _PREFIXES.get(kind) or f"kind{kind}"
                targets.append(sys.intern(f"{prefix}_{arch}{suffix}"))
        limits.enforce(len(targets), _MAX_ENTRIES, "the number of entries in a fatbin")
        blank = blank and payload_size <= _BLANK_BYTES and _is_blank(cursor.peek(payload_size))
        cursor.skip(payload_size)
        remaining -= header_size + payload_size
    return Fatbin(start, cursor.offset, tuple(targets), ptx_version, blank)


def _is_blank(payload: bytes) -> bool:
    """A cubin without a function. nvcc adds one for its default target whenever it links."""
    if payload.startswith(zstandard.FRAME_HEADER):
        with suppress(zstandard.ZstdError):
            payload = zstandard.ZstdDecompressor().stream_reader(payload).read(_BLANK_BYTES + 1)
    is_whole_cubin = (
        is_code_object(payload) and b".shstrtab" in payload and len(payload) <= _BLANK_BYTES
    )
    return is_whole_cubin and b".text." not in payload


def _entry_sizes(frame: bytes, room: int) -> tuple[int, int] | None:
    if len(frame) < _FRAME.size:
        return None
    kind, one, header_size, payload_size = _FRAME.unpack(frame)
    sane = kind and one == 1 and _ENTRY_HEADER <= header_size <= limits.HEADER_BYTES
    return (header_size, payload_size) if sane and header_size + payload_size <= room else None


def _member_headers(header: bytes) -> Iterator[bytes]:
    """The entry's own header, or for `nvcc --concat` those of the entries that it groups."""
    kind, table, *_ = _CODE.unpack_from(header)
    if kind != _CONCATENATED:
        yield header
        return
    try:
        members, _ = struct.unpack_from("<II", header, table)
        at = table + 8
        for _ in range(members):
            _, options, _, _, _, name, name_length, _ = _CODE.unpack_from(header, at)
            # A member's header has no size field: it ends after its last string.
            size = max(_ENTRY_HEADER, name + name_length + 1 if name else 0)
            if options:
                size = max(size, sum(struct.unpack_from("<II", header, at + options)) + 1)
            yield header[at : at + _ENTRY_HEADER]
            at += (size + 7) & ~7
    except struct.error:
        at = -1
    if at != len(header):
        raise DamagedError("a concatenated fatbin entry has a bad table")
