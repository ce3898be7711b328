"""Which of several sets of targets is the list that some code was built for.

A project compiles nearly all its own files with one list of flags, while special kernels scatter
over other sets of targets. So once the guests are set aside, the heaviest set is its list.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from archmatrix.model.code import KernelGroup, own_groups
from archmatrix.model.targets import parse_target, processors, sort_targets
from archmatrix.rules.shares import total_bytes, total_fatbins

_NEARLY_ALL = 0.9


class _Pile(Struct, frozen=True):
    """All the code that has one set of targets."""

    targets: tuple[str, ...]
    shares: list[KernelGroup]

    @property
    def weight(self) -> tuple[int, int, tuple[str, ...]]:
        """Its bytes. A tie goes to the linked code, and then to the name, so that it is stable."""
        linked = (each for each in self.shares if not each.is_relocatable)
        return total_bytes(self.shares), total_bytes(linked), self.targets


def built_for(shares: Sequence[KernelGroup]) -> tuple[str, ...]:
    """The list of the own code among them, or if there is none, of the guests."""
    by_vendor = defaultdict(list)
    for share in shares:
        by_vendor[parse_target(share.targets[0]).vendor].append(share)
    lists = (_list_of_vendor(own_groups(each) or each) for each in by_vendor.values())
    return sort_targets(name for names in lists for name in names)


def is_for_one_processor(targets: Iterable[str]) -> bool:
    return len(processors(targets)) == 1


def _list_of_vendor(shares: list[KernelGroup]) -> Iterable[str]:
    piles = _heaviest_first(shares)
    if _is_nearly_all(piles[0].shares, shares):
        return piles[0].targets
    # Short of that, a set for one processor is special-purpose code and cannot stand for the whole.
    special = [pile for pile in piles if is_for_one_processor(pile.targets)]
    general = next((pile for pile in piles if not is_for_one_processor(pile.targets)), None)
    if general is None or _is_split_by_processor(special, general):
        return (name for pile in piles for name in pile.targets)
    return general.targets


def _heaviest_first(shares: list[KernelGroup]) -> list[_Pile]:
    by_targets = defaultdict(list)
    for share in shares:
        by_targets[share.targets].append(share)
    piles = (_Pile(targets, alike) for targets, alike in by_targets.items())
    return sorted(piles, key=lambda pile: pile.weight, reverse=True)


def _is_nearly_all(some: list[KernelGroup], every: list[KernelGroup]) -> bool:
    by_bytes = total_bytes(some) >= _NEARLY_ALL * total_bytes(every)
    return by_bytes and total_fatbins(some) >= _NEARLY_ALL * total_fatbins(every)


def _is_split_by_processor(special: list[_Pile], general: _Pile) -> bool:
    """As cuBLASLt and cuFFT are: each processor has fatbins of its own, so every target counts."""
    targets = [name for pile in special for name in pile.targets]
    are_several = len(processors(targets)) > 1
    outweigh = sum(total_bytes(pile.shares) for pile in special) > total_bytes(general.shares)
    shared_generations = _generations(targets) & _generations(general.targets)
    span_its_range = 2 * len(shared_generations) >= len(_generations(general.targets))
    return are_several and outweigh and span_its_range


def _generations(targets: Iterable[str]) -> set[str]:
    """sm_8 for sm_86, and gfx11 for gfx1100."""
    return {name[:-1] if name.startswith("sm_") else name[:-2] for name in processors(targets)}
