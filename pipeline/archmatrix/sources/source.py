"""Sources as sources.toml and the options name them, made ready to be read."""

import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode, suggestion
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Installer
from archmatrix.model.platforms import DEFAULT_PLATFORMS, NOARCH, parse_source_platform
from archmatrix.model.versions import version_order
from archmatrix.profiles.packages import default_packages
from archmatrix.sources.http.locations import Location, is_url, locate

PYPI = "pypi"
EVERY_PACKAGE = "*"

_NAME = re.compile(r"[A-Za-z0-9_][\w.+-]*")
_TOP_KEYS: dict[str, type] = {"platforms": list, "sources": dict}
_SOURCE_KEYS = {
    "channel": str,
    "index": str,
    "mirror": str,
    "packages": list,
    "platforms": list,
    "variants": bool,
    "latest": int,
    "follow_pins": bool,
}
_KIND_WORDS = {
    list: "a list of strings",
    dict: "a table",
    str: "a string",
    bool: "true or false",
    int: "a whole number",
}


@dataclass(frozen=True, slots=True)
class SourceConfig:
    name: str
    installer: Installer
    where: str
    packages: tuple[str, ...]
    platforms: tuple[str, ...] = DEFAULT_PLATFORMS
    mirror: str = ""
    variants: bool = False
    latest: int | None = None
    follow_pins: bool = False
    base: Path = Path()
    """What a relative path is relative to."""

    @property
    def is_named(self) -> bool:
        """Whether `where` is a name that an installer knows, not a URL or a path."""
        if self.installer == "pip":
            return self.where.lower() == PYPI and not (self.base / self.where).is_dir()
        spelled_as_name = re.fullmatch(r"\w[\w.-]*(/label/[\w./-]+)?/?", self.where)
        return bool(spelled_as_name) and not any((self.base / self.where).glob("*/repodata.json*"))

    @property
    def is_a_folder(self) -> bool:
        """Tell whether it is a folder or a page on this machine."""
        is_plain = not (self.is_named or self.mirror or "$" in self.where)
        return is_plain and locate(self.where, self.base).is_local

    @property
    def home(self) -> str:
        """What to tell an installer, if that can be published."""
        if self.is_named:
            return self.where.rstrip("/")
        public = self.where.startswith("https://") and "$" not in self.where
        return locate(self.where).url if public else ""


def load_config(path: Path, base: Path) -> list[SourceConfig]:
    try:
        top = _checked(tomllib.loads(decode(path.read_bytes())), _TOP_KEYS, "")
        platforms = top.get("platforms", DEFAULT_PLATFORMS)
        if not top.get("sources"):
            raise UsageError("it has no [sources.NAME] table; delete it to get the default sources")
        return [
            _source(name, table, platforms, base) for name, table in top.get("sources", {}).items()
        ]
    except (tomllib.TOMLDecodeError, UsageError) as error:
        hint = (
            "; put a Windows path in single quotes"
            if re.search("[eE]scape|hex", str(error))
            else ""
        )
        raise UsageError(f"{path}: {error}{hint}") from error


def _source(name: str, table: object, platforms: list[str], base: Path) -> SourceConfig:
    if not _NAME.fullmatch(name) or not isinstance(table, dict):
        raise UsageError(f"{name!r} must be a table [sources.NAME], named with letters and digits")
    keys = _checked(table, _SOURCE_KEYS, f" in [sources.{name}]")
    if ("channel" in keys) == ("index" in keys):
        raise UsageError(f"[sources.{name}] needs either channel (conda) or index (wheels)")
    installer: Installer = "conda" if "channel" in keys else "pip"
    packages = tuple(spec.strip() for spec in keys.get("packages", default_packages(installer)))
    latest = keys.get("latest")
    if latest is not None and (isinstance(latest, bool) or latest < 1):
        raise UsageError(f"latest in [sources.{name}] must be a whole number from 1 up")
    if latest and EVERY_PACKAGE not in packages:
        raise UsageError(f'latest in [sources.{name}] limits only what packages = ["*"] brings')
    return SourceConfig(
        name=name.lower(),
        installer=installer,
        where=keys["channel" if installer == "conda" else "index"].strip(),
        packages=packages,
        platforms=tuple(map(parse_source_platform, keys.get("platforms", platforms))),
        mirror=keys.get("mirror", "").strip(),
        variants=keys.get("variants", False),
        latest=latest,
        follow_pins=keys.get("follow_pins", False),
        base=base,
    )


