"""Holds a wheel against its index entry, where no hash of the whole file has vouched for it."""

from archmatrix.common.errors import DamagedError
from archmatrix.measure.archives.members import Archive
from archmatrix.measure.archives.wheel import WheelArchive
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Metadata
from archmatrix.model.platforms import platform_of
from archmatrix.model.pythons import expand_tags
from archmatrix.model.versions import canonical_name, version_order
from archmatrix.sources.wheels.builds import listed_metadata


def verify_wheel(archive: Archive, build: Build) -> None:
    if not isinstance(archive, WheelArchive):
        raise DamagedError("the archive is not in the format that its name says")
    said = archive.metadata()
    if not _is_same_wheel(said, listed_metadata(build)):
        claim = " ".join([said.name, said.version, *said.tags]).strip() or "nothing"
        raise DamagedError(f"the archive is another build: it says it is {claim}")
    if build.metadata_sha256 not in ("", archive.metadata_sha256()):
        raise DamagedError("the wheel's METADATA is not the one in the index")
    if not archive.record_covers_libraries():
        raise DamagedError("the wheel's RECORD does not match the libraries in it")


def _loose_tags(metadata: Metadata) -> set[tuple[str, str, str]]:
    """Return tags without manylinux or musllinux, to which wheels are renamed once built."""
    return {
        (tag.interpreter, tag.abi, platform_of(tag.platform.replace("musl", "")))
        for tag in expand_tags(metadata.tags)
    }


def _is_same_wheel(said: Metadata, listed: Metadata) -> bool:
    return (
        canonical_name(said.name) == listed.name
        and version_order(said.version) == version_order(listed.version)
        and not _loose_tags(said).isdisjoint(_loose_tags(listed))
    )
