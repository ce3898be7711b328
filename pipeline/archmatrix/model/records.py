"""What scanning a build leaves: its record, or why there is none."""

from msgspec import Struct

from archmatrix.model.builds import Build
from archmatrix.model.distributions import Metadata
from archmatrix.model.libraries import Library

READER_VERSION = 3
"""Raise this when the reader learns to see more: older records are then rescanned."""
_ENGINE_STRENGTH = {"imported": 0, "cuobjdump": 1, "native": 2}


class Contents(Struct, frozen=True):
    """What an archive says about itself, and what it holds."""

    metadata: Metadata
    manifest_sha256: str = ""
    """Of a wheel's RECORD or a .conda's paths.json: it shows a change where there is no hash."""
    libraries: tuple[Library, ...] = ()
    size: int | None = None
    """Of the archive itself. Not every index gives it."""


class Record(Struct, frozen=True, omit_defaults=True):
    build: Build
    engine: str
    reader: int
    contents: Contents
    imported_architectures: tuple[str, ...] = ()
    validators: dict[str, str] | None = None
    """The server's ETag and date, for a file that has no hash in the index."""

    @property
    def strength(self) -> tuple[int, int]:
        return engine_strength(self.engine, self.reader)

    @property
    def is_imported(self) -> bool:
        return self.engine == "imported"

    @property
    def arch_flags(self) -> tuple[str, ...]:
        """Return the list of architectures that the build states of itself, if it has one."""
        return max((each.arch_flags for each in self.contents.libraries), key=len, default=())

    def describes(self, build: Build) -> bool:
        """Tell whether it is of this build's file, and not of an earlier one of that name."""
        same_manifest = build.manifest_sha256 in ("", self.contents.manifest_sha256)
        # Hashes of two kinds cannot be compared, so they could be those of two files.
        mine, theirs = self.build.hashes, build.hashes
        hashes_agree = not mine or not theirs or bool(mine & theirs)
        same = same_manifest and hashes_agree and self.build.is_same_file(build)
        return same or self.is_imported

    def is_vouched_for(self, build: Build) -> bool:
        """Tell whether the index's hash shows that the file is still the one that was scanned."""
        return bool(self.build.hashes & build.hashes)


def engine_strength(engine: str, reader: int = READER_VERSION) -> tuple[int, int]:
    return _ENGINE_STRENGTH.get(engine, 0), reader


class ScanFailure(Struct, frozen=True, omit_defaults=True):
    build: Build
    reason: str
    since: str = ""
    """The day of the first of its failures in a row."""
    unanswered: bool = False
    """The file never came, so nothing is known to be wrong with it."""
    retry_on: str = ""
    """Until that day it is not downloaded again."""
