"""NVIDIA's fatbin, and the start of the code in its entries. See docs/development.md."""

import re
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import lz4.block
import stringzilla
import zstandard

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.streams import Cursor
from archmatrix.measure.binaries.fatbins import NO_SAMPLE, Fatbin, Sample, Sampler
from archmatrix.measure.binaries.names import typical_name
from archmatrix.measure.binaries.standalone import is_code_object

# A zstd block is at most 128 KiB, and yields nothing until it is whole.
STORED_BYTES = 129 * limits.KIB

# Names begin within 200 bytes from CUDA 11 on, and within 61 kB before. LZ4 is unpacked in Python,
# so a longer look is taken only where a shorter one finds nothing.
_LOOKS = 2 * limits.KIB, 8 * limits.KIB, 64 * limits.KIB
_WHOLE_LZ4_BYTES = 128 * limits.KIB  # up to here the library unpacks all sooner than we a part
_PTX_HEADER_BYTES = 64
_PTX_WITH_COMMENTS_BYTES = 1024  # fatbinary strips the comments that come first, but others may not
# Looking into every entry would cost too much, so only those of a suspicious size are tested for
# being blank: the tiny ones, and those far smaller than the largest of their fatbin.
_TINY_BYTES, _FAR_SMALLER, _LARGEST_BLANK = 4 * limits.KIB, 4, 64 * limits.KIB

_SECTION_NAME = re.compile(rb"\0\.(?:text|nv\.info)\.([\w$]{1,2048})")
_FIRST_STRING_TABLE_AT = 66  # a cubin's symbol names follow its section names, and begin as they do
_SECOND_STRING_TABLE = re.compile(rb"\0\.shstrtab\0")
_PTX_TARGET = re.compile(rb"^[ \t]*\.target\s+(?:sm|compute)_([0-9]{2,4}[af]?)[\s,]", re.MULTILINE)
_PTX_ENTRY = re.compile(rb"\.entry\s+([\w$]{1,2048})")
# Every file that includes CUB gets its EmptyKernel, which therefore does not count.
_FUNCTION_IN_CUBIN = re.compile(rb"\.text\.(?![\w$]{0,200}11EmptyKernel)")
_FUNCTION_IN_PTX = re.compile(rb"\.(?:entry\s(?![\s\w$]{0,200}11EmptyKernel)|visible\s+\.func)")
_RELEASE = re.compile(rb"tools, release ([0-9]{1,2})\.([0-9]{1,2})")
_per_thread = threading.local()


class Payload(NamedTuple):
    stored: bytes
    """Its first `STORED_BYTES`."""
    compression: str
    arch: int
    """As the entry's header gives it."""
    packed_size: int = 0
    unpacked_size: int = 0
    """Both are 0 if it is not compressed."""

    def start(self, size: int) -> bytes:
        """Up to `size` bytes of it, unpacked. Damage in it gives fewer, and no error."""
        if self.compression == "lz4":
            if size > _PTX_HEADER_BYTES and 0 < self.unpacked_size <= _WHOLE_LZ4_BYTES:
                with suppress(lz4.block.LZ4BlockError):
                    packed = self.stored[: self.packed_size]
                    return bytes(lz4.block.decompress(packed, self.unpacked_size)[:size])
            return _unlz4(self.stored, size)
        if self.compression == "zstd":
            with suppress(zstandard.ZstdError):
                return _zstd().stream_reader(self.stored).read(size)
            return b""
        return self.stored[:size]


def own_ptx_target(payload: Payload) -> str | None:
    """What the text says. Some tools leave the `a` of sm_90a out of the entry's header."""
    if payload.compression == "lz4" and (found := _target_in(payload.stored[:_PTX_HEADER_BYTES])):
        return found
    directive = _PTX_TARGET.search(payload.start(_PTX_WITH_COMMENTS_BYTES))
    return f"compute_{directive[1].decode()}" if directive else None


