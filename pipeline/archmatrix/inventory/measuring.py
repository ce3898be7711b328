"""Installed packages, as distributions."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from archmatrix.common.errors import ArchmatrixError
from archmatrix.common.streams import chunks_of
from archmatrix.common.text import printable
from archmatrix.inventory.installed import Installed
from archmatrix.measure.archives.members import Member, Wanted
from archmatrix.measure.package import Method, measure_package
from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution, Metadata
from archmatrix.rules.weighing import weigh
from archmatrix.sources.kinds import describe

_PACKAGES_AT_A_TIME = 2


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


def measure_installed(packages: Sequence[Installed]) -> list[Distribution]:
    with ThreadPoolExecutor(_PACKAGES_AT_A_TIME) as threads:
        return list(threads.map(_measure, packages))


def _measure(package: Installed) -> Distribution:
    try:
        code = weigh(measure_package(_OnDisk(package), Method()), package.name)
    except OSError as error:
        code = Code(unmeasured=f"a library could not be read: {error.filename}: {error.strerror}")
    except ArchmatrixError as error:
        code = Code(unmeasured=f"a library could not be read: {error}")
    return describe(package.metadata, code)
