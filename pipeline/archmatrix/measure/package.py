"""From the files of a package to its measured libraries. Every command measures through here."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.errors import ArchmatrixError, DamagedError, UsageError
from archmatrix.common.streams import Cursor, watched
from archmatrix.measure.archives.members import (
    Member,
    PackageFiles,
    Wanted,
    has_own_shared_code,
    is_always_read,
    is_other_binary,
    is_shared_library,
)
from archmatrix.measure.binaries.headers import HEAD_BYTES
from archmatrix.measure.binaries.reader import is_binary, read_library
from archmatrix.measure.kernel_files import databases_among, folded
from archmatrix.model.libraries import Library
from archmatrix.profiles.built_with import compilers_used_by

_MAX_THREADS = 4

Engine = Callable[[str, Iterable[bytes]], Library]
MeasuredLibraries = Mapping[str, Library]
"""Libraries that have been measured before, by sha256."""


@dataclass(frozen=True, slots=True)
class Method:
    """How to measure. The defaults are the quickest way, for an answer that is not stored."""

    engine: Engine = read_library
    known: MeasuredLibraries = field(default_factory=dict)
    takes_hashes: bool = False
    checks_claims: bool = False
    """Whether each hash must be the one in the package's manifest."""
    trusts_manifest: bool = False
    """Whether a manifest that names no library is believed without unpacking."""
    reads_every_binary: bool = False
    """Whether programs and static libraries are read even beside a library with GPU code."""


def engine_named(name: str, scratch: Path | None = None) -> Engine:
    if name == "native":
        return read_library
    if name != "cuobjdump":
        raise UsageError(f"there is no engine {name!r}; choose native or cuobjdump")
    from archmatrix.measure.binaries import cuobjdump

    return partial(cuobjdump.read_with_cuobjdump, cuobjdump.find_program(), scratch)


def measure_package(package: PackageFiles, method: Method) -> tuple[Library, ...]:
    if not method.reads_every_binary:
        return libraries_of(package, lambda wanted: measure_files(package, wanted, method))
    every = measure_files(package, lambda e: is_always_read(e) or is_other_binary(e), method)
    kept = (each for each in every if is_always_read(each.path) or _uses_a_gpu(each))
    return folded([*kept, *databases_among(package.paths())])


def _uses_a_gpu(program: Library) -> bool:
    return program.has_gpu_code or bool(compilers_used_by(program))


def libraries_of(
    package: PackageFiles, measure: Callable[[Wanted], list[Library]]
) -> tuple[Library, ...]:
    """Its libraries and kernel files, and if no library has its code, any program that has."""
    libraries = measure(is_always_read)
    if not has_own_shared_code(libraries, package.metadata().name):
        others = measure(is_other_binary)
        libraries += filter(_uses_a_gpu, others)
    return folded([*libraries, *databases_among(package.paths())])


def recall(member: Member, known: MeasuredLibraries) -> Library | None:
    """The earlier measurement of these same bytes, if there is one."""
    library = known.get(member.claimed_sha256) if member.claimed_sha256 else None
    if library is None or library.size != member.size:
        return None
    if len({library.crc32, member.crc32} - {None}) > 1:
        return None
    return replace(library, path=member.path, crc32=member.crc32)


def split_known(
    package: PackageFiles, wanted: Wanted, method: Method
) -> tuple[list[Library], Wanted | None]:
    """The wanted files that were measured before, and which are left to read: None if none is."""
    listed = package.manifest(wanted)
    recalled = [library for member in listed or () if (library := recall(member, method.known))]
    if listed is not None and len(recalled) == len(listed) and (listed or method.trusts_manifest):
        return recalled, None
    done = {library.path for library in recalled}
    return recalled, lambda path: wanted(path) and path not in done


def measure_files(package: PackageFiles, wanted: Wanted, method: Method) -> list[Library]:
    recalled, unread = split_known(package, wanted, method)
    if unread is None:
        return recalled
    measured, independent = [], []
    # Closing stops the threads that read ahead, before their file is closed.
    with closing(package.members(unread)) as members:
        for member in members:
            if member.independent:
                independent.append(member)
            else:
                measured.append(_measure_member(member, method))
    independent.sort(key=lambda member: -member.size)
    if len(independent) > 1:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as threads:
            measured += threads.map(partial(_measure_member, method=method), independent)
    elif independent:
        measured.append(_measure_member(independent[0], method))
    return [*recalled, *filter(None, measured)]


def _measure_member(member: Member, method: Method) -> Library | None:
    """Measure one file. None if only its name made it a candidate, as with a script."""
    digest = hashlib.sha256()
    chunks = watched(member.chunks, digest.update) if method.takes_hashes else member.chunks
    try:
        cursor = Cursor(chunks)
        if not is_shared_library(member.path) and not is_binary(cursor.peek(HEAD_BYTES)):
            return None
        library = method.engine(member.path, cursor.rest())
    except ArchmatrixError as error:
        named = str(error) if member.path in str(error) else f"{member.path}: {error}"
        raise type(error)(named) from error
    if not method.takes_hashes:
        return library
    if method.checks_claims:
        check_claim(member, digest.hexdigest())
    return replace(library, sha256=digest.hexdigest(), crc32=member.crc32)


def check_claim(member: Member, sha256: str) -> None:
    if member.claimed_sha256 not in ("", sha256):
        raise DamagedError(f"{member.path} does not have the sha256 that is listed for it")
