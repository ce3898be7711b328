"""Runs uv, which is only asked what it would install, and reaches only the indexes given."""

import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from pypi_simple import PYPI_SIMPLE_ENDPOINT
from uv import find_uv_bin

from archmatrix.common.programs import run_program
from archmatrix.inputs.projects.indexes import IndexLocator
from archmatrix.model.projects import InstallTarget, Requirements
from archmatrix.model.pythons import python_title
from archmatrix.profiles.pytorch.declared import INDEX
from archmatrix.sources.http.locations import Location, without_credentials

_PROGRAM = find_uv_bin()  # once, as it is not safe in threads
_SECONDS = 300
_LONGEST_COMPLAINT = 300
# The others would change its answer unseen. `settings.py` reads those that name indexes.
_HARMLESS_VARIABLES = (
    "UV_CACHE_DIR",
    "UV_HTTP_TIMEOUT",
    "UV_NATIVE_TLS",
    "UV_NO_CACHE",
    "UV_SYSTEM_CERTS",
)


class UvAnswer(NamedTuple):
    pylock: str | None
    """None if it failed."""
    log: str

    @property
    def complaint(self) -> str:
        lines = (line for line in self.log.splitlines() if not line.startswith(("DEBUG", "WARN")))
        error = " ".join(lines).rpartition("error:")[2].partition("hint:")[0]
        return without_credentials(" ".join(error.split())) or "it took too long"

    @property
    def short_complaint(self) -> str:
        return self.complaint[:_LONGEST_COMPLAINT]


def ask_uv(arguments: Sequence[str], variables: Mapping[str, str] | None = None) -> UvAnswer:
    command = [_PROGRAM, *arguments, "--format", "pylock.toml", "--color", "never"]
    command += ["--no-config", "--no-python-downloads"]
    hidden = {name for name in os.environ if name.startswith("UV_")} - set(_HARMLESS_VARIABLES)
    ran = run_program(command, _SECONDS, without=hidden, variables=variables)
    return UvAnswer(ran.output if ran.status == 0 else None, ran.errors)


AS_PIP, AS_UV = "unsafe-best-match", "first-index"
_SEARCHED = re.compile(r"Searching for a compatible version of ([a-z0-9-]+)")
_RELEASE = re.compile(r"Selecting: ([a-z0-9-]+)==([^\s+]+)")
_SELECTED = re.compile(r"Selecting: ([a-z0-9-]+)")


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

_GLIBCS = (17, 28, *range(31, 41))  # those that uv can resolve for


@dataclass(frozen=True, slots=True)
class Compiler:
    target: InstallTarget
    locator: IndexLocator
    strategy: str
    stand_ins: Path

    def compile(self, loose: Requirements) -> UvAnswer:
        texts = {
            # In files, as a command line would show the credentials to every user.
            "requirements.txt": "\n".join([*self._index_options(loose), *loose.lines]),
            "pyproject.toml": "\n".join(self._own_indexes(loose)),
            "constraints.txt": "\n".join(loose.constraints),
            "overrides.txt": "\n".join(loose.overrides),
            "excludes.txt": "\n".join(loose.provided),
        }
        # uv's cache would keep credentials, and the signed links that a private index may give.
        given = "\n".join(texts.values())
        addresses = re.findall(r"https?://\S+", given)
        has_secrets = without_credentials(given) != given or not all(map(_is_public, addresses))
        patch = f"{python_title(self.target.python).rstrip('t')}.99"  # 3.11 would mean 3.11.0
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in texts.items():
                Path(scratch, name).write_text(text, "utf-8")
            command = [
                *("pip", "compile", "--directory", scratch, "requirements.txt"),
                *(["pyproject.toml"] if loose.own_indexes else []),
                *("--constraints", "constraints.txt", "--overrides", "overrides.txt"),
                *("--excludes", "excludes.txt", "--find-links", str(self.stand_ins)),
                *("--python-platform", self._platform),
                *("--python-version", patch, "--python", sys.executable),
                *("--index-strategy", self.strategy),
                *("--only-binary", ":all:", "--verbose"),
                *(["--prerelease", "allow"] if loose.allows_prereleases else []),
                *(["--no-cache"] if has_secrets else []),
            ]
            return ask_uv(command, {"RUST_LOG": "uv_resolver=debug", **_confinement(self.locator)})

    @property
    def _platform(self) -> str:
        name, glibc = _PLATFORMS.get(self.target.platform, self.target.platform), self.target.glibc
        known = max((each for each in _GLIBCS if each <= glibc), default=_GLIBCS[0])
        return name.replace("2_40", f"2_{known}") if glibc else name

    def _address(self, index: str) -> str:
        return whole_address(self.locator.index(index))

    def _index_options(self, loose: Requirements) -> list[str]:
        options = [("--find-links", url) for url in loose.find_links]
        if loose.uses_indexes:
            options += [("--index-url", loose.index)]
            options += [("--extra-index-url", url) for url in loose.extra_indexes]
        lines = [f"{option} {self._address(url)}" for option, url in options]
        return lines if loose.uses_indexes else ["--no-index", *lines]

    def _own_indexes(self, loose: Requirements) -> Iterator[str]:
        """Write the project in which uv ties packages to their own indexes."""
        names = [name for name, _ in loose.own_indexes]
        yield "[project]\nname = 'checked-project'\nversion = '0'"
        yield f"dependencies = {json.dumps(names)}"
        for name, url in loose.own_indexes:
            yield f"[[tool.uv.index]]\nname = '{name}'\nexplicit = true"
            yield f"url = {json.dumps(self._address(url))}"
            yield f"[tool.uv.sources.{name}]\nindex = '{name}'"


def not_taken(answer: UvAnswer, chosen: list[str]) -> set[str]:
    """The packages of which uv looked at a release and did not take it, as it does with an sdist.

    Only its log tells. If that is not understood, any of those that it chose may be one.
    """
    searched, selected = (Counter(each.findall(answer.log)) for each in (_SEARCHED, _SELECTED))
    return set(searched - selected) | (set(chosen) - set(searched))


def taken_back(answer: UvAnswer) -> list[str]:
    """The packages of which uv chose a release, and then another one because of a conflict."""
    releases = Counter(name for name, _ in set(_RELEASE.findall(answer.log)))
    return sorted(name for name, number in releases.items() if number > 1)


def _confinement(locator: IndexLocator) -> dict[str, str]:
    """Return variables that keep uv to the mirror: a proxy, for other hosts, that is not there."""
    proxies = {"http_proxy", "https_proxy", "all_proxy"}
    if not locator.mirror or proxies.intersection(map(str.lower, os.environ)):
        return {}
    host = urlsplit(locator.index("").url).hostname or ""
    return {"ALL_PROXY": "http://127.0.0.1:9", "NO_PROXY": host, "no_proxy": host}


def whole_address(location: Location) -> str:
    place, mark, query = location.with_secrets(f"{location.url}/").partition("?")
    url = f"{place.removesuffix('/')}{mark}{query.removesuffix('/')}"
    if location.login:
        login = ":".join(quote(part, safe="") for part in location.login)
        return url.replace("://", f"://{login}@", 1)
    return url


def _is_public(address: str) -> bool:
    return address.startswith((PYPI_SIMPLE_ENDPOINT.rstrip("/"), INDEX))
