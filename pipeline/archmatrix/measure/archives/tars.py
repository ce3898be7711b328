"""Compressed tar streams: tarfile reads the headers, and member data bypasses it."""

import bz2
import os
import tarfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import IO

import zstandard

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.inflating import ZlibError, zlib
from archmatrix.common.streams import CHUNK_BYTES, Cursor, chunks_of, read_ahead
from archmatrix.measure.archives.members import Member, Wanted, damage, member_path

GZIP_MAGIC, ZSTD_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_GZIP = 31  # zlib's number for a gzip header and the largest window
_PARALLEL_FROM_BYTES = 4 * limits.MIB
_MAX_THREADS = 4  # each holds decoded blocks in memory
_MAX_TRAILING_BYTES = 64 * limits.MIB


class _ForwardFile:
    """Enough of a file for tarfile's seeking mode, which unlike its stream mode never copies."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self.last_read = b""
        self.header_bytes = 0
        """Read for the current member. Newer Pythons read a huge header in many small steps."""

    def tell(self) -> int:
        return self._cursor.offset

    def seek(self, offset: int) -> None:
        if offset < self._cursor.offset:
            raise DamagedError("a tar header has a bad size")
        self._cursor.skip(offset - self._cursor.offset)

    def read(self, size: int) -> bytes:
        if size < 0:
            raise DamagedError("a tar header has a bad size")
        self.header_bytes += size
        limits.enforce(self.header_bytes, limits.HEADER_BYTES, "the size of a tar header")
        self.last_read = self._cursor.read(size)
        return self.last_read


def tar_members(unpacked: Iterable[bytes], wanted: Wanted) -> Iterator[Member]:
    with closing(tar_entries(unpacked, limits.MEMBERS, limits.UNPACKED_BYTES)) as entries:
        for entry, cursor in entries:
            path = member_path(entry.name)
            if entry.isreg() and wanted(path):
                if entry.issparse():
                    raise DamagedError(f"{path} is stored as a sparse file, which is not supported")
                yield Member(path, entry.size, cursor.take(entry.size))


def tar_entries(
    unpacked: Iterable[bytes], most_members: int, most_bytes: int
) -> Generator[tuple[tarfile.TarInfo, Cursor], None, None]:
    """Every header, with the cursor at its data."""
    bad_header = (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError)
    with closing(read_ahead(unpacked)) as chunks, damage("the tar stream", *bad_header):
        cursor = Cursor(chunks)
        file = _ForwardFile(cursor)
        tar = tarfile.TarFile(fileobj=file, encoding="utf-8")  # type: ignore[arg-type]
        for number, entry in enumerate(iter(tar.next, None), 1):
            tar.members.clear()  # type: ignore[attr-defined]
            file.header_bytes = 0
            limits.enforce(number, most_members, "the number of members")
            limits.enforce(cursor.offset + entry.size, most_bytes, "the unpacked size")
            if entry.size < 0:
                raise DamagedError("a tar header has a bad size")
            yield entry, cursor
        # tarfile stops as quietly at a bad header as at the end marker.
        if file.last_read != bytes(tarfile.BLOCKSIZE):
            raise DamagedError("the tar stream is corrupt (a bad member header)")
        # Reading on lets the decompressor check its sums, and shows a header that was wiped.
        end = cursor.offset
        for chunk in cursor.rest():
            limits.enforce(cursor.offset - end, _MAX_TRAILING_BYTES, "the padding after the tar")
            if chunk.strip(b"\0"):
                raise DamagedError("the tar stream is corrupt (data follows its end marker)")


class _ChunkFile:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)

    def read(self, size: int) -> bytes:
        return next(self._chunks, b"")


def unzstd(compressed: Iterable[bytes]) -> Iterator[bytes]:
    """Decompress zstd. A truncated frame is noticed only by the tar's end marker."""
    decompressor = zstandard.ZstdDecompressor(max_window_size=limits.ZSTD_WINDOW_BYTES)
    source: IO[bytes] = _ChunkFile(compressed)  # type: ignore[assignment]
    with damage("the zstd stream", zstandard.ZstdError):
        yield from chunks_of(decompressor.stream_reader(source, read_across_frames=True))


def gunzip(compressed: Iterable[bytes]) -> Iterator[bytes]:
    """Decompress gzip across its members, in pieces of a bounded size."""
    member = zlib.decompressobj(_GZIP)
    with damage("the gzip stream", ZlibError):
        for data in compressed:
            while data:
                if member.eof:
                    member = zlib.decompressobj(_GZIP)
                yield member.decompress(data, CHUNK_BYTES)
                data = member.unused_data if member.eof else member.unconsumed_tail
        yield member.flush()
    if not member.eof:
        raise DamagedError("truncated: the gzip stream ends early")


def unpacked_by_content(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Decompress gzip or zstd, as its first bytes show, and pass other data through."""
    cursor = Cursor(chunks)
    if cursor.peek(4) == ZSTD_MAGIC:
        return unzstd(cursor.rest())
    return filter(None, gunzip(cursor.rest())) if cursor.peek(2) == GZIP_MAGIC else cursor.rest()


def unbzip2(file: IO[bytes], threads: int) -> Iterator[bytes]:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    with damage("the bzip2 stream", OSError, EOFError, ValueError, RuntimeError):
        try:
            import indexed_bzip2
        except ImportError:
            size = 0
        if size < _PARALLEL_FROM_BYTES:
            stream = bz2.open(file)  # noqa: SIM115 (closed below)
        else:
            stream = indexed_bzip2.open(file.fileno(), parallelization=min(threads, _MAX_THREADS))
        with stream:
            yield from chunks_of(stream)
