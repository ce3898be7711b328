"""Fetching and reading a conda channel's repodata.json, without loading it whole."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin

import msgspec
from rattler import Channel, PackageName, SparseRepoData

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError, NotFoundError, SourceError
from archmatrix.common.text import decode
from archmatrix.measure.archives.tars import unzstd
from archmatrix.model.builds import strip_extension
from archmatrix.sources.http.client import Client, PassingError, RefusedError
from archmatrix.sources.http.transfer import fetch_page
from archmatrix.sources.source import Source

_NAME_IN_RECORD = re.compile(rb'"name"\s*:\s*("[^"]*")')
_NOT_AN_INDEX = "repodata.json is truncated or is not an index (a login page?)"


class _LooseIndex(msgspec.Struct):
    """rattler refuses a whole index for one odd record. Here each stays text until it is wanted."""

    info: dict[str, Any] | None = None
    packages: dict[str, msgspec.Raw] | None = None
    conda: dict[str, msgspec.Raw] | None = msgspec.field(default=None, name="packages.conda")
    v3: dict[str, dict[str, msgspec.Raw]] | None = None
    removed: list[Any] | None = None


class Entry(NamedTuple):
    filename: str
    url: str
    record: Any


def index_path(folder: Path, platform: str) -> Path:
    return folder / platform / "repodata.json"


def fetch_channel(source: Source, client: Client, folder: Path) -> list[str]:
    """Returns the faults of single platforms. Raises if the channel as a whole did not answer."""
    faults, found = [], 0
    for platform in source.platforms:
        try:
            _fetch_subdir(client, f"{source.location.url}/{platform}", index_path(folder, platform))
            found += 1
            continue
        except NotFoundError:
            pass  # conda reads a missing subdir as an empty one
        except (SourceError, DamagedError) as error:
            if not found and isinstance(error, PassingError) and not error.status:
                raise
            faults.append(f"{platform}: {error}")
        index_path(folder, platform).unlink(missing_ok=True)
    if faults and not found:
        raise SourceError(faults[0])
    if not found:  # only noarch has to exist; this tells an empty channel from none
        _fetch_subdir(client, f"{source.location.url}/noarch", index_path(folder, "noarch"))
    return faults


def _fetch_subdir(client: Client, url: str, path: Path) -> None:
    limit = limits.CONDA_INDEX_BYTES
    try:
        fetch_page(
            client, f"{url}/repodata.json.zst", path, limit, unpack=unzstd, check=_check_whole
        )
        return
    except (NotFoundError, RefusedError):
        fault = None
    except DamagedError as error:
        fault = error
    except PassingError as error:
        if error.status < 500:
            raise
        fault = None
    try:
        fetch_page(client, f"{url}/repodata.json", path, limit, check=_check)
    except NotFoundError as error:
        raise fault or error from None


def _check(path: Path) -> None:
    read_entries(path, "file:///channel", "noarch", ())
    # Unknown keys are allowed, but a short answer that has nothing else is an error message.
    if path.stat().st_size < 4096:
        keys = set(re.findall(rb'"([\w.]+)"\s*:', path.read_bytes()))
        if keys and not keys & {b"info", b"packages", b"packages.conda", b"v3", b"removed"}:
            raise DamagedError("repodata.json is not an index (an error page?)")


def _check_whole(path: Path) -> None:
    if not path.stat().st_size:
        raise DamagedError("repodata.json.zst is truncated")
    _check(path)


def read_entries(
    path: Path, channel_url: str, platform: str, names: Collection[str]
) -> tuple[list[Entry], list[str]]:
    """The records of these packages, one for a build in both formats, and their removed files."""
    size = path.stat().st_size
    if not size:  # CEP 36: an empty file is an empty index
        return [], []
    with suppress(OSError), SparseRepoData(Channel(channel_url), platform, path) as index:
        wanted = [PackageName.unchecked(name) for name in names]
        records = [record for name in wanted for record in index.load_records(name)]
        # rattler does not escape the file name in a URL.
        if all(quote(record.file_name, safe="+!") == record.file_name for record in records):
            removed = [each.file_name for name in wanted for each in index.load_removed(name)]
            return [Entry(r.file_name, r.url, json.loads(r.to_json())) for r in records], removed
    try:
        return _read_leniently(_loose_index(path), f"{channel_url}/{platform}/", names)
    except (msgspec.DecodeError, ValueError, AttributeError, RecursionError) as error:
        raise DamagedError(_NOT_AN_INDEX) from error


def names_that_mention(path: Path, words: Collection[bytes]) -> set[str]:
    """The packages that have a record with one of these words. No record is parsed."""
    if not path.stat().st_size:
        return set()
    try:
        index = _loose_index(path)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise DamagedError(_NOT_AN_INDEX) from error
    names = set()
    for files in index.packages or {}, index.conda or {}, *(index.v3 or {}).values():
        for filename, record in files.items():
            name = filename.rsplit("-", 2)[0]
            if name not in names and any(map(bytes(record).lower().__contains__, words)):
                names.add(name)
    return names


def _loose_index(path: Path) -> _LooseIndex:
    data = path.read_bytes()
    is_plain_utf8 = data.startswith(b"{") and not data.startswith(b"{\0")
    return msgspec.json.decode(data if is_plain_utf8 else decode(data), type=_LooseIndex)


def _read_leniently(
    index: _LooseIndex, url: str, names: Collection[str]
) -> tuple[list[Entry], list[str]]:
    base = urljoin(url, ((index.info or {}).get("base_url") or ".").rstrip("/") + "/")
    newer = {
        f"{stem}.{extension}": text
        for extension in ("tar.bz2", "conda")
        for stem, text in (index.v3 or {}).get(extension, {}).items()
    }
    removed = {name for name in index.removed or () if isinstance(name, str)}
    quoted_names = {f'"{name}"'.encode() for name in names}
    wanted = [
        Entry(filename, base + quote(filename, errors="replace"), json.loads(bytes(text)))
        for files in (index.packages or {}, index.conda or {}, newer)
        for filename, text in files.items()
        if filename not in removed and not quoted_names.isdisjoint(_NAME_IN_RECORD.findall(text))
    ]
    entries = {
        strip_extension(entry.filename): entry
        for entry in sorted(wanted, key=lambda entry: entry.filename.endswith(".conda"))
        if isinstance(entry.record, dict) and str(entry.record.get("name")) in names
    }
    return list(entries.values()), sorted(removed)
