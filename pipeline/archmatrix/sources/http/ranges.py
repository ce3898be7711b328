"""A remote file read in parts with HTTP Range, into a sparse local copy."""

import io
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import requests

from archmatrix.common import limits
from archmatrix.common.errors import NotFoundError, SourceError
from archmatrix.measure.archives.opening import ZipArchive, open_zip
from archmatrix.sources.http.client import Client, RefusedError, content_range, validators

_TAIL_BYTES = 8 * limits.KIB
_BRIDGED_GAP = 4 * limits.KIB


class NoRangesError(SourceError):
    """The server cannot be trusted with ranges, so the file has to come whole."""

    def __init__(self) -> None:
        super().__init__("the server does not serve ranges")


class RemoteFile(io.BufferedReader):
    """Seekable. Ranges are absolute, as some hosts refuse `bytes=-N`. Every reply is checked."""

    def __init__(
        self,
        client: Client,
        url: str,
        copy: Path,
        on_whole: Callable[[requests.Response], None] | None = None,
    ) -> None:
        """`on_whole` gets the reply of a server that ignores Range, which saves asking again."""
        self._client, self._url = client, url
        self._have: list[tuple[int, int]] = []
        self._copy = io.FileIO(copy, "w+")
        super().__init__(self._copy, buffer_size=1)
        try:
            with client.retrying(lambda: self._get(0, 1)) as reply:
                if reply.status_code == 200 and on_whole:
                    on_whole(reply)
                span = content_range(reply)
                if not span or span[:2] != (0, 1):
                    raise NoRangesError
                self.size, self.validators = span[2], validators(reply)
                next(client.body(reply), None)  # so that the connection can be used again
            limits.enforce(self.size, limits.ARCHIVE_BYTES, "the size of the archive")
            self._copy.truncate(self.size)
        except BaseException:
            self.close()
            raise

    def read(self, size: int | None = -1) -> bytes:
        start = self.tell()
        end = self.size if size is None or size < 0 else min(start + size, self.size)
        # zipfile reads its end records in several small steps.
        tail = max(self.size - _TAIL_BYTES, 0)
        self.fetch([(min(start, tail), self.size) if end > tail else (start, end)])
        self._copy.seek(start)
        return self._copy.read(max(end - start, 0)) or b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._copy.seek(offset, whence)

    def tell(self) -> int:
        return self._copy.tell()

    def fetch(self, spans: Iterable[tuple[int, int]]) -> None:
        for start, end in _joined(spans, _BRIDGED_GAP):
            for have_start, have_end in [*self._have, (end, end)]:
                if start < min(have_start, end):
                    self._fetch_span(start, min(have_start, end))
                start = max(start, have_end)

    def _fetch_span(self, start: int, end: int) -> None:
        at = start

        def attempt() -> None:
            nonlocal at
            with self._get(at, end) as reply:
                # The validators show a file that was replaced between two requests.
                same_file = validators(reply) == self.validators
                if content_range(reply) != (at, end, self.size) or not same_file:
                    raise NoRangesError
                self._copy.seek(at)
                for chunk in self._client.body(reply):
                    if at + len(chunk) > end:
                        raise NoRangesError
                    written = 0
                    while written < len(chunk):
                        written += self._copy.write(chunk[written:]) or 0
                    at += written
            if at != end:
                raise NoRangesError

        self._client.retrying(attempt, lambda: at)
        self._have = _joined([*self._have, (start, end)], 0)

    def _get(self, start: int, end: int) -> requests.Response:
        try:
            return self._client.get(self._url, {"Range": f"bytes={start}-{end - 1}"})
        except (RefusedError, NotFoundError) as error:  # some servers answer so to any range
            raise NoRangesError from error


def _joined(spans: Iterable[tuple[int, int]], gap: int) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + gap:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def open_remote(remote: RemoteFile) -> ZipArchive:
    """The directory takes one request, and the members that describe the archive another."""
    archive = open_zip(remote)
    remote.fetch(archive.describing_spans())
    return archive
