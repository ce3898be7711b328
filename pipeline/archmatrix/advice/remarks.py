"""The lines around an answer: what to change if nothing fits, and what was passed over.

The page takes the same steps in advice.js, with the words of PHRASES.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from archmatrix.advice.catalogue import Catalogue
from archmatrix.advice.fleets import fewest_builds
from archmatrix.advice.ranking import Advice, Wish
from archmatrix.common.text import listed
from archmatrix.model.machines import Driver, Fleet, Machine, gpus_of
from archmatrix.model.pythons import python_order, python_title
from archmatrix.model.specs import Spec
from archmatrix.model.verdicts import cards_of
from archmatrix.model.versions import version_order
from archmatrix.packages.profiles import profile_of
from archmatrix.rules.drivers import driver_branches

PHRASES = {
    "newer_driver": "update the driver to R{branch} or newer",
    "older_driver": "go back to driver R{branch}",
    "python": "use Python {python}",
    "source": "look in {source}",
    "release": "take another release",
    "both": "{first} and {second}",
    "first_change": "Nothing fits until you {change}: then {title} runs.",
    "other_change": "Or {change}: then {title} runs.",
    "several": "No one change is enough; {title} runs with the right driver, Python and source.",
    "elsewhere": "No known build of {name} runs on {gpus}. {where}.",
    "other_platform": "No build of {name} is known for {platform}; there are some for {others}.",
    "no_build": "No build of {name} with GPU code has been scanned.",
    "no_code": "No known build of {name} runs on {gpus}; it has to be built from source.",
    "apart": "No one build of {name} runs on {gpus}, so install several.",
    "passed_over": "{title} was passed over: {reason}.",
    "no_python": "no build of it for Python {python} is known",
    "unscanned": "{name} {release} has not been scanned yet, and may run too.",
    "partial": "Not all of {name} has been scanned in {sources}, so there may be more.",
}


def _say(phrase: str, **values: object) -> str:
    return PHRASES[phrase].format(**values)


def ways_on(advice: Advice) -> list[str]:
    """For a wish that nothing meets: each single change that is enough, or else the bare facts."""
    if _each_has_its_own(advice):
        cards = listed(card.name for card in cards_of(advice.fleet))
        return [_say("apart", name=advice.wish.spec.name, gpus=cards)]
    changes = [*_driver(advice), *_python(advice), *_source(advice), *_release(advice)]
    lines = [
        _say("other_change" if number else "first_change", change=change, title=title)
        for number, (change, title) in enumerate(changes or _driver_and_python(advice))
    ]
    return lines or [_dead_end(advice)]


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
            yield _say(phrase, branch=branch), best.option.title
            return


def without_drivers(fleet: Fleet) -> Fleet:
    return [msgspec.structs.replace(machine, driver=None) for machine in fleet]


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
            yield _say("python", python=python_title(python)), best.option.title
            return


def _source(advice: Advice) -> Iterator[_Change]:
    if advice.wish.sources and (best := advice.wishing(replace(advice.wish, sources=())).best):
        yield _say("source", source=best.option.build.source), best.option.title


def _release(advice: Advice) -> Iterator[_Change]:
    any_release = replace(advice.wish, spec=Spec(advice.wish.spec.name))
    if any_release != advice.wish and (best := advice.wishing(any_release).best):
        yield _say("release"), best.option.title


def _driver_and_python(advice: Advice) -> Iterator[_Change]:
    for python in _other_pythons(advice):
        for change, title in _driver(advice.wishing(replace(advice.wish, python=python))):
            second = _say("python", python=python_title(python))
            yield _say("both", first=change, second=second), title
            return


def _dead_end(advice: Advice) -> str:
    name, platform = advice.wish.spec.name, advice.wish.platform
    gpus = gpus_of(advice.fleet)
    facts = {"name": name, "gpus": listed(gpu.label for gpu in gpus), "platform": platform}
    at_large = Advice(advice.catalogue, Wish(Spec(name), platform), advice.fleet)
    if best := at_large.on(without_drivers(advice.fleet)).best:
        return _say("several", title=best.option.title)
    if len(gpus) > 1 and all(at_large.on([Machine((gpu,))]).best for gpu in gpus):
        return _say("apart", **facts)
    for place in profile_of(name).elsewhere:
        if place.platform == platform and any(re.fullmatch(place.archs, g.arch) for g in gpus):
            return _say("elsewhere", where=place.where, **facts)
    platforms = sorted({option.platform for option in advice.catalogue.options(name)})
    if not platforms:
        return _say("no_build", **facts)
    if not at_large.judged:
        return _say("other_platform", others=listed(platforms), **facts)
    return _say("no_code", **facts)


def passed_over(advice: Advice) -> str:
    """Why the newest release is not the one advised, if it is not."""
    options = advice.catalogue.options(advice.wish.spec.name)
    newest = next(filter(replace(advice.wish, python="").admits, options), None)
    if newest is None or (
        advice.best and _is_as_new(advice.best.option.build.release, newest.build.release)
    ):
        return ""
    for candidate in advice.judged:  # its best build gives the mildest reason
        if candidate.option.build.release == newest.build.release:
            reason = candidate.why_not_offered or candidate.assessment.findings[0].message
            return _say("passed_over", title=candidate.option.title, reason=reason)
    reason = _say("no_python", python=python_title(advice.wish.python))
    return _say("passed_over", title=f"{newest.build.name} {newest.build.release}", reason=reason)


def _is_as_new(release: str, other: str) -> bool:
    return version_order(release) >= version_order(other)


def on_coverage(advice: Advice) -> str:
    """Empty unless what has not been scanned could change the answer."""
    wish, best = advice.wish, advice.best
    name = wish.spec.name
    waiting = [
        row.build.release
        for row in advice.catalogue.unjudged(name)
        if row.build.platform == wish.platform and wish.admits_release(row)
    ]
    newest = max(waiting, key=version_order, default="")
    if newest and not (best and _is_as_new(best.option.build.release, newest)):
        return _say("unscanned", name=name, release=newest)
    partly = partly_listed(advice.catalogue, name)
    asked = [source for source in partly if not wish.sources or source in wish.sources]
    if asked and (not best or passed_over(advice)):
        return _say("partial", name=name, sources=listed(asked))
    return ""


def partly_listed(catalogue: Catalogue, name: str) -> list[str]:
    """The sources that are scanned for it, and may have builds that are not known."""
    names = profile_of(name).names
    return [
        source.name
        for source in catalogue.summary.sources
        if not source.is_retired
        and (source.packages is None or not source.packages.keys().isdisjoint(names))
        and source.coverage_of(names).seen != "whole"
    ]
