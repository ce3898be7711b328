"""Stage 5: measure an archive's libraries, and make its record."""

from archmatrix.measure.archives.members import Archive
from archmatrix.measure.package import Method, measure_package
from archmatrix.model.records import READER_VERSION, Contents, Record
from archmatrix.runner.job import Job


def inspect(job: Job, archive: Archive, method: Method) -> Record:
    libraries = measure_package(archive, method)
    contents = Contents(archive.metadata(), archive.manifest_sha256(), libraries)
    return Record(job.build.bare, job.engine, READER_VERSION, contents)
