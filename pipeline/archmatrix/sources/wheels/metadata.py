"""Fetches the requirements of wheels before any is downloaded, where they decide something."""

import hashlib
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError, SourceError
from archmatrix.measure.archives.wheel import WheelArchive, parse_metadata
from archmatrix.measure.archives.zips import Zip
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Metadata
from archmatrix.model.toolkits import toolkit_in
from archmatrix.model.versions import local_part
from archmatrix.packages.profiles import framework_of
from archmatrix.sources.http.client import Client, PassingError
from archmatrix.sources.http.locations import is_local, local_path
from archmatrix.sources.http.pages import fetch_page
from archmatrix.sources.http.ranges import RemoteFile
from archmatrix.sources.http.transfer import first_found
from archmatrix.sources.source import Source
from archmatrix.sources.wheels.builds import WheelFile, wanted_build
from archmatrix.sources.wheels.walk import PARALLEL_REQUESTS

_MAX_FAULTS = 6


def with_requirements(
    source: Source,
    client: Client,
    files: list[WheelFile],
    selected: Mapping[str, Build],
    folder: Path,
) -> list[WheelFile]:
    """Each is fetched once, as the selection remembers the answer. A failure leaves it unknown."""
    faults = 0

    def completed(file: WheelFile) -> WheelFile:
        nonlocal faults
        if faults >= _MAX_FAULTS or not _is_needed(source, file, selected):
            return file
        try:
            return replace(file, requires=_fetch_metadata(client, file, folder).requires)
        except (SourceError, DamagedError) as error:
            faults += isinstance(error, PassingError)
            return file

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
        return list(threads.map(completed, files))


def _is_needed(source: Source, file: WheelFile, selected: Mapping[str, Build]) -> bool:
    try:
        build = wanted_build(source, file)
    except ValueError:
        return False
    if build is None:
        return False
    earlier = selected.get(build.key)
    if earlier and earlier.requires is not None and earlier.has_same_metadata(build):
        return False
    is_companion = framework_of(build.name) is not None
    return is_companion or (file.has_metadata and not toolkit_in(local_part(build.version)))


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
