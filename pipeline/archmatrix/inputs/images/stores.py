"""The places that hold an image's manifests and layers: a folder, a tar file and a registry."""

import hashlib
import posixpath
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.streams import Cursor, chunks_of, read_ahead
from archmatrix.common.text import printable
from archmatrix.measure.archives.members import damage
from archmatrix.measure.archives.tars import tar_entries, unpacked_by_content
from archmatrix.measure.images.layers import Layer, read_layer
from archmatrix.measure.images.manifests import small_file
from archmatrix.measure.trees import RootFolder, ThisMachine
from archmatrix.store import user_cache

if TYPE_CHECKING:
    from archmatrix.sources.registry import Registry

_MOST_FILES, _MOST_LINKS = 10_000, 8


def blob_name(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


class BlobStore(ABC):
    """Its files go by the names that they have in an OCI folder."""

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def chunks(self, name: str) -> Iterator[bytes]: ...

    @abstractmethod
    def stamp(self, name: str) -> str:
        """Return a stamp that changes whenever the file does, or "" if that cannot be promised."""

    def small(self, name: str) -> bytes:
        if not self.has(name):
            raise DamagedError(
                f"it lacks {printable(name)[:100]}, so it is cut short or incomplete"
            )
        return small_file(self.chunks(name))

    def layer(self, name: str, digest: str, diff_id: str) -> Layer:
        """Measure a layer. The old format of `docker save` has no `digest`, only the `diff_id`."""
        if not self.has(name):
            raise DamagedError("it is missing, so the image is cut short or incomplete")
        known = user_cache.recall(Layer, "layers", diff_id)
        if known and self._is_unchanged(name, digest or diff_id, diff_id):
            return known
        stamp, layer = self.stamp(name), self._read(name)
        if digest not in ("", layer.digest) or layer.diff_id != diff_id:
            raise DamagedError("it does not have the digest that is listed for it")
        user_cache.keep("layers", diff_id, layer)
        for key in filter(None, [layer.digest, stamp and f"{stamp} {digest or diff_id}"]):
            user_cache.keep("blobs", key, diff_id)
        return layer

    def _read(self, name: str) -> Layer:
        return read_layer(self.chunks(name))

    def _is_unchanged(self, name: str, digest: str, diff_id: str) -> bool:
        """Tell by its hash whether a layer is known, which is far quicker than unpacking it."""
        stamped = f"{stamp} {digest}" if (stamp := self.stamp(name)) else ""
        if stamped and user_cache.recall(str, "blobs", stamped) == diff_id:
            return True
        if digest != diff_id and user_cache.recall(str, "blobs", digest) != diff_id:
            return False
        is_intact = self._has_digest(name, digest)
        if is_intact and stamped:
            user_cache.keep("blobs", stamped, diff_id)
        return is_intact

    def _has_digest(self, name: str, digest: str) -> bool:
        found = hashlib.sha256()
        for chunk in read_ahead(self.chunks(name), depth=4):
            found.update(chunk)
        return digest == f"sha256:{found.hexdigest()}"


class FolderStore(BlobStore):
    def __init__(self, folder: Path) -> None:
        self._tree = RootFolder(folder, "", {})

    def has(self, name: str) -> bool:
        return self._tree.is_file(PurePosixPath("/", name))

    def chunks(self, name: str) -> Iterator[bytes]:
        with self._tree.open(PurePosixPath("/", name)) as file:
            yield from chunks_of(file)

    def stamp(self, name: str) -> str:
        status = self._tree.status(PurePosixPath("/", name))
        return status.stamp if status else ""


class TarStore(BlobStore):
    """The list of an image's layers comes after them, so it seeks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._members: dict[str, tarfile.TarInfo] = {}
        bad_header = tarfile.TarError, ValueError, OverflowError, RecursionError
        with damage("the tar file", *bad_header), tarfile.open(path, "r:") as tar:
            for member in tar:
                self._members[posixpath.normpath(member.name)] = member
                limits.enforce(len(tar.members), _MOST_FILES, "the number of its files")  # type: ignore[attr-defined]

    def _member(self, name: str) -> tarfile.TarInfo | None:
        for _ in range(_MOST_LINKS):
            member = self._members.get(posixpath.normpath(name))
            if member is None or member.isreg():
                return member
            name = _linked_name(member)
        return None

    def has(self, name: str) -> bool:
        return self._member(name) is not None

    def chunks(self, name: str) -> Iterator[bytes]:
        if member := self._member(name):
            with self._path.open("rb", buffering=0) as file:
                file.seek(member.offset_data)
                yield from chunks_of(file, member.size)

    def stamp(self, name: str) -> str:
        status = ThisMachine().status(self._path.absolute())
        return f"{status.stamp} {name}" if status and status.stamp else ""


def _linked_name(link: tarfile.TarInfo) -> str:
    folder = posixpath.dirname(link.name) if link.issym() else ""
    return posixpath.normpath(posixpath.join(folder, link.linkname))


class CompressedTarStore(BlobStore):
    """It cannot seek, so every layer is read as it passes, whether or not it is known."""

    def __init__(self, path: Path) -> None:
        self._files: dict[str, bytes | Layer | DamagedError] = {}
        links = {}
        with path.open("rb", buffering=0) as file:
            entries = tar_entries(
                unpacked_by_content(chunks_of(file)), _MOST_FILES, limits.LAYER_BYTES
            )
            with closing(entries):
                for header, data in entries:
                    name = posixpath.normpath(header.name)
                    if header.isreg():
                        self._files[name] = _json_or_layer(Cursor(data.take(header.size)))
                    elif header.issym() or header.islnk():
                        links[name] = _linked_name(header)
        self._files |= {name: self._files[to] for name, to in links.items() if to in self._files}

    def has(self, name: str) -> bool:
        return posixpath.normpath(name) in self._files

    def chunks(self, name: str) -> Iterator[bytes]:
        found = self._files[posixpath.normpath(name)]
        yield found if isinstance(found, bytes) else b""

    def stamp(self, name: str) -> str:
        return ""

    def _is_unchanged(self, name: str, digest: str, diff_id: str) -> bool:
        return False

    def _read(self, name: str) -> Layer:
        found = self._files[posixpath.normpath(name)]
        if isinstance(found, Layer):
            return found
        raise found if isinstance(found, DamagedError) else DamagedError("it is not a tar")


def _json_or_layer(data: Cursor) -> bytes | Layer | DamagedError:
    """Read a member as JSON or as a layer. A fault matters only if a manifest names it."""
    try:
        is_json = data.peek(64).lstrip().startswith((b"{", b"[")) and b"\0" not in data.peek(512)
        return small_file(data.rest()) if is_json else read_layer(data.rest())
    except DamagedError as error:
        return error


class RegistryStore(BlobStore):
    def __init__(self, registry: "Registry") -> None:
        self._registry = registry

    def has(self, name: str) -> bool:
        return True

    def chunks(self, name: str) -> Iterator[bytes]:
        return self._registry.blob(name.removeprefix("blobs/").replace("/", ":"))

    def stamp(self, name: str) -> str:
        return ""

    def _has_digest(self, name: str, digest: str) -> bool:
        return True  # a registry serves a blob by its digest, so a known one is not fetched again
