"""The side of `SourceKind` for conda. Reading an index needs slow imports, which wait for it."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from archmatrix.common.errors import DamagedError
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Metadata
from archmatrix.model.needs import parse_match_spec
from archmatrix.model.remedies import Install
from archmatrix.model.rows import SourceStatus
from archmatrix.profiles.packages import profiles
from archmatrix.sources.source import Listing, Offer, Source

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

    def list_builds(self, source: Source, folder: Path, scanned: Collection[Build]) -> Listing:
        from archmatrix.sources.conda.builds import list_channel

        return list_channel(source, folder, scanned)

    def section_of(self, build: Build) -> str:
        return f"{build.platform}/{build.name}"

    def listed_metadata(self, build: Build) -> Metadata:
        return build.as_metadata(build_string=build.package.rpartition("-")[2])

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
        packages = (name for build in install.builds for name in (build.package, *build.holders))
        pins = map(_exact_spec, packages)
        return [*override, "conda", "install", *options, *pins, *install.bounds]


def channels_of(source: SourceStatus) -> list[str]:
    """Its own, and any that holds the dependencies of its packages."""
    extra = (each.extra_channels.get(source.home) for each in profiles())
    return [source.home or f"<URL of {source.name}>", *filter(None, extra)]


def _exact_spec(package: str) -> str:
    return "=".join(package.rsplit("-", 2))
