"""Stage 3: get a verified archive, or the parts of it that hold something new."""

import shutil
from contextlib import suppress

from archmatrix.archives.conda import CondaArchive
from archmatrix.archives.members import Archive
from archmatrix.archives.wheel import WheelArchive
from archmatrix.archives.zips import Zip
from archmatrix.model import limits
from archmatrix.model.errors import DamagedError, NotFoundError
from archmatrix.sources.http import Client
from archmatrix.sources.locations import is_local, local_path
from archmatrix.sources.ranges import NoRangesError, RemoteFile
from archmatrix.sources.transfer import Download, first_found, probe, verify
from archmatrix.stages.job import Job
from archmatrix.stages.measuring import recall
from archmatrix.stages.verification import check_identity

_SMALL_BYTES = 64 * limits.KIB
# Beyond this share, the whole file costs little more and can be checked against its hash.
_NEARLY_ALL = 0.9


def download(job: Job, client: Client) -> dict[str, str]:
    """Returns the validators that will show whether the file has changed."""
    job.artifacts.folder.mkdir(parents=True, exist_ok=True)
    return first_found(job.offer.urls, lambda url: _download_from(job, client, url))


def _download_from(job: Job, client: Client, url: str) -> dict[str, str]:
    build, target = job.build, job.artifacts.whole
    if is_local(url):
        original = local_path(url)
        if not original.is_file():
            raise NotFoundError("not found")
        validators = probe(client, url, {})[1]
        verify(original, build)
        target.unlink(missing_ok=True)
        try:
            target.symlink_to(original)
        except OSError:  # Windows needs a privilege for links
            shutil.copyfile(original, target)
        return validators

    whole = Download(client, url, build, target)
    has_directory = not build.filename.endswith(".tar.bz2")
    if (
        job.in_parts
        and has_directory
        and not whole.received
        and (build.size or 1 << 62) > _SMALL_BYTES
    ):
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
    """False if it is better to have the whole file."""
    if remote.size <= _SMALL_BYTES:
        return False
    directory, archive = open_remote(remote, job.build.installer)
    check_identity(archive, job.offer, in_parts=True)
    listed = archive.listed()
    if listed is None:
        return False
    is_new = [not recall(member, job.known) for member in listed]
    if not isinstance(archive, WheelArchive):  # a .conda's files are one stream: all or nothing
        return not any(is_new)
    entries = zip(archive.library_entries(), is_new, strict=True)
    spans = [directory.span(entry) for entry, new in entries if new]
    if all(is_new) and sum(end - start for start, end in spans) > _NEARLY_ALL * remote.size:
        return False
    remote.fetch(spans)
    return True


def open_remote(remote: RemoteFile, installer: str) -> tuple[Zip, Archive]:
    """Fetches the directory and the members that describe the archive, each in one request."""
    directory = Zip(remote)
    archive = WheelArchive(directory) if installer == "pip" else CondaArchive(directory)
    remote.fetch(map(directory.span, archive.describing_entries()))
    return directory, archive
