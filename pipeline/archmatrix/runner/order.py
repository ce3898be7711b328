"""The order in which archives are taken, so that a run that is cut short has done the most good."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

from archmatrix.model.builds import Build
from archmatrix.model.rows import SiblingKey
from archmatrix.model.versions import numbers, version_order
from archmatrix.packages.profiles import is_scanned_first
from archmatrix.runner.selected import listed_sibling_key
from archmatrix.sources.source import Offer
from archmatrix.store.records import Records


class _Delay(NamedTuple):
    """The reasons for a build to wait, the strongest first."""

    failed_before: bool
    has_a_record: bool
    is_withdrawn: bool
    is_of_the_ecosystem: bool
    release_has_a_row: bool


def in_order(offers: Iterable[Offer], selected: Iterable[Build], records: Records) -> list[Offer]:
    """Those with the least reason to wait come first. Equals take turns."""
    waiting = sorted(offers, key=lambda offer: _newness(offer.build), reverse=True)
    with_a_row = _measured_families(selected, records) if waiting else set()
    by_delay: dict[_Delay, list[Offer]] = defaultdict(list)
    for offer in waiting:
        build, family = offer.build, listed_sibling_key(offer.build)
        delay = _Delay(
            failed_before=bool(records.failure(build)),
            has_a_record=bool(records.current(build)),
            is_withdrawn=bool(build.withdrawn),
            is_of_the_ecosystem=not is_scanned_first(build.name),
            release_has_a_row=family in with_a_row,
        )
        by_delay[delay].append(offer)
        if not delay.failed_before:
            with_a_row.add(family)  # it will have one, once this build has had its turn
    return [offer for delay in sorted(by_delay) for offer in _in_turn(by_delay[delay])]


def _newness(build: Build) -> tuple[object, ...]:
    toolkit = listed_sibling_key(build).toolkit
    return version_order(build.version), toolkit.oldest, numbers(build.python), build.key


def _measured_families(builds: Iterable[Build], records: Records) -> set[SiblingKey]:
    measured = {key for key, record in records.records.items() if not record.is_imported}
    return {listed_sibling_key(build) for build in builds if build.key in measured}


def _in_turn(offers: list[Offer]) -> list[Offer]:
    """By source, and in the ecosystem by package too, as its versions cannot be compared."""
    queues = defaultdict(list)
    for offer in offers:
        build = offer.build
        queues[build.source, "" if is_scanned_first(build.name) else build.name].append(offer)
    rounds = zip_longest(*(queues[name] for name in sorted(queues)))
    return [offer for one_each in rounds for offer in one_each if offer]
