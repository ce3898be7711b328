"""The user's own index settings for pip and uv, from their variables and their files."""

import configparser
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from platformdirs import site_config_path, user_config_path

from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode
from archmatrix.model.projects import IndexSettings, ProjectOptions
from archmatrix.profiles.pytorch.declared import BACKEND_KEY, BACKEND_VARIABLE
from archmatrix.sources.http.locations import is_url

_Named = tuple[str, IndexSettings]
_NOT_FOLLOWED = (
    *("PIP_NO_BINARY", "PIP_PRE", "UV_EXCLUDE_NEWER", "UV_INDEX_STRATEGY", "UV_OVERRIDE"),
    *("UV_PRERELEASE", "UV_RESOLUTION"),
)
_NOT_FOLLOWED_KEYS = {"exclude-newer", "index-strategy", "prerelease", "resolution"}


def index_settings(folder: Path, *, has_mirror: bool) -> IndexSettings:
    """Join the settings. The first default index wins, and all other indexes add up."""
    in_variables, in_files = list(_in_variables()), [*_in_uv_files(folder), *_in_pip_files()]
    merged = IndexSettings(not_followed=tuple(filter(os.getenv, _NOT_FOLLOWED)))
    notes = []
    for name, each in *in_variables, *in_files:
        if replace(each, not_followed=()) == IndexSettings():
            merged = joined(merged, each)
            continue
        if each.index and has_mirror:
            notes.append(f"the index in {name} was not followed, as a mirror stands in for it")
            each = replace(each, index="")
        elif each.index and merged.index not in ("", each.index):
            notes.append(f"the index in {name} was not followed, as another setting comes first")
        else:
            settings = "settings" if each.constraint_files else "index settings"
            notes.append(f"the {settings} in {name} were followed")
        merged = joined(merged, each)
    return replace(merged, notes=tuple(dict.fromkeys(notes)))


def joined(first: IndexSettings, second: IndexSettings) -> IndexSettings:
    return IndexSettings(
        first.index or second.index,
        extra_indexes=tuple(dict.fromkeys([*first.extra_indexes, *second.extra_indexes])),
        find_links=tuple(dict.fromkeys([*first.find_links, *second.find_links])),
        uses_indexes=first.uses_indexes and second.uses_indexes,
        torch_backend=first.torch_backend or second.torch_backend,
        notes=(*first.notes, *second.notes),
        constraint_files=(*first.constraint_files, *second.constraint_files),
        not_followed=(*first.not_followed, *second.not_followed),
    )


def _addresses(value: str | list[str], folder: Path = Path()) -> tuple[str, ...]:
    """Return the addresses without the names that uv allows, as in `pytorch=https://…`."""
    words = value.replace(",", " ").split() if isinstance(value, str) else value
    unnamed = (re.sub(r"^[\w-]+=", "", word) for word in words)
    return tuple(each if is_url(each) else (folder / each).resolve().as_uri() for each in unnamed)


def _is_on(value: str) -> bool:
    return value.lower() in ("1", "true", "yes", "on")


def _in_variables() -> Iterator[_Named]:
    for name in "UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL":
        yield name, IndexSettings("".join(_addresses(os.getenv(name, ""))[:1]))
    for name in "UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL":
        yield name, IndexSettings(extra_indexes=_addresses(os.getenv(name, "")))
    for name in "UV_FIND_LINKS", "PIP_FIND_LINKS":
        yield name, IndexSettings(find_links=_addresses(os.getenv(name, "")))
    constraints = os.getenv("PIP_CONSTRAINT", "")
    yield "PIP_CONSTRAINT", IndexSettings(constraint_files=tuple(constraints.split()))
    if os.getenv("UV_CONSTRAINT", constraints) != constraints:  # pip would not follow it
        yield "UV_CONSTRAINT", IndexSettings(not_followed=("UV_CONSTRAINT",))
    yield "PIP_NO_INDEX", IndexSettings(uses_indexes=not _is_on(os.getenv("PIP_NO_INDEX", "")))
    yield BACKEND_VARIABLE, IndexSettings(torch_backend=os.getenv(BACKEND_VARIABLE, "").lower())


def _in_uv_files(folder: Path) -> Iterator[_Named]:
    home = Path(os.getenv("APPDATA") or os.getenv("XDG_CONFIG_HOME") or Path.home() / ".config")
    paths = [folder / "uv.toml", Path("uv.toml"), home / "uv/uv.toml", Path("/etc/uv/uv.toml")]
    if chosen := os.getenv("UV_CONFIG_FILE"):
        paths = [Path(chosen)]
    for path in filter(Path.is_file, () if _is_on(os.getenv("UV_NO_CONFIG", "")) else paths):
        try:
            settings = uv_settings(tomllib.loads(decode(path.read_bytes())), path)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise UsageError(f"{path} is not a valid settings file of uv") from None
        yield path.name, settings


def uv_settings(table: dict[str, Any], path: Path) -> IndexSettings:
    """Read the settings of a uv.toml, or of [tool.uv]."""
    table, folder = table | table.get("pip", {}), path.parent
    shared = [each for each in table.get("index", ()) if not each.get("explicit")]
    flat = [each["url"] for each in shared if each.get("format") == "flat"]
    simple = [each for each in shared if each["url"] not in flat]
    defaults = [*(each["url"] for each in simple if each.get("default")), table.get("index-url")]
    extras = [each["url"] for each in simple if not each.get("default")]
    ignored = sorted(_NOT_FOLLOWED_KEYS & table.keys())
    return IndexSettings(
        "".join(_addresses(list(filter(None, defaults))[:1], folder)),
        extra_indexes=_addresses([*extras, *table.get("extra-index-url", ())], folder),
        find_links=_addresses([*flat, *table.get("find-links", ())], folder),
        uses_indexes=not table.get("no-index"),
        torch_backend=table.get(BACKEND_KEY, ""),
        not_followed=tuple(f"{key} in {path.name}" for key in ignored),
    )


def _in_pip_files() -> Iterator[_Named]:
    """Read pip's files in its own order, in which a later one overrides an earlier one."""
    name, chosen = "pip.ini" if os.name == "nt" else "pip.conf", os.getenv("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return
    system = [site_config_path("pip", False), Path("/etc")]
    user = [Path.home() / ".pip", user_config_path("pip", False, roaming=True)]
    venv = Path(os.getenv("VIRTUAL_ENV", sys.prefix))
    folders = [*system, *(() if Path(chosen).is_file() else user), venv]
    parser = configparser.RawConfigParser()
    try:
        parser.read([*(folder / name for folder in folders), chosen], "utf-8-sig")
    except (configparser.Error, UnicodeError):
        raise UsageError(f"a {name} is not valid; `pip config debug` says which") from None
    sections = filter(parser.has_section, ("global", "install"))
    values = {key.replace("_", "-"): v for each in sections for key, v in parser.items(each)}
    yield (
        name,
        IndexSettings(
            "".join(_addresses(values.get("index-url", ""))[:1]),
            _addresses(values.get("extra-index-url", "")),
            _addresses(values.get("find-links", "")),
            not _is_on(values.get("no-index", "")),
            constraint_files=tuple(values.get("constraint", "").split()),
            not_followed=tuple(f"{key} in {name}" for key in ("pre", "no-binary") if key in values),
        ),
    )


def on_the_command_line(options: ProjectOptions) -> IndexSettings:
    return IndexSettings(
        "".join(_addresses([options.index_url] if options.index_url else [])),
        _addresses(list(options.extra_index_urls)),
        _addresses(list(options.find_links)),
    )
