"""A tree of files. Installed packages are read only through one, so any such tree will do."""

import errno
import os
import re
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import IO, Literal, NamedTuple

from archmatrix.common import limits
from archmatrix.common.errors import UsageError
from archmatrix.common.files import stamp_from
from archmatrix.common.text import printable
from archmatrix.measure.binaries.headers import ELF_MAGIC
from archmatrix.measure.binaries.linkage import linkage_in
from archmatrix.model.libraries import Linkage
from archmatrix.model.platforms import local_platform

FileKind = Literal["file", "folder", "link"]

_MOST_LINKS = 40  # as Linux

_CALLS_THAT_LOAD = (b"CDLL", b"LoadLibrary", b"load_library", b"_dynamic_lib", b"add_dll_directory")

_LOADS = re.compile(
    rb"""(%s)\((?!\s*(None|[\w.]*find_library|["'](lib(c|m|dl|cuda|nvidia)[.-]|kernel32|nvcuda)))"""
    % b"|".join(_CALLS_THAT_LOAD)
)
_CLOCK_TICK_SECONDS = 0.05


def loads_libraries(source: bytes) -> bool:
    """Tell whether Python code loads shared libraries other than the system's or the driver's."""
    return any(call in source for call in _CALLS_THAT_LOAD) and bool(_LOADS.search(source))


def shares_its_name(source: bytes) -> bool:
    """Tell whether an __init__.py joins the packages of its name in all folders of the path."""
    return b"extend_path(" in source or b"declare_namespace(" in source


class FileStatus(NamedTuple):
    kind: FileKind
    size: int
    stamp: str = ""
    """It changes whenever the file does. Empty if that cannot be promised."""


class FileTree(ABC):
    """A subclass gives four operations, and is never asked to follow a link."""

    def __init__(self, platform: str, variables: Mapping[str, str]) -> None:
        self.platform, self.variables = platform, variables
        self.identity = ""
        """Tells its paths from the same ones in another tree."""
        self.unreadable: set[PurePath] = set()
        """The folders that could not be listed, for lack of permission."""
        self._linkages: dict[PurePath, Linkage] = {}
        self._real_folders: dict[PurePath, PurePath | None] = {}

    @abstractmethod
    def _list(self, folder: PurePath) -> dict[str, FileKind]:
        """List a folder, or nothing if there is none."""

    @abstractmethod
    def _status(self, path: PurePath) -> FileStatus | None: ...

    @abstractmethod
    def _open(self, path: PurePath) -> IO[bytes]: ...

    @abstractmethod
    def _readlink(self, path: PurePath) -> str | None:
        """Return the target of a link, and None for anything else."""

    def resolve(self, path: PurePath, links_left: int = _MOST_LINKS) -> PurePath | None:
        """Resolve the links in a path, absolute ones from the tree's root. None for a loop."""
        if path.parent == path:
            return path
        if len(path.parts) > limits.PATH_PARTS + 1:
            return None
        if path.parent not in self._real_folders:
            self._real_folders[path.parent] = self.resolve(path.parent, links_left)
        folder = self._real_folders[path.parent]
        if folder is None:
            return None
        if path.name == "..":
            return folder.parent
        target = self._readlink(folder / path.name)
        if target is None:
            return folder / path.name
        return self.resolve(folder / target, links_left - 1) if links_left else None

    def entries(self, folder: PurePath) -> dict[str, FileKind]:
        """Return the entries of a folder by name, in order."""
        real = self.resolve(folder)
        return dict(sorted(self._list(real).items())) if real else {}

    def status(self, path: PurePath) -> FileStatus | None:
        real = self.resolve(path)
        return self._status(real) if real else None

    def open(self, path: PurePath) -> IO[bytes]:
        return self._open(self.resolve(path) or path)

    def is_file(self, path: PurePath) -> bool:
        return (status := self.status(path)) is not None and status.kind == "file"

    def is_folder(self, path: PurePath) -> bool:
        return (status := self.status(path)) is not None and status.kind == "folder"

    def is_link(self, path: PurePath) -> bool:
        folder = self.resolve(path.parent)
        return folder is not None and self._readlink(folder / path.name) is not None

    def linkage(self, path: PurePath) -> Linkage:
        """Return how a file is linked. That is empty if it is missing, or is no ELF file."""
        if path not in self._linkages:
            self._linkages[path] = self._read_linkage(path)
        return self._linkages[path]

    def _read_linkage(self, path: PurePath) -> Linkage:
        with suppress(OSError, ValueError), self.open(path) as file:
            return linkage_in(file, path.name)
        return Linkage()

    def is_elf(self, path: PurePath) -> bool:
        try:
            with self.open(path) as file:
                return file.read(4) == ELF_MAGIC
        except OSError:
            return False

    def loads_libraries(self, source_file: PurePath) -> bool:
        return loads_libraries(self.read_bytes(source_file))

    def read_bytes(self, path: PurePath) -> bytes:
        """Return a file's bytes, or none if it is missing or cannot be read."""
        try:
            with self.open(path) as file:
                return file.read()
        except (OSError, ValueError):
            return b""

    def read_text(self, path: PurePath) -> str:
        return self.read_bytes(path).decode(errors="replace")

    def glob(self, folder: PurePath, pattern: str) -> Iterator[PurePath]:
        first, _, rest = pattern.partition("/")
        for name in self.entries(folder):
            if fnmatchcase(name, first):
                yield from self.glob(folder / name, rest) if rest else [folder / name]


