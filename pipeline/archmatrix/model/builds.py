"""A published build, and the record of scanning it."""

import re
from dataclasses import dataclass
from typing import Literal

from archmatrix.model.libraries import Library
from archmatrix.model.versions import release_of

Installer = Literal["conda", "pip"]
Listing = Literal["none", "partial", "whole"]
"""How much of a source's index has been seen. `partial` is through a mirror or a filter."""

DEFAULT_PLATFORMS = ("linux-64", "linux-aarch64", "win-64")
TORCH_NAMES = ("torch", "pytorch")
COMPANIONS = ("torchvision", "torchaudio")

READER_VERSION = 1
"""Raise this when the native reader learns to see more: older records are then rescanned."""
_ENGINE_STRENGTH = {"imported": 0, "cuobjdump": 1, "native": 2}


def strip_extension(filename: str) -> str:
    return re.sub(r"\.(conda|tar\.bz2|whl)$", "", filename)


@dataclass(frozen=True, slots=True)
class Build:
    """One file of one source, as its index describes it."""

    source: str
    platform: str
    filename: str
    name: str
    version: str
    variant: str = ""
    python: str = ""
    toolkit: str = ""
    size: int | None = None
    sha256: str = ""
    md5: str = ""
    manifest_sha256: str = ""
    """Set when a file that has no hash in the index was found to have been replaced."""
    published: str = ""
    withdrawn: str = ""
    requires_torch: str | None = None
    """The torch versions it needs, in its installer's syntax. Empty for any; None if not known."""
    requires_python: str = ""
    cudnn: str = ""
    """The cuDNN it runs with: a version, or ">=version" where the installer may take a newer."""
    cpu_only: bool = False
    """Kept for pairing only, and never downloaded."""
    code_in: str = ""
    """The package name of the dependency that holds its kernels."""
    code_missing: str = ""
    """Why that dependency could not be told."""

    @property
    def package(self) -> str:
        return strip_extension(self.filename)

    @property
    def key(self) -> str:
        """Its identity. A conda build published in both formats is one build."""
        return self.key_of(self.package)

    def key_of(self, package: str) -> str:
        return f"{self.source}/{self.platform}/{self.variant}/{package}"

    @property
    def installer(self) -> Installer:
        return "pip" if self.filename.endswith(".whl") else "conda"

    @property
    def release(self) -> str:
        return release_of(self.version)

    @property
    def family(self) -> tuple[str, ...]:
        """Shared by the Python builds of one release, which mostly ship the same libraries."""
        return self.source, self.platform, self.variant, self.name, self.version, self.toolkit

    @property
    def hashes(self) -> set[str]:
        return {self.sha256, self.md5} - {""}

    def is_same_file(self, other: "Build") -> bool:
        """False if the index's claims show that the bytes differ."""
        for mine, theirs in (self.sha256, other.sha256), (self.md5, other.md5):
            if mine and theirs:
                return mine == theirs
        return self.size is None or other.size is None or self.size == other.size


@dataclass(frozen=True, slots=True)
class Contents:
    """What an archive holds and says about itself."""

    libraries: tuple[Library, ...] = ()
    toolkit: str = ""
    requires_torch: str | None = None
    cudnn: str = ""
    manifest_sha256: str = ""
    """Of a wheel's RECORD or a .conda's paths.json: it shows a change where there is no hash."""


@dataclass(frozen=True, slots=True)
class Record:
    build: Build
    engine: str
    reader: int
    contents: Contents = Contents()
    imported_architectures: tuple[str, ...] = ()

    @property
    def strength(self) -> tuple[int, int]:
        return engine_strength(self.engine, self.reader)

    def describes(self, build: Build) -> bool:
        """False once the source has another file under this name."""
        same_manifest = build.manifest_sha256 in ("", self.contents.manifest_sha256)
        # A hash that the record was never held against could be that of any file.
        vouched = not build.hashes or bool(self.build.hashes & build.hashes)
        same = same_manifest and vouched and self.build.is_same_file(build)
        return same or self.engine == "imported"


def engine_strength(engine: str, reader: int = READER_VERSION) -> tuple[int, int]:
    return _ENGINE_STRENGTH.get(engine, 0), reader


@dataclass(frozen=True, slots=True)
class Failure:
    build: Build
    reason: str


@dataclass(frozen=True, slots=True)
class Selection:
    """The builds chosen from one source, over all runs."""

    source: str
    installer: Installer
    listing: Listing = "partial"
    channel: str = ""
    """The name that conda knows the channel by, where it was given by name."""
    builds: tuple[Build, ...] = ()
