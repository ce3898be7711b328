"""Measures installed packages. A file that has not changed since the last time is not read."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from archmatrix.common.errors import ArchmatrixError
from archmatrix.common.streams import chunks_of
from archmatrix.common.text import printable
from archmatrix.inputs.installed.package import Installed
from archmatrix.measure.analysis.describe import describe_package
from archmatrix.measure.archives.members import Member, Wanted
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

_NO_BINARY = Library("")


class Measurements:
    """What was measured in files, by their stamps, which the hard links of one file share."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._earlier = user_cache.recall(dict[str, Library], "installed", key) or {}
        self._now: dict[str, Library] = {}

    def recall(self, stamp: str) -> Library | None:
        if library := self._now.get(stamp) or self._earlier.get(stamp):
            self._now[stamp] = library
        return library

    def add(self, stamp: str, library: Library) -> None:
        self._now[stamp] = library

    def keep(self) -> None:
        if self._now.keys() != self._earlier.keys():
            user_cache.keep("installed", self._key, self._now)


class Inspected(NamedTuple):
    distribution: Distribution
    libraries: tuple[Library, ...]


class Measurer:
    def __init__(self, tree: FileTree, known: Measurements) -> None:
        self._tree, self._known = tree, known

    def measure(self, packages: Sequence[Installed]) -> list[Inspected]:
        files = [_InstalledFiles(each, self._tree, self._known) for each in packages]
        with ThreadPoolExecutor(_PACKAGES_AT_A_TIME) as threads:
            return list(threads.map(_InstalledFiles.measure, files))


class _InstalledFiles:
    """An installed package, read as an archive of it would be."""

    def __init__(self, package: Installed, tree: FileTree, known: Measurements) -> None:
        self._package, self._tree, self._known = package, tree, known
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
        stamps = {name: self._stamp(name) for name in self._paths if wanted(name)}
        found = {name: self._known.recall(stamp) for name, stamp in stamps.items()}
        unread = {name for name, library in found.items() if library is None}
        measured = {each.path: each for each in measure_files(self, unread.__contains__, Method())}
        for name in unread:
            found[name] = library = measured.get(name, _NO_BINARY)
            if stamps[name] and self._stamp(name) == stamps[name]:
                self._known.add(stamps[name], library)
        return [replace(each, path=name) for name, each in found.items() if each and each.path]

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

    def _stamp(self, name: str) -> str:
        status = self._tree.status(self._paths[name])
        return status.stamp if status else ""
