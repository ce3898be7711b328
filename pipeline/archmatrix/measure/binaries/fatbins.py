"""What the readers of NVIDIA's and AMD's formats both return, and which fatbins they look into."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from archmatrix.common import limits
from archmatrix.measure.binaries.names import KernelName

_ALWAYS_SAMPLED = 32
_LARGE_BYTES = 2 * limits.MIB


class Sample(NamedTuple):
    """What the start of one entry's code says."""

    kernel: KernelName | None = None
    cuda: tuple[int, int] = (0, 0)


class Fatbin(NamedTuple):
    """The GPU code of, normally, one source file. AMD calls it an offload bundle."""

    start: int
    end: int
    targets: tuple[str, ...]
    """One name per entry, so a target may repeat."""
    sample: Sample = Sample()
    ptx_version: tuple[int, int] = (0, 0)
    blank: bool = False
    compression: tuple[str, ...] = ()
    zstd_targets: tuple[str, ...] = ()


class Sampler:
    """Looks into the first fatbins of each set of targets, all large ones, and ever fewer others.

    One that is skipped takes the sample of the one before it. A linker keeps the files of one
    project together, so that is nearly always right.
    """

    def __init__(self) -> None:
        self._seen: Counter[tuple[str, ...]] = Counter()
        self._latest: dict[tuple[str, ...], Sample] = {}

    def sample(self, targets: tuple[str, ...], size: int, take: Callable[[], Sample]) -> Sample:
        number = self._seen[targets]
        self._seen[targets] += 1
        if number % (number // _ALWAYS_SAMPLED + 1) == 0 or size >= _LARGE_BYTES:
            self._latest[targets] = take()
        return self._latest[targets]
