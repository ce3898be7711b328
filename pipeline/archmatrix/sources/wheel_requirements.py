"""Fetches the Requires-Dist of wheels: it names their toolkit, and the torch they pair with."""

import hashlib
import re
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from email.parser import HeaderParser
from pathlib import Path

from archmatrix.archives.wheel import WheelArchive
from archmatrix.archives.zips import Zip
from archmatrix.model import limits
from archmatrix.model.builds import COMPANIONS, Build
from archmatrix.model.errors import DamagedError, SourceError
from archmatrix.sources.http import Client, PassingError
from archmatrix.sources.locations import is_local, local_path
from archmatrix.sources.pages import fetch_page
from archmatrix.sources.ranges import RemoteFile
from archmatrix.sources.source import Source
from archmatrix.sources.transfer import first_found
from archmatrix.sources.wheel_builds import Link, wanted_build
from archmatrix.sources.wheel_pages import PARALLEL_REQUESTS

_RELEVANT = re.compile(r"torch\b|nvidia[-_]cud|cuda[-_]toolkit", re.IGNORECASE)
_MAX_FAULTS = 6


def with_requirements(
    source: Source, client: Client, links: list[Link], selected: Mapping[str, Build], scratch: Path
) -> list[Link]:
    """Each is fetched once, as the selection remembers the answer. A failure leaves it unknown."""
    faults = 0

    def completed(link: Link) -> Link:
        nonlocal faults
        try:
            build = wanted_build(source, link)
        except ValueError:
            return link
        if (
            not build
            or faults >= _MAX_FAULTS
            or not _is_needed(build, link, selected.get(build.key))
        ):
            return link
        read = _from_metadata_file if link.has_metadata else _from_wheel
        with (
            tempfile.TemporaryDirectory(dir=scratch) as folder,
            suppress(SourceError, DamagedError),
        ):
            try:
                lines = first_found(
                    link.urls, lambda url: read(client, url, link, Path(folder, "file"))
                )
            except PassingError:
                faults += 1
                return link
            return replace(link, requires=tuple(filter(_RELEVANT.match, lines)))
        return link

    scratch.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
        return list(threads.map(completed, links))


def _is_needed(build: Build, link: Link, earlier: Build | None) -> bool:
    if earlier and earlier.requires_torch is not None and earlier.is_same_file(build):
        return False
    return build.name in COMPANIONS or (link.has_metadata and not build.toolkit)


def _from_metadata_file(client: Client, url: str, link: Link, copy: Path) -> tuple[str, ...]:
    path, mark, query = url.partition("?")
    fetch_page(client, f"{path}.metadata{mark}{query}", copy, limits.METADATA_BYTES)
    data = copy.read_bytes()
    metadata = HeaderParser().parsestr(data.decode(errors="replace"))
    if link.metadata_sha256 not in ("", hashlib.sha256(data).hexdigest()) or "Name" not in metadata:
        raise DamagedError("not the METADATA that the index lists")
    return tuple(map(str, metadata.get_all("Requires-Dist", ())))


def _from_wheel(client: Client, url: str, link: Link, copy: Path) -> tuple[str, ...]:
    try:
        with local_path(url).open("rb") if is_local(url) else RemoteFile(client, url, copy) as file:
            return WheelArchive(Zip(file)).describe().requires
    except OSError as error:
        raise SourceError("cannot be read") from error