@lru_cache(maxsize=4096)  # thousands of entries begin alike
def _target_in(lz4_start: bytes) -> str | None:
    directive = _PTX_TARGET.search(_unlz4(lz4_start, _PTX_HEADER_BYTES))
    return f"compute_{directive[1].decode()}" if directive else None


def is_blank(payload: Payload) -> bool:
    """Code without a function: nvcc's link stub, or a file whose kernels an #if has left out."""
    code = payload.start(_LARGEST_BLANK + 1)
    if len(code) > _LARGEST_BLANK:
        return False
    if is_code_object(code):
        return b".shstrtab" in code and not _FUNCTION_IN_CUBIN.search(code)
    return bool(_PTX_TARGET.search(code)) and not _FUNCTION_IN_PTX.search(code)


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

_SIZES = struct.Struct("<16xI36xQ")  # of a compressed payload, packed and unpacked
_PTX, _CUBIN, _INDEX, _CONCATENATED = 1, 2, 0x20, 0x100
_PREFIXES = {_PTX: "compute", _CUBIN: "sm", 8: "lto", 0x80: "tile"}
_FLAG_DEBUG = 0x2
_FLAG_LZ4, _FLAG_ZSTD, _FLAG_A, _FLAG_F = 0x2000, 0x8000, 0x100000, 0x200000
_MAX_ENTRIES = 65536
_MAX_KEPT_PAYLOADS = 256


class _FatbinEntry(NamedTuple):
    kind: int
    targets: tuple[str, ...]
    """Several, if it is concatenated."""
    stored_bytes: int
    code_bytes: int
    compression: str
    ptx_version: tuple[int, int]
    payload: Payload | None
    """Only where it may have to be looked into."""
    is_debug: bool


def read_fatbin(cursor: Cursor, sampler: Sampler) -> Fatbin | None:
    """Read the fatbin at the cursor. None, without moving, if the magic is there by chance."""
    start = cursor.offset
    head = cursor.peek(_FATBIN_HEADER + _FRAME.size)
    remaining = int.from_bytes(head[8:_FATBIN_HEADER], "little")
    if len(head) < _FATBIN_HEADER + (_FRAME.size if remaining else 0):
        raise DamagedError("truncated: the data ends inside a fatbin header")
    sizes = _entry_sizes(head[_FATBIN_HEADER:], remaining)
    if remaining and not sizes:
        return None
    cursor.skip(_FATBIN_HEADER)
    entries: list[_FatbinEntry] = []
    members, has_cubin_to_sample = 0, False
    while remaining:
        if not sizes:
            raise DamagedError(f"the fatbin at byte {start} has a bad or truncated entry")
        entry = _read_entry(cursor, *sizes, keeps_payload=not has_cubin_to_sample)
        has_cubin_to_sample |= entry.kind == _CUBIN and entry.code_bytes > _LARGEST_BLANK
        entries.append(entry if len(entries) < _MAX_KEPT_PAYLOADS else entry._replace(payload=None))
        members += len(entry.targets) or 1
        limits.enforce(members, _MAX_ENTRIES, "the number of entries in a fatbin")
        remaining -= entry.stored_bytes
        sizes = _entry_sizes(cursor.peek(_FRAME.size), remaining) if remaining else None
    return _fatbin_of([each for each in entries if each.targets], start, cursor.offset, sampler)


def _read_entry(
    cursor: Cursor, header_size: int, payload_size: int, *, keeps_payload: bool
) -> _FatbinEntry:
    header = cursor.read(header_size)
    kind, _, minor, major, arch, _, _, flags = _CODE.unpack_from(header)
    compression = "zstd" if flags & _FLAG_ZSTD else "lz4" if flags & _FLAG_LZ4 else ""
    packed_size, unpacked_size = _SIZES.unpack_from(header)
    code_bytes, payload = max(payload_size, unpacked_size), None
    if keeps_payload or kind == _PTX or code_bytes <= _LARGEST_BLANK:
        stored = cursor.peek(min(payload_size, STORED_BYTES))
        payload = Payload(stored, compression, arch, packed_size, unpacked_size)
    cursor.skip(payload_size)
    targets: tuple[str, ...] = ()
    ptx_version = (major, minor) if kind == _PTX else (0, 0)
    if kind == _CONCATENATED:
        targets, ptx_version = _concatenated(header)
    elif kind != _INDEX:
        own_target = own_ptx_target(payload) if payload and kind == _PTX else None
        targets = (own_target or _target_name(kind, arch, flags),)
    stored_bytes = header_size + payload_size
    return _FatbinEntry(
        kind,
        targets,
        stored_bytes,
        code_bytes,
        compression=compression,
        ptx_version=ptx_version,
        payload=payload,
        is_debug=bool(flags & _FLAG_DEBUG),
    )


