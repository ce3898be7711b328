"""Holds a built package to the list of targets that it was meant to have."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archmatrix.common.text import count, listed, some_of
from archmatrix.hardware.arch_lists import capability, compiles_for
from archmatrix.hardware.matching import best_target, serves
from archmatrix.hardware.reference import generations, is_jetson, places
from archmatrix.measure.analysis.significance import THRESHOLDS, compare
from archmatrix.model.code import (
    KernelGroup,
    LibraryCode,
    amount_of,
    by_library,
    families_in,
    own_groups,
)
from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import Finding, failure, note, such_as, warning
from archmatrix.model.projects import Waiver
from archmatrix.model.targets import Target, is_all_suffixed, parse_target, processors, sort_targets
from archmatrix.profiles.built_with import is_only_a_compiler
from archmatrix.profiles.vendors import is_vendor_library

_FLOOR_PACKAGES = ("cuda-arch", "__cuda_arch")


class OwnLibrary(NamedTuple):
    """A library that the build's list applies to."""

    code: LibraryCode
    groups: list[KernelGroup]
    """The library's own kernel groups, leaving out any that were written for one card."""

    @property
    def targets(self) -> tuple[str, ...]:
        """Return those that have kernels, and that nearly all its own code was compiled for."""
        if all(group.is_kernel_file for group in self.groups):
            return self.code.targets

        def is_mostly_there(target: str) -> bool:
            lacking = [group for group in self.groups if target not in group.compiled_for]
            return not compare(lacking, self.groups, THRESHOLDS.own_code).is_significant

        having = sort_targets(name for group in self.groups for name in group.targets)
        mostly_there = set(filter(is_mostly_there, having))
        # Some libraries have the files of each card apart, and then no target is in most of them.
        built_for = set(self.code.built_for)
        has_a_list = any(built_for <= set(group.compiled_for) for group in self.groups)
        if not has_a_list or is_vendor_library(self.code.path):
            mostly_there |= built_for & set(having)
        return sort_targets(mostly_there)


class _Effect(NamedTuple):
    """What a missing target means for the cards."""

    words: str
    cards: tuple[str, ...]
    """The cards that must all have a waiver before the missing target is excused."""
    fails: bool = True


def audit_targets(
    package: Distribution, wanted: Sequence[str], waivers: Sequence[Waiver]
) -> list[Finding]:
    """Return what is wrong with a package's targets. `wanted` is empty if there is no list."""
    code = package.code
    if code.unmeasured:
        return [failure("not-examined", code.unmeasured.message)]
    if not code.targets:
        return [_without_targets(package, wanted)]
    libraries, exempt = _own_libraries(package)
    waived = {each.arch: each for each in waivers}
    return [
        *_missing(package, libraries, wanted, waived),
        *_partly_missing(package, libraries, wanted, waived),
        *_wrong_floor(package, libraries, waived),
        *_extra(libraries, wanted),
        *_gaps(package, libraries, waived),
        *_without_ptx(libraries),
        *exempt,
    ]


def cards_of(package: Distribution, vendor: str = "nvidia") -> list[str]:
    """Return the capabilities that are sold for a package's platform."""
    platform = package.metadata.platform
    absent = () if platform.endswith("aarch64") else places().beside_arm_processors
    every = (arch for each in generations(vendor, platform) for arch in each.archs)
    return [arch for arch in sort_targets(every) if arch not in absent]


def _without_targets(package: Distribution, wanted: Sequence[str]) -> Finding:
    nothing = "it has no GPU code of its own"
    if wanted:
        return failure("missing-target", f"{nothing}, and so none for {listed(wanted)}")
    if is_only_a_compiler(package):
        return note("exempt", f"{nothing}, as it compiles its kernels when it runs")
    return failure("cpu-only", nothing)


