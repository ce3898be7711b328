"""HTTP with timeouts, bounded retries and a rule for a dead host. No message here holds a URL."""

import email.utils
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import requests
import urllib3

from archmatrix import __version__
from archmatrix.common import limits
from archmatrix.common.errors import NotFoundError, SourceError, UsageError
from archmatrix.common.streams import CHUNK_BYTES, bounded
from archmatrix.sources.http.locations import Location, is_local, local_path
from archmatrix.sources.http.signed import split_mark

T = TypeVar("T")

_INDEX_HEADERS = {
    "Accept": "application/vnd.pypi.simple.v1+json, */*;q=0.1",
    "Accept-Encoding": "gzip",
}
UNANSWERED_LIMIT = 6
_ATTEMPTS = 4
_MAX_RESUMES = 30
_LONGEST_WAIT = 20  # times the pause, whatever Retry-After asks for
_CONNECT_SECONDS = 5
_REQUESTS_PER_PAUSE = 4
_SLOWEST_BYTES_PER_SECOND = 2000
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504, 520, 522, 524, 527}


class PassingError(SourceError):
    """A fault that another attempt may not meet."""

    def __init__(self, message: str, wait: float = 0, status: int = 0) -> None:
        super().__init__(message)
        self.wait, self.status = wait, status


class RefusedError(SourceError):
    def __init__(self, status: int, challenge: str = "") -> None:
        """`challenge` is the header in which the server says how to log in."""
        hint = "; check the token or netrc entry" if status in (401, 403) else ""
        super().__init__(f"HTTP {status}{hint}")
        self.status, self.challenge = status, challenge


@dataclass(frozen=True, slots=True)
class Timeouts:
    timeout: float = 20
    pause: float = 1

    @classmethod
    def from_environment(cls) -> "Timeouts":
        def seconds(name: str, default: float) -> float:
            typed = os.environ.get(name, "").strip()
            if typed and not (re.fullmatch(r"\d*\.?\d+", typed) and float(typed)):
                raise UsageError(f"{name} must be a positive number of seconds, not {typed!r}")
            return float(typed or default)

        usual = cls()
        timeout = seconds("ARCHMATRIX_TIMEOUT", usual.timeout)
        return cls(timeout, seconds("ARCHMATRIX_RETRY_PAUSE", usual.pause))


class _SessionWithoutNetrc(requests.Session):
    """requests would put a netrc entry in place of our own Authorization, also after a redirect."""

    def __init__(self) -> None:
        super().__init__()
        self.auth = lambda request: request

    def rebuild_auth(self, request: requests.PreparedRequest, reply: requests.Response) -> None:
        if self.should_strip_auth(reply.request.url, request.url):  # type: ignore[no-untyped-call]
            request.headers.pop("Authorization", None)


