"""Stage 5: measure an archive and make its record. A worker runs stages 3 to 5 from here."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError, SourceError
from archmatrix.measure.archives.members import Archive
from archmatrix.measure.package import Method
from archmatrix.model.records import READER_VERSION, Record
from archmatrix.scanner.download import download
from archmatrix.scanner.extract import downloaded, extract, extracted
from archmatrix.scanner.job import Job, Outcome
from archmatrix.sources.archives import contents_of, reason_for
from archmatrix.sources.http.client import Client
from archmatrix.sources.http.transfer import verify
from archmatrix.store.formats import indented
from archmatrix.store.records import with_libraries


def inspect(job: Job, archive: Archive, method: Method) -> Record:
    contents = contents_of(archive, method)
    return _small_enough(Record(job.build.bare, job.engine, READER_VERSION, contents))


def _small_enough(record: Record) -> Record:
    """A record that could not be committed would hold back those of all other packages."""
    if len(indented(record)) > limits.COMMITTED_FILE_BYTES:
        # The rest are kept only so that another build that has them need not read them.
        telling = (
            e for e in record.contents.libraries if e.code or e.links_to or e.database or e.external
        )
        record = with_libraries(record, tuple(telling))
        limits.enforce(len(indented(record)), limits.COMMITTED_FILE_BYTES, "the size of its record")
    return record


def run_job(job: Job, on_bytes: Callable[[int], None] | None = None) -> Outcome:
    """Never raises: a failure costs this archive alone. Its reason names no URL or local path."""
    validators: dict[str, str] = {}
    with closing(Client(job.location, job.patience, on_bytes)) as client:
        try:
            record = _run(job, client, validators)
            return Outcome(job.build.key, record, received=client.received, validators=validators)
        except Exception as error:
            if not isinstance(error, SourceError):  # else what has come can be resumed
                job.artifacts.discard()
            return Outcome(
                job.build.key,
                failure=reason_for(error),
                unanswered=isinstance(error, SourceError),
                received=client.received,
            )


def _run(job: Job, client: Client, validators: dict[str, str]) -> Record | None:
    artifacts = job.artifacts
    if artifacts.exist:
        try:
            return _from_earlier_run(job)
        except DamagedError:
            if not job.offer.urls:
                raise
            job.artifacts.discard()
    validators.update(download(job, client))
    try:
        return _after_download(job)
    except DamagedError:
        if not artifacts.parts.exists():
            raise
    # A range may have lied, RECORD may be wrong, or a part is missing. The whole file settles it.
    job.artifacts.discard()
    validators.update(download(replace(job, in_parts=False), client))
    return _after_download(job)


def _from_earlier_run(job: Job) -> Record | None:
    if job.step in ("inspect", "table") and (on_disk := extracted(job)):
        try:
            return inspect(job, *on_disk)
        except DamagedError:
            if not job.artifacts.downloaded:
                raise
    if not job.artifacts.downloaded:
        raise DamagedError("its files in the cache are damaged")
    if job.artifacts.whole.exists():
        verify(job.artifacts.whole, job.build)
    return _after_download(job)


def _after_download(job: Job) -> Record | None:
    if job.step == "extract":
        extract(job)
    elif job.step != "download":
        with downloaded(job) as (archive, method):
            return inspect(job, archive, method)
    return None
