"""Turns loose requirements into pins. uv does the resolving."""

import re

from msgspec.structs import replace

from archmatrix.common.errors import SourceError
from archmatrix.common.text import listed
from archmatrix.inventory.projects import uv
from archmatrix.inventory.projects.places import IndexLocator
from archmatrix.inventory.projects.releases import NOT_LISTED
from archmatrix.inventory.projects.wheels import SOURCE_ONLY
from archmatrix.model.projects import InstallTarget, Pin, PinnedEnvironment, Requirements
from archmatrix.packages.profiles import has_labelled_builds

_MOST_LEFT_OUT = 100
_LONGEST_COMPLAINT = 300
_NAME = r"([a-z0-9][a-z0-9-]*)\S*"
_WITHOUT_A_WHEEL = {
    rf"Because (?:all versions of )?{_NAME} ha(?:s|ve) no (?:usable )?wheels": SOURCE_ONLY,
    rf"Because {_NAME} was not found in": NOT_LISTED,
    rf"Because there is no version of {_NAME}": NOT_LISTED,
}


def resolved(
    choice: PinnedEnvironment, target: InstallTarget, places: IndexLocator
) -> list[PinnedEnvironment]:
    """Two, where pip and uv would install different builds. Unresolved, if uv cannot do it."""
    if choice.loose is None:
        return [choice]
    if places.offline:
        return [_unresolved(choice, "nothing can be resolved offline")]
    if not uv.find_uv():
        return [_unresolved(choice, "uv is not installed; install archmatrix[uv]")]
    try:
        as_pip = _by_uv(choice, choice.loose, target, places, uv.AS_PIP)
    except SourceError as error:
        why = f"uv could not resolve it ({str(error)[:_LONGEST_COMPLAINT]})"
        return [replace(_unresolved(choice, why), resolution="failed")]
    if not choice.loose.extra_indexes:
        return [as_pip]
    try:
        as_uv = _by_uv(choice, choice.loose, target, places, uv.AS_UV)
    except SourceError:
        as_uv = None
    if as_uv is None or _left_out(as_uv) - _left_out(as_pip):
        note = f"this is what pip installs; uv needs --index-strategy {uv.AS_PIP} for it"
        return [replace(as_pip, notes=(*as_pip.notes, note))]
    if _frameworks(as_pip) == _frameworks(as_uv):
        return [as_pip]
    notes = *as_pip.notes, on_disagreement(_frameworks(as_pip), _frameworks(as_uv))
    return [replace(as_pip, label="pip", notes=notes), replace(as_uv, label="uv", notes=notes)]


def on_disagreement(by_pip: list[str], by_uv: list[str]) -> str:
    return (
        f"pip would install {listed(by_pip)}, and uv {listed(by_uv)}; "
        "pin the whole version, with its label"
    )


def _unresolved(choice: PinnedEnvironment, why: str) -> PinnedEnvironment:
    note = f"only what is named, and what that pins exactly, is judged, as {why}"
    return replace(choice, notes=(*choice.notes, note))


def _frameworks(choice: PinnedEnvironment) -> list[str]:
    return sorted(pin.title for pin in choice.pins if has_labelled_builds(pin.name))


def _left_out(choice: PinnedEnvironment) -> set[str]:
    return {pin.name for pin in choice.pins if pin.obstacle}


def _by_uv(
    choice: PinnedEnvironment,
    loose: Requirements,
    target: InstallTarget,
    places: IndexLocator,
    strategy: str,
) -> PinnedEnvironment:
    """One package without a wheel fails uv's whole run, so each such is set aside in turn."""
    direct = {pin.name: pin for pin in choice.pins if pin.url or pin.obstacle}
    reachable = [pin for pin in direct.values() if pin.url and not places.is_out_of_reach(pin.url)]
    loose = replace(loose, lines=(*loose.lines, *(f"{pin.name} @ {pin.url}" for pin in reachable)))
    aside = {name: pin for name, pin in direct.items() if pin not in reachable}
    while True:
        try:
            found = uv.compile_pins(loose, aside, target, places, strategy)
            break
        except SourceError as error:
            culprit = _without_a_wheel(str(error), choice)
            if culprit is None or culprit.name in aside or len(aside) > _MOST_LEFT_OUT:
                raise
            aside[culprit.name] = culprit
    pins = {pin.name: pin for pin in found} | aside | direct
    unread = [pin.name for pin in aside.values() if pin.url]
    notes = [f"what {listed(unread)} requires was not resolved, under a mirror"] if unread else []
    return PinnedEnvironment(
        choice.label,
        tuple(pins.values()),
        (*choice.notes, *notes),
        None,
        "partial" if unread else "complete",
    )


def _without_a_wheel(complaint: str, choice: PinnedEnvironment) -> Pin | None:
    for pattern, obstacle in _WITHOUT_A_WHEEL.items():
        if match := re.search(pattern, complaint):
            named = (pin for pin in choice.pins if pin.name == match[1])
            return replace(next(named, Pin("pip", match[1])), obstacle=obstacle)
    return None