def _kind_of(entry: os.DirEntry[str]) -> FileKind:
    if entry.is_symlink():
        return "link"
    return "folder" if entry.is_dir() else "file"


class ThisMachine(FileTree):
    def __init__(self, linkages: dict[str, Linkage] | None = None) -> None:
        """`linkages` is shared by the installations of one tree, and goes by the files' stamps."""
        super().__init__(local_platform(), os.environ)
        self._started = time.time()
        self._by_stamp = {} if linkages is None else linkages

    def _read_linkage(self, path: PurePath) -> Linkage:
        status = self.status(path)
        if not (status and status.stamp):
            return super()._read_linkage(path) if status else Linkage()
        if status.stamp not in self._by_stamp:
            self._by_stamp[status.stamp] = super()._read_linkage(path)
        return self._by_stamp[status.stamp]

    def _list(self, folder: PurePath) -> dict[str, FileKind]:
        try:
            with os.scandir(folder) as entries:
                return {each.name: _kind_of(each) for each in entries}
        except PermissionError:
            self.unreadable.add(folder)
            return {}
        except (OSError, ValueError):
            return {}

    def _status(self, path: PurePath) -> FileStatus | None:
        try:
            status = os.lstat(path)
        except PermissionError:
            self.unreadable.add(path.parent)
            return None
        except (OSError, ValueError):
            return None
        if not stat.S_ISREG(status.st_mode):
            return FileStatus("folder", 0) if stat.S_ISDIR(status.st_mode) else None
        # A file that changed a moment ago could change again without its dates moving.
        is_settled = status.st_ctime < self._started - _CLOCK_TICK_SECONDS
        return FileStatus("file", status.st_size, stamp_from(status) if is_settled else "")

    def _open(self, path: PurePath) -> IO[bytes]:
        return Path(path).open("rb")

    def _readlink(self, path: PurePath) -> str | None:
        try:
            return os.readlink(path)  # noqa: PTH115 (a Path for each of 20,000 files is slow)
        except (OSError, ValueError):
            return None


class RootFolder(ThisMachine):
    """A folder that stands for the root of another system. No link leads out of it."""

    def __init__(self, root: Path, platform: str, variables: Mapping[str, str]) -> None:
        super().__init__()
        self.platform, self.variables, self._root = platform, variables, root
        self.identity = f"{root}:"

    def _on_disk(self, path: PurePath) -> Path:
        return self._root.joinpath(*path.parts[1:])

    def _list(self, folder: PurePath) -> dict[str, FileKind]:
        status = self._status(folder)
        if status and status.kind == "folder" and not os.access(self._on_disk(folder), os.R_OK):
            raise UsageError(f"{printable(str(folder))} cannot be read")
        return super()._list(self._on_disk(folder))

    def _status(self, path: PurePath) -> FileStatus | None:
        return super()._status(self._on_disk(path))

    def _open(self, path: PurePath) -> IO[bytes]:
        if (status := self._status(path)) is None or status.kind != "file":  # such as a FIFO
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        return super()._open(self._on_disk(path))

    def _readlink(self, path: PurePath) -> str | None:
        return super()._readlink(self._on_disk(path))
