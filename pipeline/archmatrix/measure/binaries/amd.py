"""AMD's offload bundles, plain and compressed, as clang-offload-bundler writes them."""

import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

import zstandard

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.streams import Cursor
from archmatrix.measure.binaries.fatbins import Fatbin, Sample, Sampler
from archmatrix.measure.binaries.names import typical_name

PLAIN_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"

_ENTRY = struct.Struct("<QQQ")  # offset from the magic, size, length of the id
_ID = re.compile(rb"[a-z0-9]+-[\w.:+-]+")
_AMD_ID = re.compile(r"(?:amdgcn|spirv64)-amd-amdhsa-(?:-|unknown-)?((?:gfx|amdgcn).*)")
_MAX_ID = 256
_TABLE_BYTES = 32 + limits.TARGETS * (_ENTRY.size + _MAX_ID)

_ZLIB, _ZSTD = 0, 1
_HEADER_SIZES = {1: 20, 2: 24, 3: 32}
_PROBE_BYTES = 384 * limits.KIB  # a zstd block is at most 128 KiB, and yields nothing until whole
_STEP = 256  # so little input cannot expand to much


# In the code object's first note, which is MessagePack: a key, a string's header, and the string.
_SYMBOL = re.compile(rb"\xa7\.symbol(?:[\xa0-\xbf]|\xd9.|\xda..)([\w$]{1,2048})", re.DOTALL)
_NAMES_BYTES = 64 * limits.KIB


def read_plain(cursor: Cursor, sampler: Sampler) -> Fatbin | None:
    """Read a plain bundle. None, without moving, if the magic is only part of a name."""
    start = cursor.offset
    head = cursor.peek(_TABLE_BYTES)
    table = _parse_table(head)
    if table is None:
        return None
    targets, sizes, size = table
    cursor.skip(size)
    sample = sampler.sample(targets, size, lambda: sample_of_amd(head[: min(size, _NAMES_BYTES)]))
    return Fatbin(start, cursor.offset, targets, sizes, sample)


def sample_of_amd(bundle: bytes) -> Sample:
    return Sample(typical_name(match[1] for match in _SYMBOL.finditer(bundle)))


def read_compressed(cursor: Cursor, sampler: Sampler) -> Fatbin | None:
    """Read the start of a compressed bundle. None, without moving, for a stray magic."""
    start = cursor.offset
    header = cursor.peek(32)
    if len(header) < 32:
        return None
    version, method = struct.unpack_from("<HH", header, 4)
    if version not in _HEADER_SIZES or method not in (_ZLIB, _ZSTD):
        return None
    data_at = _HEADER_SIZES[version]
    head = _decompress_start(cursor.peek(_PROBE_BYTES)[data_at:], method)
    table = _parse_table(head)
    if table is None:
        return None
    if version == 1:  # it has no total size, and ends where its stream ends
        cursor.skip(data_at)
        _skip_stream(cursor, method)
    else:
        (size,) = struct.unpack_from("<I" if version == 2 else "<Q", header, 8)
        if size <= data_at:
            raise DamagedError(f"the compressed bundle at byte {start} has a bad size")
        cursor.skip(size)
    targets, sizes, _ = table
    shares = tuple(size * (cursor.offset - start) // sum(sizes) for size in sizes)
    sample = sampler.sample(
        targets, cursor.offset - start, lambda: sample_of_amd(head[:_NAMES_BYTES])
    )
    compression = "zlib" if method == _ZLIB else "zstd"
    return Fatbin(start, cursor.offset, targets, shares, sample, compression=(compression,))


def _parse_table(data: bytes) -> tuple[tuple[str, ...], tuple[int, ...], int] | None:
    """The gfx targets, their sizes and the bundle's. None unless `data` starts with a table."""
    entries = int.from_bytes(data[24:32], "little")
    if not data.startswith(PLAIN_MAGIC) or not 0 < entries <= limits.TARGETS:
        return None
    at, end, targets, sizes = 32, 0, [], []
    for _ in range(entries):
        if at + _ENTRY.size > len(data):
            return None
        offset, size, id_length = _ENTRY.unpack_from(data, at)
        at += _ENTRY.size + id_length
        if id_length > _MAX_ID or at > len(data) or not _ID.fullmatch(data, at - id_length, at):
            return None
        end = max(end, offset + size)
        if size and (match := _AMD_ID.search(data[at - id_length : at].decode())):
            targets.append(match[1])
            sizes.append(size)
    return tuple(targets), tuple(sizes), max(end, at)


def _decompress_start(data: bytes, method: int) -> bytes:
    """The table and the first kernels' names, or as much of that as can be had."""
    output = b""
    pieces = (data[at : at + _STEP] for at in range(0, len(data), _STEP))
    # Inside .hip_fatbin, the check for stray bytes reports the damage.
    with suppress(DamagedError):
        for piece, _ in _expand(pieces, method):
            output += piece[:_TABLE_BYTES]
            has_enough = piece and len(output) >= _NAMES_BYTES and _parse_table(output)
            if has_enough or len(output) >= _TABLE_BYTES:
                break
    return output


def _skip_stream(cursor: Cursor, method: int) -> None:
    expanded = 0
    for piece, used in _expand(iter(lambda: cursor.peek(_STEP), b""), method):
        cursor.skip(used)
        expanded += len(piece)
        limits.enforce(expanded, 4 * limits.GIB, "a bundle's size")  # its size field is 32 bits


def _expand(pieces: Iterable[bytes], method: int) -> Iterator[tuple[bytes, int]]:
    """Yield, for each piece of a compressed stream, its output and how much of it was used."""
    zstd = zstandard.ZstdDecompressor(max_window_size=limits.ZSTD_WINDOW_BYTES)
    stream = zlib.decompressobj() if method == _ZLIB else zstd.decompressobj()
    try:
        for piece in pieces:
            yield stream.decompress(piece), len(piece) - len(stream.unused_data)
            if stream.eof:
                return
    except (zlib.error, zstandard.ZstdError) as error:
        raise DamagedError(f"a compressed bundle is corrupt ({error})") from error
    raise DamagedError("truncated: the data ends inside a compressed bundle")
