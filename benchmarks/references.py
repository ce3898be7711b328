"""What `archmatrix scan` is timed against. Run as: references.py old|bare|layer FILE"""

import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import zstandard

_CHUNK = 1 << 20


def _conda_payload(archive: zipfile.ZipFile) -> IO[bytes]:
    name = next(name for name in archive.namelist() if name.startswith("pkg-"))
    return zstandard.ZstdDecompressor(max_window_size=1 << 31).stream_reader(archive.open(name))


def _shared_objects(path: str) -> Iterator[bytes]:
    if path.endswith(".whl"):
        wheel = zipfile.ZipFile(path)
        yield from (wheel.read(name) for name in wheel.namelist() if name.endswith(".so"))
        return
    is_conda = path.endswith(".conda")
    payload = _conda_payload(zipfile.ZipFile(path)) if is_conda else None
    with (
        tarfile.open(fileobj=payload, mode="r|") if is_conda else tarfile.open(path, "r|bz2") as tar
    ):
        for member in tar:
            if (
                member.isfile()
                and member.name.endswith(".so")
                and (file := tar.extractfile(member))
            ):
                yield file.read()


def old_way(path: str) -> None:
    """Unpack every *.so, and run cuobjdump on each."""
    architectures = set()
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "library.so")
        for data in _shared_objects(path):
            library.write_bytes(data)
            listing = subprocess.run(["cuobjdump", library], capture_output=True, text=True).stdout
            architectures |= {line for line in listing.splitlines() if line.startswith("arch = ")}
    if not architectures:
        sys.exit("cuobjdump found nothing; the old way needs version 12.9")


def bare(path: str) -> None:
    """Only decompress what holds the libraries, with the fastest library, and look at nothing."""
    stream: Any
    if path.endswith(".whl"):
        from isal import isal_zlib

        with Path(path).open("rb") as file:
            for entry in zipfile.ZipFile(path).infolist():
                if ".so" in entry.filename and entry.compress_type:
                    file.seek(entry.header_offset + 26)
                    lengths = file.read(4)
                    file.seek(
                        int.from_bytes(lengths[:2], "little")
                        + int.from_bytes(lengths[2:], "little"),
                        os.SEEK_CUR,
                    )
                    stream = isal_zlib.decompressobj(-15)
                    while not stream.eof:
                        stream.decompress(stream.unconsumed_tail or file.read(_CHUNK // 4), _CHUNK)
        return
    if path.endswith(".conda"):
        stream = _conda_payload(zipfile.ZipFile(path))
    else:
        import indexed_bzip2

        stream = indexed_bzip2.open(path, parallelization=os.cpu_count())
    with stream:
        while stream.read(_CHUNK):
            pass


def layer(path: str) -> None:
    """Only decompress one layer of an image."""
    from isal import igzip

    with igzip.open(path) as stream:  # type: ignore[no-untyped-call]
        while stream.read(_CHUNK):
            pass


if __name__ == "__main__":
    {"old": old_way, "bare": bare, "layer": layer}[sys.argv[1]](sys.argv[2])
