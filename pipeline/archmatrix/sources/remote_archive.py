"""Opens an archive on a server by Range, fetching only what describes it."""

from archmatrix.measure.archives.opening import ZipArchive, open_zip
from archmatrix.sources.http.ranges import RemoteFile


def open_remote(remote: RemoteFile) -> ZipArchive:
    """The directory takes one request, and the members that describe the archive another."""
    archive = open_zip(remote)
    remote.fetch(archive.describing_spans())
    return archive
