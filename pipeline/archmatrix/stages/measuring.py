"""Joins an archive's members to a reader, for `inspect`, `table` and `scan` alike."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from archmatrix.archives.members import Archive, Member, is_shared_library
from archmatrix.binaries import reader
from archmatrix.model.errors import ArchmatrixError, DamagedError, UsageError
from archmatrix.model.libraries import Library
from archmatrix.model.plain import from_plain, to_plain

_MAX_THREADS = 4

Engine = Callable[[str, Iterable[bytes]], Library]
Known = Mapping[str, str]
"""Measured libraries by sha256, each as JSON: thousands of them travel to every worker."""


def engine_named(name: str, scratch: Path | None = None) -> Engine:
    if name == "native":
        return reader.read_library
    if name != "cuobjdump":
        raise UsageError(f"there is no engine {name!r}; choose native or cuobjdump")
    from archmatrix.binaries import cuobjdump

    return partial(cuobjdump.read_library, cuobjdump.find_program(), scratch)


def as_known(libraries: Iterable[Library]) -> dict[str, str]:
    distinct = {library.sha256: library for library in libraries}
    return {sha256: json.dumps(to_plain(library)) for sha256, library in distinct.items()}


def recall(member: Member, known: Known) -> Library | None:
    """The earlier measurement of these same bytes, if there is one."""
    if member.claimed_sha256 not in known:
        return None
    library = from_plain(Library, json.loads(known[member.claimed_sha256]))
    crcs = {library.crc32, member.crc32} - {None}
    if library.size != member.size or len(crcs) > 1:
        return None
    return replace(library, path=member.path, crc32=member.crc32)


def split_known(
    archive: Archive, known: Known, *, in_parts: bool
) -> tuple[list[Library], Iterable[Member]]:
    """The libraries that were measured before, and streams of those that were not."""
    listed = archive.listed()
    recalled = [library for member in listed or () if (library := recall(member, known))]
    if listed is not None and len(recalled) == len(listed) and (recalled or in_parts):
        return recalled, ()
    done = {library.path for library in recalled}
    return recalled, archive.members(lambda path: is_shared_library(path) and path not in done)


def for_each(measure: Callable[[Member], Library], members: Iterable[Member]) -> list[Library]:
    """Sorted by path. A wheel's libraries are read several at a time, the largest first."""
    libraries, independent = [], []
    for member in members:
        if member.independent:
            independent.append(member)
        else:
            libraries.append(measure(member))
    independent.sort(key=lambda member: -member.size)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as threads:
        libraries += threads.map(measure, independent)
    return sorted(libraries, key=lambda library: library.path)


def read_member(member: Member, engine: Engine, chunks: Iterable[bytes] | None = None) -> Library:
    try:
        return engine(member.path, member.chunks if chunks is None else chunks)
    except ArchmatrixError as error:
        named = str(error) if member.path in str(error) else f"{member.path}: {error}"
        raise type(error)(named) from error


def measure_member(member: Member, engine: Engine, *, check: bool) -> Library:
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in member.chunks:
            digest.update(chunk)
            yield chunk

    library = read_member(member, engine, hashed())
    if check:
        check_claim(member, digest.hexdigest())
    return replace(library, sha256=digest.hexdigest(), crc32=member.crc32)


def check_claim(member: Member, sha256: str) -> None:
    if member.claimed_sha256 not in ("", sha256):
        raise DamagedError(f"{member.path} does not have the sha256 that is listed for it")
