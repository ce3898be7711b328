"""Finds the nearest driver or Python with which a build runs, or says why there is none."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec

from archmatrix.advice.installing import judge_install
from archmatrix.advice.ranking import Advice, RankedBuild
from archmatrix.hardware.drivers import driver_branches
from archmatrix.model.machines import Card, Driver, Fleet, gpus_of, without_drivers
from archmatrix.model.pythons import python_order
from archmatrix.model.remedies import (
    ChangeDriver,
    ChangeQuery,
    NoKnownBuild,
    UnsupportedCard,
)
from archmatrix.model.targets import parse_target
from archmatrix.model.verdicts import runs_on_all
from archmatrix.profiles.packages import (
    profile_of,
)
from archmatrix.store.catalogue import Catalogue
from archmatrix.verdict.drivers import is_driven


def nearest_driver(
    fleet: Fleet, platform: str, runs_on: Callable[[Fleet], bool]
) -> ChangeDriver | None:
    """The nearest newer branch with which something runs, or else the nearest older one."""
    current = [card.driver.branch for card in fleet if card.driver]
    if not current or not runs_on(without_drivers(fleet)):
        return None
    branches = driver_branches(platform)
    newer = [ChangeDriver(each, True) for each in branches if each > min(current)]
    older = [ChangeDriver(each, False) for each in reversed(branches) if each < max(current)]
    for change in newer + older:
        changed = after(change, fleet)
        if all(is_driven(card, platform) for card in changed) and runs_on(changed):
            return change
    return None


def driver_for_a_build(
    builds_on: Callable[[Fleet], Sequence[RankedBuild]], fleet: Fleet, platform: str
) -> ChangeDriver | None:
    """The nearest driver with which some build runs."""
    # A build that fails without a driver fails with any, so the rest are all that need be tried.
    hopeful = [build for build in builds_on(without_drivers(fleet)) if build.is_usable]

    def runs_on(cards: Fleet) -> bool:
        return any(runs_on_all(judge_install(e.candidate, e.co_installed, cards)) for e in hopeful)

    return nearest_driver(fleet, platform, runs_on)


def after(change: ChangeDriver, fleet: Fleet) -> Fleet:
    """Return the card as it is after the change. A driver past that branch is kept."""

    def changed(card: Card) -> Card:
        own = card.driver.branch if card.driver else change.branch
        has_to_move = own < change.branch if change.is_newer else own > change.branch
        driver = Driver(str(change.branch)) if has_to_move else card.driver
        return msgspec.structs.replace(card, driver=driver)

    return list(dict.fromkeys(map(changed, fleet)))


def other_pythons(advice: Advice) -> list[str]:
    """Return the other Pythons, the nearest first, and of two as near the newer."""

    def as_number(python: str) -> int:
        major, minor = python_order(python)[0]
        return 100 * major + minor

    wanted = advice.query.python
    if not wanted:
        return []
    known = advice.catalogue.known_pythons(advice.query.spec.name)
    others = [label for label in reversed(known) if label != wanted and not label.endswith("t")]
    return sorted(others, key=lambda label: abs(as_number(label) - as_number(wanted)))


def nearest_python(advice: Advice, *, natively: bool = False) -> ChangeQuery | None:
    """Return the nearest other Python with which some build runs."""
    for python in other_pythons(advice):
        best = advice.asking(replace(advice.query, python=python)).best
        if best and (best.answer == "native" or not natively):
            return ChangeQuery(best.candidate.title, python=python)
    return None


def unsupported_card(name: str, fleet: Fleet) -> UnsupportedCard | None:
    lowest = profile_of(name).min_capability
    cards = tuple(card for card in fleet if 0 < parse_target(card.gpu.target).number < lowest)
    return UnsupportedCard(name, lowest, cards=cards) if cards else None


def no_known_build(name: str, fleet: Fleet, catalogue: Catalogue) -> NoKnownBuild:
    scanned = catalogue.scanned_releases(name)
    return NoKnownBuild(name, gpus_of(fleet), scanned, catalogue.is_all_scanned(name))
