"""Turns loose requirements into pins with `uv pip compile`."""

import re
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.errors import ArchmatrixError, SourceError
from archmatrix.inputs.projects.finding_wheels import WheelFinder
from archmatrix.inputs.projects.indexes import IndexLocator
from archmatrix.inputs.projects.pylock import pins_in
from archmatrix.inputs.projects.sdists import StandIns, without_address
from archmatrix.inputs.projects.source_code import is_project_folder
from archmatrix.inputs.projects.uv import (
    AS_PIP,
    AS_UV,
    Compiler,
    not_taken,
    taken_back,
    whole_address,
)
from archmatrix.inputs.projects.wheels import on_disagreement, unlisted
from archmatrix.model.projects import DEFAULT, InstallTarget, Pin, PinnedEnvironment, Requirements
from archmatrix.model.versions import canonical_name, satisfies
from archmatrix.profiles.packages import has_labelled_builds, profile_of
from archmatrix.profiles.pytorch.declared import BACKEND_KEY, index_for_label
from archmatrix.sources.http.locations import local_path

_LONGEST_COMPLAINT = 300
_MOST_ROUNDS = 200
_NOT_LISTED = re.compile(
    r"Because (?:there is no version of ([a-z0-9-]+)|([a-z0-9-]+)\S* was not found in)"
)


def resolved(
    pinned: PinnedEnvironment, target: InstallTarget, locator: IndexLocator
) -> list[PinnedEnvironment]:
    """Resolve requirements: twice if pip and uv would differ, and not at all if uv cannot."""
    loose = pinned.loose
    if loose is None:
        return [pinned]
    if locator.offline:
        return [_unresolved(pinned, "nothing can be resolved offline")]
    loose = replace(loose, provided=(*loose.provided, *_from_conda(pinned)))
    try:
        as_pip = _by_uv(pinned, loose, target, locator, AS_PIP)
    except ArchmatrixError as error:
        why = f"uv could not resolve it ({str(error)[:_LONGEST_COMPLAINT]})"
        return [replace(_unresolved(pinned, why), resolution="failed")]
    for_uv = replace(loose, extra_indexes=(*loose.extra_indexes_for_uv, *loose.extra_indexes))
    if loose.torch_backend:
        return [_with_torch_backend(pinned, for_uv, as_pip, target, locator)]
    if not for_uv.extra_indexes:
        return [as_pip]
    try:
        as_uv = _by_uv(pinned, for_uv, target, locator, AS_UV)
    except ArchmatrixError:
        as_uv = None
    if as_uv is None or _left_out(as_uv) - _left_out(as_pip):
        note = f"this is what pip installs; uv needs --index-strategy {AS_PIP} for it"
        return [replace(as_pip, notes=(*as_pip.notes, note))]
    by_pip, by_uv = _titles_only_in(as_pip, as_uv), _titles_only_in(as_uv, as_pip)
    if not (by_pip or by_uv):
        return [as_pip]
    notes = *as_pip.notes, on_disagreement(by_pip or ["no more"], by_uv or ["no more"])
    return [
        replace(as_pip, label=_by("pip", pinned), notes=notes),
        replace(as_uv, label=_by("uv", pinned), notes=notes),
    ]


def resolved_with(
    bounds: Sequence[str], pinned: PinnedEnvironment, target: InstallTarget, locator: IndexLocator
) -> PinnedEnvironment | None:
    """Resolve as for pip, with more constraints. None if there is then no solution."""
    if loose := pinned.loose:
        provided = *loose.provided, *_from_conda(pinned)
        loose = replace(loose, provided=provided, constraints=(*loose.constraints, *bounds))
        with suppress(ArchmatrixError):
            return _by_uv(pinned, loose, target, locator, AS_PIP)
    return None


def _from_conda(pinned: PinnedEnvironment) -> Iterator[str]:
    """Return what conda has installed, which pip leaves unless another version is asked for."""
    asked = {pin.name: pin for pin in pinned.pins if pin.installer == "pip"}
    for pin in (pin for pin in pinned.pins if pin.installer == "conda"):
        for name in {canonical_name(pin.name), *profile_of(pin.name).names}:
            wanted = asked.get(name)
            is_met = not wanted or (not wanted.url and satisfies(pin.version, wanted.specifier))
            if is_met and name[0].isalnum():
                yield name


def _by(installer: str, pinned: PinnedEnvironment) -> str:
    return installer if pinned.label == DEFAULT else f"{pinned.label}, {installer}"


def _titles_only_in(one: PinnedEnvironment, other: PinnedEnvironment) -> list[str]:
    """Name the packages that only one side has. A framework stands for its libraries."""
    files = {(pin.filename, pin.sha256) for pin in other.pins}
    own = [pin for pin in one.pins if (pin.filename, pin.sha256) not in files]
    frameworks = [pin for pin in own if has_labelled_builds(pin.name)]
    return sorted(pin.title for pin in frameworks or own)


