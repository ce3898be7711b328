"""Turns loose requirements into pins. uv does the resolving."""

import os
import shutil
import tempfile
import tomllib
from pathlib import Path
from urllib.parse import quote, urlsplit

from msgspec.structs import replace

from archmatrix.common.errors import SourceError
from archmatrix.common.text import listed
from archmatrix.inventory.programs import run
from archmatrix.inventory.projects.places import Places
from archmatrix.inventory.projects.pylock import read_pylock
from archmatrix.model.projects import Choice, Pin, Requirements, Target
from archmatrix.model.pythons import python_title
from archmatrix.packages.profiles import has_labelled_builds
from archmatrix.sources.http.locations import Location, without_credentials

_SECONDS = 300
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
_HARMLESS_VARIABLES = ("UV_CACHE_DIR", "UV_NO_CACHE", "UV_NATIVE_TLS", "UV_HTTP_TIMEOUT")


def resolved(choice: Choice, target: Target, places: Places) -> list[Choice]:
    """Two, where pip and uv would install different builds. Unresolved, if uv cannot do it."""
    loose = choice.loose
    if loose is None:
        return [choice]
    try:
        by_pip = _resolve(loose, target, places, _AS_PIP)
    except SourceError as error:
        note = f"only what is named, and what that pins exactly, is judged, as {error}"
        return [replace(choice, notes=(*choice.notes, note))]
    as_pip = _with_pins(choice, by_pip)
    if not loose.extra_indexes:
        return [as_pip]
    try:
        by_uv = _resolve(loose, target, places, _AS_UV)
    except SourceError:
        note = f"this is what pip installs; uv needs --index-strategy {_AS_PIP} for it"
        return [replace(as_pip, notes=(*as_pip.notes, note))]
    if _frameworks(by_pip) == _frameworks(by_uv):
        return [as_pip]
    notes = *choice.notes, on_disagreement(_frameworks(by_pip), _frameworks(by_uv))
    return [
        replace(as_pip, label="pip", notes=notes),
        replace(_with_pins(choice, by_uv), label="uv", notes=notes),
    ]


def on_disagreement(by_pip: list[str], by_uv: list[str]) -> str:
    return (
        f"pip would install {listed(by_pip)}, and uv {listed(by_uv)}; "
        "pin the whole version, with its label"
    )


def _frameworks(pins: list[Pin]) -> list[str]:
    return sorted(pin.title for pin in pins if has_labelled_builds(pin.name))


def _with_pins(choice: Choice, found: list[Pin]) -> Choice:
    """What was given by its address was kept from uv, so its needs are not resolved."""
    direct = {pin.name: pin for pin in choice.pins if pin.url or pin.obstacle}
    pins = (*direct.values(), *(pin for pin in found if pin.name not in direct))
    return replace(choice, pins=pins, loose=None, is_resolved=not direct)


def _find_uv() -> str | None:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        return shutil.which("uv")


def _resolve(loose: Requirements, target: Target, places: Places, strategy: str) -> list[Pin]:
    if not loose.lines:
        return []
    if places.offline:
        raise SourceError("nothing can be resolved offline")
    program = _find_uv()
    if program is None:
        raise SourceError("uv is not installed; install archmatrix[uv]")
    with tempfile.TemporaryDirectory() as scratch:
        wanted, constraints = Path(scratch, "requirements.txt"), Path(scratch, "constraints.txt")
        # In a file, as a command line would show the credentials to every user.
        wanted.write_text("\n".join([*_index_options(loose, places), *loose.lines]), "utf-8")
        constraints.write_text("\n".join(loose.constraints), "utf-8")
        command = [
            *(program, "pip", "compile", str(wanted), "--constraints", str(constraints)),
            *("--python-platform", _PLATFORMS.get(target.platform, target.platform)),
            *("--python-version", python_title(target.python).rstrip("t")),
            *("--index-strategy", strategy, "--only-binary", ":all:", "--format", "pylock.toml"),
            *("--no-config", "--no-python-downloads", "--color", "never"),
        ]
        settings = (name for name in os.environ if name.startswith("UV_"))
        hidden = set(settings).difference(_HARMLESS_VARIABLES)
        ran = run(command, _SECONDS, without=hidden, variables=_confinement(places))
    if ran.status != 0:
        raise SourceError(f"uv could not resolve it ({_complaint(ran.errors)})")
    only, *_ = read_pylock(tomllib.loads(ran.output), Path()).choices(target)
    places_named = (*loose.extra_indexes, loose.index, *loose.find_links)
    return [replace(pin, places=places_named) for pin in only.pins]


def _confinement(places: Places) -> dict[str, str]:
    """A mirror's pages may link to other hosts. A proxy that is not there keeps uv from those."""
    has_a_proxy = any(name.lower().endswith("_proxy") for name in os.environ)
    if not places.mirror or has_a_proxy:
        return {}
    host = urlsplit(places.index("").url).hostname or ""
    return {"ALL_PROXY": "http://127.0.0.1:9", "NO_PROXY": host}


def _index_options(loose: Requirements, places: Places) -> list[str]:
    options = [("--index-url", loose.index)]
    options += [("--extra-index-url", url) for url in loose.extra_indexes]
    options += [("--find-links", url) for url in loose.find_links]
    return [f"{option} {_whole_address(places.index(url))}" for option, url in options]


def _whole_address(location: Location) -> str:
    url = location.with_secrets(f"{location.url}/").removesuffix("/")
    if location.login:
        login = ":".join(quote(part, safe="") for part in location.login)
        return url.replace("://", f"://{login}@", 1)
    return url


def _complaint(errors: str) -> str:
    _, _, complaint = errors.rpartition("error:")
    return without_credentials(" ".join(complaint.split()))[:300] or "it took too long"
