"""Finds the wheel of a pin: at its own address, on the page of an index, or in a mirror."""

from contextlib import closing, suppress

from msgspec.structs import replace

from archmatrix.common.errors import ArchmatrixError, NotFoundError, SourceError
from archmatrix.common.files import short_digest
from archmatrix.inputs.projects.indexes import Address, IndexLocator, LocatedPin, address_of
from archmatrix.inputs.projects.wheels import (
    as_pip_would,
    as_uv_would,
    on_disagreement,
    sdists_without_a_wheel,
    unlisted,
)
from archmatrix.model.projects import InstallTarget, Pin
from archmatrix.model.pythons import python_fits
from archmatrix.model.remedies import is_page_of_links
from archmatrix.model.versions import local_part
from archmatrix.profiles.packages import has_labelled_builds
from archmatrix.sources.http.client import Client, Outages, PassingError, Timeouts
from archmatrix.sources.http.locations import Location, candidates, local_path
from archmatrix.sources.source import Source
from archmatrix.sources.wheels.pages import PageEntry
from archmatrix.sources.wheels.walk import IndexWalk
from archmatrix.store import user_cache

_Listings = dict[Location, list[Pin]]
"""For each index, the pin once for each file that its page lists."""


class WheelFinder:
    def __init__(self, locator: IndexLocator, target: InstallTarget) -> None:
        self._locator, self._target = locator, target
        self._folder, self._timeouts = user_cache.index_folder(), Timeouts.from_environment()
        self._outages = Outages()

    def find(self, pin: Pin) -> LocatedPin:
        if pin.url and not self._locator.is_out_of_reach(pin.url):
            return LocatedPin(pin, (self._own_address(pin),))
        listings: _Listings = {}
        fault = ""
        for index in self._indexes(pin):
            try:
                listings[index] = self._listing(index, pin)
            except ArchmatrixError as error:
                fault = fault or f"its index does not answer: {error}"
            if pin.sha256 and any(file.sha256 == pin.sha256 for file in listings.get(index, ())):
                break
        if pin.filename:
            return self._named_file(pin, listings, fault)
        if fault:  # the index that is out may have the best build
            return LocatedPin(replace(pin, obstacle=fault))
        return self._best_file(pin, listings)

    def only_as_source(self, pin: Pin, *, first_index_only: bool) -> list[Pin]:
        """The sdists of the package's releases that have no wheel for the target."""
        listings = [files for index in self._indexes(pin) if (files := self._listing(index, pin))]
        files = [file for each in listings[: 1 if first_index_only else None] for file in each]
        return list(sdists_without_a_wheel(pin, files, self._target))

    def refuses_python(self, pin: Pin) -> bool:
        """Tell whether an index says that a file is not for the target's Python."""
        with suppress(ArchmatrixError):
            files = (e for index in self._indexes(pin) for e in self._page(index, pin.name))
            stated = next((each.requires_python for each in files if each.name == pin.filename), "")
            return not python_fits((), "", stated, self._target.python)
        return False

    def _own_address(self, pin: Pin) -> Address:
        """Return a pin's own address, with the credentials that the lock has for its index."""
        own = self._locator.with_login(pin.url)
        indexes = () if own.login else map(self._locator.index, pin.places)
        with_login = (index for index in indexes if index.login and index.is_own_host(own.url))
        return Address(own.url, next(with_login, own))

    def _indexes(self, pin: Pin) -> list[Location]:
        found = [self._locator.index(named) for named in pin.places or [""]]
        if pin.filename:  # it may be in any source of a mirror, as its hash decides
            label = local_part(pin.version)
            for source in self._locator.in_mirror("pip"):
                found += [source.below(label), source] if label else [source]
        return list(dict.fromkeys(found))

    def _listing(self, index: Location, pin: Pin) -> list[Pin]:
        return [
            replace(pin, filename=e.name, url=e.url, sha256=e.sha256, md5=e.md5, size=e.size)
            for e in self._page(index, pin.name)
            if pin.version or not e.is_yanked
            if pin.filename or python_fits((), "", e.requires_python, self._target.python)
        ]

    def _page(self, index: Location, project: str) -> list[PageEntry]:
        if reason := self._outages.why_out(index.url):
            raise SourceError(reason)
        is_folder_of_files = index.is_local and not local_path(index.below(project).url).is_dir()
        folder = self._folder / short_digest(f"{index.url} {project}")
        with closing(Client(index, self._timeouts)) as client:
            walk = IndexWalk(Source("", "pip", index, (), ()), client, folder)
            try:
                is_flat = is_folder_of_files or is_page_of_links(index.url)
                files = walk.files_of(project, is_flat=is_flat)
            except NotFoundError:
                files = []
            except PassingError as error:
                self._outages.failed(index.url, str(error))
                raise
        self._outages.answered(index.url)
        return files

    def _best_file(self, pin: Pin, listings: _Listings) -> LocatedPin:
        by_pip, by_uv = (
            choose(pin, list(listings.values()), self._target)
            for choose in (as_pip_would, as_uv_would)
        )
        if not by_pip.filename:
            return LocatedPin(by_pip)
        differ = has_labelled_builds(pin.name) and by_uv.filename not in ("", by_pip.filename)
        note = on_disagreement([by_pip.title], [by_uv.title]) if differ else ""
        return self._named_file(by_pip, listings, "")._replace(note=note)

    def _named_file(self, pin: Pin, listings: _Listings, fault: str) -> LocatedPin:
        is_confined = bool(self._locator.mirror)
        addresses, is_named = [], False
        for index, files in listings.items():
            for file in (each for each in files if each.filename.lower() == pin.filename.lower()):
                is_named = True
                if not pin.sha256 or file.sha256 in ("", pin.sha256):
                    beside = f"{index.url}/{pin.name}"
                    urls = candidates(file.url, index, beside, confined=is_confined)
                    addresses += [Address(url, index) for url in urls]
        if is_named and not addresses:
            obstacle = "the index has this file with another sha256"
            return LocatedPin(replace(pin, obstacle=obstacle, is_suspect=True))
        if not addresses and is_confined and not fault:  # a mirror may be a plain folder
            addresses = [address_of(index.below(pin.filename)) for index in listings]
        if not addresses:
            return LocatedPin(replace(pin, obstacle=fault) if fault else unlisted(pin))
        return LocatedPin(pin, tuple(dict.fromkeys(addresses)))