def _concatenated(header: bytes) -> tuple[tuple[str, ...], tuple[int, int]]:
    """Return the targets of the entries that `nvcc --concat` grouped, and their PTX version."""
    targets, ptx_version = [], (0, 0)
    for member in _member_headers(header):
        kind, _, minor, major, arch, _, _, flags = _CODE.unpack_from(member)
        if kind == _PTX:
            ptx_version = max(ptx_version, (major, minor))
        if kind != _INDEX:
            targets.append(_target_name(kind, arch, flags))
    return tuple(targets), ptx_version


def _fatbin_of(entries: list[_FatbinEntry], start: int, end: int, sampler: Sampler) -> Fatbin:
    targets: list[str] = []
    sizes: list[int] = []
    zstd_targets: list[str] = []
    ptx_version, compression, to_sample = (0, 0), set(), None
    blank = _blank_targets(entries)
    for entry in entries:
        targets += entry.targets
        sizes += [entry.stored_bytes // len(entry.targets)] * len(entry.targets)
        ptx_version = max(ptx_version, entry.ptx_version)
        if entry.compression:
            compression.add(entry.compression)
            zstd_targets += entry.targets if entry.compression == "zstd" else ()
        has_names = entry.kind in (_CUBIN, _PTX, _CONCATENATED) and entry.targets[0] not in blank
        if has_names and (to_sample is None or to_sample.kind != _CUBIN == entry.kind):
            to_sample = entry
    names, sample = _shared(tuple(targets)), NO_SAMPLE
    if to_sample and (payload := to_sample.payload):
        sample = sampler.sample(names, end - start, lambda: sample_of(payload))
    packed, in_zstd = _shared(tuple(sorted(compression))), _shared(tuple(zstd_targets))
    return Fatbin(
        start,
        end,
        targets=names,
        sizes=tuple(sizes),
        sample=sample,
        ptx_version=ptx_version,
        blank_targets=blank,
        compression=packed,
        zstd_targets=in_zstd,
        is_debug=any(entry.is_debug for entry in entries),
        compressed_bytes=sum(entry.stored_bytes for entry in entries if entry.compression),
    )


@lru_cache(maxsize=1024)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """One copy for the thousands of fatbins that have these names."""
    return names


def _blank_targets(entries: list[_FatbinEntry]) -> tuple[str, ...]:
    sizes = [entry.code_bytes for entry in entries] or [0]
    suspicious = min(max(_TINY_BYTES, max(sizes) // _FAR_SMALLER), _LARGEST_BLANK)
    if min(sizes) > suspicious:
        return ()
    if not any(_is_blank_entry(each) for each in entries if each.code_bytes <= suspicious):
        return ()
    # Now all are tested, so that two blank entries on either side of the bound fare alike.
    with_code = {name for each in entries if not _is_blank_entry(each) for name in each.targets}
    return tuple(name for each in entries for name in each.targets if name not in with_code)


def _is_blank_entry(entry: _FatbinEntry) -> bool:
    may_be = entry.kind in (_CUBIN, _PTX) and entry.code_bytes <= _LARGEST_BLANK
    return may_be and entry.payload is not None and is_blank(entry.payload)


@lru_cache(maxsize=1024)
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
    _, table, *_ = _CODE.unpack_from(header)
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
