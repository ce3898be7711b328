"""What to change when no build meets a wish. advice.js takes the same steps."""

import re
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from archmatrix.advice.catalogue import Catalogue
from archmatrix.advice.fleets import fewest_builds
from archmatrix.advice.phrases import say
from archmatrix.advice.ranking import Advice, Wish
from archmatrix.common.text import listed
from archmatrix.model.machines import Driver, Machine, gpus_of, without_drivers
from archmatrix.model.pythons import python_order, python_title
from archmatrix.model.specs import Spec
from archmatrix.model.verdicts import cards_of
from archmatrix.packages.profiles import framework_of, profile_of
from archmatrix.rules.drivers import driver_branches


def ways_on(advice: Advice) -> list[str]:
    """For a wish that nothing meets: each single change that is enough, or else the bare facts."""
    if _each_has_its_own(advice):
        cards = listed(card.name for card in cards_of(advice.fleet))
        return [say("apart", name=advice.wish.spec.name, gpus=cards)]
    if nearest := _instead_of_unscanned(advice):
        return [nearest]
    changes = [*_driver(advice), *_python(advice), *_source(advice), *_release(advice)]
    lines = [
        say("other_change" if number else "first_change", change=change, title=title)
        for number, (change, title) in enumerate(changes or _driver_and_python(advice))
    ]
    name = advice.wish.spec.name
    if framework := framework_of(name):
        return [*lines, say("with_framework", name=name, framework=framework.name)]
    if lines and (where := _elsewhere(advice)):
        return [*lines, say("also_elsewhere", where=where)]
    return lines or [_dead_end(advice)]


def _instead_of_unscanned(advice: Advice) -> str:
    """Where the very release that was asked for is unknown, another patch of it may not be."""
    spec = advice.wish.spec
    series = re.fullmatch(r"==([0-9]+\.[0-9]+)\.[0-9]+", spec.specifier)
    if not series or any(
        spec.admits(row.build.version) for row in advice.catalogue.rows(spec.name)
    ):
        return ""
    best = advice.wishing(replace(advice.wish, spec=Spec(spec.name, f"=={series[1]}.*"))).best
    return (
        say("not_scanned", wanted=spec.name + spec.specifier, title=best.option.title)
        if best
        else ""
    )


def _elsewhere(advice: Advice) -> str:
    for place in profile_of(advice.wish.spec.name).elsewhere:
        has_the_card = any(re.fullmatch(place.archs, gpu.arch) for gpu in gpus_of(advice.fleet))
        if place.platform == advice.wish.platform and has_the_card:
            return place.where
    return ""


def _each_has_its_own(advice: Advice) -> bool:
    if len(cards_of(advice.fleet)) == 1:
        return False
    return all(part.best for part in fewest_builds(advice))


_Change = tuple[str, str]
"""What to do, and the title of the build that then runs."""


def _driver(advice: Advice) -> Iterator[_Change]:
    """The nearest newer branch that will do, or else the nearest older one."""
    current = [machine.driver.branch for machine in advice.fleet if machine.driver]
    if not current or not advice.on(without_drivers(advice.fleet)).best:
        return
    branches = driver_branches(advice.wish.platform)
    newer = [("newer_driver", branch) for branch in branches if branch > min(current)]
    older = [("older_driver", branch) for branch in reversed(branches) if branch < max(current)]
    for phrase, branch in newer + older:
        fleet = [_moved(each, branch, upwards=phrase == "newer_driver") for each in advice.fleet]
        if best := advice.on(fleet).best:
            yield say(phrase, branch=branch), best.option.title
            return


def _moved(machine: Machine, branch: int, *, upwards: bool) -> Machine:
    own = machine.driver.branch if machine.driver else branch
    has_to_move = own < branch if upwards else own > branch
    return msgspec.structs.replace(machine, driver=Driver(str(branch))) if has_to_move else machine


def known_pythons(catalogue: Catalogue, name: str) -> list[str]:
    """Those that some option names, oldest first."""
    options = catalogue.options(name)
    plain = {label.rstrip("+") for each in options for label in each.python_labels}
    return sorted((label for label in plain if "." in python_title(label)), key=python_order)


def _other_pythons(advice: Advice) -> list[str]:
    """The nearest first, and of two that are as near, the newer."""
    wanted = advice.wish.python
    if not wanted:
        return []
    known = known_pythons(advice.catalogue, advice.wish.spec.name)
    others = [label for label in reversed(known) if label != wanted and not label.endswith("t")]
    return sorted(others, key=lambda label: abs(_as_number(label) - _as_number(wanted)))


def _as_number(python: str) -> int:
    major, minor = python_order(python)[0]
    return 100 * major + minor


def _python(advice: Advice) -> Iterator[_Change]:
    for python in _other_pythons(advice):
        if best := advice.wishing(replace(advice.wish, python=python)).best:
            yield say("python", python=python_title(python)), best.option.title
            return


def _source(advice: Advice) -> Iterator[_Change]:
    if advice.wish.sources and (best := advice.wishing(replace(advice.wish, sources=())).best):
        yield say("source", source=best.option.build.source), best.option.title


def _release(advice: Advice) -> Iterator[_Change]:
    any_release = replace(advice.wish, spec=Spec(advice.wish.spec.name))
    if any_release != advice.wish and (best := advice.wishing(any_release).best):
        yield say("release"), best.option.title


def _driver_and_python(advice: Advice) -> Iterator[_Change]:
    for python in _other_pythons(advice):
        for change, title in _driver(advice.wishing(replace(advice.wish, python=python))):
            second = say("python", python=python_title(python))
            yield say("both", first=change, second=second), title
            return


def _dead_end(advice: Advice) -> str:
    name, platform = advice.wish.spec.name, advice.wish.platform
    gpus = gpus_of(advice.fleet)
    facts = {"name": name, "gpus": listed(gpu.label for gpu in gpus), "platform": platform}
    at_large = Advice(advice.catalogue, Wish(Spec(name), platform), advice.fleet)
    if best := at_large.on(without_drivers(advice.fleet)).best:
        return say("several", title=best.option.title)
    if len(gpus) > 1 and all(at_large.on([Machine((gpu,))]).best for gpu in gpus):
        return say("apart", **facts)
    if where := _elsewhere(advice):
        return say("elsewhere", where=where, **facts)
    platforms = sorted({option.platform for option in advice.catalogue.options(name)})
    if not platforms:
        return say("no_build", **facts)
    if not at_large.judged:
        return say("other_platform", others=listed(platforms), **facts)
    return say("no_code", **facts)
