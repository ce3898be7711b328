"""Stage 3: get a verified archive, or the parts of it that hold something new."""

from contextlib import suppress

from archmatrix.common.errors import DamagedError
from archmatrix.measure.archives.members import (
    Member,
    has_own_shared_code,
    is_always_read,
    is_other_binary,
    is_shared_library,
)
from archmatrix.measure.archives.opening import ZipArchive, can_be_read_in_parts
from archmatrix.measure.package import MeasuredLibraries, recall
from archmatrix.profiles.vendors import is_vendor_library
from archmatrix.runner.job import Job
from archmatrix.sources.archives import SMALL_ARCHIVE_BYTES, download_whole
from archmatrix.sources.http.client import Client
from archmatrix.sources.http.locations import is_local
from archmatrix.sources.http.ranges import NoRangesError, RemoteFile, open_remote
from archmatrix.sources.http.transfer import Download, first_found, verify
from archmatrix.sources.kinds import kind_of

# Beyond this share, the whole file costs little more and can be checked against its hash.
_NEARLY_ALL = 0.9


def download(job: Job, client: Client) -> dict[str, str]:
    """Get the archive, unless an earlier run has. Returns the headers that will show a change."""
    artifacts = job.artifacts
    if artifacts.whole.exists():
        verify(artifacts.whole, job.build)
    if artifacts.exist:
        return {}
    artifacts.folder.mkdir(parents=True, exist_ok=True)
    return first_found(job.offer.urls, lambda url: _download_from(job, client, url))


def _download_from(job: Job, client: Client, url: str) -> dict[str, str]:
    if is_local(url):
        return download_whole(client, url, job.build, job.artifacts.whole)
    build = job.build
    whole = Download(client, url, build, job.artifacts.whole)
    is_small = build.size is not None and build.size <= SMALL_ARCHIVE_BYTES
    if job.in_parts and can_be_read_in_parts(build.filename) and not (is_small or whole.received):
        copy = job.artifacts.parts.with_suffix(".partial")
        # Whatever goes wrong here, the whole file and its hash have the last word.
        with suppress(NoRangesError, DamagedError):
            with RemoteFile(client, url, copy, whole.adopt) as remote:
                done = build.size in (None, remote.size) and _fetch_parts(job, remote)
            if done:
                copy.replace(job.artifacts.parts)
                return remote.validators
        copy.unlink(missing_ok=True)
    whole.finish()
    return whole.validators


def _fetch_parts(job: Job, remote: RemoteFile) -> bool:
    """Fetch the new libraries by Range. Returns False if it is better to have the whole file."""
    if remote.size <= SMALL_ARCHIVE_BYTES:
        return False
    archive = open_remote(remote)
    kind_of(job.build.installer).verify(archive, job.offer, in_parts=True)
    files = _files_to_measure(archive, job.known)
    if files is None:
        return False
    new = {member.path for member in files if not recall(member, job.known)}
    spans = archive.spans_of(new)
    if spans is None:
        return False
    is_all_new = len(new) == len(files)
    if is_all_new and sum(end - start for start, end in spans) > _NEARLY_ALL * remote.size:
        return False
    remote.fetch(spans)
    return True


def _files_to_measure(archive: ZipArchive, known: MeasuredLibraries) -> list[Member] | None:
    """Return its shared libraries, and its other binaries if those seem to have no code of its own.

    This is a guess made before measuring. If it was wrong, the whole file is fetched afterwards.
    """
    libraries = archive.manifest(is_always_read)
    if libraries is None:
        return None
    recalled = [library for member in libraries if (library := recall(member, known))]
    if recalled:
        seem_to_have_code = has_own_shared_code(recalled, archive.metadata().name)
    else:
        seem_to_have_code = any(
            is_shared_library(each.path) and not is_vendor_library(each.path) for each in libraries
        )
    if seem_to_have_code:
        return libraries
    others = archive.manifest(is_other_binary)
    return None if others is None else libraries + others
