"""Divides the code of a package into kernel groups, by library, set of targets and author."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from archmatrix.analysis.significance import THRESHOLDS, compare
from archmatrix.model.code import KernelGroup, amount_of, own_groups
from archmatrix.model.libraries import CodeSet, Kernels
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.versions import numbers
from archmatrix.profiles.vendors import KernelFamily, family_of_kernels, is_vendor_library

_NAMES_KEPT = 3


def groups_of_package(code_by_library: Mapping[str, Sequence[CodeSet]]) -> list[KernelGroup]:
    groups = [
        group
        for path, code_sets in code_by_library.items()
        for group in groups_of_library(path, code_sets, is_vendors=is_vendor_library(path))
    ]
    if not groups or own_groups(groups):
        return groups
    # Some packages are themselves a well-known kernel library, such as flash-attn.
    itself = _largest_family(groups)
    return [replace(each, family="") if each.family == itself else each for each in groups]


def groups_of_library(
    library: str, code_sets: Sequence[CodeSet], *, is_vendors: bool
) -> list[KernelGroup]:
    """A vendor's own library has no vendored kernels: all of it is prebuilt."""
    groups = []
    for code_set in code_sets:
        if code_set.with_kernels:
            groups += _by_author(library, code_set, is_vendors)
    return _with_relocatable_ptx(groups)


def _by_author(library: str, code_set: CodeSet, is_vendors: bool) -> list[KernelGroup]:
    whole = KernelGroup(
        library,
        sort_targets(code_set.with_kernels),
        code_set.fatbins or 0,
        _two_digits(code_set.stored_bytes),
        is_prebuilt=is_vendors,
        is_relocatable=code_set.is_relocatable,
        ptx_version=code_set.ptx_version,
        zstd_targets=code_set.zstd_targets,
        is_kernel_file=code_set.is_kernel_file,
        blank_targets=sort_targets(code_set.loadable - code_set.with_kernels),
    )
    by_family: dict[KernelFamily | None, list[Kernels]] = defaultdict(list)
    for kernels in code_set.kernels:
        by_family[None if is_vendors else family_of_kernels(kernels, library)].append(kernels)
    # Only a sample of the fatbins has names, so each author's part of it is scaled up.
    named = amount_of(code_set.kernels)
    per_fatbin = whole.fatbins / max(named.fatbins, 1)
    per_byte = code_set.stored_bytes / max(named.stored_bytes, 1)
    groups = [
        replace(
            whole,
            fatbins=round(amount_of(kernels).fatbins * per_fatbin),
            stored_bytes=_two_digits(amount_of(kernels).stored_bytes * per_byte),
            family=family.name if family else "",
            is_prebuilt=family.prebuilt if family else is_vendors,
            kernels=tuple(dict.fromkeys(each.name for each in kernels))[:_NAMES_KEPT],
        )
        for family, kernels in by_family.items()
    ]
    return groups or [whole]


def _two_digits(size: float) -> int:
    return int(float(f"{size:.2g}"))


def _with_relocatable_ptx(groups: list[KernelGroup]) -> list[KernelGroup]:
    """Where linked code does not fit the card, the driver compiles each object and links again.

    So the objects' PTX serves the linked code too, if every object has some. If one has none, the
    link fails, and the PTX of the others is of no use.
    """
    by_author = defaultdict(list)
    for group in groups:
        by_author[group.family if group.is_prebuilt else ""].append(group)
    return [group for of_author in by_author.values() for group in _relinked(of_author)]


def _relinked(groups: list[KernelGroup]) -> list[KernelGroup]:
    objects = [group for group in groups if group.is_relocatable]
    if not objects:
        return groups
    if not all(map(_ptx, objects)):
        kept = (replace(g, targets=_machine_code(g)) if g.is_relocatable else g for g in groups)
        return [group for group in kept if group.targets]
    # The link needs every object, so the one whose PTX asks for the newest card decides.
    ptx = max(map(_ptx, objects), key=lambda names: parse_target(names[0]).number)
    version = max((group.ptx_version for group in objects), key=numbers)
    lists = {_machine_code(group) for group in objects}

    def was_linked_from_them(group: KernelGroup) -> bool:
        return not group.is_relocatable and not _ptx(group) and bool(lists & {group.targets, ()})

    return [
        replace(group, targets=(*group.targets, *ptx), ptx_version=version)
        if was_linked_from_them(group)
        else group
        for group in groups
    ]


def _ptx(group: KernelGroup) -> tuple[str, ...]:
    return tuple(name for name in group.targets if parse_target(name).kind == "ptx")


def _machine_code(group: KernelGroup) -> tuple[str, ...]:
    return tuple(name for name in group.targets if parse_target(name).kind != "ptx")


def with_unnamed_vendor_code(
    groups: Sequence[KernelGroup], built_for: tuple[str, ...]
) -> list[KernelGroup]:
    """No list of names is complete, so unknown kernels go with the vendor's that they stand among.

    That is where a library's code for one set of targets is mostly a vendor's, and the set is not
    the package's own.
    """
    by_place = defaultdict(list)
    for group in groups:
        by_place[group.library, group.targets].append(group)
    assigned = []
    for (_, targets), alike in by_place.items():
        prebuilt = [each for each in alike if each.family and each.is_prebuilt]
        is_mostly_a_vendors = compare(prebuilt, alike, THRESHOLDS.vendors_majority).is_significant
        if is_mostly_a_vendors and not set(targets) >= set(built_for):
            family = _largest_family(prebuilt)
            alike = [g if g.family else replace(g, family=family, is_prebuilt=True) for g in alike]
        assigned += alike
    return assigned


def _largest_family(groups: Sequence[KernelGroup]) -> str:
    def size(family: str) -> int:
        return amount_of(group for group in groups if group.family == family).stored_bytes

    return max(sorted({group.family for group in groups} - {""}), key=size)
