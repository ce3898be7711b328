"""Where a source is, with its secrets kept apart so that no URL in a message or file has them."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from archmatrix.common.errors import UsageError

_TOKEN = re.compile(r"/t/[A-Za-z0-9_-]+(?=/|$)")


@dataclass(frozen=True, slots=True)
class Location:
    url: str
    """Without credentials or a final slash. A local path is a file: URL."""
    private_root: tuple[str, str] = field(default=("", ""), repr=False)
    """The part of `url` before conda's /t/TOKEN, and that part with the token."""
    login: tuple[str, str] | None = field(default=None, repr=False)
    query: str = field(default="", repr=False)

    @property
    def is_local(self) -> bool:
        return is_local(self.url)

    @property
    def token_path(self) -> str:
        public, private = self.private_root
        return f"{private.removeprefix(public)}/" if private else ""

    def below(self, name: str) -> "Location":
        return replace(self, url=f"{self.url}/{quote(name)}")

    def at(self, url: str) -> "Location":
        """Another address on the same host, with the same credentials."""
        return replace(self, url=url)

    def is_own_host(self, url: str) -> bool:
        return urlsplit(url)[:2] == urlsplit(self.url)[:2]

    def with_secrets(self, url: str) -> str:
        """The URL to send. One on another host gets nothing."""
        public, private = self.private_root
        if self.query and self.is_own_host(url) and "?" not in url:
            url = f"{url}?{self.query}"
        return (
            private + url.removeprefix(public) if public and url.startswith(f"{public}/") else url
        )

    def without_secrets(self, url: str) -> str:
        """Strip the secrets from a URL that the server hands back, in a redirect or a link."""
        public, private = self.private_root
        parts = urlsplit(url)
        query = "" if parts.query == self.query else parts.query
        url = urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query))
        return public + url.removeprefix(private) if public and url.startswith(private) else url


def without_credentials(text: str) -> str:
    """Strip credentials from the message of another program, which may quote an address."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return _TOKEN.sub("", re.sub(r"(://[^\s?]*)\?[^\s`)]*", r"\1", text))


def is_url(where: str) -> bool:
    return "://" in where


def is_local(url: str) -> bool:
    return url.startswith("file:")


def local_path(url: str) -> Path:
    from urllib.request import url2pathname

    return Path(url2pathname(urlsplit(url).path))


def locate(where: str, base: Path = Path()) -> Location:
    """Make the location of a URL, or of a path relative to `base`."""
    if not is_url(where):
        return Location((base / os.path.expanduser(where)).resolve().as_uri().rstrip("/"))  # noqa: PTH111
    try:
        parts = urlsplit(where.strip())
        host = parts.netloc.rpartition("@")[2].lower()
        usable = parts.scheme == "file" or (parts.scheme in ("http", "https") and parts.hostname)
        _ = parts.port
    except ValueError:
        usable = False
    if not usable:
        raise UsageError("a source or mirror must be a path, or a valid http, https or file URL")
    root, path = f"{parts.scheme}://{host}", parts.path.rstrip("/")
    token = None if parts.scheme == "file" else _TOKEN.search(path)
    login = (
        (unquote(parts.username or ""), unquote(parts.password or ""))
        if "@" in parts.netloc
        else None
    )
    if not token:
        return Location(root + path, login=login, query=parts.query)
    public, private = root + path[: token.start()], root + path[: token.end()]
    return Location(public + path[token.end() :], (public, private), login, parts.query)


def candidates(url: str, location: Location, folder: str, *, confined: bool) -> tuple[str, ...]:
    """Where to look for a linked file, in order.

    A copied index often keeps the links of the original, so its own `folder` is tried too.
    `confined` is --mirror, under which a link to another host is not followed.
    """
    url = location.without_secrets(url)
    if url.startswith(f"{location.url}/"):
        return (url,)
    inside = f"{folder}/{urlsplit(url).path.rpartition('/')[2]}"
    own = location.is_own_host(url)
    if own:
        return url, inside
    if confined or not url.startswith(("http://", "https://")):
        return (inside,)
    # A file host that has the index's own paths, as PyTorch's does, is a copy of the index's host.
    path, root = urlsplit(url).path, urlsplit(location.url)
    is_a_copy = root.path and path.startswith(f"{root.path}/") and not location.is_local
    return (url, f"{root.scheme}://{root.netloc}{path}") if is_a_copy else (url,)
