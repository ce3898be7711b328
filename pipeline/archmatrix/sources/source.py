"""A source made ready to be read, and what reading it gives."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Installer
from archmatrix.sources.config import SourceConfig
from archmatrix.sources.http.locations import Location, locate


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    installer: Installer
    location: Location
    packages: tuple[str, ...]
    platforms: tuple[str, ...]
    variants: bool = False
    channel: str = ""
    partial: bool = False
    """Seen through a mirror, or not all of it answered, so it may hold more than is listed."""
    confined: bool = False
    """Under --mirror: no other host may be contacted."""


@dataclass(frozen=True, slots=True)
class Offer:
    """A build and where to get it. Only the cache holds these: a URL is never committed."""

    build: Build
    urls: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Listing:
    """What a source's index offers for the wanted packages."""

    offers: tuple[Offer, ...] = ()
    removed: tuple[str, ...] = ()
    """Keys of builds that the index has withdrawn."""
    warnings: tuple[str, ...] = ()
    shelves: dict[str, list[str]] = field(default_factory=dict)
    """Every file that it lists, wanted or not, without its extension, by `SourceKind.shelf_of`.

    A part of the index that is empty or missing has no shelf, and so says nothing.
    """
    without_page: tuple[str, ...] = ()
    """Packages that were asked for, and of which it has nothing at all."""


def resolve(config: SourceConfig, mirror: str) -> Source:
    mirrored = True
    if mirror:
        location = locate(mirror).below(config.name)
    elif config.mirror:
        location = locate(_expanded(config.mirror), config.base)
    elif config.is_named and config.installer == "conda" and (alias := _channel_alias()):
        location = locate(alias).below(config.where.rstrip("/"))
    else:
        location, mirrored = locate(_address(config), config.base), False
    channel = config.home if config.is_named and config.installer == "conda" else ""
    return Source(
        config.name,
        config.installer,
        location,
        config.packages,
        config.platforms,
        config.variants,
        channel,
        partial=mirrored,
        confined=bool(mirror),
    )


def _address(config: SourceConfig) -> str:
    if not config.is_named:
        return _expanded(config.where)
    if config.installer == "pip":
        from pypi_simple import PYPI_SIMPLE_ENDPOINT

        return PYPI_SIMPLE_ENDPOINT
    if config.where == "defaults":
        raise UsageError("'defaults' stands for several channels; give the URL of the one you want")
    from rattler import Channel

    return Channel(config.where).base_url


def _expanded(where: str) -> str:
    """${NAME} keeps a token out of sources.toml."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UsageError(
                f"sources.toml needs the environment variable {match[1]}, which is not set"
            )
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, where)


def _channel_alias() -> str:
    """From the places where conda looks, strongest first."""
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        return alias
    places = ["$CONDARC", "$CONDA_PREFIX/.condarc", "~/.condarc", "~/.conda/.condarc"]
    places += ["~/.config/conda/.condarc", "$CONDA_ROOT/.condarc", "/etc/conda/.condarc"]
    for path in (Path(os.path.expandvars(place)).expanduser() for place in places):
        if path.is_file():
            import yaml

            try:
                settings = yaml.safe_load(decode(path.read_bytes()))
            except yaml.YAMLError:
                # Its message would quote the file, which may hold a token.
                raise UsageError(f"{path} is not valid YAML") from None
            if isinstance(settings, dict) and settings.get("channel_alias"):
                return os.path.expandvars(str(settings["channel_alias"]))
    return ""
