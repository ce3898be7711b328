"""sources.toml, and the sources that --channel and --index name."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode, suggestion
from archmatrix.model.distributions import Installer
from archmatrix.model.platforms import DEFAULT_PLATFORMS, parse_source_platform
from archmatrix.packages.profiles import default_packages
from archmatrix.sources.http.locations import is_url, locate

PYPI = "pypi"

_NAME = re.compile(r"[A-Za-z0-9_][\w.+-]*")
_TOP_KEYS: dict[str, type] = {"platforms": list, "sources": dict}
_SOURCE_KEYS = {
    "channel": str,
    "index": str,
    "mirror": str,
    "packages": list,
    "platforms": list,
    "variants": bool,
}
_KIND_WORDS = {list: "a list of strings", dict: "a table", str: "a string", bool: "true or false"}


@dataclass(frozen=True, slots=True)
class SourceConfig:
    name: str
    installer: Installer
    where: str
    packages: tuple[str, ...]
    platforms: tuple[str, ...] = DEFAULT_PLATFORMS
    mirror: str = ""
    variants: bool = False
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
    return SourceConfig(
        name=name.lower(),
        installer=installer,
        where=keys["channel" if installer == "conda" else "index"].strip(),
        packages=tuple(keys.get("packages", default_packages(installer))),
        platforms=tuple(map(parse_source_platform, keys.get("platforms", platforms))),
        mirror=keys.get("mirror", "").strip(),
        variants=keys.get("variants", False),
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
    """[NAME=]WHERE, as --channel and --index take it."""
    name, equals, where = typed.partition("=")
    if not equals or not _NAME.fullmatch(name):
        where = typed
        plain = not is_url(where) and where.strip("./")
        last = re.split(r"[/\\]", (where if plain else locate(where).url).rstrip("/\\"))[-1]
        name = re.sub(r"[^\w.+-]+", "-", unquote(last)).strip(".+-")
    if not name or not where:
        raise UsageError("--channel and --index take [NAME=]WHERE: a name, a URL or a path")
    return SourceConfig(name.lower(), installer, where, default_packages(installer))