def _checked(table: dict[str, Any], kinds: dict[str, type], place: str) -> dict[str, Any]:
    checked = {}
    for typed, value in table.items():
        key = typed.lower()
        if key not in kinds:
            raise UsageError(f"unknown key {typed!r}{place}; {suggestion(key, kinds)}")
        if kinds[key] is list and isinstance(value, str):
            value = [value]
        strings = not isinstance(value, list) or all(isinstance(item, str) for item in value)
        if not isinstance(value, kinds[key]) or not strings:
            raise UsageError(f"{typed}{place} must be {_KIND_WORDS[kinds[key]]}")
        if value == [] or (isinstance(value, str) and not value.strip()):
            raise UsageError(f"{typed}{place} is empty")
        checked[key] = value
    return checked


def parse_source(typed: str, installer: Installer) -> SourceConfig:
    """Read [NAME=]WHERE, as --channel and --index take it."""
    name, equals, where = typed.partition("=")
    if not equals or not _NAME.fullmatch(name):
        where = typed
        plain = not is_url(where) and where.strip("./")
        last = re.split(r"[/\\]", (where if plain else locate(where).url).rstrip("/\\"))[-1]
        name = re.sub(r"[^\w.+-]+", "-", unquote(last)).strip(".+-")
    if not name or not where:
        raise UsageError("--channel and --index take [NAME=]WHERE: a name, a URL or a path")
    config = SourceConfig(name.lower(), installer, where, default_packages(installer))
    if not config.is_a_folder:
        return config
    # Somebody's own builds, which could have any names.
    return replace(config, packages=(EVERY_PACKAGE,), platforms=(*config.platforms, NOARCH))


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
    latest: int | None = None
    follow_pins: bool = False
    pinned: tuple[tuple[str, str], ...] = ()
    """The platform and spec of each wheel that its scanned builds pin."""

    is_pypi: bool = False

    @property
    def is_census(self) -> bool:
        return EVERY_PACKAGE in self.packages

    @property
    def named(self) -> list[str]:
        return [spec for spec in self.packages if spec != EVERY_PACKAGE]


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
    sections: dict[str, list[str]] = field(default_factory=dict)
    """Every file that it lists, wanted or not, without its extension, by `SourceKind.section_of`.

    A part of the index that is empty or missing has no section, and so says nothing.
    """
    without_page: tuple[str, ...] = ()
    """Packages that were asked for, and of which it has nothing at all."""


def of_newest_releases(builds: Iterable[Build], latest: int | None) -> set[str]:
    """The keys of the builds of each package's newest releases, on each platform."""
    by_package = defaultdict(list)
    for build in builds:
        by_package[build.name, build.platform].append(build)
    keys = set()
    for of_package in by_package.values():
        releases = sorted({version_order(each.release) for each in of_package}, reverse=True)
        newest = set(releases[:latest])
        keys |= {each.key for each in of_package if version_order(each.release) in newest}
    return keys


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
        platforms=config.platforms,
        variants=config.variants,
        channel=channel,
        partial=mirrored,
        confined=bool(mirror),
        is_pypi=config.is_named and config.installer == "pip",
        latest=config.latest,
        follow_pins=config.follow_pins,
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
    """Expand ${NAME}, which keeps a token out of sources.toml."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UsageError(
                f"sources.toml needs the environment variable {match[1]}, which is not set"
            )
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, where)


def _channel_alias() -> str:
    """Find conda's channel alias in the places where conda looks, strongest first."""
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
