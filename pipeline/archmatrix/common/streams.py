"""Forward-only reading of large data, as an iterator of chunks."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Protocol

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError

CHUNK_BYTES = 1 << 20


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def chunks_of(file: Readable, size: int | None = None) -> Iterator[bytes]:
    """The next `size` bytes of a file, or the rest of it."""
    while size is None or size > 0:
        chunk = file.read(CHUNK_BYTES if size is None else min(size, CHUNK_BYTES))
        if not chunk:
            if size:
                raise DamagedError("truncated: the file ends early")
            return
        if size is not None:
            size -= len(chunk)
        yield chunk


def bounded(chunks: Iterable[bytes], limit: int, what: str) -> Iterator[bytes]:
    """Pass chunks on, and raise once their sum is over the limit."""
    total = 0
    for chunk in chunks:
        total += len(chunk)
        limits.enforce(total, limit, what)
        yield chunk


def watched(chunks: Iterable[bytes], watch: Callable[[bytes], None]) -> Iterator[bytes]:
    """Pass chunks on, and show each to `watch` first."""
    for chunk in chunks:
        watch(chunk)
        yield chunk


def read_ahead(chunks: Iterable[bytes], depth: int = 64) -> Generator[bytes, None, None]:
    """Produce `chunks` on a second thread. Decompressors release the GIL, so this is parallel."""
    ready: queue.Queue[bytes | BaseException | None] = queue.Queue(depth)
    stop = threading.Event()

    def produce() -> None:
        try:
            for chunk in chunks:
                ready.put(chunk)
                if stop.is_set():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        stop.set()
        while not ready.empty():
            ready.get()
        thread.join()


class Cursor:
    """A position in a stream of chunks. It holds little more than one chunk at a time."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self.buffer = b""
        self.buffer_offset = 0
        self.position = 0

    @property
    def offset(self) -> int:
        return self.buffer_offset + self.position

    def fill(self) -> bool:
        """Append the next chunk to what is unread. False at the end of the stream."""
        chunk = next(self._chunks, None)
        if chunk is None:
            return False
        self.buffer_offset += self.position
        self.buffer = self.buffer[self.position :] + chunk
        self.position = 0
        return True

    def peek(self, size: int) -> bytes:
        """Up to `size` bytes, without moving."""
        while len(self.buffer) - self.position < size and self.fill():
            pass
        return self.buffer[self.position : self.position + size]

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        if len(data) < size:
            raise DamagedError("truncated: the data ends early")
        self.position += size
        return data

    def skip(self, size: int) -> None:
        while size > (available := len(self.buffer) - self.position):
            size -= available
            self.position += available
            if not self.fill():
                raise DamagedError("truncated: the data ends early")
        self.position += size

    def take(self, size: int) -> Iterator[bytes]:
        """The next `size` bytes, in chunks."""
        while size:
            if self.position == len(self.buffer) and not self.fill():
                raise DamagedError("truncated: the data ends early")
            piece = self.buffer[self.position : self.position + size]
            self.position += len(piece)
            size -= len(piece)
            yield piece

    def rest(self) -> Iterator[bytes]:
        while self.position < len(self.buffer) or self.fill():
            yield from self.take(len(self.buffer) - self.position)