def _own_libraries(package: Distribution) -> tuple[list[OwnLibrary], list[Finding]]:
    """Return the libraries that the list applies to, and notes that name the rest."""
    code = package.code
    groups = by_library(code.kernel_groups)
    libraries, bundled, for_one_card = [], [], []
    for library in code.libraries:
        whole = KernelGroup(library.path, library.built_for, 1, 1)  # where no kernel has a name
        every = groups.get(library.path, [whole])
        own = own_groups(every)
        # Not every name in a vendor's static library is known, but its lists give the rest away.
        of_vendors = {group.targets for group in every if group.is_prebuilt} - {code.built_for}
        if any(group.targets == code.built_for for group in own):
            own = [group for group in own if group.targets not in of_vendors]
        general = [group for group in own if not _is_beside_the_list(group, library)]
        if library.role == "bundled" or _only_wraps(library, own, of_vendors):
            bundled.append(library.file_name)
        elif own and _is_for_one_card(library):
            for_one_card.append(library.file_name)
        elif own:
            libraries.append(OwnLibrary(library, general or own))
            if 0 < len(general) < len(own):
                for_one_card.append(f"some of {library.file_name}")
    if not libraries:  # then its files for single cards are all that it has, and count together
        together = LibraryCode("its kernel files", "main", code.built_for, code.built_for)
        return [OwnLibrary(together, [])], []
    exempt = {
        "bundled libraries": bundled,
        "vendored kernels": list(families_in(code.kernel_groups)),
        "kernels for one card": for_one_card,
    }
    named = (f"{what} are not held to the list: {some_of(e)}" for what, e in exempt.items() if e)
    return libraries, [note("exempt", each) for each in named]


def _only_wraps(
    library: LibraryCode, own: list[KernelGroup], lists_of_vendors: set[tuple[str, ...]]
) -> bool:
    """Tell whether all kernels of a secondary library keep to a vendor's list."""
    lists = [set(group.targets) for group in own]
    return library.role == "secondary" and any(
        set(vendors) in lists and all(each <= set(vendors) for each in lists)
        for vendors in lists_of_vendors
    )


def _is_beside_the_list(group: KernelGroup, library: LibraryCode) -> bool:
    """Tell whether some kernels of a library were written for one card."""
    has_the_list = library.built_for in (group.targets, group.compiled_for)
    return not has_the_list and _is_written_for(group.targets, " ".join(group.kernels))


def _is_for_one_card(library: LibraryCode) -> bool:
    if library.role == "kernel-files":
        return True
    return library.role != "main" and _is_written_for(library.built_for, library.path)


def _is_written_for(targets: Sequence[str], name: str) -> bool:
    """Tell code that was written for its cards from code that the list has never reached.

    The former has only targets such as sm_90a, or has its one target in its name.
    """
    if is_all_suffixed(targets):
        return True
    first, *others = processors(targets) or [""]
    return not others and first.replace("_", "") in re.sub("[_-]", "", name.lower())


def _plain(targets: Sequence[str]) -> set[str]:
    """Return targets without their features, as gfx90a stands for both settings of xnack."""
    return {name.partition(":")[0] for name in targets}


def _twin(target: str, among: Sequence[str]) -> str:
    """Return the target that differs only by its suffix, as sm_90 does from sm_90a."""
    wanted = parse_target(target)
    alike = (
        e
        for e in map(parse_target, among)
        if (e.kind, e.processor) == (wanted.kind, wanted.processor)
    )
    return next((each.name for each in alike if each.suffix != wanted.suffix), "")


def _missing(
    package: Distribution,
    libraries: list[OwnLibrary],
    wanted: Sequence[str],
    waived: dict[str, Waiver],
) -> Iterator[Finding]:
    for target in map(parse_target, wanted):
        lacking: dict[_Effect, list[str]] = {}
        for library in _held_to(target, libraries):
            if target.name not in (*library.targets, *_plain(library.targets)):
                effect = _effect(package, library, target)
                lacking.setdefault(effect, []).append(library.code.file_name)
        for effect, names in lacking.items():
            message = f"{target.name} is missing from {some_of(names)}{effect.words}"
            if all(card in waived for card in effect.cards):
                yield note("waived", f"{message}; waived: {waived[effect.cards[0]].reason}")
            else:
                yield (failure if effect.fails else warning)("missing-target", message)


def _held_to(target: Target, libraries: list[OwnLibrary]) -> list[OwnLibrary]:
    """Return the libraries that should have a target."""
    of_vendor = [
        library
        for library in libraries
        if any(parse_target(name).vendor == target.vendor for name in library.code.targets)
    ]
    # A package with a library for each toolkit cannot have every target in each of them.
    able = [each for each in of_vendor if compiles_for(each.code.toolkit, target.name)]
    return able or of_vendor or libraries[:1]


