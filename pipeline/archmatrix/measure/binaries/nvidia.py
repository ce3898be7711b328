"""NVIDIA's fatbin, and the start of the code in its entries. See docs/measurement.md."""

import re
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import stringzilla
import zstandard

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.streams import Cursor
from archmatrix.measure.binaries.fatbins import Fatbin, Sample, Sampler
from archmatrix.measure.binaries.names import typical_name
from archmatrix.measure.binaries.standalone import is_code_object

# A zstd block is at most 128 KiB, and yields nothing until it is whole.
STORED_BYTES = 129 * limits.KIB

# Names begin within 200 bytes from CUDA 11 on, and within 61 kB before. LZ4 is unpacked in Python,
# so a longer look is taken only where a shorter one finds nothing.
_LOOKS = 2 * limits.KIB, 8 * limits.KIB, 64 * limits.KIB
_PTX_HEADER_LOOKS = 48, 1024  # fatbinary strips the comments that come first, but others may not
BLANK_BYTES = 4096

_SECTION_NAME = re.compile(rb"\0\.(?:text|nv\.info)\.([\w$]{1,2048})")
_FIRST_STRING_TABLE_AT = 66  # a cubin's symbol names follow its section names, and begin as they do
_SECOND_STRING_TABLE = re.compile(rb"\0\.shstrtab\0")
_PTX_TARGET = re.compile(rb"^[ \t]*\.target\s+(?:sm|compute)_([0-9]{2,4}[af]?)[\s,]", re.MULTILINE)
_PTX_ENTRY = re.compile(rb"\.entry\s+([\w$]{1,2048})")
_RELEASE = re.compile(rb"tools, release ([0-9]{1,2})\.([0-9]{1,2})")
_per_thread = threading.local()


class Payload(NamedTuple):
    stored: bytes
    """Its first `STORED_BYTES`."""
    compression: str
    arch: int
    """As the entry's header gives it."""

    def start(self, size: int) -> bytes:
        """Up to `size` bytes of it, unpacked. Damage in it gives fewer, and no error."""
        if self.compression == "lz4":
            return _unlz4(self.stored, size)
        if self.compression == "zstd":
            with suppress(zstandard.ZstdError):
                return _zstd().stream_reader(self.stored).read(size)
            return b""
        return self.stored[:size]


def own_ptx_target(payload: Payload) -> str | None:
    """What the text says. Some tools leave the `a` of sm_90a out of the entry's header."""
    for size in _PTX_HEADER_LOOKS:
        if directive := _PTX_TARGET.search(payload.start(size)):
            return f"compute_{directive[1].decode()}"
    return None


def is_blank(payload: Payload) -> bool:
    """Code without a function. nvcc adds some for its default target whenever it links."""
    code = payload.start(BLANK_BYTES + 1)
    if len(code) > BLANK_BYTES:
        return False
    if is_code_object(code):
        return b".shstrtab" in code and b".text." not in code
    return bool(_PTX_TARGET.search(code)) and b".entry" not in code and b".func" not in code


def sample_of(payload: Payload) -> Sample:
    for size in _LOOKS if payload.compression == "lz4" else _LOOKS[-1:]:
        code = payload.start(size)
        pattern = _SECTION_NAME if is_code_object(code) else _PTX_ENTRY
        sample = Sample(
            typical_name(match[1] for match in pattern.finditer(code)),
            _compiler(code, payload.arch),
        )
        has_passed_all_names = _SECOND_STRING_TABLE.search(code, _FIRST_STRING_TABLE_AT)
        if sample.kernel or has_passed_all_names or len(code) < size:
            break
    return sample


def _compiler(cubin: bytes, arch: int) -> tuple[int, int]:
    """The toolkit that a cubin names, unless its entry was relabelled by some other tool."""
    if not is_code_object(cubin) or len(cubin) < 64:
        return 0, 0
    abi_version, version, flags = struct.unpack_from("<8xB11xI24xI", cubin)
    if abi_version < 8:  # e_version is 126 for CUDA 12.6
        return divmod(version, 10) if flags & 0xFF == arch and 70 <= version <= 129 else (0, 0)
    # It is in .note.nv.tkinfo, which is in reach in a small cubin.
    release = _RELEASE.match(cubin, max(stringzilla.find(cubin, b"tools, release"), 0))
    return (int(release[1]), int(release[2])) if release and flags >> 8 & 0xFF == arch else (0, 0)


def _zstd() -> zstandard.ZstdDecompressor:
    if not hasattr(_per_thread, "zstd"):
        _per_thread.zstd = zstandard.ZstdDecompressor(max_window_size=limits.ZSTD_WINDOW_BYTES)
    decompressor: zstandard.ZstdDecompressor = _per_thread.zstd
    return decompressor


def _unlz4(block: bytes, size: int) -> bytes:
    """The start of a raw LZ4 block. The usual bindings can only unpack a whole one."""
    out, at = bytearray(), 0
    with suppress(IndexError):
        while len(out) < size:
            token = block[at]
            literals, at = _lz4_length(block, at + 1) if token >= 0xF0 else (token >> 4, at + 1)
            out += block[at : at + literals]
            at += literals + 2
            distance = block[at - 2] | block[at - 1] << 8
            copied, at = _lz4_length(block, at) if token & 15 == 15 else (token & 15, at)
            if not 0 < distance <= len(out):
                break
            copied, start = min(copied + 4, size), len(out) - distance
            # A match may overlap its own output, which repeats it.
            out += (out[start : start + copied] * (copied // distance + 1))[:copied]
    return bytes(out[:size])


def _lz4_length(block: bytes, at: int) -> tuple[int, int]:
    """A length of 15 or more, and the position after it."""
    length = 15
    while block[at] == 255:
        length, at = length + 255, at + 1
    return length + block[at], at + 1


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
        sample = sampler.sample(targets, cursor.offset - start, lambda: sample_of(payload))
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
    entries.blank = entries.blank and max(payload_size, unpacked_size) <= BLANK_BYTES
    if kind == _PTX or entries.blank or not entries.first_cubin:
        is_short_look = entries.first_cubin and compression != "zstd"
        wanted = BLANK_BYTES if is_short_look else STORED_BYTES
        payload = Payload(cursor.peek(min(payload_size, wanted)), compression, arch)
        entries.blank = entries.blank and is_blank(payload)
        if kind == _PTX:
            own_target = own_ptx_target(payload)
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
