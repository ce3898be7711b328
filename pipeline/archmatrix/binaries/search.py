"""Finds every fatbin and bundle in a stream, in one forward pass."""

from collections.abc import Callable
from dataclasses import dataclass

import stringzilla

from archmatrix.binaries import bundles, fatbin
from archmatrix.binaries.container import Container
from archmatrix.model import limits
from archmatrix.model.streams import Cursor

_READERS: dict[bytes, Callable[[Cursor], Container | None]] = {
    fatbin.MAGIC: fatbin.read_container,
    bundles.PLAIN_MAGIC: bundles.read_plain,
    bundles.COMPRESSED_MAGIC: bundles.read_compressed,
}
MAGICS = tuple(_READERS)
_CARRY_OVER = max(map(len, MAGICS)) - 1
_MAX_STRAY_MAGICS = 20_000


@dataclass(slots=True)
class Gap:
    """The bytes between two containers: where the first and last non-zero ones are."""

    first: int | None = None
    last: int | None = None

    def consume(self, cursor: Cursor, stop: int) -> None:
        buffer, start = cursor.buffer, cursor.position
        if stop <= start:
            return
        end = stop if buffer[stop - 1] else start + len(buffer[start:stop].rstrip(b"\0"))
        if end > start:
            self.last = cursor.buffer_offset + end - 1
            if self.first is None:
                zeros = 0 if buffer[start] else end - start - len(buffer[start:end].lstrip(b"\0"))
                self.first = cursor.offset + zeros
        cursor.position = stop


def find_containers(cursor: Cursor) -> tuple[list[Container], list[Gap]]:
    """Read to the end. Gap `i` lies before container `i`, and the last gap after them all."""
    containers: list[Container] = []
    gaps = [Gap()]
    distinct: dict[tuple[str, ...], tuple[str, ...]] = {}
    searched, hits, strays = None, dict.fromkeys(MAGICS, -1), 0
    while True:
        buffer = cursor.buffer
        if buffer is not searched:
            searched, hits = buffer, dict.fromkeys(MAGICS, -1)
        for magic, hit in hits.items():
            if hit < cursor.position:
                # SIMD search: ten times the speed of bytes.find, which would outweigh inflating.
                found = stringzilla.find(buffer, magic, cursor.position)
                hits[magic] = len(buffer) if found < 0 else found
        magic = min(hits, key=hits.__getitem__)
        if hits[magic] == len(buffer):
            gaps[-1].consume(cursor, len(buffer) - _CARRY_OVER)
            if cursor.fill():
                searched = None
                continue
            gaps[-1].consume(cursor, len(buffer))
            return containers, gaps

        gaps[-1].consume(cursor, hits[magic])
        offset = cursor.buffer_offset
        if container := _READERS[magic](cursor):
            targets = distinct.setdefault(container.targets, container.targets)
            containers.append(container._replace(targets=targets))
            gaps.append(Gap())
            limits.enforce(len(containers), limits.CONTAINERS, "the number of containers")
        else:
            gaps[-1].consume(cursor, cursor.position + 1)
            strays += 1
            limits.enforce(strays, _MAX_STRAY_MAGICS, "the number of false container headers")
        if cursor.buffer_offset != offset:  # an equal chunk can be the very same object
            searched = None
