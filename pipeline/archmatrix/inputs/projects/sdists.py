"""Fetches and lists the sdists of a project, and lets uv resolve with them without building."""

import re
import zipfile
from collections.abc import Collection, Iterable
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common import limits
from archmatrix.common.errors import ArchmatrixError, SourceError
from archmatrix.inputs.projects.finding_wheels import WheelFinder
from archmatrix.inputs.projects.indexes import LocatedPin
from archmatrix.inputs.projects.repositories import list_repository
from archmatrix.inputs.projects.source_code import (
    SourceListing,
    keep_listing,
    known_listing,
    list_folder,
    list_sdist,
)
from archmatrix.model.builds import Build
from archmatrix.model.projects import Pin
from archmatrix.model.versions import name_in, version_order
from archmatrix.sources.http.client import Client, Timeouts
from archmatrix.sources.http.locations import local_path
from archmatrix.sources.http.transfer import fetch_page, verify
from archmatrix.store import user_cache

_UNKNOWN_VERSION = "9999"  # so that it meets any lower bound


def listing_of(found: LocatedPin) -> SourceListing:
    """List an sdist. Raises ArchmatrixError if it does not come, or is not the one listed."""
    pin = found.pin
    if known := known_listing(pin):
        return known
    failure: ArchmatrixError = SourceError(pin.obstacle)
    for address in found.addresses:
        try:
            with (
                user_cache.download_folder() as folder,
                closing(Client(address.location, Timeouts.from_environment())) as client,
            ):
                fetch_page(client, address.url, folder / "sdist", limits.ARCHIVE_BYTES)
                build = Build("", "", pin.filename, pin.name, "", sha256=pin.sha256, md5=pin.md5)
                verify(folder / "sdist", build)
                listing = list_sdist(folder / "sdist")
        except ArchmatrixError as error:
            failure = error
            continue
        keep_listing(pin, listing)
        return listing
    raise failure


class StandIns:
    """Wheels that hold only the metadata of an sdist, in a folder that uv is given as an index.

    uv may not build, so it would pass over such a release, or over every release that needs it.
    """

    def __init__(self, folder: Path, finder: WheelFinder, direct: Collection[str]) -> None:
        """`direct` are the packages that the project itself gives by their address."""
        self._direct = direct
        self.folder, self._finder = folder, finder
        self._sdists: dict[str, Pin] = {}
        """By the file name of the stand-in."""
        self._asked: set[str] = set()
        self._listed: set[Pin] = set()
        self._repositories: dict[Pin, SourceListing] = {}

    def offer(self, wanted: Iterable[Pin], *, first_index_only: bool) -> bool:
        """Offer sdists to uv, at first without their requirements. Returns whether any is new."""
        before = len(self._sdists)
        for pin in (pin for pin in wanted if pin.name not in self._asked):
            self._asked.add(pin.name)
            for sdist in self._finder.only_as_source(pin, first_index_only=first_index_only):
                self._write(sdist, ())
        return len(self._sdists) > before

    def for_repository(self, pin: Pin, *, is_confined: bool) -> Pin:
        """List a repository, and return its pin, with an obstacle if uv cannot be told of it."""
        try:
            listing = list_repository(pin, is_confined=is_confined)
        except ArchmatrixError as error:
            return replace(pin, obstacle=f"its repository was not read: {error}")
        if listing.requires is None and not listing.gpu_source:
            return replace(pin, obstacle="only building it would show what it requires")
        self._repositories[pin] = replace(listing, requires=listing.requires or ())
        return pin

    def for_address(self, pin: Pin) -> str:
        """The address of a stand-in for a folder, or for an sdist that is given by its address."""
        if pin.form == "folder":
            listing = list_folder(local_path(pin.url))
        elif pin.form == "repository":
            listing = self._repositories[pin]
        else:
            listing = listing_of(self._finder.find(pin))
        self._listed.add(pin)
        return self._write(pin, self._requirements(pin, listing), listing.version).as_uri()

    def _requirements(self, pin: Pin, listing: SourceListing) -> list[str]:
        if listing.requires is None:
            raise SourceError(f"only building {pin.title} would show what it requires")
        return [without_address(line, self._direct) for line in listing.requires]

    def complete(self, chosen: Iterable[Pin]) -> bool:
        """Give the chosen ones their requirements. Returns whether uv has to resolve again."""
        has_changed = False
        for sdist in {self._sdists[p.filename] for p in chosen if self._has(p)} - self._listed:
            self._listed.add(sdist)
            try:
                listing = listing_of(self._finder.find(sdist))
            except ArchmatrixError as error:
                raise SourceError(f"{sdist.title}: {error}") from error
            if requires := self._requirements(sdist, listing):
                self._write(sdist, requires)
                has_changed = True
        return has_changed

    def real(self, pin: Pin) -> Pin:
        return self._sdists[pin.filename] if self._has(pin) else pin

    def _has(self, pin: Pin) -> bool:
        return pin.filename in self._sdists and self.folder.name in pin.url

    def _write(self, sdist: Pin, requires: Iterable[str], version: str = "") -> Path:
        version = str(version_order(sdist.version or version or _UNKNOWN_VERSION))
        release = f"{sdist.name.replace('-', '_')}-{version}"
        path = self.folder / f"{release}-py3-none-any.whl"
        lines = ["Metadata-Version: 2.1", f"Name: {sdist.name}", f"Version: {version}"]
        lines += (f"Requires-Dist: {' '.join(line.split())}" for line in requires)
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{release}.dist-info/METADATA", "\n".join(lines) + "\n")
            wheel.writestr(f"{release}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
            wheel.writestr(f"{release}.dist-info/RECORD", "")
        self._sdists[path.name] = sdist
        return path


def without_address(line: str, direct: Collection[str]) -> str:
    """Replace an address, which uv would fetch itself, by a version that no index has, so
    the verdict is `unknown` if the package is needed and the project does not give it too.
    """
    match = re.fullmatch(r"([^@;]+)@ *\S+(.*)", line)
    if not match:
        return line
    return f"{match[1]}{'' if name_in(line) in direct else '==0+by.address'} {match[2]}"
