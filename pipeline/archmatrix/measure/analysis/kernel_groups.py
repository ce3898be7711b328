"""Divides the code of a package into kernel groups, and finds the list that they were built for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from archmatrix.hardware.matching import best_target
from archmatrix.measure.analysis.significance import THRESHOLDS, compare
from archmatrix.model.code import KernelGroup, amount_of, own_groups
from archmatrix.model.libraries import CodeSet, Kernels
from archmatrix.model.targets import parse_target, processors, sort_targets
from archmatrix.model.toolkits import Toolkit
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
    """Divide a library into kernel groups. All of a vendor's own library is prebuilt."""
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
    """Add the relocatable PTX, which the driver compiles and links if the code does not fit.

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
    """Give unknown kernels to the vendor's that they stand among, as no list has all names.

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


def built_for(groups: Sequence[KernelGroup]) -> tuple[str, ...]:
    """The list of the own code among them, or if there is none, of the vendored kernels."""
    by_vendor = defaultdict(list)
    for group in groups:
        by_vendor[parse_target(group.targets[0]).vendor].append(group)
    lists = (_list_of_one_vendor(own_groups(each) or each) for each in by_vendor.values())
    return sort_targets(name for names in lists for name in names)


def _list_of_one_vendor(groups: list[KernelGroup]) -> set[str]:
    """Return the list that the flags made, without a target that they left with no kernel."""
    if all(group.is_kernel_file for group in groups):
        return _well_served_targets(groups)
    by_flags = [replace(group, targets=group.compiled_for) for group in groups]
    return set(_largest_set(by_flags)) & {name for group in groups for name in group.targets}


def _well_served_targets(kernel_files: list[KernelGroup]) -> set[str]:
    """Return the targets of kernel files, except those whose card has next to none."""

    def files_for(card: str) -> list[KernelGroup]:
        return [
            group
            for group in kernel_files
            if card in processors(group.targets) or best_target(group.targets, card, Toolkit())
        ]

    targets = {name for group in kernel_files for name in group.targets}
    by_target = {name: files_for(parse_target(name).processor) for name in targets}
    best_served = max(by_target.values(), key=amount_of)
    return {
        name
        for name, files in by_target.items()
        if compare(files, best_served, THRESHOLDS.kernel_files).is_significant
    }


def _largest_set(groups: list[KernelGroup]) -> Iterable[str]:
    by_targets = defaultdict(list)
    for group in groups:
        by_targets[group.targets].append(group)
    largest_first = sorted(by_targets, key=lambda each: _size(by_targets[each]), reverse=True)
    others = [group for group in groups if group.targets != largest_first[0]]
    if not compare(others, groups, THRESHOLDS.beside_one_card).is_significant:
        return largest_first[0]

    # Short of that, a set for one processor is card-specific code and cannot stand for the whole.
    general = next((each for each in largest_first if len(processors(each)) > 1), None)
    specific = [group for group in groups if len(processors(group.targets)) == 1]
    if general is None or _is_split_by_processor(specific, by_targets[general]):
        return (name for targets in largest_first for name in targets)
    return general


def _size(groups: list[KernelGroup]) -> tuple[int, int, tuple[str, ...]]:
    """Return the key that sorts by bytes. A tie goes to linked code, and then to the name."""
    linked = (each for each in groups if not each.is_relocatable)
    return amount_of(groups).stored_bytes, amount_of(linked).stored_bytes, groups[0].targets


def _is_split_by_processor(specific: list[KernelGroup], general: list[KernelGroup]) -> bool:
    """Tell whether each processor has fatbins of its own, as in cuBLASLt and cuFFT."""
    targets = [name for group in specific for name in group.targets]
    outweighs = amount_of(specific).stored_bytes > amount_of(general).stored_bytes
    of_general, of_specific = _generations(general[0].targets), _generations(targets)
    spans_its_range = len(of_general & of_specific) >= len(of_general - of_specific)
    return len(processors(targets)) > 1 and outweighs and spans_its_range


def _generations(targets: Iterable[str]) -> set[str]:
    """Return the generations of targets: sm_8 for sm_86, and gfx11 for gfx1100."""
    return {name[:-1] if name.startswith("sm_") else name[:-2] for name in processors(targets)}
