"""Stage 5: measure the files of an archive, and make its record."""

from archmatrix.common import limits
from archmatrix.measure.archives.members import Archive
from archmatrix.measure.package import Method
from archmatrix.model.records import READER_VERSION, Record
from archmatrix.runner.job import Job
from archmatrix.sources.archives import contents_of
from archmatrix.store.formats import indented
from archmatrix.store.records import with_libraries


def inspect(job: Job, archive: Archive, method: Method) -> Record:
    contents = contents_of(archive, method)
    return _small_enough(Record(job.build.bare, job.engine, READER_VERSION, contents))


def _small_enough(record: Record) -> Record:
    """Cut a record down to a size that can be committed, or it would hold back all the others."""
    if len(indented(record)) > limits.COMMITTED_FILE_BYTES:
        # The rest are kept only so that another build that has them need not read them.
        telling = (
            e for e in record.contents.libraries if e.code or e.links_to or e.database or e.external
        )
        record = with_libraries(record, tuple(telling))
        limits.enforce(len(indented(record)), limits.COMMITTED_FILE_BYTES, "the size of its record")
    return record
