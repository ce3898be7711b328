"""Divides the code of a library into shares: the package's own, and each family of guests."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from archmatrix.model.code import KernelGroup, own_groups
from archmatrix.model.libraries import CodeSet, Kernels
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.versions import numbers
from archmatrix.packages.guests import KernelFamily, family_of_kernels

_NAMES_KEPT = 3
_EMPTY_FATBIN_BYTES = 16_000


def shares_of(library: str, code_sets: Sequence[CodeSet], *, is_vendors: bool) -> list[KernelGroup]:
    """A vendor's own library has no guests: all of it is prebuilt."""
    shares = []
    for code_set in _with_kernels(code_sets) or code_sets:
        if code_set.loadable:
            shares += _divide(library, code_set, is_vendors)
    return _with_relocatable_ptx(shares)


def _with_kernels(code_sets: Sequence[CodeSet]) -> list[CodeSet]:
    """Where names were read, a small fatbin without any is a source file that has no kernel."""
    were_names_read = any(each.kernels for each in code_sets)

    def is_empty(code_set: CodeSet) -> bool:
        is_small = code_set.stored_bytes < _EMPTY_FATBIN_BYTES * (code_set.fatbins or 1)
        return code_set.blank or (were_names_read and is_small and not code_set.kernels)

    return [each for each in code_sets if not is_empty(each)]


def _divide(library: str, code_set: CodeSet, is_vendors: bool) -> list[KernelGroup]:
    whole = KernelGroup(
        library,
        sort_targets(code_set.loadable),
        code_set.fatbins or 0,
        _two_digits(code_set.stored_bytes),
        is_prebuilt=is_vendors,
        is_relocatable=code_set.is_relocatable,
        ptx_version=code_set.ptx_version,
        zstd_targets=code_set.zstd_targets,
    )
    by_guest: dict[KernelFamily | None, list[Kernels]] = defaultdict(list)
    for kernels in code_set.kernels:
        by_guest[None if is_vendors else family_of_kernels(kernels, library)].append(kernels)
    # What has no name is spread over the rest.
    per_fatbin = whole.fatbins / max(total_fatbins(code_set.kernels), 1)
    per_byte = code_set.stored_bytes / max(total_bytes(code_set.kernels), 1)
    shares = [
        replace(
            whole,
            fatbins=round(total_fatbins(named) * per_fatbin),
            stored_bytes=_two_digits(total_bytes(named) * per_byte),
            family=guest.name if guest else "",
            is_prebuilt=guest.prebuilt if guest else is_vendors,
            kernels=tuple(dict.fromkeys(each.name for each in named))[:_NAMES_KEPT],
        )
        for guest, named in by_guest.items()
    ]
    return shares or [whole]


def _two_digits(size: float) -> int:
    return int(float(f"{size:.2g}"))


def _with_relocatable_ptx(shares: list[KernelGroup]) -> list[KernelGroup]:
    """Where linked code does not fit the card, the driver compiles each object and links again.

    So the objects' PTX serves the linked code too, if every object has some. If one has none, the
    link fails, and the PTX of the others is of no use.
    """
    by_author = defaultdict(list)
    for share in shares:
        by_author[share.family if share.is_prebuilt else ""].append(share)
    return [share for of_author in by_author.values() for share in _relinked(of_author)]


def _relinked(shares: list[KernelGroup]) -> list[KernelGroup]:
    objects = [share for share in shares if share.is_relocatable]
    if not objects:
        return shares
    if not all(map(_ptx, objects)):
        kept = (replace(s, targets=_machine_code(s)) if s.is_relocatable else s for s in shares)
        return [share for share in kept if share.targets]
    # The link needs every object, so the one whose PTX asks for the newest card decides.
    ptx = max(map(_ptx, objects), key=lambda names: parse_target(names[0]).number)
    version = max((share.ptx_version for share in objects), key=numbers)
    lists = {_machine_code(share) for share in objects}

    def was_linked_from_them(share: KernelGroup) -> bool:
        return not share.is_relocatable and not _ptx(share) and bool(lists & {share.targets, ()})

    return [
        replace(share, targets=(*share.targets, *ptx), ptx_version=version)
        if was_linked_from_them(share)
        else share
        for share in shares
    ]


def _ptx(share: KernelGroup) -> tuple[str, ...]:
    return tuple(name for name in share.targets if parse_target(name).kind == "ptx")


def _machine_code(share: KernelGroup) -> tuple[str, ...]:
    return tuple(name for name in share.targets if parse_target(name).kind != "ptx")


def with_a_host(shares: list[KernelGroup]) -> list[KernelGroup]:
    """A package that is nothing but guests is the heaviest of them."""
    if not shares or own_groups(shares):
        return shares
    host = _heaviest_guest(shares)
    return [replace(each, family="") if each.family == host else each for each in shares]


def with_strays_assigned(
    shares: Sequence[KernelGroup], own_list: tuple[str, ...]
) -> list[KernelGroup]:
    """No list of names is complete, so unknown kernels go with the vendor's that they stand among.

    That is where a library's code for one set of targets is mostly prebuilt guests, and the set is
    not the package's own.
    """
    together = defaultdict(list)
    for share in shares:
        together[share.library, share.targets].append(share)
    assigned = []
    for (_, targets), group in together.items():
        prebuilt = [each for each in group if each.family and each.is_prebuilt]
        if 2 * total_bytes(prebuilt) > total_bytes(group) and not set(targets) >= set(own_list):
            guest = _heaviest_guest(prebuilt)
            group = [s if s.family else replace(s, family=guest, is_prebuilt=True) for s in group]
        assigned += group
    return assigned


def _heaviest_guest(shares: Sequence[KernelGroup]) -> str:
    names = sorted({share.family for share in shares} - {""})
    return max(names, key=lambda name: total_bytes(s for s in shares if s.family == name))


def total_bytes(code: Iterable[KernelGroup | CodeSet | Kernels]) -> int:
    return sum(each.stored_bytes for each in code)


def total_fatbins(code: Iterable[KernelGroup | CodeSet | Kernels]) -> int:
    return sum(each.fatbins or 0 for each in code)
