"""Measures installed packages. A file that has not changed since the last time is not read."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath
from typing import NamedTuple

from archmatrix.common.errors import ArchmatrixError
from archmatrix.common.streams import chunks_of
from archmatrix.common.text import printable
from archmatrix.inputs.installed.layout import Layout
from archmatrix.inputs.installed.package import Installed
from archmatrix.measure.analysis.describe import describe_package
from archmatrix.measure.archives.members import Member, Wanted
from archmatrix.measure.binaries.reader import read_library
from archmatrix.measure.images.stacking import ImageTree
from archmatrix.measure.kernel_files import folded
from archmatrix.measure.package import Method, libraries_of, measure_files
from archmatrix.measure.trees import FileTree
from archmatrix.model.code import Code, Unmeasured
from archmatrix.model.distributions import Distribution, Metadata
from archmatrix.model.libraries import Library
from archmatrix.profiles.built_with import describe
from archmatrix.store import user_cache

_PACKAGES_AT_A_TIME = 2

_Stamped = dict[str, tuple[str, Library]]
"""By path, a file's stamp and what was measured in it."""


class Inspected(NamedTuple):
    distribution: Distribution
    libraries: tuple[Library, ...]


class Measurer:
    def __init__(self, layout: Layout) -> None:
        self._tree, self._key = layout.tree, f"{layout.tree.identity}{layout.prefix}"
        self._earlier = user_cache.recall(_Stamped, "environments", self._key) or {}
        self._now: _Stamped = {}

    def measure(self, packages: Sequence[Installed]) -> list[Inspected]:
        files = [_InstalledFiles(each, self._tree, self._earlier, self._now) for each in packages]
        with ThreadPoolExecutor(_PACKAGES_AT_A_TIME) as threads:
            return list(threads.map(_InstalledFiles.measure, files))

    def keep(self) -> None:
        if self._now != self._earlier:
            user_cache.keep("environments", self._key, self._now)


class _InstalledFiles:
    """An installed package, read as an archive of it would be."""

    def __init__(
        self, package: Installed, tree: FileTree, earlier: _Stamped, now: _Stamped
    ) -> None:
        self._package, self._tree, self._earlier, self._now = package, tree, earlier, now
        self._paths = {printable(path.as_posix()): path for path in package.files}

    def measure(self) -> Inspected:
        try:
            libraries = self._libraries()
            return Inspected(describe_package(self.metadata(), libraries), libraries)
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}"
        except ArchmatrixError as error:
            cause = str(error)
        unread = Code(
            unmeasured=Unmeasured("not-examined", f"a library could not be read: {cause}")
        )
        return Inspected(describe(self.metadata(), unread), ())

    def _libraries(self) -> tuple[Library, ...]:
        if self._package.is_program:  # one without kernels may still load a vendor's library
            return folded(self._measure(lambda _: True))
        return libraries_of(self, self._measure)

    def _measure(self, wanted: Wanted) -> list[Library]:
        if isinstance(self._tree, ImageTree):  # it was measured as it streamed past
            paths = (path for name, path in self._paths.items() if wanted(name))
            return list(filter(None, map(self._tree.library, paths)))
        return measure_files(self, wanted, Method(self._read_unless_known))

    def manifest(self, wanted: Wanted) -> None:
        return None

    def members(self, wanted: Wanted) -> Generator[Member, None, None]:
        for name, path in self._paths.items():
            if wanted(name):
                size = status.size if (status := self._tree.status(path)) else 0
                yield Member(name, size, self._chunks(path), independent=True)

    def paths(self) -> Iterable[str]:
        return self._paths

    def metadata(self) -> Metadata:
        return self._package.metadata

    def _chunks(self, path: PurePath) -> Iterator[bytes]:
        with self._tree.open(path) as file:
            yield from chunks_of(file)

    def _read_unless_known(self, name: str, chunks: Iterable[bytes]) -> Library:
        stamp = self._stamp(name)
        known = self._now.get(name) or self._earlier.get(name)
        library = known[1] if known and known[0] == stamp else read_library(name, chunks)
        if stamp and self._stamp(name) == stamp:
            self._now[name] = stamp, library
        return library

    def _stamp(self, name: str) -> str:
        status = self._tree.status(self._paths[name])
        return status.stamp if status else ""
