"""Fetches the requirements of wheels before any is downloaded, where they decide something."""

import hashlib
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError, SourceError
from archmatrix.measure.archives.wheel import WheelArchive, parse_metadata
from archmatrix.measure.archives.zips import Zip
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Metadata
from archmatrix.model.toolkits import toolkit_in
from archmatrix.model.versions import local_part, version_order
from archmatrix.profiles.packages import framework_of, is_scanned_first
from archmatrix.sources.http.client import Client, Outages, PassingError
from archmatrix.sources.http.locations import is_local, local_path
from archmatrix.sources.http.ranges import RemoteFile
from archmatrix.sources.http.transfer import fetch_page, first_found
from archmatrix.sources.source import Source
from archmatrix.sources.wheels.builds import WheelFile, wanted_build
from archmatrix.sources.wheels.walk import PARALLEL_REQUESTS


def lacking_requirements(
    source: Source, files: list[WheelFile], selected: Mapping[str, Build]
) -> list[WheelFile]:
    """Return the wheels whose requirements are needed and unknown, in the order of scanning."""
    lacking = {}
    for file in files:
        with suppress(ValueError):
            build = wanted_build(source, file)
            if build and _is_needed(build, file, selected.get(build.key)):
                newness = build.published, version_order(build.version)
                lacking[file] = is_scanned_first(build.name), newness
    return sorted(lacking, key=lacking.__getitem__, reverse=True)


def _is_needed(build: Build, file: WheelFile, earlier: Build | None) -> bool:
    if build.cpu_only:  # its label says so, and then it pairs with no GPU build
        return False
    if earlier and earlier.requires is not None and earlier.has_same_metadata(build):
        return False
    is_companion = framework_of(build.name) is not None
    return is_companion or (file.has_metadata and not toolkit_in(local_part(build.version)))


def with_requirements(
    client: Client, files: list[WheelFile], wanted: list[WheelFile], folder: Path
) -> list[WheelFile]:
    """Return all the files, with the requirements of those wanted ones that could be fetched."""
    outages, source = Outages(), client.location.url

    def completed(file: WheelFile) -> WheelFile:
        if outages.why_out(source):
            return file
        client.rest()
        try:
            file = replace(file, requires=_fetch_metadata(client, file, folder).requires)
            outages.answered(source)
        except PassingError as error:
            outages.failed(source, str(error))
        except (SourceError, DamagedError):
            pass  # the server is well, and this file's requirements stay unknown
        return file

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
        done = dict(zip(wanted, threads.map(completed, wanted), strict=True))
    return [done.get(file, file) for file in files]


def _fetch_metadata(client: Client, file: WheelFile, folder: Path) -> Metadata:
    read = _from_metadata_file if file.has_metadata else _from_wheel
    with tempfile.TemporaryDirectory(".tmp", ".", folder) as scratch:
        return first_found(file.urls, lambda url: read(client, url, file, Path(scratch, "copy")))


def _from_metadata_file(client: Client, url: str, file: WheelFile, copy: Path) -> Metadata:
    path, mark, query = url.partition("?")
    fetch_page(client, f"{path}.metadata{mark}{query}", copy, limits.METADATA_BYTES)
    data = copy.read_bytes()
    metadata = parse_metadata(data.decode(errors="replace"))
    if file.metadata_sha256 not in ("", hashlib.sha256(data).hexdigest()) or not metadata.name:
        raise DamagedError("not the METADATA that the index lists")
    return metadata


def _from_wheel(client: Client, url: str, file: WheelFile, copy: Path) -> Metadata:
    try:
        with local_path(url).open("rb") if is_local(url) else RemoteFile(client, url, copy) as data:
            return WheelArchive(Zip(data)).metadata()
    except OSError as error:
        raise SourceError("cannot be read") from error
