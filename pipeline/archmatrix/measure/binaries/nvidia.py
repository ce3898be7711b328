"""NVIDIA's fatbin. NVIDIA does not document it: see docs/measurement.md."""

import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.streams import Cursor
from archmatrix.measure.binaries import payloads
from archmatrix.measure.binaries.fatbins import Fatbin, Sample, Sampler
from archmatrix.measure.binaries.payloads import Payload

MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"  # the magic, version 1, header size 16

_FATBIN_HEADER = 16
_ENTRY_HEADER = 64
_FRAME = struct.Struct("<HxBIQ")  # kind, a byte that is always 1, header size, payload size
_CODE = struct.Struct("<H18xIHHIIIQ")  # kind, options, minor, major, arch, name, its length, flags

_PTX, _CUBIN, _INDEX, _CONCATENATED = 1, 2, 0x20, 0x100
_PREFIXES = {_PTX: "compute", _CUBIN: "sm", 8: "lto", 0x80: "tile"}
_FLAG_LZ4, _FLAG_ZSTD, _FLAG_A, _FLAG_F = 0x2000, 0x8000, 0x100000, 0x200000
_MAX_ENTRIES = 65536


@dataclass(slots=True)
class _Entries:
    """What the entries of one fatbin add up to."""

    targets: list[str] = field(default_factory=list)
    zstd_targets: list[str] = field(default_factory=list)
    compression: set[str] = field(default_factory=set)
    ptx_version: tuple[int, int] = (0, 0)
    blank: bool = True
    first_cubin: Payload | None = None
    first_other: Payload | None = None


def read_fatbin(cursor: Cursor, sampler: Sampler) -> Fatbin | None:
    """Read the fatbin at the cursor. None, without moving, if the magic is there by chance."""
    start = cursor.offset
    head = cursor.peek(_FATBIN_HEADER + _FRAME.size)
    remaining = int.from_bytes(head[8:_FATBIN_HEADER], "little")
    if len(head) < _FATBIN_HEADER + (_FRAME.size if remaining else 0):
        raise DamagedError("truncated: the data ends inside a fatbin header")
    if remaining and not _entry_sizes(head[_FATBIN_HEADER:], remaining):
        return None
    cursor.skip(_FATBIN_HEADER)

    entries = _Entries()
    while remaining:
        sizes = _entry_sizes(cursor.peek(_FRAME.size), remaining)
        if not sizes:
            raise DamagedError(f"the fatbin at byte {start} has a bad or truncated entry")
        header_size, payload_size = sizes
        _read_entry(cursor.read(header_size), cursor, payload_size, entries)
        limits.enforce(len(entries.targets), _MAX_ENTRIES, "the number of entries in a fatbin")
        cursor.skip(payload_size)
        remaining -= header_size + payload_size

    targets, payload = tuple(entries.targets), entries.first_cubin or entries.first_other
    sample = Sample()
    if payload and not entries.blank:
        sample = sampler.sample(targets, cursor.offset - start, lambda: payloads.sample_of(payload))
    return Fatbin(
        start,
        cursor.offset,
        targets,
        sample,
        entries.ptx_version,
        entries.blank,
        tuple(sorted(entries.compression)),
        tuple(entries.zstd_targets),
    )


def _read_entry(header: bytes, cursor: Cursor, payload_size: int, entries: _Entries) -> None:
    """The cursor is at its payload, and stays there."""
    kind, _, _, _, arch, _, _, flags = _CODE.unpack_from(header)
    compression = "zstd" if flags & _FLAG_ZSTD else "lz4" if flags & _FLAG_LZ4 else ""
    own_target = None
    unpacked_size = int.from_bytes(header[56:64], "little")  # 0 if it is not compressed
    entries.blank = entries.blank and max(payload_size, unpacked_size) <= payloads.BLANK_BYTES
    if kind == _PTX or entries.blank or not entries.first_cubin:
        is_short_look = entries.first_cubin and compression != "zstd"
        wanted = payloads.BLANK_BYTES if is_short_look else payloads.STORED_BYTES
        payload = Payload(cursor.peek(min(payload_size, wanted)), compression, arch)
        entries.blank = entries.blank and payloads.is_blank(payload)
        if kind == _PTX:
            own_target = payloads.own_ptx_target(payload)
        if kind == _CUBIN:
            entries.first_cubin = entries.first_cubin or payload
        elif kind in (_PTX, _CONCATENATED):
            entries.first_other = entries.first_other or payload
    if compression:
        entries.compression.add(compression)
    for member in _member_headers(header):
        kind, _, minor, major, arch, _, _, flags = _CODE.unpack_from(member)
        if kind == _PTX:
            entries.ptx_version = max(entries.ptx_version, (major, minor))
        if kind != _INDEX:
            target = sys.intern(own_target or _target_name(kind, arch, flags))
            entries.targets.append(target)
            if compression == "zstd":
                entries.zstd_targets.append(target)


def _target_name(kind: int, arch: int, flags: int) -> str:
    suffix = "a" if flags & _FLAG_A else "f" if flags & _FLAG_F else ""
    return f"{_PREFIXES.get(kind) or f'kind{kind}'}_{arch}{suffix}"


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
