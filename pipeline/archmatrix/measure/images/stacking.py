"""The file tree of an image: its layers, each on top of the one before."""

import errno
import io
from collections.abc import Mapping
from pathlib import PurePath
from typing import IO

import zstandard
from msgspec.structs import replace

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.text import printable
from archmatrix.measure.images.layers import FileContents, Layer, LayerEntry
from archmatrix.measure.trees import FileKind, FileStatus, FileTree
from archmatrix.model.libraries import Library, Linkage

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MOST_LINKS = 40  # as Linux

_Folder = dict[str, "_Folder | LayerEntry"]


class ImageTree(FileTree):
    """Its binaries were measured as they streamed past, and only its metadata can be opened."""

    def __init__(self, platform: str, variables: Mapping[str, str], layers: list[Layer]) -> None:
        super().__init__(platform, variables)
        self.identity = "image:"
        self._root: _Folder = {}
        for layer in layers:
            self._add(layer)

    def _add(self, layer: Layer) -> None:
        """Add a layer. A whiteout acts on the lower ones alone, wherever it stands in its own."""
        for entry in layer.entries:
            if f"/{_WHITEOUT}" in entry.path:
                self._white_out(entry.path)
        last_parent, folder = "", self._root
        for entry in layer.entries:
            parent, _, name = entry.path.rpartition("/")
            if name and f"/{_WHITEOUT}" not in entry.path:
                if parent != last_parent:
                    last_parent, folder = parent, self._folder_at(parent)
                self._put(folder, name, entry)

    def _white_out(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        if name == _OPAQUE:
            self._folder_at(parent).clear()
        elif name.startswith(_WHITEOUT) and f"/{_WHITEOUT}" not in parent:
            self._folder_at(parent).pop(name.removeprefix(_WHITEOUT), None)

    def _put(self, folder: _Folder, name: str, entry: LayerEntry) -> None:
        """Put an entry in place. A folder over a folder merges, and anything else replaces."""
        if entry.kind == "hard link":
            parent, _, first_name = entry.target.rpartition("/")
            linked = self._folder_at(parent).get(first_name)
            if not isinstance(linked, LayerEntry):
                raise DamagedError(
                    f"{printable(entry.path)} is a hard link to a file that is not there"
                )
            folder[name] = linked
        elif entry.kind != "folder":
            folder[name] = entry
        elif not isinstance(folder.get(name), dict):
            folder[name] = {}

    def _folder_at(self, path: str) -> _Folder:
        """Return the folder at a path, made if need be. A lower layer's link is followed."""
        above, waiting, links_left = [self._root], path.split("/")[::-1], _MOST_LINKS
        while waiting:
            name = waiting.pop()
            if name == "..":
                del above[max(len(above) - 1, 1) :]
            elif name not in ("", "."):
                found = above[-1].get(name)
                if isinstance(found, dict):
                    above.append(found)
                elif found is None or found.kind != "link":
                    made: _Folder = {}
                    above[-1][name] = made
                    above.append(made)
                    limits.enforce(len(above), limits.PATH_PARTS + 1, "the depth of a path")
                elif not (links_left := links_left - 1):
                    raise DamagedError(f"the links at {printable(path)} form a loop")
                else:
                    del above[1 if found.target.startswith("/") else len(above) :]
                    waiting += found.target.split("/")[::-1]
        return above[-1]

    def _node(self, path: PurePath) -> "_Folder | LayerEntry | None":
        node: _Folder | LayerEntry | None = self._root
        for name in path.parts[1:]:
            node = node.get(name) if isinstance(node, dict) else None
        return node

    def _list(self, folder: PurePath) -> dict[str, FileKind]:
        node = self._node(folder)
        return {name: _kind(each) for name, each in node.items()} if isinstance(node, dict) else {}

    def _status(self, path: PurePath) -> FileStatus | None:
        node = self._node(path)
        if isinstance(node, dict):
            return FileStatus("folder", 0)
        return FileStatus("file", node.size) if node and node.kind == "file" else None

    def _readlink(self, path: PurePath) -> str | None:
        node = self._node(path)
        return node.target if isinstance(node, LayerEntry) and node.kind == "link" else None

    def _open(self, path: PurePath) -> IO[bytes]:
        if (text := self._contents(path).text) is None:
            raise FileNotFoundError(errno.ENOENT, "its contents were not kept", str(path))
        return io.BytesIO(zstandard.decompress(text))

    def _contents(self, path: PurePath) -> FileContents:
        node = self._node(self.resolve(path) or path)
        return (node.contents if isinstance(node, LayerEntry) else None) or FileContents()

    def linkage(self, path: PurePath) -> Linkage:
        return self._contents(path).linkage or Linkage()

    def is_elf(self, path: PurePath) -> bool:
        return self._contents(path).is_elf

    def loads_libraries(self, source_file: PurePath) -> bool:
        return self._contents(source_file).loads_libraries

    def library(self, path: PurePath) -> Library | None:
        """Return the measurement of a file, or None if it is no binary."""
        contents, name = self._contents(path), printable(path.as_posix())
        if contents.damage:
            raise DamagedError(f"{name}: {contents.damage}")
        return contents.library and replace(contents.library, path=name)


def _kind(node: "_Folder | LayerEntry") -> FileKind:
    if isinstance(node, dict):
        return "folder"
    return "link" if node.kind == "link" else "file"
