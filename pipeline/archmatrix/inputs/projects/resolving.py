"""Turns loose requirements into pins with `uv pip compile`."""

import os
import re
import tempfile
import tomllib
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote, urlsplit

from msgspec.structs import replace

from archmatrix.common.errors import SourceError
from archmatrix.common.text import listed
from archmatrix.inputs.projects.indexes import IndexLocator
from archmatrix.inputs.projects.pylock import pins_in
from archmatrix.inputs.projects.uv import ask_uv
from archmatrix.inputs.projects.wheels import NOT_LISTED, SOURCE_ONLY
from archmatrix.model.projects import InstallTarget, Pin, PinnedEnvironment, Requirements
from archmatrix.model.pythons import python_title
from archmatrix.profiles.packages import has_labelled_builds
from archmatrix.sources.http.locations import Location

_MOST_LEFT_OUT = 100
_NAME = r"([a-z0-9][a-z0-9-]*)\S*"
_WITHOUT_A_WHEEL = {
    rf"Because (?:all versions of )?{_NAME} ha(?:s|ve) no (?:usable )?wheels": SOURCE_ONLY,
    rf"Because {_NAME} was not found in": NOT_LISTED,
    rf"Because there is no version of {_NAME}": NOT_LISTED,
}


def resolved(
    pinned: PinnedEnvironment, target: InstallTarget, locator: IndexLocator
) -> list[PinnedEnvironment]:
    """Two, where pip and uv would install different builds. Unresolved, if uv cannot do it."""
    if pinned.loose is None:
        return [pinned]
    if locator.offline:
        return [_unresolved(pinned, "nothing can be resolved offline")]
    try:
        as_pip = _by_uv(pinned, pinned.loose, target, locator, _AS_PIP)
    except SourceError as error:
        why = f"uv could not resolve it ({str(error)[:300]})"
        return [replace(_unresolved(pinned, why), resolution="failed")]
    for_uv = *pinned.loose.extra_indexes_for_uv, *pinned.loose.extra_indexes
    if not for_uv:
        return [as_pip]
    try:
        as_uv = _by_uv(pinned, replace(pinned.loose, extra_indexes=for_uv), target, locator, _AS_UV)
    except SourceError:
        as_uv = None
    if as_uv is None or _left_out(as_uv) - _left_out(as_pip):
        note = f"this is what pip installs; uv needs --index-strategy {_AS_PIP} for it"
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


def _unresolved(pinned: PinnedEnvironment, why: str) -> PinnedEnvironment:
    note = f"only what is named, and what that pins exactly, is judged, as {why}"
    return replace(pinned, notes=(*pinned.notes, note))


def _frameworks(pinned: PinnedEnvironment) -> list[str]:
    return sorted(pin.title for pin in pinned.pins if has_labelled_builds(pin.name))


def _left_out(pinned: PinnedEnvironment) -> set[str]:
    return {pin.name for pin in pinned.pins if pin.obstacle}


def _by_uv(
    pinned: PinnedEnvironment,
    loose: Requirements,
    target: InstallTarget,
    locator: IndexLocator,
    strategy: str,
) -> PinnedEnvironment:
    """One package without a wheel fails uv's whole run, so each such is set aside in turn."""
    direct = {pin.name: pin for pin in pinned.pins if pin.url or pin.obstacle}
    reachable = [pin for pin in direct.values() if pin.url and not locator.is_out_of_reach(pin.url)]
    loose = replace(loose, lines=(*loose.lines, *(f"{pin.name} @ {pin.url}" for pin in reachable)))
    aside = {name: pin for name, pin in direct.items() if pin not in reachable}
    while True:
        try:
            found = _compile_pins(loose, aside, target, locator, strategy)
            break
        except SourceError as error:
            culprit = _without_a_wheel(str(error), pinned)
            if culprit is None or culprit.name in aside or len(aside) > _MOST_LEFT_OUT:
                raise
            aside[culprit.name] = culprit
    pins = {pin.name: pin for pin in found} | aside | direct
    unread = [pin.name for pin in aside.values() if pin.url]
    notes = [f"what {listed(unread)} requires was not resolved, under a mirror"] if unread else []
    return PinnedEnvironment(
        pinned.label,
        tuple(pins.values()),
        (*pinned.notes, *notes),
        None,
        "partial" if unread else "complete",
    )


