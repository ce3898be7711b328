"""Pins for the files that name each archive by its address."""

import re
from pathlib import Path
from urllib.parse import urldefrag

from msgspec.structs import replace

from archmatrix.inventory.projects.choices import truncated
from archmatrix.inventory.projects.wheels import SOURCE_ONLY, digests, filename_in
from archmatrix.model.builds import strip_extension
from archmatrix.model.projects import Pin
from archmatrix.model.versions import canonical_name

_BY_LENGTH = {32: "md5", 64: "sha256"}


def as_url(where: str, folder: Path) -> str:
    return where if "://" in where else (folder / where).resolve().as_uri()


def name_of_source(address: str) -> str:
    """A guess from a repository, folder or sdist, for a requirement that gives no name."""
    last = filename_in(address.rstrip("/")).partition("@")[0]
    return re.sub(r"(-[0-9].*|\.git|\.zip|\.tar\.gz)$", "", last) or "unnamed"


def conda_pin(address: str, folder: Path) -> Pin:
    """From an address that may end in #HASH."""
    url, fragment = urldefrag(address)
    filename, digest = filename_in(url), fragment.lower().removeprefix("sha256:")
    parts = strip_extension(filename).rsplit("-", 2)
    is_whole = filename.endswith((".conda", ".tar.bz2")) and len(parts) == 3
    if not is_whole or (digest and len(digest) not in _BY_LENGTH):
        # It is not quoted, as a cut address may end in its token.
        raise truncated("an address is not that of a conda package with a whole hash")
    name, version, build_string = parts
    pin = Pin("conda", name, version, filename, as_url(url, folder), build_string=build_string)
    return replace(pin, **{_BY_LENGTH[len(digest)]: digest}) if digest else pin


def wheel_pin(name: str, version: str, address: str, folder: Path) -> Pin:
    """From an address that may end in #sha256=HASH, and may be of source code."""
    url, fragment = urldefrag(address.removeprefix("direct+"))
    pin, filename = Pin("pip", canonical_name(name), version), filename_in(url)
    if not filename.endswith(".whl"):
        return replace(pin, obstacle=SOURCE_ONLY)
    claim = next((part for part in fragment.split("&") if re.match("sha256|md5", part)), "")
    version = version or [*filename.split("-"), ""][1]
    return replace(
        pin, version=version, filename=filename, url=as_url(url, folder), **digests(claim)
    )
