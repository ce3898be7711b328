"""Stage 4: get the files that could hold GPU code out of an archive.

`table` skips the disk, and measures them as they stream out of it.
"""

import hashlib
from collections.abc import Generator
from contextlib import AbstractContextManager, closing, nullcontext
from itertools import count
from pathlib import Path

from msgspec import Struct

from archmatrix.common.errors import DamagedError
from archmatrix.common.files import read_cached, replacing, safe_name, write_cached
from archmatrix.common.streams import chunks_of
from archmatrix.measure.archives.members import (
    Archive,
    Member,
    Wanted,
    has_own_shared_code,
    is_always_read,
    is_other_binary,
)
from archmatrix.measure.kernel_files import is_in_a_database
from archmatrix.measure.package import Method, check_claim, engine_named, split_known
from archmatrix.model.distributions import Metadata
from archmatrix.model.libraries import Library
from archmatrix.runner.job import Job
from archmatrix.sources.archives import verified_archive


def extract(job: Job) -> AbstractContextManager[tuple[Archive, Method]]:
    """Open the files to measure: those on disk, or else a stream out of the archive."""
    if not job.artifacts.extracted.exists():
        return _streamed(job)
    note = _read_extraction(job)
    known = {library.sha256: library for library in note.recalled}
    engine = engine_named(job.engine, job.artifacts.folder)
    method = Method(engine, known, takes_hashes=True, checks_claims=True)
    return nullcontext((_Extracted(note, job.artifacts.folder), method))


def _streamed(job: Job) -> AbstractContextManager[tuple[Archive, Method]]:
    """Open the archive that `download` left."""
    artifacts = job.artifacts
    in_parts = not artifacts.whole.exists()
    method = Method(engine_named(job.engine, artifacts.folder), job.known, takes_hashes=True)
    path = artifacts.parts if in_parts else artifacts.whole
    return verified_archive(path, job.offer, method, in_parts=in_parts)


class _File(Struct, frozen=True):
    path: str
    size: int
    sha256: str
    crc32: int | None
    number: int


class _Extraction(Struct, frozen=True):
    metadata: Metadata
    manifest_sha256: str
    recalled: list[Library]
    files: list[_File]
    has_other_binaries: bool
    """False if they were left out of a download in parts."""
    size: int
    database_files: list[str]


def _read_extraction(job: Job) -> _Extraction:
    note = read_cached(_Extraction, job.artifacts.extracted)
    if note is None:
        raise DamagedError("its files in the cache are damaged")
    return note


def extract_to_disk(job: Job) -> None:
    """Write the files out beside the archive, for a later `inspect`."""
    if job.artifacts.extracted.exists():
        _read_extraction(job)
        return
    recalled: list[Library] = []
    files: list[_File] = []
    numbers = count()
    with _streamed(job) as (archive, method):

        def unpack(wanted: Wanted) -> None:
            known, unread = split_known(archive, wanted, method)
            recalled.extend(known)
            if unread:
                with closing(archive.members(unread)) as members:
                    files.extend(_save(job, each, next(numbers), method) for each in members)

        unpack(is_always_read)
        has_others = not has_own_shared_code(recalled, archive.metadata().name)
        try:
            if has_others:
                unpack(is_other_binary)
        except DamagedError:
            if job.artifacts.whole.exists():
                raise
            has_others = False
    metadata, manifest = archive.metadata(), archive.manifest_sha256()
    in_databases = list(filter(is_in_a_database, archive.paths()))
    note = _Extraction(
        metadata,
        manifest_sha256=manifest,
        recalled=recalled,
        files=files,
        has_other_binaries=has_others,
        size=archive.size,
        database_files=in_databases,
    )
    write_cached(job.artifacts.extracted, note)


def _save(job: Job, member: Member, number: int, method: Method) -> _File:
    digest = hashlib.sha256()
    with replacing(_place(job.artifacts.folder, number, member.path)) as file:
        for chunk in member.chunks:
            digest.update(chunk)
            file.write(chunk)
    if method.checks_claims:
        check_claim(member, digest.hexdigest())
    return _File(member.path, member.size, digest.hexdigest(), member.crc32, number)


def _place(folder: Path, number: int, path: str) -> Path:
    return folder / "libraries" / str(number) / safe_name(path.rpartition("/")[2])


class _Extracted:
    """What `extract` left on disk, read as the archive would be."""

    def __init__(self, note: _Extraction, folder: Path) -> None:
        self._note, self._folder, self.size = note, folder, note.size

    def manifest(self, wanted: Wanted) -> list[Member]:
        if wanted is is_other_binary and not self._note.has_other_binaries:
            raise DamagedError("more than its libraries has to be read; download it again")
        every: list[Library | _File] = [*self._note.recalled, *self._note.files]
        return [Member(f.path, f.size, (), f.sha256, f.crc32) for f in every if wanted(f.path)]

    def members(self, wanted: Wanted) -> Generator[Member, None, None]:
        for each in filter(lambda file: wanted(file.path), self._note.files):
            path = _place(self._folder, each.number, each.path)
            if not path.is_file():
                raise DamagedError(f"{each.path} is missing from the cache")
            with path.open("rb") as file:
                yield Member(each.path, each.size, chunks_of(file), each.sha256, each.crc32)

    def paths(self) -> list[str]:
        return self._note.database_files

    def metadata(self) -> Metadata:
        return self._note.metadata

    def manifest_sha256(self) -> str:
        return self._note.manifest_sha256
