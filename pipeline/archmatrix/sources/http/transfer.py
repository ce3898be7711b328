"""Whole downloads: archives, resumed and verified, and index files, fetched only when changed."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import requests

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError, NotFoundError, SourceError
from archmatrix.common.files import read_cached, replacing, write_cached, write_text
from archmatrix.common.streams import bounded, chunks_of
from archmatrix.model.builds import Build
from archmatrix.sources.http.client import (
    Client,
    PassingError,
    RefusedError,
    content_range,
    full_size,
    just_modified,
    validators,
)
from archmatrix.sources.http.locations import is_local, local_path

T = TypeVar("T")


def first_found(urls: Sequence[str], use: Callable[[str], T]) -> T:
    """Use the first address that delivers. If none does, a fault says more than "not found"."""
    faults = []
    for url in urls:
        try:
            if url == urls[-1] or not is_local(url) or local_path(url).exists():
                return use(url)
        except SourceError as error:
            faults.append(error)
    raise next((e for e in faults if not isinstance(e, NotFoundError | RefusedError)), faults[-1])


def verify(path: Path, build: Build) -> None:
    size = path.stat().st_size
    limits.enforce(size, limits.ARCHIVE_BYTES, "the size of the archive")
    if build.size is not None and size != build.size:
        raise DamagedError(f"the archive has {size:,} bytes, but the index says {build.size:,}")
    algorithm, expected = ("sha256", build.sha256) if build.sha256 else ("md5", build.md5)
    if expected:
        with path.open("rb") as file:
            digest = hashlib.file_digest(
                file, lambda: hashlib.new(algorithm, usedforsecurity=False)
            )
        if digest.hexdigest() != expected:
            raise DamagedError(f"the archive's {algorithm} is not the one that is listed")


def probe(client: Client, url: str, earlier: dict[str, str]) -> tuple[int | None, dict[str, str]]:
    """A file's size and validators, without its body. They equal `earlier` if it is unchanged."""
    if is_local(url):
        return None, {"stamp": file_stamp(local_path(url))}
    conditions = {name: value for name, value in earlier.items() if name.startswith("If-")}

    def attempt() -> tuple[int | None, dict[str, str]]:
        try:
            reply = client.get(url, conditions, "HEAD")
        except SourceError:  # signed URLs and some hosts refuse HEAD
            reply = client.get(url, {"Range": "bytes=0-0", **conditions})
        with reply:
            return full_size(reply), earlier if reply.status_code == 304 else validators(reply)

    return client.retrying(attempt)


