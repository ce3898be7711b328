"""A file that a source publishes, and the builds that have been chosen from a source."""

import re
from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from archmatrix.model.distributions import Installer, Metadata
from archmatrix.model.platforms import NOARCH
from archmatrix.model.versions import release_of

_EXTENSIONS = (".whl", ".conda", ".tar.bz2")


def strip_extension(filename: str) -> str:
    for extension in _EXTENSIONS:
        if filename.endswith(extension):
            return filename.removesuffix(extension)
    return filename


def split_wheel_label(stem: str) -> tuple[str, str]:
    """A wheel's name without the label that PEP 825 may put last, and that label."""
    parts = stem.split("-")
    has_label = len(parts) == 7 or (len(parts) == 6 and not parts[2][:1].isdigit())
    if has_label and re.fullmatch(r"[0-9a-z_.]+", parts[-1]):
        return "-".join(parts[:-1]), parts[-1]
    return stem, ""


class Build(Struct, frozen=True, omit_defaults=True):
    """One file of one source, as its index describes it."""

    source: str
    platform: str
    filename: str
    name: str
    version: str
    variant: str = ""
    python: str = ""
    size: int | None = None
    sha256: str = ""
    md5: str = ""
    manifest_sha256: str = ""
    """Set when a file that has no hash in the index was found to have been replaced."""
    metadata_sha256: str = ""
    """Of the metadata file that the index serves beside it."""
    published: str = ""
    withdrawn: str = ""
    requires: tuple[str, ...] | None = None
    requires_python: str = ""
    stated_toolkit: str = ""
    cpu_only: bool = False
    """The index shows that it has no GPU code. It is kept for pairing, and never downloaded."""
    code_in: str = ""
    """The package names of the dependencies that hold its kernels, parted by spaces."""
    code_missing: str = ""
    """Why that dependency could not be told."""
    constrains: tuple[str, ...] = ()
    """Only the lines about the toolkit."""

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
    def holders(self) -> list[str]:
        return self.code_in.split()

    @property
    def installer(self) -> Installer:
        return "pip" if self.filename.endswith(".whl") else "conda"

    @property
    def label(self) -> str:
        """Return the label of a variant wheel, which tells builds apart and means nothing else."""
        return split_wheel_label(self.package)[1] if self.installer == "pip" else ""

    @property
    def release(self) -> str:
        return release_of(self.version)

    @property
    def hashes(self) -> set[str]:
        return {self.sha256, self.md5} - {""}

    @property
    def build_tag(self) -> tuple[()] | tuple[int, str]:
        """Return a wheel's build tag. Of wheels that differ only in it, pip takes the highest."""
        match = re.fullmatch(r"[^-]+-[^-]+-([0-9]+)([^-]*)-.+\.whl", self.filename)
        return (int(match[1]), match[2]) if match else ()

    @property
    def bare(self) -> "Build":
        """Return it without its requirements, for a file that keeps them in another place."""
        return replace(self, requires=None)

    def is_same_file(self, other: "Build") -> bool:
        """Tell whether the two may be one file: nothing that the index claims of them differs."""
        for mine, theirs in (self.sha256, other.sha256), (self.md5, other.md5):
            if mine and theirs:
                return mine == theirs
        return self.size is None or other.size is None or self.size == other.size

    def has_same_metadata(self, other: "Build") -> bool:
        """Tell whether the hash of its metadata is unchanged, where the file itself has none."""
        if self.hashes & other.hashes:
            return self.is_same_file(other)
        return self.is_same_file(other) and other.metadata_sha256 in ("", self.metadata_sha256)

    def as_metadata(self, *, build_string: str = "", tags: tuple[str, ...] = ()) -> Metadata:
        """Return what the index says of it. Its kind of source reads the tags in the file name."""
        return Metadata(
            self.installer,
            self.name,
            self.version,
            build_string,
            tags=tags,
            platform="" if self.platform == NOARCH else self.platform,
            python=self.python,
            requires=self.requires,
            requires_python=self.requires_python,
            stated_toolkit=self.stated_toolkit,
            constrains=self.constrains,
        )


def unlisted_wheel(
    source: str, platform: str, variant: str, name: str, version: str, python: str = ""
) -> Build:
    """One that is known to exist, though no index has shown its file."""
    filename = f"{name.replace('-', '_')}-{version}.whl"
    return Build(source, platform, filename, name, version=version, variant=variant, python=python)


def with_holders(build: Build, builds: Mapping[str, Build]) -> list[Build]:
    """Return a build, those that hold its kernels, and so on, as far as they are listed."""
    found, waiting = {build.key: build}, [build]
    while waiting:
        for key in map(build.key_of, waiting.pop(0).holders):
            if key in builds and key not in found:
                found[key] = builds[key]
                waiting.append(builds[key])
    return list(found.values())


class Scope(Struct, frozen=True, order=True, omit_defaults=True):
    """A package that an index has been searched for, on one platform."""

    spec: str
    platform: str
    is_whole: bool = False
    """False through a mirror, or if some of the index's pages failed."""
    was_configured: bool = False
    """By sources.toml, and not just for one run. Only then can it be seen to have left."""


class Outage(Struct, frozen=True):
    """What has been wrong with a source at every run from a certain day on."""

    since: str
    reason: str


class Selection(Struct, frozen=True, omit_defaults=True):
    """The builds chosen from one source, over all runs."""

    source: str
    installer: Installer
    channel: str = ""
    """The name that conda knows the channel by, where it was given by name."""
    searched: tuple[Scope, ...] = ()
    builds: tuple[Build, ...] = ()
    outage: Outage | None = field(default=None, name="trouble")

    @property
    def was_configured(self) -> bool:
        return any(scope.was_configured for scope in self.searched)
