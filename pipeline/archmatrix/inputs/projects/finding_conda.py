"""Finds the archives of conda pins: at their own address, in their channels, or in a mirror."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.errors import ArchmatrixError, NotFoundError, SourceError
from archmatrix.common.files import short_digest
from archmatrix.inputs.projects.indexes import Address, IndexLocator, LocatedPin, address_of
from archmatrix.model.builds import strip_extension
from archmatrix.model.platforms import NOARCH
from archmatrix.model.projects import Pin
from archmatrix.model.versions import name_in
from archmatrix.sources.conda.repodata import Entry, Repodata, fetch_channel, index_path
from archmatrix.sources.http.client import Client, Timeouts
from archmatrix.sources.http.locations import Location, candidates
from archmatrix.sources.source import Source
from archmatrix.store import user_cache


class CondaFinder:
    def __init__(self, locator: IndexLocator, platform: str) -> None:
        self._locator, self._subdirs = locator, (platform, NOARCH)
        self._folder, self._timeouts = user_cache.index_folder(), Timeouts.from_environment()
        self._faults: dict[str, str] = {}

    def find_all(self, pins: Sequence[Pin]) -> list[LocatedPin]:
        """Find the pins together, as the index of a channel is large."""
        unaddressed = [pin for pin in pins if not pin.url]
        names = {pin.name for pin in unaddressed}
        channels = dict.fromkeys(name for pin in unaddressed for name in self._channels_of(pin))
        listed = {channel: dict(self._listed_in(channel, names)) for channel in channels}
        return [self._by_address(pin) if pin.url else self._by_name(pin, listed) for pin in pins]

    def indexes_of(self, channel: str) -> dict[str, Path]:
        """The repodata of each subdir, brought up to date."""
        location = self._locator.channel(channel)
        folder = self._folder / short_digest(location.url)
        with closing(Client(location, self._timeouts)) as client:
            source = Source(channel, "conda", location, (), self._subdirs)
            if faults := fetch_channel(source, client, folder):
                raise SourceError(faults[0])
        paths = {subdir: index_path(folder, subdir) for subdir in self._subdirs}
        return {subdir: path for subdir, path in paths.items() if path.exists()}

    def _channels_of(self, pin: Pin) -> Sequence[str]:
        return pin.places or self._locator.channel_names

    def _by_address(self, pin: Pin) -> LocatedPin:
        if not self._locator.is_out_of_reach(pin.url):
            return LocatedPin(pin, (address_of(self._locator.with_login(pin.url)),))
        *_, channel, subdir, _ = pin.url.partition("?")[0].split("/")
        roots = dict.fromkeys([self._locator.channel(channel), *self._locator.in_mirror("conda")])
        return LocatedPin(
            pin, tuple(address_of(r.below(subdir).below(pin.filename)) for r in roots)
        )

    def _by_name(self, pin: Pin, listed: dict[str, dict[str, LocatedPin]]) -> LocatedPin:
        package, channels = f"{pin.name}-{pin.version}-{pin.build_string}", self._channels_of(pin)
        for channel in channels:
            if package in listed[channel]:
                return listed[channel][package]
        faults = (self._faults[channel] for channel in channels if channel in self._faults)
        return LocatedPin(replace(pin, obstacle=next(faults, "no channel lists it")))

    def _listed_in(self, channel: str, names: set[str]) -> Iterator[tuple[str, LocatedPin]]:
        try:
            location = self._locator.channel(channel)
            with suppress(NotFoundError):
                for subdir, path in self.indexes_of(channel).items():
                    for entry in Repodata.read(path).entries(names, f"{location.url}/{subdir}"):
                        yield strip_extension(entry.filename), self._found(entry, location, subdir)
        except ArchmatrixError as error:
            self._faults[channel] = f"its channel does not answer: {error}"

    def _found(self, entry: Entry, location: Location, subdir: str) -> LocatedPin:
        record, beside = entry.record, f"{location.url}/{subdir}"
        urls = candidates(entry.url, location, beside, confined=bool(self._locator.mirror))
        pin = Pin(
            "conda",
            record["name"],
            record["version"],
            entry.filename,
            urls[0],
            sha256=record.get("sha256") or "",
            md5=record.get("md5") or "",
            size=record.get("size") or None,
            build_string=record["build"],
            requires=tuple(map(name_in, record.get("depends") or ())),
        )
        return LocatedPin(pin, tuple(Address(url, location) for url in urls))