class Download:
    """One file on its way to `target`. What has come so far outlives the process."""

    def __init__(self, client: Client, url: str, build: Build, target: Path) -> None:
        self._client, self._url, self._build, self._target = client, url, build, target
        self._partial = target.with_name("download.partial")
        self._note = target.with_name("download.http")
        self._complete = self._resumed = False
        try:
            self.validators: dict[str, str] = dict(json.loads(self._note.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            self.validators = {}

    @property
    def received(self) -> int:
        return self._partial.stat().st_size if self._partial.exists() else 0

    def adopt(self, reply: requests.Response) -> None:
        """Take a reply with the whole file that some other request got."""
        with suppress(PassingError):
            self._receive(reply)

    def finish(self) -> None:
        if not self._complete:
            self._client.retrying(self._attempt, lambda: self.received)
        try:
            verify(self._partial, self._build)
        except DamagedError:
            self._partial.unlink()
            if not self._resumed:
                raise
            # The seam may be at fault: a lying range, or a file replaced in between.
            self._client.retrying(self._attempt, lambda: self.received)
            verify(self._partial, self._build)
        self._partial.replace(self._target)

    def _attempt(self) -> None:
        start, build = self.received, self._build
        etag = self.validators.get("If-None-Match", "")
        validator = self.validators.get("If-Modified-Since") if etag[:2] in ("", "W/") else etag
        if start and (validator or build.hashes):
            headers = {"Range": f"bytes={start}-", **({"If-Range": validator} if validator else {})}
            with (
                suppress(RefusedError, NotFoundError),
                self._client.get(self._url, headers) as reply,
            ):
                span = content_range(reply)
                joins = (
                    span and span[:2] == (start, span[2]) and validators(reply) == self.validators
                )
                if joins or reply.status_code == 200:
                    self._receive(reply)
                    return
        with self._client.get(self._url, {}) as reply:
            if reply.status_code != 200:
                raise SourceError(f"an unexpected HTTP {reply.status_code}")
            self._receive(reply)

    def _receive(self, reply: requests.Response) -> None:
        self._resumed = reply.status_code == 206
        size = full_size(reply)
        limits.enforce(size or 0, limits.ARCHIVE_BYTES, "the size of the archive")
        with self._partial.open("ab" if self._resumed else "wb") as file:
            self.validators = validators(reply)
            write_text(self._note, json.dumps(self.validators))
            for chunk in self._client.body(reply):
                file.write(chunk)
                file.flush()  # so that a killed run can resume from here
                if file.tell() > (self._build.size or limits.ARCHIVE_BYTES):
                    raise DamagedError("the archive is larger than the index says")
            if file.tell() < (size or 0):
                raise PassingError("the connection was dropped")
        self._complete = True


Transform = Callable[[Iterable[bytes]], Iterable[bytes]]


@dataclass(frozen=True, slots=True)
class Page:
    url: str
    final_url: str
    """After redirects: what its relative links are relative to."""
    content_type: str
    validators: dict[str, str]
    stamp: str = ""
    """Of the cached copy, to notice one that was cut or edited."""


def file_stamp(path: Path) -> str:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}"


def fetch_page(
    client: Client,
    url: str,
    path: Path,
    limit: int,
    *,
    accept: str = "*/*",
    unpack: Transform = iter,
    check: Callable[[Path], object] = lambda path: None,
) -> Page:
    """Bring `path` up to date. A new copy replaces the old only if `check` accepts it."""
    note = path.with_name(f"{path.name}.http")
    old, what = _cached(note, path, url), "the size of the index"

    def save(page: Page, chunks: Iterable[bytes]) -> Page:
        with replacing(path) as file:
            content = bounded(unpack(bounded(chunks, limit, what)), limit, what)
            file.writelines(_without(content, client.location.token_path.encode()))
            file.flush()
            check(Path(file.name))
        page = replace(page, stamp=file_stamp(path))
        write_cached(note, page)
        return page

    def attempt() -> Page:
        headers = {"Accept": accept, "Accept-Encoding": "gzip", **(old.validators if old else {})}
        with client.get(url, headers) as reply:
            if reply.status_code == 304 and old:
                return old
            if reply.status_code != 200:
                raise SourceError(f"an unexpected HTTP {reply.status_code}")
            conditions = validators(reply)
            if just_modified(reply):
                conditions.pop("If-Modified-Since", None)
            final_url = client.location.without_secrets(reply.url).partition("?")[0]
            page = Page(url, final_url, reply.headers.get("Content-Type", ""), conditions)
            return save(page, client.body(reply, decode=True))

    if not is_local(url):
        return client.retrying(attempt)
    original = local_path(url)
    if not original.is_file():
        raise NotFoundError("not found")
    page = Page(url, url, "", {"stamp": file_stamp(original)})
    if old and old.validators == page.validators:
        return old
    limits.enforce(original.stat().st_size, limit, what)
    try:
        file = original.open("rb")
    except OSError as error:
        raise SourceError(f"cannot be read ({error.strerror})") from error
    with file:
        return save(page, chunks_of(file))


def _cached(note: Path, path: Path, url: str) -> Page | None:
    page = read_cached(Page, note)
    return page if page and (page.url, page.stamp) == (url, file_stamp(path)) else None


def _without(chunks: Iterable[bytes], secret: bytes) -> Iterator[bytes]:
    """Remove the token from a page, as a server may repeat it in its links."""
    held = b""
    for chunk in chunks:
        data = (held + chunk).replace(secret, b"/") if secret else chunk
        keep = max(len(data) - len(secret), 0)
        yield data[:keep]
        held = data[keep:]
    yield held
