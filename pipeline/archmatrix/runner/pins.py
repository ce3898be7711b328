"""`follow_pins`: the wheels of GPU libraries that the scanned builds of a source pin exactly."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from archmatrix.model.distributions import Need
from archmatrix.model.needs import applying_needs
from archmatrix.model.platforms import NOARCH
from archmatrix.model.records import Record
from archmatrix.profiles.packages import has_profile
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.runner.state import Run

Pins = dict[str, tuple[tuple[str, str], ...]]
"""By source, the platform and spec of each."""


def pinned_wheels(records: Iterable[Record]) -> Pins:
    """Return what the records pin. A pin with extras also leads to what those bring."""
    by_name: dict[tuple[str, str], list[Record]] = defaultdict(list)
    waiting = set()
    for record in (each for each in records if each.build.installer == "pip"):
        build = record.build
        by_name[build.source, build.name].append(record)
        if build.platform != NOARCH:
            waiting |= {(build.source, build.platform, n) for n in _pins(record, build.platform)}
    found: set[tuple[str, str, Need]] = set()
    while waiting:
        found.add(pin := waiting.pop())
        source, platform, need = pin
        if need.extras:
            for record in by_name[source, need.name]:
                if need.admits(record.build.version):
                    waiting |= {(source, platform, n) for n in _pins(record, platform, need.extras)}
        waiting -= found
    specs = defaultdict(set)
    for source, platform, need in found:
        specs[source].add((platform, need.name + need.constraint))
    return {source: tuple(sorted(of_source)) for source, of_source in specs.items()}


def _pins(record: Record, platform: str, extras: tuple[str, ...] = ()) -> list[Need]:
    requires = record.contents.metadata.requires or ()
    needs = applying_needs(requires, platform, record.build.python, extras)
    for_gpus = (need for need in needs if is_vendor_package(need.name) or has_profile(need.name))
    return [need for need in for_gpus if need.names_a_release]


def rounds(run: Run) -> Iterator[Pins]:
    """Yield the pins to follow in each round of stages 1 to 5.

    With `follow_pins`, a round that scans wheels with new pins is followed by another.
    """
    pins = pinned_wheels(run.data.records.records.values())
    yield pins
    budget = run.options.budget
    while run.tally and run.tally.done and not run.tally.over_budget and run.options.writes_reports:
        followed, pins = pins, pinned_wheels(run.data.records.records.values())
        following = (name for name, source in run.sources.items() if source.follow_pins)
        if run.options.packages or all(pins.get(name) == followed.get(name) for name in following):
            return
        left = None if budget is None else max(budget - run.tally.received, 0)
        run.options = replace(run.options, budget=left, rescan=False)
        run.sources, run.offers, run.faults = {}, [], []
        yield pins
