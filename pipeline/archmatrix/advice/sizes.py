"""What each target of a package costs, what is wasted, and the smallest list for some cards."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archmatrix.advice.audit import cards_of
from archmatrix.common.text import format_size, listed
from archmatrix.hardware.arch_lists import capability, compiles_for
from archmatrix.hardware.matching import best_target, needs_jit, serves
from archmatrix.measure.analysis.describe import bytes_by_target
from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import Finding, Severity, warning
from archmatrix.model.libraries import CodeSet, Library
from archmatrix.model.machines import Gpu
from archmatrix.model.targets import parse_target, processors, sort_targets
from archmatrix.model.toolkits import Toolkit

_NEXT_GENERATION = "sm_990"


class WastedBytes(Finding, frozen=True, kw_only=True):
    id = "wasted-bytes"
    message: str
    bytes: int
    severity: Severity = "notes"


class TargetCost(NamedTuple):
    target: str
    bytes: int
    only_serves: list[str]
    """The capabilities that would be lost without it."""


class SmallestList(NamedTuple):
    targets: tuple[str, ...]
    saved_bytes: int
    """Negative if it needs more than there is."""
    through_older: list[str]
    """The cards that get an older card's code."""
    needs_another_toolkit: list[str]
    """The targets that the package's toolkit cannot compile."""


def own_code_sets(package: Distribution, libraries: Sequence[Library]) -> list[CodeSet]:
    paths = {each.path for each in package.code.libraries if each.role != "bundled"}
    return [code_set for each in libraries if each.path in paths for code_set in each.code]


def target_costs(package: Distribution, code_sets: Sequence[CodeSet]) -> list[TargetCost]:
    only_serves: dict[str, set[str]] = defaultdict(set)
    cards = [card for vendor in package.code.vendors for card in cards_of(package, vendor)]
    own = [each for each in package.code.libraries if each.role in ("main", "secondary")]
    for targets in {package.code.built_for, *(each.built_for for each in own)}:
        for card in cards:
            serving = [name for name in targets if serves(name, card, package.toolkit)]
            if len(serving) == 1:
                only_serves[serving[0]].add(card)
    return [
        TargetCost(name, size, list(map(capability, sort_targets(only_serves[name]))))
        for name, size in bytes_by_target(code_sets).items()
    ]


def waste_in(package: Distribution, code_sets: Sequence[CodeSet]) -> Iterator[Finding]:
    if size := sum(each.debug_bytes for each in code_sets):
        slow = "which is several times larger and slower"
        yield warning(
            "debug-code", f"{format_size(size)} of its GPU code was compiled with -G, {slow}"
        )
    # No compiler flag compresses a bare cubin.
    if size := sum(each.uncompressed_bytes for each in code_sets if not each.is_kernel_file):
        flag = "--offload-compress" if package.code.vendors == ["amd"] else "-Xfatbin -compress-all"
        message = f"{format_size(size)} of its GPU code is not compressed; {flag} would shrink it"
        yield WastedBytes(message=message, bytes=size)
    cards = [*cards_of(package), _NEXT_GENERATION]
    unused: Counter[str] = Counter()
    for code_set in code_sets:
        targets = sort_targets(code_set.loadable)
        chosen = {best_target(targets, card, package.toolkit) for card in cards}
        for name, size in (code_set.target_bytes or {}).items():
            target = parse_target(name)
            if target.kind == "ptx" and target not in chosen and not code_set.is_relocatable:
                unused[name] += size
    if size := unused.total():
        ptx = listed(sort_targets(unused))
        message = f"{format_size(size)} of its PTX ({ptx}) is for cards that all have better code"
        yield WastedBytes(message=message, bytes=size)


def smallest_list(
    package: Distribution, code_sets: Sequence[CodeSet], gpus: Sequence[Gpu]
) -> SmallestList:
    """Return the fewest targets whose machine code serves these cards, its own where they do."""
    built_for, toolkit = package.code.built_for, package.toolkit
    machine_code = tuple(name for name in built_for if not needs_jit(parse_target(name)))
    cards, chosen = sort_targets(gpu.arch for gpu in gpus), list[str]()
    for card in cards:
        if not best_target(tuple(chosen), card, toolkit):
            own = best_target(machine_code, card, toolkit)
            chosen.append(own.name.partition(":")[0] if own else card)
    # A vendor's static library has a list of its own, and would stay as it is.
    prebuilt = {frozenset(e.targets) for e in package.code.kernel_groups if e.is_prebuilt}
    rebuilt = [
        e for e in code_sets if frozenset(e.loadable) not in prebuilt - {frozenset(built_for)}
    ]
    dropped = sum(_bytes_dropped(each, chosen, cards, toolkit) for each in rebuilt)
    added = sum(name not in {e.partition(":")[0] for e in machine_code} for name in chosen)
    sizes = bytes_by_target(rebuilt)
    typical = max((sizes.get(name, 0) for name in machine_code), default=0)
    return SmallestList(
        sort_targets(chosen),
        saved_bytes=dropped - added * typical,
        through_older=[capability(card) for card in cards if card not in processors(chosen)],
        needs_another_toolkit=[name for name in chosen if not _can_be_built(package, name)],
    )


def _bytes_dropped(
    code_set: CodeSet, chosen: Sequence[str], cards: Sequence[str], toolkit: Toolkit
) -> int:
    """Return what some code would lose. Kernels for particular cards among `cards` have to stay."""
    targets = sort_targets(code_set.loadable)
    on_the_list = tuple(name for name in targets if name.partition(":")[0] in chosen)
    unserved = (card for card in cards if not best_target(on_the_list, card, toolkit))
    particular = (best_target(targets, card, toolkit) for card in unserved)
    kept = {*on_the_list, *(each.name for each in particular if each and not needs_jit(each))}
    return sum(size for name, size in bytes_by_target([code_set]).items() if name not in kept)


def _can_be_built(package: Distribution, target: str) -> bool:
    toolkit = package.code.built_with or package.toolkit
    return parse_target(target).vendor in package.code.vendors and compiles_for(toolkit, target)
