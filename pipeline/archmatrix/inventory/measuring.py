"""Installed packages, as distributions."""

import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from archmatrix.analysis.describe import describe_package
from archmatrix.common.errors import ArchmatrixError
from archmatrix.common.files import stamp_of
from archmatrix.common.streams import chunks_of
from archmatrix.common.text import printable
from archmatrix.inventory.installed import Installed
from archmatrix.measure.archives.members import Member, Wanted
from archmatrix.measure.binaries.reader import read_library
from archmatrix.measure.package import Method, measure_package
from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution, Metadata
from archmatrix.model.libraries import Library
from archmatrix.sources.kinds import describe
from archmatrix.store import user_cache

_PACKAGES_AT_A_TIME = 2
_CLOCK_TICK_SECONDS = 0.05


class _OnDisk:
    """An installed package, read as an archive of it would be."""

    def __init__(self, package: Installed) -> None:
        self._package = package

    def manifest(self, wanted: Wanted) -> None:
        return None

    def members(self, wanted: Wanted) -> Generator[Member, None, None]:
        for path in self._package.files:
            if wanted(name := printable(path.as_posix())):
                yield Member(name, path.stat().st_size, _chunks(path), independent=True)

    def metadata(self) -> Metadata:
        return self._package.metadata


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        yield from chunks_of(file)


class Inspected(NamedTuple):
    distribution: Distribution
    libraries: tuple[Library, ...]


_Stamped = dict[str, tuple[str, Library]]
"""By path, a file's stamp and what was measured in it."""


class _Remembering:
    """An engine that reads a file only if it has been touched since it was last measured."""

    def __init__(self, earlier: _Stamped) -> None:
        self._earlier, self._started = earlier, time.time()
        self.now: _Stamped = {}

    def __call__(self, path: str, chunks: Iterable[bytes]) -> Library:
        if not Path(path).is_file():  # its name was not printable
            return read_library(path, chunks)
        stamp = stamp_of(path)
        earlier_stamp, library = self._earlier.get(path, ("", None))
        if library is None or earlier_stamp != stamp:
            library = read_library(path, chunks)
        # A file that changed a moment ago could change again without its dates moving.
        is_settled = Path(path).stat().st_ctime < self._started - _CLOCK_TICK_SECONDS
        if is_settled and stamp_of(path) == stamp:
            self.now[path] = stamp, library
        return library


def measure_installed(packages: Sequence[Installed], prefix: Path) -> list[Inspected]:
    earlier = user_cache.recall(_Stamped, "environments", str(prefix)) or {}
    engine = _Remembering(earlier)
    with ThreadPoolExecutor(_PACKAGES_AT_A_TIME) as threads:
        inspected = list(threads.map(partial(_measure, method=Method(engine)), packages))
    if engine.now != earlier:
        user_cache.keep("environments", str(prefix), engine.now)
    return inspected


def _measure(package: Installed, method: Method) -> Inspected:
    try:
        libraries = measure_package(_OnDisk(package), method)
        return Inspected(describe_package(package.metadata, libraries), libraries)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}"
    except ArchmatrixError as error:
        cause = str(error)
    unread = Code(unmeasured=f"a library could not be read: {cause}")
    return Inspected(describe(package.metadata, unread), ())
