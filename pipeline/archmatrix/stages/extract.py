"""Stage 4: get the shared libraries out of an archive, as streams or as files."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from archmatrix.archives.members import Description, Member
from archmatrix.archives.opening import open_archive
from archmatrix.model.errors import DamagedError
from archmatrix.model.files import replacing, safe_name, write_text
from archmatrix.model.libraries import Library
from archmatrix.model.plain import to_plain
from archmatrix.model.streams import chunks_of
from archmatrix.stages.job import Job
from archmatrix.stages.measuring import check_claim, split_known
from archmatrix.stages.verification import check_identity, needs_checks
from archmatrix.store.workspace import read_cached


class Extraction(Protocol):
    """What `inspect` is handed, whether the libraries are still in the archive or on disk."""

    @property
    def recalled(self) -> Iterable[Library]: ...

    @property
    def check_claims(self) -> bool: ...

    def members(self) -> Iterable[Member]: ...

    def finish(self) -> Description:
        """Call this after reading the members. It raises if the archive is not the right one."""


class _Streamed:
    def __init__(self, job: Job, archive_file: IO[bytes], in_parts: bool) -> None:
        self._job, self._in_parts = job, in_parts
        self._archive = open_archive(archive_file, is_zip=in_parts)
        self.recalled, self._members = split_known(self._archive, job.known, in_parts=in_parts)
        self.check_claims = needs_checks(job.build, in_parts=in_parts)

    def members(self) -> Iterable[Member]:
        return self._members

    def finish(self) -> Description:
        if self.check_claims:
            check_identity(self._archive, self._job.offer, in_parts=self._in_parts)
        return self._archive.describe()


@contextmanager
def streamed(job: Job) -> Iterator[Extraction]:
    in_parts = not job.artifacts.whole.exists()
    with (job.artifacts.parts if in_parts else job.artifacts.whole).open("rb") as file:
        extraction = _Streamed(job, file, in_parts)
        try:
            yield extraction
        finally:
            # Stops the threads that read ahead, before their file is closed.
            getattr(extraction.members(), "close", lambda: None)()


@dataclass(frozen=True, slots=True)
class _Manifest:
    description: Description
    recalled: tuple[Library, ...] = ()
    files: tuple[Library, ...] = ()
    """Not measured yet: only their paths, sizes and checksums."""


class _OnDisk:
    check_claims = True

    def __init__(self, manifest: _Manifest, folder: Path) -> None:
        self._manifest, self._folder = manifest, folder
        self.recalled = manifest.recalled

    def members(self) -> Iterator[Member]:
        for number, each in enumerate(self._manifest.files):
            path = _library_file(self._folder, number, each.path)
            if not path.is_file():
                raise DamagedError(f"{each.path} is missing from the cache")
            with path.open("rb") as file:
                yield Member(each.path, each.size, chunks_of(file), each.sha256, each.crc32)

    def finish(self) -> Description:
        return self._manifest.description


def on_disk(job: Job) -> Extraction | None:
    manifest = read_cached(_Manifest, job.artifacts.extracted)
    return _OnDisk(manifest, job.artifacts.folder) if manifest else None


def extract(job: Job) -> None:
    files = []
    with streamed(job) as extraction:
        for number, member in enumerate(extraction.members()):
            digest = hashlib.sha256()
            with replacing(_library_file(job.artifacts.folder, number, member.path)) as file:
                for chunk in member.chunks:
                    digest.update(chunk)
                    file.write(chunk)
            if extraction.check_claims:
                check_claim(member, digest.hexdigest())
            files.append(Library(member.path, member.size, digest.hexdigest(), member.crc32))
        manifest = _Manifest(extraction.finish(), tuple(extraction.recalled), tuple(files))
    write_text(job.artifacts.extracted, json.dumps(to_plain(manifest)))


def _library_file(folder: Path, number: int, path: str) -> Path:
    return folder / "libraries" / str(number) / safe_name(path.rpartition("/")[2])
