"""The one interface behind which conda channels and wheel indexes differ."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from archmatrix.model.builds import Build
from archmatrix.model.distributions import Installer, Metadata
from archmatrix.model.remedies import Install
from archmatrix.sources.conda.kind import CondaKind
from archmatrix.sources.source import Listing, Offer, Source
from archmatrix.sources.wheels.kind import WheelKind

if TYPE_CHECKING:
    from archmatrix.measure.archives.members import Archive
    from archmatrix.sources.http.client import Client


class SourceKind(Protocol):
    # List

    def check_spec(self, typed: str) -> None:
        """Raise UsageError if its installer would not understand this package spec."""

    def fetch_index(
        self,
        source: Source,
        client: "Client",
        folder: Path,
        selected: Mapping[str, Build],
        allowance: int | None,
    ) -> list[str]:
        """Fetch the index. Returns the faults of single pages, and raises if none answers.

        `allowance` is the most files whose metadata it may ask for one by one.
        """

    def list_builds(self, source: Source, folder: Path, scanned: Collection[Build]) -> Listing:
        """List the builds in what `fetch_index` left in the folder.

        The `scanned` ones are listed even if they are no longer among the `latest`, so that a
        change to one is noticed.
        """

    def section_of(self, build: Build) -> str:
        """The part of an index that lists this build, and which can be out on its own."""

    # Describe

    index_outranks_archive: bool
    """Whether the index may correct the requirements that are in a file."""

    def listed_metadata(self, build: Build) -> Metadata: ...

    # Verify

    def verify(self, archive: "Archive", offer: Offer, *, in_parts: bool) -> None:
        """Raise DamagedError if the archive is not the build that the index lists."""

    # Install

    def install_words(self, install: Install) -> list[str]:
        """The command that installs exactly these builds. The bounds come last."""


_KINDS: dict[Installer, SourceKind] = {"conda": CondaKind(), "pip": WheelKind()}


def kind_of(installer: Installer) -> SourceKind:
    return _KINDS[installer]


def metadata_of(build: Build, inside: Metadata | None = None) -> Metadata:
    """What the index says of a build, joined with what its archive says, if that was read."""
    kind = kind_of(build.installer)
    listed = kind.listed_metadata(build)
    if inside is None:
        return listed
    listed = replace(
        listed,
        requires_python=listed.requires_python or inside.requires_python,
        version_file=inside.version_file,
        python_classifiers=inside.python_classifiers,
        constrains=listed.constrains or inside.constrains,
    )
    was_kept_whole = bool(inside.name)  # not so in format 1
    if was_kept_whole and not kind.index_outranks_archive:
        return replace(listed, requires=inside.requires, stated_toolkit="")
    return replace(
        listed,
        requires=inside.requires if listed.requires is None else listed.requires,
        stated_toolkit=listed.stated_toolkit or inside.stated_toolkit,
    )