def _partly_missing(
    package: Distribution,
    libraries: list[OwnLibrary],
    wanted: Sequence[str],
    waived: dict[str, Waiver],
) -> Iterator[Finding]:
    """Warn of the few source files of a library that cannot run on a card of the list."""
    for library in libraries:
        served = [e for e in processors(wanted) if best_target(library.targets, e, package.toolkit)]
        cards_of_groups: dict[tuple[KernelGroup, ...], list[str]] = {}
        for card in (each for each in served if each not in waived):
            groups = (each for each in library.groups if not each.is_kernel_file)
            lacking = (e for e in groups if not best_target(e.compiled_for, card, package.toolkit))
            cards_of_groups.setdefault(tuple(lacking), []).append(capability(card))
        for lost, cards in cards_of_groups.items():
            if lost:
                files = count(amount_of(lost).fatbins, "source file")
                what = f"{files} of {library.code.file_name} cannot run on {listed(cards)}"
                yield warning("missing-kernels", what + such_as(lost))


def _effect(package: Distribution, library: OwnLibrary, target: Target) -> _Effect:
    cards = sort_targets([*cards_of(package, target.vendor), target.processor])
    meant = [card for card in cards if serves(target.name, card, package.toolkit)]
    lost = [card for card in meant if not best_target(library.targets, card, package.toolkit)]
    if lost:
        return _Effect(f", so it does not run on {listed(map(capability, lost))}", tuple(lost))
    own = (target.processor,)
    if twin := _twin(target.name, library.targets):
        return _Effect(f", which has {twin} in its place; no card is lost", own, fails=False)
    if target.kind == "ptx":
        return _Effect("", own)
    via = best_target(library.targets, target.processor, package.toolkit)
    return _Effect(f"; those cards run its {via.name} instead" if via else "", own)


def _extra(libraries: list[OwnLibrary], wanted: Sequence[str]) -> Iterator[Finding]:
    vendors = {parse_target(name).vendor for name in wanted}
    names: dict[tuple[str, ...], list[str]] = {}
    for library in libraries:
        of_vendor = (e for e in _plain(library.targets) if parse_target(e).vendor in vendors)
        stands_in = {_twin(name, library.targets) for name in wanted if name not in library.targets}
        if extra := sort_targets(set(of_vendor) - _plain(wanted) - stands_in):
            names.setdefault(extra, []).append(library.code.file_name)
    for extra, having in names.items():
        yield warning("extra-target", f"the list lacks {listed(extra)}, found in {some_of(having)}")


def _for_nvidia(libraries: list[OwnLibrary]) -> list[OwnLibrary]:
    return [each for each in libraries if any(parse_target(name).number for name in each.targets)]


def _unserved(package: Distribution, library: OwnLibrary, waived: dict[str, Waiver]) -> list[str]:
    cards = (card for card in cards_of(package) if card not in waived)
    return [card for card in cards if not best_target(library.targets, card, package.toolkit)]


def _gaps(
    package: Distribution, libraries: list[OwnLibrary], waived: dict[str, Waiver]
) -> Iterator[Finding]:
    names: dict[str, list[str]] = {}
    for library in _for_nvidia(libraries):
        own = [parse_target(name).number for name in library.targets if parse_target(name).number]
        unserved = map(parse_target, _unserved(package, library, waived))
        between = [e.name for e in unserved if min(own) < e.number < max(own) and not is_jetson(e)]
        if between:
            names.setdefault(listed(map(capability, between)), []).append(library.code.file_name)
    for cards, lacking in names.items():
        yield warning("gap", f"{some_of(lacking)} cannot run on {cards}, between its targets")


def _without_ptx(libraries: list[OwnLibrary]) -> Iterator[Finding]:
    def has_ptx(library: OwnLibrary) -> bool:
        return any(e.kind == "ptx" and not e.suffix for e in map(parse_target, library.targets))

    if lacking := [each.code.file_name for each in _for_nvidia(libraries) if not has_ptx(each)]:
        yield warning("no-ptx", f"there is no PTX for the next generation in {some_of(lacking)}")


def _wrong_floor(
    package: Distribution, libraries: list[OwnLibrary], waived: dict[str, Waiver]
) -> Iterator[Finding]:
    floors = [need for need in package.needs if need.name in _FLOOR_PACKAGES]
    if not floors or package.metadata.installer != "conda":
        return
    unserved = sort_targets(
        card for e in _for_nvidia(libraries) for card in _unserved(package, e, waived)
    )
    cards = (capability(card) for card in unserved if not is_jetson(parse_target(card)))
    if admitted := [
        card for card in cards if all(not e.constraint or e.admits(card) for e in floors)
    ]:
        stated = listed(f"{need.name} {need.constraint}".strip() for need in floors)
        yield failure(
            "wrong-floor", f"{stated} admits {listed(admitted)}, for which it has no code"
        )
