"""Tells the archive formats apart by their first bytes."""

import os
from typing import IO

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.measure.archives.conda import CondaArchive, TarArchive, is_conda
from archmatrix.measure.archives.members import Archive
from archmatrix.measure.archives.wheel import WheelArchive
from archmatrix.measure.archives.zips import Zip

EXTENSIONS = (".whl", ".conda", ".tar.bz2")
MAGICS = (b"PK\x03\x04", b"PK\x05\x06", b"BZh")


ZipArchive = CondaArchive | WheelArchive


def open_archive(file: IO[bytes]) -> Archive:
    limits.enforce(file.seek(0, os.SEEK_END), limits.ARCHIVE_BYTES, "the size of the archive")
    file.seek(0)
    head = file.read(4)
    if head.startswith(b"BZh"):
        return TarArchive(file, threads=os.cpu_count() or 1)
    if not head.startswith(MAGICS):
        raise DamagedError("not a .whl, .conda or .tar.bz2 archive (a login or error page?)")
    return open_zip(file)


def open_zip(file: IO[bytes]) -> ZipArchive:
    """Open a zip archive, even one that was fetched in parts and lacks its start."""
    archive = Zip(file)
    return CondaArchive(archive) if is_conda(archive) else WheelArchive(archive)


def can_be_read_in_parts(filename: str) -> bool:
    return not filename.endswith(".tar.bz2")
