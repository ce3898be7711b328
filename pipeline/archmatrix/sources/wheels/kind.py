"""The side of `SourceKind` for wheels. Reading an index needs slow imports, which wait for it."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from archmatrix.common.errors import DamagedError
from archmatrix.common.files import read_cached, write_cached
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Metadata
from archmatrix.model.remedies import Install, index_options, is_page_of_links
from archmatrix.model.rows import SourceStatus
from archmatrix.model.versions import local_part, parse_spec
from archmatrix.profiles.packages import has_labelled_builds
from archmatrix.sources.source import PYPI, Listing, Offer, Source
from archmatrix.sources.wheels.builds import WheelFile, list_index, listed_metadata

if TYPE_CHECKING:
    from archmatrix.measure.archives.members import Archive
    from archmatrix.sources.http.client import Client

_FILES = "files.json"


def index_url(build: Build, source: SourceStatus) -> str:
    """Return the index to name in a command: "" for PyPI, or a placeholder if it is private."""
    if source.home.lower() == PYPI:
        return ""
    if not source.home:
        return f"<URL of {source.name}>"
    is_whole = source.home.endswith(f"/{build.variant}") or is_page_of_links(source.home)
    return f"{source.home}/{build.variant}" if build.variant and not is_whole else source.home


def pin(name: str, build: Build) -> str:
    """Pin a wheel. To pip, an installed 2.8.0+cpu satisfies ==2.8.0, but not ===2.8.0."""
    is_ambiguous = has_labelled_builds(build.name) and not local_part(build.version)
    return f"{name}{'===' if is_ambiguous else '=='}{build.version}"


class WheelKind:
    index_outranks_archive = False

    def check_spec(self, typed: str) -> None:
        parse_spec(typed)

    def fetch_index(
        self,
        source: Source,
        client: "Client",
        folder: Path,
        selected: Mapping[str, Build],
        allowance: int | None,
    ) -> list[str]:
        from archmatrix.sources.wheels.metadata import lacking_requirements, with_requirements
        from archmatrix.sources.wheels.walk import IndexWalk

        walk = IndexWalk(source, client, folder)
        specs = *source.named, *(spec for _, spec in source.pinned)
        names = [
            *(parse_spec(each).name for each in specs),
            *(walk.projects() if source.is_census else ()),
        ]
        files = walk.wheels(list(dict.fromkeys(names)))
        wanted = lacking_requirements(source, files, selected)
        if not source.location.is_local:
            wanted = wanted[:allowance]
        write_cached(folder / _FILES, with_requirements(client, files, wanted, folder))
        return walk.faults

    def list_builds(self, source: Source, folder: Path, scanned: Collection[Build]) -> Listing:
        files = read_cached(list[WheelFile], folder / _FILES)
        if files is None:
            raise DamagedError("its index is not in the cache; run `archmatrix fetch`")
        return list_index(source, files, scanned)

    def section_of(self, build: Build) -> str:
        return f"{build.variant}/{build.name}"

    def listed_metadata(self, build: Build) -> Metadata:
        return listed_metadata(build)

    def verify(self, archive: "Archive", offer: Offer, *, in_parts: bool) -> None:
        from archmatrix.sources.wheels.verification import verify_wheel

        verify_wheel(archive, offer.build)

    def install_words(self, install: Install) -> list[str]:
        url = index_url(install.build, install.source)
        options = index_options(url, beside_pypi=install.needs_default_index)
        pins = (pin(install.name_of(build), build) for build in install.builds)
        return ["pip", "install", *pins, *options, *install.bounds]
