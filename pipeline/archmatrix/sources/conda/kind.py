"""Conda's requirements, and its side of `SourceKind`. Slow imports wait until an index is read."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from archmatrix.common.errors import DamagedError, UsageError
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Metadata, Need
from archmatrix.model.installs import Install
from archmatrix.model.rows import SourceStatus
from archmatrix.model.versions import satisfies
from archmatrix.profiles.packages import profile_of, profiles
from archmatrix.sources.source import Listing, Offer, Source

if TYPE_CHECKING:
    from rattler import MatchSpec

_LOWER_BOUND = re.compile(r"""(?:^|>=|==|(?<![<!])=|["'])\s*([0-9]+(?:\.[0-9]+)*)""")
_PLAIN_RANGE = re.compile(r">=[0-9.]*[0-9](,<[0-9.]*[0-9](a0)?)?")
_UPPER_BOUND = re.compile(r"==|<|~=|^=?[0-9]")


class CondaNeed(Need, frozen=True):
    def admits(self, version: str, build_string: str = "") -> bool:
        if _PLAIN_RANGE.fullmatch(self.constraint):  # spares a question the import of rattler
            return satisfies(version, self.constraint)
        return _admits(self.constraint, version, build_string)


@cache
def read_needs(depends: tuple[str, ...]) -> tuple[Need, ...]:
    return tuple(map(read_need, depends))


@cache
def read_need(line: str) -> Need:
    name = re.split(r"[\s\[<>=!~]", line.strip(), maxsplit=1)[0]
    constraint = line.strip()[len(name) :].strip()
    lowest = match[1] if (match := _LOWER_BOUND.search(constraint)) else ""
    # conda-build turns the version that it built against into the lower bound.
    return CondaNeed(
        name.lower(), constraint, lowest, lowest, bool(_UPPER_BOUND.search(constraint))
    )


def holder_names(name: str) -> list[str]:
    """Where a split package keeps its kernels: NAME-gpu in NAME, NAME in libNAME or NAME-core.

    Not every dependency will do: an extension needs its framework's library too, but has kernels
    of its own.
    """
    plain = re.sub(r"-(gpu|cuda)$", "", name)
    stem = re.sub(r"^(python-|py-?)", "", plain)
    candidates = dict.fromkeys((plain, profile_of(plain).kernels_in, f"lib{stem}", f"{plain}-core"))
    return [holder for holder in candidates if holder not in ("", name)]


def parse_match_spec(typed: str) -> "MatchSpec":
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    try:
        return MatchSpec(typed.strip())
    except InvalidMatchSpecError as error:
        raise UsageError(f"{typed!r} is not a conda package spec ({error})") from error


@cache
def _admits(constraint: str, version: str, build_string: str) -> bool:
    from rattler import BuildString, PackageRecord
    from rattler.exceptions import InvalidVersionError

    try:
        record = PackageRecord("any", version, BuildString.new_unchecked(build_string), 0, "noarch")
        return parse_match_spec(f"any {constraint}").matches(record)
    except (UsageError, InvalidVersionError):
        return False


if TYPE_CHECKING:
    from archmatrix.measure.archives.members import Archive
    from archmatrix.sources.http.client import Client


class CondaKind:
    index_outranks_archive = True  # a channel patches dependencies after upload

    def check_spec(self, typed: str) -> None:
        parse_match_spec(typed)

    def fetch_index(
        self,
        source: Source,
        client: "Client",
        folder: Path,
        selected: Mapping[str, Build],
        allowance: int | None,
    ) -> list[str]:
        from archmatrix.sources.conda.repodata import fetch_channel

        return fetch_channel(source, client, folder)

    def list_builds(self, source: Source, folder: Path) -> Listing:
        from archmatrix.sources.conda.builds import list_channel

        return list_channel(source, folder)

    def shelf_of(self, build: Build) -> str:
        return f"{build.platform}/{build.name}"

    def listed_metadata(self, build: Build) -> Metadata:
        return build.as_metadata(build_string=build.package.rpartition("-")[2])

    def needs(self, metadata: Metadata) -> tuple[Need, ...]:
        return read_needs(metadata.requires or ())

    def holder_of(self, metadata: Metadata) -> str:
        names = holder_names(metadata.name)
        holders = (need for need in self.needs(metadata) if need.name in names)
        return next((f"{need.name} {need.constraint}".strip() for need in holders), "")

    def verify(self, archive: "Archive", offer: Offer, *, in_parts: bool) -> None:
        said = archive.metadata()
        if said.installer != "conda":
            raise DamagedError("the archive is not in the format that its name says")
        is_unnamed = not said.name and not in_parts  # very old packages may not say
        identity = said.name, said.version, said.build_string
        if not is_unnamed and "-".join(identity) != offer.build.package:
            claim = " ".join(identity).strip() or "nothing"
            raise DamagedError(f"the archive is another build: it says it is {claim}")

    def install_words(self, install: Install) -> list[str]:
        # conda refuses a CUDA build where it finds no driver, as on a login node.
        is_told = install.driver_cuda and not install.build.platform.startswith("win")
        override = [f"CONDA_OVERRIDE_CUDA={install.driver_cuda}"] if is_told else []
        options = [word for channel in channels_of(install.source) for word in ("-c", channel)]
        packages = (name for build in install.builds for name in (build.package, build.code_in))
        pins = map(_exact_spec, filter(None, packages))
        return [*override, "conda", "install", *options, *pins, *install.bounds]


def channels_of(source: SourceStatus) -> list[str]:
    """Its own, and any that holds the dependencies of its packages."""
    extra = (each.extra_channels.get(source.home) for each in profiles())
    return [source.home or f"<URL of {source.name}>", *filter(None, extra)]


def _exact_spec(package: str) -> str:
    return "=".join(package.rsplit("-", 2))
