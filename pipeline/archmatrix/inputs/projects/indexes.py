"""Where a project's indexes and channels are really read: in a mirror, and with which login."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from archmatrix.model.distributions import Installer
from archmatrix.model.projects import Pin
from archmatrix.sources.http.locations import Location, is_local, is_url, locate
from archmatrix.sources.source import PYPI, SourceConfig, resolve

_DEFAULTS = "main"
"""conda's `defaults` is published as a channel of this name too."""


class Address(NamedTuple):
    url: str
    """Without credentials."""
    location: Location
    """Has the credentials, which go only to its own host."""

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc or self.url


class LocatedPin(NamedTuple):
    pin: Pin
    """With its file and hash, or with an obstacle."""
    addresses: tuple[Address, ...] = ()
    """Where to try, in order."""
    note: str = ""


def address_of(location: Location) -> Address:
    return Address(location.url, location)


@dataclass(frozen=True, slots=True)
class IndexLocator:
    configs: Sequence[SourceConfig]
    """The sources that `table` scans, whose credentials and mirrors hold here too."""
    mirror: str = ""
    offline: bool = False

    def index(self, named: str) -> Location:
        """Locate an index. `named` is its address, or empty for the default one."""
        if not named:
            return self._source("pip", PYPI)
        location = locate(named)
        if location.is_local:
            return location
        for config in self.configs:
            if config.home and f"{location.url}/".startswith(f"{config.home}/"):
                if not (self.mirror or config.mirror):
                    break
                root = resolve(config, self.mirror).location
                return root.at(root.url + location.url.removeprefix(config.home))
        if not self.mirror:
            return self.with_login(named)
        is_in_mirror = f"{location.url}/".startswith(f"{locate(self.mirror).url}/")
        return locate(self.mirror).at(location.url) if is_in_mirror else self._source("pip", PYPI)

    def channel(self, named: str) -> Location:
        if is_url(named) and not self.mirror:
            return self.with_login(named)
        name = locate(named).url.rpartition("/")[2] if is_url(named) else named
        is_configured = name in self.channel_names
        return self._source(
            "conda", _DEFAULTS if name == "defaults" and not is_configured else name
        )

    @property
    def is_confined(self) -> bool:
        return self.offline or bool(self.mirror)

    def _source(self, installer: Installer, where: str) -> Location:
        configured = (each for each in self.configs if each.where.lower() == where.lower())
        config = next(configured, SourceConfig(where, installer, where, (), base=Path(os.devnull)))
        return resolve(config, self.mirror).location

    def with_login(self, url: str) -> Location:
        """Give an address its own credentials, or else those of a source on the same host."""
        own = locate(url)
        if own.login or own.private_root[0] or own.query or own.is_local:
            return own
        for config in self.configs:
            if is_url(config.where) and urlsplit(own.url).netloc in config.where.lower():
                source = resolve(config, "").location
                if source.is_own_host(own.url):
                    return source.at(own.url)
        return own

    def in_mirror(self, installer: Installer) -> list[Location]:
        """Every source of the mirror for this installer. Empty without a mirror."""
        configs = [each for each in self.configs if each.installer == installer and self.mirror]
        return [resolve(config, self.mirror).location for config in configs]

    def is_out_of_reach(self, url: str) -> bool:
        """Tell whether a mirror or --offline rules an address out. A local file is never out."""
        return self.is_confined and not is_local(url)

    @property
    def mirrors_default_index(self) -> bool:
        return bool(self.mirror) or any(e.mirror for e in self.configs if e.where.lower() == PYPI)

    @property
    def channel_names(self) -> list[str]:
        return [each.where for each in self.configs if each.installer == "conda" and each.is_named]