class Client:
    def __init__(
        self,
        location: Location,
        timeouts: Timeouts,
        on_bytes: Callable[[int], None] | None = None,
        *,
        netrc: bool = True,
    ) -> None:
        self.location = location
        self.received = 0
        self._signatures: dict[str, dict[tuple[str, str], str]] = {}
        self._timeouts, self._on_bytes = timeouts, on_bytes
        self._session = requests.Session() if netrc else _SessionWithoutNetrc()
        self._session.headers["User-Agent"] = _user_agent()
        self._session.max_redirects = 10

    def close(self) -> None:
        self._session.close()

    def rest(self) -> None:
        """Pause between many small requests, so that a source sees a modest rate."""
        if not self.location.is_local:
            time.sleep(self._timeouts.pause / _REQUESTS_PER_PAUSE)

    def get(self, url: str, headers: dict[str, str], method: str = "GET") -> requests.Response:
        """Make one attempt, from the original URL, as the target of a redirect may have expired."""
        timeout, url = self._timeouts.timeout, self._signed(url)
        try:
            reply = self._session.request(
                method,
                self.location.with_secrets(url),
                headers={"Accept-Encoding": "identity", **headers},
                auth=self.location.login if self.location.is_own_host(url) else None,
                stream=True,
                timeout=(min(timeout, _CONNECT_SECONDS), timeout),
            )
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
            raise _translated(error) from None  # the cause quotes the URL, token and all
        status = reply.status_code
        if status in (200, 206, 304):
            return reply
        reply.close()
        if status in (400, 401, 403):  # a signature may have expired
            self._signatures.clear()
        if status in (404, 410):
            raise NotFoundError(f"not found (HTTP {status})")
        if status in _PASSING_STATUSES or (status in (400, 403) and _left_its_path(reply)):
            raise PassingError(f"HTTP {status}", _retry_after(reply), status)
        is_its_own = self.location.is_own_host(reply.url)
        raise RefusedError(status, reply.headers.get("WWW-Authenticate", "") if is_its_own else "")

    def _signed(self, url: str) -> str:
        """Give a marked link the signature that its page has for it now."""
        plain, page, name = split_mark(url)
        if page is None:
            return url
        if (signatures := self._signatures.get(page)) is None:
            from archmatrix.sources.wheels.pages import parse_page

            page_url = self.location.url + page
            if is_local(page_url):
                text = local_path(page_url).read_text("utf-8", "replace")
            else:
                with self.get(page_url, _INDEX_HEADERS) as reply:
                    body = self.body(reply, decode=True)
                    chunks = bounded(body, limits.WHEEL_PAGE_BYTES, "the size of the index")
                    text = b"".join(chunks).decode(errors="replace")
                    page_url = self.location.without_secrets(reply.url)
            links = parse_page(text, page_url, "", lambda flaw: None)
            signatures = self._signatures[page] = {
                (each.url.partition("?")[0], each.name): each.url.partition("?")[2]
                for each in links
            }
        query = signatures.get((plain.removesuffix(".metadata"), name))
        return f"{plain}?{query}" if query else plain

    def body(self, reply: requests.Response, *, decode: bool = False) -> Iterator[bytes]:
        window_start, window_bytes = time.monotonic(), 0
        try:
            # read1 returns what has come, so a trickle is noticed; read would wait for all.
            while chunk := reply.raw.read1(CHUNK_BYTES, decode_content=decode):
                self.received += len(chunk)
                if self._on_bytes:
                    self._on_bytes(len(chunk))
                yield chunk
                window_bytes += len(chunk)
                if (elapsed := time.monotonic() - window_start) > self._timeouts.timeout:
                    if window_bytes < elapsed * _SLOWEST_BYTES_PER_SECOND:
                        raise PassingError(
                            "the connection slowed to a trickle", self._timeouts.pause
                        )
                    window_start, window_bytes = time.monotonic(), 0
        except urllib3.exceptions.ReadTimeoutError:
            raise PassingError("the connection stalled") from None
        except urllib3.exceptions.HTTPError:
            raise PassingError("the connection was dropped") from None

    def retrying(self, attempt: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
        """Repeat an attempt after passing faults.

        One that gets `progress` further is no failure.
        """
        failures, resumes, furthest = 0, 0, progress()
        while True:
            try:
                return attempt()
            except PassingError as error:
                if progress() > furthest and resumes < _MAX_RESUMES and not error.wait:
                    failures, resumes, furthest = 0, resumes + 1, progress()
                    continue
                failures += 1
                if failures == _ATTEMPTS:
                    raise
                pause = self._timeouts.pause
                time.sleep(min(max(error.wait, pause * 2 ** (failures - 2)), pause * _LONGEST_WAIT))


def _user_agent() -> str:
    """Name us to a source, with a contact so that its keepers can write instead of blocking."""
    contact = re.sub(r"[^!-~]+|[()]", " ", os.environ.get("ARCHMATRIX_CONTACT", "")).strip()
    return f"archmatrix/{__version__}" + (f" (+{contact})" if contact else "")


def _left_its_path(reply: requests.Response) -> bool:
    """Tell whether it was redirected to a signed URL, which the next attempt gets anew."""
    return bool(reply.history) and not reply.url.endswith("/")


def _retry_after(reply: requests.Response) -> float:
    value = reply.headers.get("Retry-After", "").strip()
    if re.fullmatch("[0-9]+", value):
        return float(value)
    return max(_http_date(value) - time.time(), 0)


def _http_date(value: str) -> float:
    parsed = email.utils.parsedate_tz(value)
    return email.utils.mktime_tz(parsed) if parsed else 0


def _translated(error: Exception) -> SourceError:
    kinds = requests.exceptions
    if isinstance(error, kinds.TooManyRedirects):
        return SourceError("redirected in a loop")
    if isinstance(error, kinds.SSLError):
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            return SourceError("the TLS handshake failed")
        return SourceError("TLS failed; set REQUESTS_CA_BUNDLE if you have a private CA")
    if isinstance(error, kinds.ProxyError):
        return PassingError("the proxy did not connect; check HTTPS_PROXY")
    if isinstance(error, kinds.Timeout):
        return PassingError("timed out")
    if isinstance(error, ValueError):
        return SourceError("its address is not valid")
    return PassingError("could not connect")


def validators(reply: requests.Response) -> dict[str, str]:
    """The headers that make a later request for the same file conditional."""
    found = {}
    if etag := reply.headers.get("ETag"):
        found["If-None-Match"] = etag
    if modified := reply.headers.get("Last-Modified"):
        found["If-Modified-Since"] = modified
    return found


def just_modified(reply: requests.Response) -> bool:
    """Tell whether the file could still change within the second (RFC 9110, 8.8.2.2)."""
    now, modified = (_http_date(reply.headers.get(name, "")) for name in ("Date", "Last-Modified"))
    return 0 <= now - modified < 1


def content_range(reply: requests.Response) -> tuple[int, int, int] | None:
    """Start, end (exclusive) and the file's size, of a well-formed partial reply."""
    match = re.fullmatch(
        r"bytes ([0-9]+)-([0-9]+)/([0-9]+)", reply.headers.get("Content-Range", "")
    )
    if reply.status_code != 206 or not match:
        return None
    return int(match[1]), int(match[2]) + 1, int(match[3])


def full_size(reply: requests.Response) -> int | None:
    if span := content_range(reply):
        return span[2]
    length = reply.headers.get("Content-Length", "")
    return int(length) if reply.status_code == 200 and re.fullmatch("[0-9]+", length) else None


class Outages:
    """A host is out for the rest of a run once this many files in a row have not come from it."""

    def __init__(self) -> None:
        self._in_a_row: Counter[str] = Counter()
        self._reasons: dict[str, str] = {}

    def answered(self, host: str) -> None:
        self._in_a_row[host] = 0

    def failed(self, host: str, reason: str) -> None:
        self._in_a_row[host] += 1
        if self._in_a_row[host] >= UNANSWERED_LIMIT:
            self._reasons.setdefault(host, reason)

    def why_out(self, host: str) -> str:
        """Say why a host is out, or return "" while it is still worth asking."""
        return self._reasons.get(host, "")
