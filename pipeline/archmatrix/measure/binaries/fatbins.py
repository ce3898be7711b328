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


NO_SAMPLE = Sample()


class Fatbin(NamedTuple):
    """The GPU code of, normally, one source file. AMD calls it an offload bundle."""

    start: int
    end: int
    targets: tuple[str, ...]
    """One name per entry, so a target may repeat."""
    sizes: tuple[int, ...]
    """The stored bytes of each entry."""
    sample: Sample = NO_SAMPLE
    ptx_version: tuple[int, int] = (0, 0)
    blank_targets: tuple[str, ...] = ()
    compression: tuple[str, ...] = ()
    zstd_targets: tuple[str, ...] = ()
    is_debug: bool = False
    compressed_bytes: int = 0
    """The stored bytes of the entries that are compressed one by one."""

    @property
    def uncompressed_bytes(self) -> int:
        is_whole = self.compression and not self.compressed_bytes  # as AMD compresses a bundle
        return 0 if is_whole else max(sum(self.sizes) - self.compressed_bytes, 0)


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
    """Sum fatbins into code sets. Each comes with the name of its section."""
    alike = defaultdict(list)
    for section, fatbin in fatbins:
        alike[section, fatbin.targets, fatbin.zstd_targets, fatbin.blank_targets].append(fatbin)
    # The same again, whatever the order of the entries.
    merged: dict[tuple[str, tuple[tuple[str, ...], ...]], list[list[Fatbin]]] = defaultdict(list)
    for (section, *lists), group in alike.items():
        merged[section, tuple(map(sort_targets, lists))].append(group)
    return tuple(_code_set(key[0], merged[key]) for key in sorted(merged))


def _code_set(section: str, groups: list[list[Fatbin]]) -> CodeSet:
    """Sum the fatbins of one group, which have their entries in the same order."""
    entries: Counter[str] = Counter()
    target_bytes: Counter[str] = Counter()
    for group in groups:
        columns = zip(*(fatbin.sizes for fatbin in group), strict=True)
        for target, sizes in zip(group[0].targets, columns, strict=True):
            entries[target] += len(group)
            target_bytes[target] += sum(sizes)
    fatbins = [fatbin for group in groups for fatbin in group]
    targets, blank = sort_targets(entries), sort_targets(fatbins[0].blank_targets)
    return CodeSet(
        section,
        entries={name: entries[name] for name in targets},
        fatbins=len(fatbins),
        stored_bytes=sum(fatbin.end - fatbin.start for fatbin in fatbins),
        ptx_version=_dotted(max(fatbin.ptx_version for fatbin in fatbins)),
        blank=blank == targets,
        kernels=_kernels(fatbins),
        compression=tuple(sorted({name for fatbin in fatbins for name in fatbin.compression})),
        zstd_targets=sort_targets(fatbins[0].zstd_targets),
        cuda=_dotted(max(fatbin.sample.cuda for fatbin in fatbins)),
        blank_targets=() if blank == targets else blank,
        target_bytes={name: target_bytes[name] for name in targets},
        debug_bytes=sum(each.end - each.start for each in fatbins if each.is_debug),
        uncompressed_bytes=sum(each.uncompressed_bytes for each in fatbins),
    )


def _dotted(version: tuple[int, int]) -> str:
    major, minor = version
    return f"{major}.{minor}" if major else ""


def _kernels(fatbins: list[Fatbin]) -> tuple[Kernels, ...]:
    sizes = defaultdict(list)
    for fatbin in fatbins:
        if kernel := fatbin.sample.kernel:
            sizes[kernel].append(fatbin.end - fatbin.start)
    return largest_kernels(
        Kernels(kernel.name, len(each), sum(each), kernel.mentions)
        for kernel, each in sizes.items()
    )


def largest_kernels(named: Iterable[Kernels]) -> tuple[Kernels, ...]:
    """Sum the kernels by like names, and keep only the largest sums."""
    groups = defaultdict(list)
    for kernels in named:
        groups[KernelName(kernels.name, kernels.mentions).group].append(kernels)
    every = [
        Kernels(
            group[0].name,
            sum(each.fatbins for each in group),
            sum(each.stored_bytes for each in group),
            group[0].mentions,
        )
        for group in groups.values()
    ]
    by_bytes = sorted(every, key=lambda kernels: kernels.stored_bytes, reverse=True)
    by_count = sorted(by_bytes[_KERNEL_GROUPS:], key=lambda kernels: kernels.fatbins, reverse=True)
    return *by_bytes[:_KERNEL_GROUPS], *by_count[:_KERNEL_GROUPS]
