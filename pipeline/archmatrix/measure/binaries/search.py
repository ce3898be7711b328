"""Finds every fatbin, NVIDIA's or AMD's, in a stream, in one forward pass."""

from collections.abc import Callable
from dataclasses import dataclass

import stringzilla

from archmatrix.common import limits
from archmatrix.common.streams import Cursor
from archmatrix.measure.binaries import amd, nvidia
from archmatrix.measure.binaries.fatbins import Fatbin, Sampler

_READERS: dict[bytes, Callable[[Cursor, Sampler], Fatbin | None]] = {
    nvidia.MAGIC: nvidia.read_fatbin,
    amd.PLAIN_MAGIC: amd.read_plain,
    amd.COMPRESSED_MAGIC: amd.read_compressed,
}
MAGICS = tuple(_READERS)
_CARRY_OVER = max(map(len, MAGICS)) - 1
_MAX_STRAY_MAGICS = 20_000


@dataclass(slots=True)
class Gap:
    """The bytes between two fatbins: where the first and last non-zero ones are."""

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


def find_fatbins(cursor: Cursor) -> tuple[list[Fatbin], list[Gap]]:
    """Read to the end. Gap `i` lies before fatbin `i`, and the last gap after them all."""
    fatbins: list[Fatbin] = []
    gaps, sampler = [Gap()], Sampler()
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
            return fatbins, gaps

        gaps[-1].consume(cursor, hits[magic])
        offset = cursor.buffer_offset
        if fatbin := _READERS[magic](cursor, sampler):
            targets = distinct.setdefault(fatbin.targets, fatbin.targets)
            zstd_targets = distinct.setdefault(fatbin.zstd_targets, fatbin.zstd_targets)
            fatbins.append(fatbin._replace(targets=targets, zstd_targets=zstd_targets))
            gaps.append(Gap())
            limits.enforce(len(fatbins), limits.FATBINS, "the number of fatbins")
        else:
            gaps[-1].consume(cursor, cursor.position + 1)
            strays += 1
            limits.enforce(strays, _MAX_STRAY_MAGICS, "the number of false fatbin headers")
        if cursor.buffer_offset != offset:  # an equal chunk can be the very same object
            searched = None
