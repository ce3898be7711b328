"""Runs `uv pip compile`, with wheels only, on the indexes that archmatrix itself would read."""

import os
import shutil
import tempfile
import tomllib
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote, urlsplit

from msgspec.structs import replace

from archmatrix.common.errors import SourceError
from archmatrix.inventory.programs import run_program
from archmatrix.inventory.projects.places import IndexLocator
from archmatrix.inventory.projects.pylock import read_pylock
from archmatrix.model.projects import InstallTarget, Pin, Requirements
from archmatrix.model.pythons import python_title
from archmatrix.sources.http.locations import Location, without_credentials

AS_PIP, AS_UV = "unsafe-best-match", "first-index"
_SECONDS = 300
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


def find_uv() -> str | None:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        return shutil.which("uv")


def compile_pins(
    loose: Requirements,
    left_out: Collection[str],
    target: InstallTarget,
    places: IndexLocator,
    strategy: str,
) -> list[Pin]:
    """Raises SourceError, with uv's complaint, if there is no solution."""
    texts = {
        # In a file, as a command line would show the credentials to every user.
        "requirements": [*_index_options(loose, places), *loose.lines],
        "constraints": loose.constraints,
        "excludes": left_out,
    }
    with tempfile.TemporaryDirectory() as scratch:
        paths = {name: Path(scratch, f"{name}.txt") for name in texts}
        for name, lines in texts.items():
            paths[name].write_text("\n".join(lines), "utf-8")
        command = [
            *(str(find_uv()), "pip", "compile", str(paths["requirements"])),
            *("--constraints", str(paths["constraints"]), "--excludes", str(paths["excludes"])),
            *("--python-platform", _PLATFORMS.get(target.platform, target.platform)),
            *("--python-version", python_title(target.python).rstrip("t")),
            *("--index-strategy", strategy, "--only-binary", ":all:", "--format", "pylock.toml"),
            *("--no-config", "--no-python-downloads", "--color", "never"),
            *(["--prerelease", "allow"] if loose.allows_prereleases else []),
        ]
        settings = (name for name in os.environ if name.startswith("UV_"))
        hidden = set(settings).difference(_HARMLESS_VARIABLES)
        ran = run_program(command, _SECONDS, without=hidden, variables=_confinement(places))
    if ran.status != 0:
        complaint = ran.errors.rpartition("error:")[2].partition("hint:")[0]
        raise SourceError(without_credentials(" ".join(complaint.split())) or "it took too long")
    only, *_ = read_pylock(tomllib.loads(ran.output), Path()).choices(target)
    return [replace(pin, places=loose.places) for pin in only.pins]


def _confinement(places: IndexLocator) -> dict[str, str]:
    """A mirror's pages may link to other hosts. A proxy that is not there keeps uv from those."""
    proxies = {"http_proxy", "https_proxy", "all_proxy"}
    if not places.mirror or proxies.intersection(map(str.lower, os.environ)):
        return {}
    host = urlsplit(places.index("").url).hostname or ""
    return {"ALL_PROXY": "http://127.0.0.1:9", "NO_PROXY": host, "no_proxy": host}


def _index_options(loose: Requirements, places: IndexLocator) -> list[str]:
    options = [("--find-links", url) for url in loose.find_links]
    if loose.uses_indexes:
        options += [("--index-url", loose.index)]
        options += [("--extra-index-url", url) for url in loose.extra_indexes]
    lines = [f"{option} {_whole_address(places.index(url))}" for option, url in options]
    return lines if loose.uses_indexes else ["--no-index", *lines]


def _whole_address(location: Location) -> str:
    url = location.with_secrets(f"{location.url}/").removesuffix("/")
    if location.login:
        login = ":".join(quote(part, safe="") for part in location.login)
        return url.replace("://", f"://{login}@", 1)
    return url
