"""Fetching and reading a conda channel's repodata.json."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin

import msgspec

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError, NotFoundError, SourceError
from archmatrix.measure.archives.tars import unzstd
from archmatrix.model.builds import strip_extension
from archmatrix.sources.http.client import Client, PassingError, RefusedError
from archmatrix.sources.http.transfer import fetch_page
from archmatrix.sources.source import Source

_NOT_AN_INDEX = "repodata.json is truncated or is not an index (a login page?)"


class Entry(NamedTuple):
    filename: str
    url: str
    record: Any


class Repodata(msgspec.Struct):
    """One platform's index. Each record stays text, so that an odd one costs only its own build."""

    info: dict[str, Any] | None = None
    packages: dict[str, msgspec.Raw] | None = None
    conda: dict[str, msgspec.Raw] | None = msgspec.field(default=None, name="packages.conda")
    v3: dict[str, dict[str, msgspec.Raw]] | None = None
    removed: list[Any] | None = None

    @classmethod
    def read(cls, path: Path) -> "Repodata":
        text = path.read_bytes() or b"{}"  # CEP 36: an empty file is an empty index
        try:
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise DamagedError(_NOT_AN_INDEX) from error

    @property
    def removed_files(self) -> set[str]:
        return {name for name in self.removed or () if isinstance(name, str)}

    def names_that_mention(self, words: Collection[bytes]) -> set[str]:
        """Return the packages that have a record with one of these words."""
        names = set()
        for name, _, record in self._records():
            if name not in names and any(map(bytes(record).lower().__contains__, words)):
                names.add(name)
        return names

    def entries(self, names: Collection[str], subdir_url: str) -> list[Entry]:
        """Return the records of these packages. Of a build in both formats, the .conda wins."""
        base_url = str((self.info or {}).get("base_url") or ".")
        try:
            base = urljoin(f"{subdir_url}/", base_url.rstrip("/") + "/")
        except ValueError as error:
            raise DamagedError("the base_url of its repodata.json is not an address") from error
        removed = self.removed_files
        wanted = [
            Entry(filename, base + quote(filename, errors="replace"), _parsed(record))
            for name, filename, record in self._records()
            if name in names and filename not in removed
        ]
        wanted.sort(key=lambda entry: entry.filename.endswith(".conda"))
        by_build = {strip_extension(e.filename): e for e in wanted if isinstance(e.record, dict)}
        return list(by_build.values())

    def _records(self) -> Iterator[tuple[str, str, msgspec.Raw]]:
        """Yield the package name, the file name and the text of each record."""
        sections = [("", self.packages), ("", self.conda)]
        sections += [(f".{kind}", (self.v3 or {}).get(kind)) for kind in ("tar.bz2", "conda")]
        for extension, files in sections:
            for key, record in (files or {}).items():
                yield key.rsplit("-", 2)[0], key + extension, record


def _parsed(record: msgspec.Raw) -> Any:
    """Parse a record. One that cannot be is left empty, and so is counted as unreadable."""
    try:
        return json.loads(bytes(record))
    except (ValueError, RecursionError):
        return {}


def index_path(folder: Path, platform: str) -> Path:
    return folder / platform / "repodata.json"


def fetch_channel(source: Source, client: Client, folder: Path) -> list[str]:
    """Fetch a channel's indexes. Returns the faults of platforms, and raises if none answers."""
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
    Repodata.read(path)
    # Unknown keys are allowed, but a short answer that has nothing else is an error message.
    if path.stat().st_size < 4096:
        keys = set(re.findall(rb'"([\w.]+)"\s*:', path.read_bytes()))
        if keys and not keys & {b"info", b"packages", b"packages.conda", b"v3", b"removed"}:
            raise DamagedError("repodata.json is not an index (an error page?)")


def _check_whole(path: Path) -> None:
    if not path.stat().st_size:
        raise DamagedError("repodata.json.zst is truncated")
    _check(path)
