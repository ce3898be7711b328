"""Archives, libraries and folders on disk, as distributions."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from archmatrix.common.errors import DamagedError, naming
from archmatrix.common.streams import chunks_of
from archmatrix.common.text import printable
from archmatrix.measure.analysis.describe import (
    describe_package,
    platform_of_library,
    unless_holder_is_among,
)
from archmatrix.measure.archives import opening
from archmatrix.measure.binaries.headers import HEAD_BYTES
from archmatrix.measure.binaries.reader import is_binary
from archmatrix.measure.kernel_files import databases_among, folded, is_in_a_database
from archmatrix.measure.package import Engine, Method, engine_named, measure_package
from archmatrix.model.distributions import Distribution, Metadata, Need, unpackaged
from archmatrix.model.libraries import Library
from archmatrix.model.versions import name_in

# CMake tries the compiler on programs of its own, for nvcc's default target.
_CMAKES_OWN = re.compile(r"CMakeFiles/[0-9]+\.[0-9]")

_UNREAD_ARCHIVES = (
    *(".deb", ".rpm", ".appimage", ".run", ".msi", ".jar", ".nupkg", ".sif", ".zip", ".7z"),
    *(".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.zst", *opening.EXTENSIONS),
)


class Measured(NamedTuple):
    path: str
    """As it is shown."""
    distribution: Distribution
    libraries: tuple[Library, ...]


def measure_path(
    path: str | os.PathLike[str], engine_name: str = "native", *, every_binary: bool = False
) -> list[Measured]:
    """Measure a file or folder. Each archive in a folder gets a result of its own."""
    engine, top = engine_named(engine_name), Path(path).expanduser()
    shown, method = printable(os.fspath(path)), Method(engine, reads_every_binary=every_binary)
    if not top.is_dir():
        return [_measure_file(top, shown, method)]
    archives, loose = [], []
    files = {file.relative_to(top).as_posix(): file for file in _files_under(top)}
    for name, file in files.items():
        if file.name.lower().endswith(opening.EXTENSIONS):
            archives.append(_measure_file(file, printable(str(file)), method))
        elif not is_in_a_database(name) and (library := _read_binary(file, name, engine)):
            loose.append(library)
    loose += databases_among(map(printable, files))
    if archives and not loose:
        return archives
    folder = _measured(shown, unpackaged(), folded(loose))
    if not archives:
        with naming(top):
            _refuse_if_all_is_packed(folder, files)
    return [*archives, folder]


def with_their_holders(every: list[Measured], beside: Sequence[str] = ()) -> list[Measured]:
    """Give each half of a split conda package the libraries of its other half.

    That is looked for among `every`, and among the files that were named `beside` them.
    """

    def joined(half: Measured) -> Measured:
        said, unmeasured = half.distribution.metadata, half.distribution.code.unmeasured
        if not unmeasured or unmeasured.cause != "in-holder":
            return half
        name = name_in(unmeasured.detail)
        needs = [each for each in half.distribution.needs if each.name == name]
        files = (e for e in beside if Path(e).name.startswith(f"{name}-") and Path(e).is_file())
        near = {e.path: e for e in (*every, *chain.from_iterable(map(measure_path, files)))}
        holders = [
            e for e in near.values() if _is_required(e.distribution, needs, half.distribution)
        ]
        if len(holders) != 1:
            return half
        libraries = (*half.libraries, *holders[0].libraries)
        return Measured(half.path, describe_package(said, libraries), libraries)

    return list(map(joined, every))


def _is_required(package: Distribution, needs: list[Need], by: Distribution) -> bool:
    said = package.metadata
    is_alike = said.platform == by.metadata.platform and package.toolkit.may_be(by.toolkit)
    return is_alike and all(
        need.name == package.name and need.admits(said.version, said.build_string) for need in needs
    )


def _refuse_if_all_is_packed(measured: Measured, paths: Iterable[str]) -> None:
    """Raise if no GPU code was found while there are archives that were not looked into."""
    packed = (path for path in paths if path.lower().endswith(_UNREAD_ARCHIVES))
    if not any(each.has_gpu_code for each in measured.libraries) and (first := next(packed, "")):
        raise DamagedError(f"it holds {printable(first)}, whose format is not read; unpack that")


def _measure_file(path: Path, shown: str, method: Method) -> Measured:
    with naming(path), path.open("rb") as file:
        if file.peek(4).startswith(opening.MAGICS):
            archive = opening.open_archive(file)
            libraries = measure_package(archive, method)
            measured = _measured(shown, archive.metadata(), libraries)
            if not archive.metadata().name:  # a plain zip or tar
                _refuse_if_all_is_packed(measured, archive.paths())
            return measured
    library = _read_binary(path, path.name, method.engine)
    if library is None:
        raise DamagedError(
            f"{path}: not a library, a file of GPU code, or a .whl, .conda or .tar.bz2 archive. "
            "If it is an archive of another kind, unpack it and give the folder"
        )
    return _measured(shown, unpackaged(), (library,))


def _measured(shown: str, metadata: Metadata, libraries: tuple[Library, ...]) -> Measured:
    if not metadata.platform and set(map(platform_of_library, libraries)) - {""} == {"win-64"}:
        metadata = replace(metadata, platform="win-64")
    distribution = unless_holder_is_among(describe_package(metadata, libraries), ())
    return Measured(shown, distribution, libraries)


def _read_binary(path: Path, name: str, engine: Engine) -> Library | None:
    """Measure a loose file by its content, whatever its name. None if it is no binary."""
    with naming(path), path.open("rb", buffering=0) as file:
        if not is_binary(file.read(HEAD_BYTES)):
            return None
        file.seek(0)
        return engine(printable(name), chunks_of(file))


def _files_under(top: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        with naming(Path(error.filename)):
            raise error

    paths = [
        Path(folder, name) for folder, _, names in os.walk(top, onerror=fail) for name in names
    ]
    paths = [path for path in paths if not _CMAKES_OWN.search(path.as_posix())]
    seen = set()
    # A file and its links count once, under the file's own name.
    for path in sorted(filter(Path.is_file, paths), key=lambda path: (path.is_symlink(), path)):
        status = path.stat()
        if (identity := (status.st_dev, status.st_ino)) not in seen:
            seen.add(identity)
            yield path
