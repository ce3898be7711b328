"""Zip files: zipfile reads the directory, and members are inflated here, with fewer copies."""

import os
import stat
import struct
import threading
import zipfile
from collections.abc import Iterator
from itertools import pairwise
from typing import IO

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.inflating import ZlibError, zlib
from archmatrix.common.streams import CHUNK_BYTES
from archmatrix.measure.archives.members import damage

Span = tuple[int, int]

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, name length, extra length
_ENCRYPTED = 0x1
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    ValueError,
    NotImplementedError,
    struct.error,
    OSError,
    OverflowError,
)


class _BoundedReads:
    """zipfile reads the whole directory at once, at the size that the file claims."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.seek, self.tell = file.seek, file.tell

    def read(self, size: int = -1) -> bytes:
        limits.enforce(size, limits.ZIP_DIRECTORY_BYTES, "the size of the zip directory")
        data = self._file.read(size)
        limits.enforce(data.count(b"PK\x01\x02"), limits.MEMBERS, "the number of members")
        return data


class Zip:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self.size = file.seek(0, os.SEEK_END)
        with damage("the zip directory", *_ZIP_ERRORS):
            directory = zipfile.ZipFile(_BoundedReads(file))
        entries = sorted(directory.infolist(), key=lambda entry: entry.header_offset)
        limits.enforce(
            sum(e.file_size for e in entries), limits.UNPACKED_BYTES, "the unpacked size"
        )
        starts = [*(entry.header_offset for entry in entries), directory.start_dir]
        if starts[0] < 0 or any(start >= end for start, end in pairwise(starts)):
            raise DamagedError("the zip directory is corrupt (its members overlap)")
        self._ends = dict(pairwise(starts))
        self.files: list[zipfile.ZipInfo] = [
            entry
            for entry in entries
            if not entry.filename.endswith("/") and not stat.S_ISLNK(entry.external_attr >> 16)
        ]

    def span(self, entry: zipfile.ZipInfo) -> Span:
        """The bytes of the file that reading this member touches."""
        return entry.header_offset, self._ends[entry.header_offset]

    def read(self, entry: zipfile.ZipInfo) -> bytes:
        limits.enforce(entry.file_size, limits.METADATA_BYTES, f"the size of {entry.filename}")
        return b"".join(self.chunks(entry))

    def chunks(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        """The member's data. The size and CRC are checked once it has all been read."""
        if entry.flag_bits & _ENCRYPTED:
            raise DamagedError(f"{entry.filename} is encrypted")
        start, end = self.span(entry)
        header = self._read_at(start, _LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size, b"\0")
        signature, name_length, extra_length = _LOCAL_HEADER.unpack(header)
        start += _LOCAL_HEADER.size + name_length + extra_length
        if signature != b"PK\x03\x04" or start + entry.compress_size > end:
            raise DamagedError(f"the zip header of {entry.filename} is corrupt")

        end = start + entry.compress_size
        # Small steps for deflate, because whatever input is left over gets copied on every call.
        step = CHUNK_BYTES // 4 if entry.compress_type else CHUNK_BYTES
        stored = (self._read_at(at, min(step, end - at)) for at in range(start, end, step))
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DamagedError(
                f"{entry.filename} uses zip method {entry.compress_type}, not deflate"
            )
        size = crc = 0
        for chunk in _inflated(stored) if entry.compress_type else stored:
            size += len(chunk)
            if size > entry.file_size:
                break
            crc = zlib.crc32(chunk, crc)
            yield chunk
        if (size, crc) != (entry.file_size, entry.CRC):
            raise DamagedError(f"{entry.filename} is corrupt (its checksum does not match)")

    def _read_at(self, offset: int, size: int) -> bytes:
        with self._lock:  # several members may be read at once
            self._file.seek(offset)
            return self._file.read(size)


def _inflated(stored: Iterator[bytes]) -> Iterator[bytes]:
    stream = zlib.decompressobj(-15)
    with damage("the deflate stream", ZlibError):
        for data in stored:
            while not stream.eof and (output := stream.decompress(data, CHUNK_BYTES)):
                yield output
                data = stream.unconsumed_tail
