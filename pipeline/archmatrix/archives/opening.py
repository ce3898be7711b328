"""Tells the archive formats apart by their first bytes."""

import os
from typing import IO

from archmatrix.archives.conda import CondaArchive, TarArchive, is_conda
from archmatrix.archives.members import Archive
from archmatrix.archives.wheel import WheelArchive
from archmatrix.archives.zips import Zip
from archmatrix.model.errors import DamagedError

EXTENSIONS = (".whl", ".conda", ".tar.bz2")
MAGICS = (b"PK\x03\x04", b"PK\x05\x06", b"BZh")


def open_archive(file: IO[bytes], *, is_zip: bool = False) -> Archive:
    """`is_zip` is for a file that was fetched in parts, whose start may be missing."""
    head = b"PK\x03\x04" if is_zip else file.read(4)
    if head.startswith(b"BZh"):
        return TarArchive(file, threads=os.cpu_count() or 1)
    if not head.startswith(MAGICS):
        raise DamagedError("not a .whl, .conda or .tar.bz2 archive (a login or error page?)")
    archive = Zip(file)
    return CondaArchive(archive) if is_conda(archive) else WheelArchive(archive)
