"""Index files, kept in the cache and fetched again only when they have changed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from archmatrix.common import limits
from archmatrix.common.errors import NotFoundError, SourceError
from archmatrix.common.files import replacing
from archmatrix.common.streams import chunks_of
from archmatrix.common.typed_files import read_cached, write_cached
from archmatrix.sources.http.client import Client, just_modified, validators
from archmatrix.sources.http.locations import is_local, local_path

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
    old = _cached(note, path, url)

    def save(page: Page, chunks: Iterable[bytes]) -> Page:
        with replacing(path) as file:
            content = _bounded(unpack(_bounded(chunks, limit)), limit)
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
            final_url = client.location.without_secrets(reply.url)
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
    limits.enforce(original.stat().st_size, limit, "the size of the index")
    try:
        file = original.open("rb")
    except OSError as error:
        raise SourceError(f"cannot be read ({error.strerror})") from error
    with file:
        return save(page, chunks_of(file))


def _cached(note: Path, path: Path, url: str) -> Page | None:
    page = read_cached(Page, note)
    return page if page and (page.url, page.stamp) == (url, file_stamp(path)) else None


def _bounded(chunks: Iterable[bytes], limit: int) -> Iterator[bytes]:
    total = 0
    for chunk in chunks:
        total += len(chunk)
        limits.enforce(total, limit, "the size of the index")
        yield chunk


def _without(chunks: Iterable[bytes], secret: bytes) -> Iterator[bytes]:
    """A server may repeat the token in its links."""
    held = b""
    for chunk in chunks:
        data = (held + chunk).replace(secret, b"/") if secret else chunk
        keep = max(len(data) - len(secret), 0)
        yield data[:keep]
        held = data[keep:]
    yield held
