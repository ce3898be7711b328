"""What each target of a package costs, what is wasted, and the smallest list for some cards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archmatrix.advice.audit import cards_of
from archmatrix.common.text import format_size, listed
from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.matching import best_target, needs_jit, serves
from archmatrix.measure.analysis.describe import bytes_by_target
from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import Finding, Severity, warning
from archmatrix.model.libraries import CodeSet, Library
from archmatrix.model.machines import Gpu
from archmatrix.model.targets import parse_target, processors, sort_targets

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


def own_code_sets(package: Distribution, libraries: Sequence[Library]) -> list[CodeSet]:
    paths = {each.path for each in package.code.libraries if each.role != "bundled"}
    return [code_set for each in libraries if each.path in paths for code_set in each.code]


def target_costs(package: Distribution, code_sets: Sequence[CodeSet]) -> list[TargetCost]:
    built_for = package.code.built_for
    cards = [card for vendor in package.code.vendors for card in cards_of(package, vendor)]

    def only_serves(target: str) -> list[str]:
        serving = ({e for e in built_for if serves(e, card, package.toolkit)} for card in cards)
        return [
            capability(card) for card, own in zip(cards, serving, strict=True) if own == {target}
        ]

    return [
        TargetCost(name, size, only_serves(name))
        for name, size in bytes_by_target(code_sets).items()
    ]


def waste_in(package: Distribution, code_sets: Sequence[CodeSet]) -> Iterator[Finding]:
    if size := sum(each.debug_bytes for each in code_sets):
        slow = "which is several times larger and slower"
        yield warning(
            "debug-code", f"{format_size(size)} of its GPU code was compiled with -G, {slow}"
        )
    if size := sum(each.uncompressed_bytes for each in code_sets):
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
    # Code for other lists, such as a vendor's static library, would stay as it is.
    sizes = bytes_by_target([each for each in code_sets if each.loadable <= set(built_for)])
    dropped = sum(size for name, size in sizes.items() if name.partition(":")[0] not in chosen)
    added = sum(name not in {e.partition(":")[0] for e in machine_code} for name in chosen)
    typical = max((sizes.get(name, 0) for name in machine_code), default=0)
    older = [capability(card) for card in cards if card not in processors(chosen)]
    return SmallestList(sort_targets(chosen), dropped - added * typical, older)
