"""Fatbins of either vendor, and their sums as code sets, which are small enough to store."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from archmatrix.common import limits
from archmatrix.measure.binaries.names import KernelName
from archmatrix.model.libraries import CodeSet, Kernels
from archmatrix.model.targets import sort_targets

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


_KERNEL_GROUPS = 12
"""Kept by bytes, and as many again by count."""


def code_sets_of(fatbins: Iterable[tuple[str, Fatbin]]) -> tuple[CodeSet, ...]:
    """Each fatbin comes with the name of its section."""
    alike = defaultdict(list)
    for section, fatbin in fatbins:
        alike[section, fatbin.targets, fatbin.zstd_targets, fatbin.blank].append(fatbin)
    # The same again, whatever the order of the entries.
    merged: dict[tuple[str, tuple[str, ...], tuple[str, ...], bool], list[Fatbin]] = defaultdict(
        list
    )
    for (section, targets, zstd, blank), group in alike.items():
        merged[section, sort_targets(targets), sort_targets(zstd), blank] += group
    return tuple(_code_set(key[0], merged[key]) for key in sorted(merged))


def _code_set(section: str, fatbins: list[Fatbin]) -> CodeSet:
    entries = Counter(target for fatbin in fatbins for target in fatbin.targets)
    return CodeSet(
        section,
        {name: entries[name] for name in sort_targets(entries)},
        len(fatbins),
        sum(fatbin.end - fatbin.start for fatbin in fatbins),
        _dotted(max(fatbin.ptx_version for fatbin in fatbins)),
        fatbins[0].blank,
        _kernels(fatbins),
        tuple(sorted({name for fatbin in fatbins for name in fatbin.compression})),
        sort_targets(fatbins[0].zstd_targets),
        _dotted(max(fatbin.sample.cuda for fatbin in fatbins)),
    )


def _dotted(version: tuple[int, int]) -> str:
    major, minor = version
    return f"{major}.{minor}" if major else ""


def _kernels(fatbins: list[Fatbin]) -> tuple[Kernels, ...]:
    groups = defaultdict(list)
    for fatbin in fatbins:
        if kernel := fatbin.sample.kernel:
            groups[kernel.group].append((kernel, fatbin.end - fatbin.start))
    every = [
        Kernels(group[0][0].name, len(group), sum(size for _, size in group), group[0][0].mentions)
        for group in groups.values()
    ]
    by_bytes = sorted(every, key=lambda kernels: kernels.stored_bytes, reverse=True)
    by_count = sorted(by_bytes[_KERNEL_GROUPS:], key=lambda kernels: kernels.fatbins, reverse=True)
    return *by_bytes[:_KERNEL_GROUPS], *by_count[:_KERNEL_GROUPS]