def _with_torch_backend(
    pinned: PinnedEnvironment,
    loose: Requirements,
    without: PinnedEnvironment,
    target: InstallTarget,
    locator: IndexLocator,
) -> PinnedEnvironment:
    """Apply uv's torch backend, which takes the framework's packages from that index alone."""
    labelled = [pin.name for pin in without.pins if has_labelled_builds(pin.name)]
    own = tuple((name, index_for_label(name, f"0+{loose.torch_backend}")) for name in labelled)
    with suppress(ArchmatrixError):
        if all(url for _, url in own):
            return _by_uv(pinned, replace(loose, own_indexes=own), target, locator, AS_UV)
    note = f"uv's {BACKEND_KEY} {loose.torch_backend} was not followed; name its index instead"
    return replace(without, notes=(*without.notes, note), resolution="failed")


def _unresolved(pinned: PinnedEnvironment, why: str) -> PinnedEnvironment:
    note = f"only what is named, and what that pins exactly, is judged, as {why}"
    return replace(pinned, notes=(*pinned.notes, note))


def _left_out(pinned: PinnedEnvironment) -> set[str]:
    return {pin.name for pin in pinned.pins if pin.obstacle}


def _by_uv(
    pinned: PinnedEnvironment,
    loose: Requirements,
    target: InstallTarget,
    locator: IndexLocator,
    strategy: str,
) -> PinnedEnvironment:
    finder = WheelFinder(locator, target)
    direct = {
        pin.name: pin for pin in pinned.pins if pin.installer == "pip" and (pin.url or pin.obstacle)
    }
    with tempfile.TemporaryDirectory(prefix="stand-ins-") as folder:
        stand_ins = StandIns(Path(folder), finder, direct)
        for pin in [pin for pin in direct.values() if pin.form == "repository"]:
            direct[pin.name] = stand_ins.for_repository(pin, is_confined=locator.is_confined)
        addresses = {name: _address_for_uv(pin, stand_ins, finder) for name, pin in direct.items()}
        lines = [
            f"{name}[{','.join(direct[name].extras)}] @ {url}"
            for name, url in addresses.items()
            if url
        ]
        loose = replace(
            loose,
            lines=(*loose.lines, *lines),
            constraints=tuple(without_address(each, direct) for each in loose.constraints),
            overrides=tuple(without_address(each, direct) for each in loose.overrides),
            provided=(*loose.provided, *(n for n in direct if not addresses[n])),
        )
        found, older = _solution(
            pinned, loose, stand_ins, Compiler(target, locator, strategy, Path(folder))
        )
    chosen = (_as_installed(pin, loose, target) for pin in found if pin.name not in direct)
    given = [
        direct[pin.name] if pin.form == "repository" else pin
        for pin in pinned.pins
        if pin.installer == "conda" or pin.url or pin.obstacle
    ]
    return PinnedEnvironment(pinned.label, (*given, *chosen), pinned.notes, taken_back=tuple(older))


def _address_for_uv(pin: Pin, stand_ins: StandIns, finder: WheelFinder) -> str:
    """Return the address to give uv, or "" for what is not to be had."""
    if pin.obstacle or (pin.form == "folder" and not is_project_folder(local_path(pin.url))):
        return ""
    if pin.form != "built":
        return stand_ins.for_address(pin)
    found = finder.find(pin)
    if not found.addresses:
        raise SourceError(f"{pin.title}: {found.pin.obstacle}")
    return whole_address(found.addresses[0].location.at(found.addresses[0].url))


def _solution(
    pinned: PinnedEnvironment, loose: Requirements, stand_ins: StandIns, compiler: Compiler
) -> tuple[list[Pin], list[str]]:
    """The pins, and the names of those for which a conflict made uv take an older release.

    uv is asked again whenever an sdist turns up, or a package that no index lists.
    """
    without_index: list[Pin] = []
    for _ in range(_MOST_ROUNDS):
        answer = compiler.compile(
            replace(loose, provided=(*loose.provided, *(pin.name for pin in without_index)))
        )
        found = pins_in(tomllib.loads(answer.pylock or ""), Path(), compiler.target, {})
        own = dict(loose.own_indexes)
        names = not_taken(answer, [pin.name for pin in found])
        wanted = (
            Pin("pip", name, places=(own[name],) if name in own else loose.places)
            for name in sorted(names)
        )
        if stand_ins.offer(
            wanted, first_index_only=compiler.strategy == AS_UV
        ) or stand_ins.complete(found):
            continue
        if answer.pylock is not None:
            return [*map(stand_ins.real, found), *without_index], taken_back(answer)
        match = _NOT_LISTED.search(answer.complaint)
        name = match and (match[1] or match[2])
        if not name or any(pin.name == name for pin in without_index):
            raise SourceError(answer.complaint)
        named = (pin for pin in pinned.pins if pin.name == name)
        without_index.append(unlisted(next(named, Pin("pip", name))))
    raise SourceError("too many of its packages have no wheel")


def _as_installed(pin: Pin, loose: Requirements, target: InstallTarget) -> Pin:
    own = dict(loose.own_indexes)
    pin = replace(pin, places=(own[pin.name],) if pin.name in own else loose.places)
    is_built = bool({pin.name, ":all:"}.intersection(loose.never_binary))
    # uv has chosen among the wheels for the usual Python, which are not the free-threaded ones.
    if not pin.is_unlisted and (
        is_built or (target.python.endswith("t") and (pin.lacks_wheel or pin.form == "sdist"))
    ):
        release = Pin(
            "pip", pin.name, pin.version, specifier=f"==={pin.version}", places=pin.places
        )
        return replace(release, form="sdist") if is_built else release
    return pin
