"""Gets the archive at an address, verifies it and measures it. The table and `check` share this."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from archmatrix.common import limits
from archmatrix.common.errors import ArchmatrixError, NotFoundError
from archmatrix.common.text import printable
from archmatrix.measure.archives.members import Archive
from archmatrix.measure.archives.opening import open_archive, open_zip
from archmatrix.measure.package import Method, measure_package
from archmatrix.model.builds import Build
from archmatrix.model.records import Contents
from archmatrix.sources.http.client import Client
from archmatrix.sources.http.locations import is_local, local_path
from archmatrix.sources.http.transfer import Download, probe, verify
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.source import Offer

SMALL_ARCHIVE_BYTES = 64 * limits.KIB
"""Up to this size, fetching parts saves nothing."""


def measure_address(client: Client, offer: Offer, copy: Path) -> tuple[Contents, dict[str, str]]:
    """Download a whole archive to `copy` and measure it. Returns its validators too."""
    validators = download_whole(client, offer.urls[0], offer.build, copy)
    with verified_archive(copy, offer, Method(), in_parts=False) as (archive, method):
        return contents_of(archive, method), validators


def download_whole(client: Client, url: str, build: Build, target: Path) -> dict[str, str]:
    """Put the verified file at `target`. Returns the headers that will show if it has changed."""
    if not is_local(url):
        download = Download(client, url, build, target)
        download.finish()
        return download.validators
    original = local_path(url)
    if not original.is_file():
        raise NotFoundError("not found")
    _, validators = probe(client, url, {})
    verify(original, build)
    target.unlink(missing_ok=True)
    try:
        target.symlink_to(original)
    except OSError:  # Windows needs a privilege for links
        shutil.copyfile(original, target)
    return validators


@contextmanager
def verified_archive(
    path: Path, offer: Offer, method: Method, *, in_parts: bool
) -> Iterator[tuple[Archive, Method]]:
    """Open a downloaded archive, and add to `method` the checks that its hash has not made.

    Leaving the block raises if it was not the archive that the index lists.
    """
    is_vouched_for = bool(offer.build.hashes) and not in_parts
    if not is_vouched_for:
        method = replace(method, takes_hashes=True, checks_claims=True, trusts_manifest=in_parts)
    with path.open("rb") as file:
        archive = open_zip(file) if in_parts else open_archive(file)
        yield archive, method
        if not is_vouched_for:
            kind_of(offer.build.installer).verify(archive, offer, in_parts=in_parts)


def contents_of(archive: Archive, method: Method) -> Contents:
    libraries = measure_package(archive, method)
    return Contents(archive.metadata(), archive.manifest_sha256(), libraries, archive.size)


def reason_for(error: Exception) -> str:
    """Say why an archive could not be measured, without a URL or a local path."""
    if isinstance(error, ArchmatrixError):
        return printable(str(error))[:400]
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"an unexpected {type(error).__name__} in archmatrix"
