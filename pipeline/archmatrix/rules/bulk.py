"""Which of several sets of targets is the list that some code was built for.

A project compiles nearly all its files with one list of flags, while special kernels and statically
linked vendor code scatter over other sets of targets. So the heaviest set is, as a rule, its list.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from archmatrix.model.libraries import RELOCATABLE_SECTION, CodeSet
from archmatrix.model.targets import parse_target, sort_targets

_NEARLY_ALL = 0.9


class _Pile(Struct, frozen=True):
    """All the code that has one set of targets."""

    targets: frozenset[str]
    code_sets: list[CodeSet]

    @property
    def weight(self) -> tuple[int, int, tuple[str, ...]]:
        """Its bytes. A tie goes to the linked code, and then to the name, so that it is stable."""
        linked = (each for each in self.code_sets if each.section != RELOCATABLE_SECTION)
        return total_bytes(self.code_sets), total_bytes(linked), sort_targets(self.targets)

    @property
    def is_for_one_processor(self) -> bool:
        return len(_processors(self.targets)) == 1


def built_for(code_sets: Sequence[CodeSet]) -> tuple[str, ...]:
    """Empty where the engine did not see which targets share a fatbin."""
    if any(code_set.fatbins is None for code_set in code_sets):
        return ()
    by_vendor = defaultdict(list)
    for code_set in with_functions(code_sets) or code_sets:
        if code_set.loadable:
            by_vendor[parse_target(min(code_set.loadable)).vendor].append(code_set)
    return sort_targets(name for sets in by_vendor.values() for name in _list_of_vendor(sets))


def _list_of_vendor(code_sets: list[CodeSet]) -> frozenset[str]:
    piles = _heaviest_first(code_sets)
    if _is_nearly_all(piles[0].code_sets, code_sets):
        return piles[0].targets
    # Short of that, a set for one processor is special-purpose code and cannot stand for the whole.
    special = [pile for pile in piles if pile.is_for_one_processor]
    general = next((pile for pile in piles if not pile.is_for_one_processor), None)
    if general is None or _is_split_by_processor(special, general):
        return frozenset().union(*(pile.targets for pile in piles))
    return general.targets


def _heaviest_first(code_sets: list[CodeSet]) -> list[_Pile]:
    by_targets = defaultdict(list)
    for code_set in code_sets:
        by_targets[code_set.loadable].append(code_set)
    piles = (_Pile(targets, sets) for targets, sets in by_targets.items())
    return sorted(piles, key=lambda pile: pile.weight, reverse=True)


def _is_nearly_all(some: list[CodeSet], every: list[CodeSet]) -> bool:
    by_bytes = total_bytes(some) >= _NEARLY_ALL * total_bytes(every)
    return by_bytes and total_fatbins(some) >= _NEARLY_ALL * total_fatbins(every)


def _is_split_by_processor(special: list[_Pile], general: _Pile) -> bool:
    """As cuBLASLt and cuFFT are: each processor has fatbins of its own, so every target counts."""
    targets = [name for pile in special for name in pile.targets]
    are_several = len(_processors(targets)) > 1
    outweigh = sum(total_bytes(pile.code_sets) for pile in special) > total_bytes(general.code_sets)
    shared_generations = _generations(targets) & _generations(general.targets)
    span_its_range = 2 * len(shared_generations) >= len(_generations(general.targets))
    return are_several and outweigh and span_its_range


def with_functions(code_sets: Iterable[CodeSet]) -> list[CodeSet]:
    return [code_set for code_set in code_sets if not code_set.blank]


def total_bytes(code_sets: Iterable[CodeSet]) -> int:
    return sum(code_set.stored_bytes for code_set in code_sets)


def total_fatbins(code_sets: Iterable[CodeSet]) -> int:
    return sum(code_set.fatbins or 0 for code_set in code_sets)


def _processors(targets: Iterable[str]) -> set[str]:
    return {parse_target(name).processor for name in targets}


def _generations(targets: Iterable[str]) -> set[str]:
    """sm_8 for sm_86, and gfx11 for gfx1100."""
    return {name[:-1] if name.startswith("sm_") else name[:-2] for name in _processors(targets)}
