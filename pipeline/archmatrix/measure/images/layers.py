"""One layer, read once as it streams past: every entry, with what was measured in its binaries."""

import hashlib
import re
import tarfile
from collections.abc import Iterable
from contextlib import ExitStack, closing
from itertools import chain
from typing import Literal

import zstandard
from msgspec import Struct

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.streams import Cursor, read_ahead, watched
from archmatrix.common.text import printable
from archmatrix.measure.archives.members import is_always_read, is_shared_library
from archmatrix.measure.archives.tars import (
    GZIP_MAGIC,
    ZSTD_MAGIC,
    tar_entries,
    unpacked_by_content,
)
from archmatrix.measure.binaries.headers import ELF_MAGIC, HEAD_BYTES
from archmatrix.measure.binaries.linkage import StreamedLinkage
from archmatrix.measure.binaries.reader import is_binary, read_library
from archmatrix.measure.trees import loads_libraries, shares_its_name
from archmatrix.model.libraries import Library, Linkage

# All that is ever read as text, when installed packages are listed.
_KEPT_AS_TEXT = re.compile(
    r"\.(dist|egg)-info/(METADATA|PKG-INFO|RECORD|WHEEL|INSTALLER|direct_url\.json|(top_level|requires)\.txt)$"
    r"|\.egg-info$|\.pth$|/(pyvenv\.cfg|version\.py|ld\.so\.cache)$|/conda-meta/[^/]+\.json$"
    r"|/__editable___\w+_finder\.py$|^/etc/passwd$|^/\.singularity\.d/env/"
)
_ENOUGH_TO_TELL = 4 * limits.KIB
_LARGEST_PTH = 64 * limits.KIB  # a model's weights have that ending too
# umoci can leave out a tar's padding and end marker. The digests show whether a layer is whole.
_END_OF_A_TAR = bytes(3 * tarfile.BLOCKSIZE)


class FileContents(Struct, frozen=True, omit_defaults=True):
    library: Library | None = None
    linkage: Linkage | None = None
    damage: str = ""
    """Why it could not be measured, if it is a binary."""
    text: bytes | None = None
    """Compressed."""
    is_elf: bool = False
    loads_libraries: bool = False
    """Whether it is Python code that loads shared libraries."""


class LayerEntry(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    path: str
    """From the root, with a slash in front."""
    kind: Literal["file", "folder", "link", "hard link", "other"]
    size: int = 0
    target: str = ""
    contents: FileContents | None = None


class Layer(Struct, frozen=True):
    entries: list[LayerEntry]
    digest: str = ""
    """Of the bytes as they are stored."""
    diff_id: str = ""
    """Of the tar."""


def read_layer(stored: Iterable[bytes]) -> Layer:
    of_stored, of_tar = hashlib.sha256(), hashlib.sha256()
    cursor = Cursor(stored)
    if cursor.peek(4).startswith((GZIP_MAGIC, ZSTD_MAGIC)):
        # Each hash gets a thread beside the decompression, which is the slowest step.
        compressed = read_ahead(watched(cursor.rest(), of_stored.update), depth=4)
        unpacked = read_ahead(unpacked_by_content(compressed), depth=8)
        threads = [unpacked, compressed]
    else:
        unpacked, of_stored, threads = (chunk for chunk in cursor.rest()), of_tar, []
    tar = chain(watched(unpacked, of_tar.update), [_END_OF_A_TAR])
    entries, text_bytes = [], 0
    with ExitStack() as stack:
        for each in reversed(threads):
            stack.enter_context(closing(each))
        for header, data in stack.enter_context(
            closing(tar_entries(tar, limits.LAYER_MEMBERS, limits.LAYER_BYTES))
        ):
            entries.append(entry := _entry(header, data))
            text_bytes += len(entry.contents.text or b"") if entry.contents else 0
            limits.enforce(
                text_bytes, limits.LAYER_TEXT_BYTES, "the size of its packages' metadata"
            )
    return Layer(entries, f"sha256:{of_stored.hexdigest()}", f"sha256:{of_tar.hexdigest()}")


def _entry(header: tarfile.TarInfo, data: Cursor) -> LayerEntry:
    path = path_in_image(header.name)
    if header.isdir():
        return LayerEntry(path, "folder")
    if header.issym():
        return LayerEntry(path, "link", target=_as_text(header.linkname))
    if header.islnk():
        return LayerEntry(path, "hard link", target=path_in_image(header.linkname))
    if not header.isreg():
        return LayerEntry(path, "other")
    if header.issparse():
        unread = FileContents(damage="it is stored as a sparse file, which is not supported")
        return LayerEntry(
            path, "file", header.size, contents=unread if is_always_read(path) else None
        )
    head = data.peek(min(header.size, _ENOUGH_TO_TELL))
    return LayerEntry(
        path,
        "file",
        header.size,
        contents=contents_of(path, header.size, head, data.take(header.size)),
    )


def path_in_image(name: str) -> str:
    parts = [part for part in _as_text(name).split("/") if part not in ("", ".")]
    if ".." in parts:
        raise DamagedError(f"the path {printable(name)[:200]} leaves the image's root")
    limits.enforce(len(parts), limits.PATH_PARTS, "the depth of a path")
    return "/" + "/".join(parts)


def _as_text(name: str) -> str:
    """Make a name that is not UTF-8 fit to be written to the cache."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def is_kept_as_text(path: str) -> bool:
    return bool(_KEPT_AS_TEXT.search(path))


def contents_of(path: str, size: int, head: bytes, chunks: Iterable[bytes]) -> FileContents | None:
    """Measure a layer's binaries by their content, as a hard link may rename one later."""
    if is_shared_library(path) or is_binary(head):
        return _measured(path, chunks)
    if path.endswith(".py") and size <= limits.METADATA_BYTES and not is_kept_as_text(path):
        source = b"".join(chunks)
        text = zstandard.compress(source, 1) if shares_its_name(source) else None
        does_load = loads_libraries(source)
        return FileContents(text=text, loads_libraries=does_load) if text or does_load else None
    if not is_kept_as_text(path) or (path.endswith(".pth") and size > _LARGEST_PTH):
        return None
    limits.enforce(size, limits.METADATA_BYTES, f"the size of {printable(path)}")
    return FileContents(text=zstandard.compress(b"".join(chunks), 1))


def _measured(path: str, chunks: Iterable[bytes]) -> FileContents:
    cursor = Cursor(chunks)
    head = cursor.peek(HEAD_BYTES)
    linkage, is_elf = StreamedLinkage(head), head.startswith(ELF_MAGIC)
    try:
        library = read_library(printable(path), linkage.watch(cursor.rest()))
    except DamagedError as error:  # it matters only if the library is used
        return FileContents(damage=str(error), is_elf=is_elf)
    return FileContents(library, linkage.linkage(path.rpartition("/")[2]), is_elf=is_elf)
