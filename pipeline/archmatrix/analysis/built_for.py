"""Which of several sets of targets is the list that some code was built for.

A project compiles nearly all its own files with one list of flags, while special kernels scatter
over other sets of targets. So once vendored kernels are set aside, the largest set is its list.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from archmatrix.analysis.significance import THRESHOLDS, compare
from archmatrix.hardware.matching import best_target
from archmatrix.model.code import KernelGroup, amount_of, own_groups
from archmatrix.model.targets import parse_target, processors, sort_targets
from archmatrix.model.toolkits import Toolkit


def built_for(groups: Sequence[KernelGroup]) -> tuple[str, ...]:
    """The list of the own code among them, or if there is none, of the vendored kernels."""
    by_vendor = defaultdict(list)
    for group in groups:
        by_vendor[parse_target(group.targets[0]).vendor].append(group)
    lists = (_list_of_one_vendor(own_groups(each) or each) for each in by_vendor.values())
    return sort_targets(name for names in lists for name in names)


def _list_of_one_vendor(groups: list[KernelGroup]) -> set[str]:
    """The flags make the list, except for a target that they left without any kernel."""
    if all(group.is_kernel_file for group in groups):
        return _well_served_targets(groups)
    by_flags = [replace(group, targets=group.compiled_for) for group in groups]
    return set(_largest_set(by_flags)) & {name for group in groups for name in group.targets}


def _well_served_targets(kernel_files: list[KernelGroup]) -> set[str]:
    """Kernel files are alternatives, so each target counts unless its card has next to none."""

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
    """Its bytes. A tie goes to the linked code, and then to the name, so that it is stable."""
    linked = (each for each in groups if not each.is_relocatable)
    return amount_of(groups).stored_bytes, amount_of(linked).stored_bytes, groups[0].targets


def _is_split_by_processor(specific: list[KernelGroup], general: list[KernelGroup]) -> bool:
    """As cuBLASLt and cuFFT are: each processor has fatbins of its own, so every target counts."""
    targets = [name for group in specific for name in group.targets]
    outweighs = amount_of(specific).stored_bytes > amount_of(general).stored_bytes
    of_general, of_specific = _generations(general[0].targets), _generations(targets)
    spans_its_range = len(of_general & of_specific) >= len(of_general - of_specific)
    return len(processors(targets)) > 1 and outweighs and spans_its_range


def _generations(targets: Iterable[str]) -> set[str]:
    """sm_8 for sm_86, and gfx11 for gfx1100."""
    return {name[:-1] if name.startswith("sm_") else name[:-2] for name in processors(targets)}