def _without_a_wheel(complaint: str, pinned: PinnedEnvironment) -> Pin | None:
    for pattern, obstacle in _WITHOUT_A_WHEEL.items():
        if match := re.search(pattern, complaint):
            named = (pin for pin in pinned.pins if pin.name == match[1])
            return replace(next(named, Pin("pip", match[1])), obstacle=obstacle)
    return None


_AS_PIP, _AS_UV = "unsafe-best-match", "first-index"
_PLATFORMS = {
    "linux-64": "x86_64-manylinux_2_40",
    "linux-aarch64": "aarch64-manylinux_2_40",
    "linux-64-musl": "x86_64-unknown-linux-musl",
    "linux-aarch64-musl": "aarch64-unknown-linux-musl",
    "win-64": "x86_64-pc-windows-msvc",
    "win-arm64": "aarch64-pc-windows-msvc",
    "osx-64": "x86_64-apple-darwin",
    "osx-arm64": "aarch64-apple-darwin",
}


def _confinement(locator: IndexLocator) -> dict[str, str]:
    """A mirror's pages may link to other hosts. A proxy that is not there keeps uv from those."""
    proxies = {"http_proxy", "https_proxy", "all_proxy"}
    if not locator.mirror or proxies.intersection(map(str.lower, os.environ)):
        return {}
    host = urlsplit(locator.index("").url).hostname or ""
    return {"ALL_PROXY": "http://127.0.0.1:9", "NO_PROXY": host, "no_proxy": host}


def _whole_address(location: Location) -> str:
    url = location.with_secrets(f"{location.url}/").removesuffix("/")
    if location.login:
        login = ":".join(quote(part, safe="") for part in location.login)
        return url.replace("://", f"://{login}@", 1)
    return url


def _compile_pins(
    loose: Requirements,
    left_out: Collection[str],
    target: InstallTarget,
    locator: IndexLocator,
    strategy: str,
) -> list[Pin]:
    """Raises SourceError, with uv's complaint, if there is no solution."""
    texts = {
        # In a file, as a command line would show the credentials to every user.
        "requirements": [*_index_options(loose, locator), *loose.lines],
        "constraints": loose.constraints,
        "excludes": left_out,
    }
    with tempfile.TemporaryDirectory() as scratch:
        paths = {name: Path(scratch, f"{name}.txt") for name in texts}
        for name, lines in texts.items():
            paths[name].write_text("\n".join(lines), "utf-8")
        command = [
            *("pip", "compile", str(paths["requirements"])),
            *("--constraints", str(paths["constraints"]), "--excludes", str(paths["excludes"])),
            *("--python-platform", _PLATFORMS.get(target.platform, target.platform)),
            *("--python-version", python_title(target.python).rstrip("t") + ".99"),
            *("--index-strategy", strategy, "--only-binary", ":all:"),
            *(["--prerelease", "allow"] if loose.allows_prereleases else []),
        ]
        answer = ask_uv(command, _confinement(locator))
    if answer.pylock is None:
        raise SourceError(answer.complaint)
    return [
        replace(pin, places=loose.places)
        for pin in pins_in(tomllib.loads(answer.pylock), Path(), target, {})
    ]


def _index_options(loose: Requirements, locator: IndexLocator) -> list[str]:
    options = [("--find-links", url) for url in loose.find_links]
    if loose.uses_indexes:
        options += [("--index-url", loose.index)]
        options += [("--extra-index-url", url) for url in loose.extra_indexes]
    lines = [f"{option} {_whole_address(locator.index(url))}" for option, url in options]
    return lines if loose.uses_indexes else ["--no-index", *lines]
