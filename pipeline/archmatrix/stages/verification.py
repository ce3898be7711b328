"""Holds an archive against its index entry, where no hash of the whole file has vouched for it."""

from packaging.tags import parse_tag
from packaging.utils import parse_wheel_filename

from archmatrix.archives.members import Archive, Description
from archmatrix.archives.wheel import WheelArchive
from archmatrix.model.builds import Build
from archmatrix.model.errors import DamagedError
from archmatrix.model.platforms import platform_of
from archmatrix.model.versions import canonical_name, version_order
from archmatrix.sources.source import Offer


def needs_checks(build: Build, *, in_parts: bool) -> bool:
    return in_parts or not build.hashes


def check_identity(archive: Archive, offer: Offer, *, in_parts: bool) -> None:
    build, said = offer.build, archive.describe()
    if isinstance(archive, WheelArchive) != (build.installer == "pip"):
        raise DamagedError("the archive is not in the format that its name says")
    if isinstance(archive, WheelArchive):
        same = canonical_name(said.name) == build.name and _same_wheel(said, build)
        if same and offer.metadata_sha256 not in ("", said.metadata_sha256):
            raise DamagedError("the wheel's METADATA is not the one in the index")
        if same and not archive.record_covers_libraries():
            raise DamagedError("the wheel's RECORD does not match the libraries in it")
    else:
        unnamed = not said.name and not in_parts  # very old packages may not say
        same = unnamed or f"{said.name}-{said.version}-{said.build}" == build.package
    if not same:
        claim = f"{said.name} {said.version} {said.build or ' '.join(said.tags)}".strip()
        raise DamagedError(f"the archive is another build: it says it is {claim or 'nothing'}")


def _same_wheel(said: Description, build: Build) -> bool:
    _, version, _, tags = parse_wheel_filename(build.filename)
    try:
        inside = {tag for line in said.tags for tag in parse_tag(line)}
    except ValueError:
        return False
    # Wheels are renamed from linux to manylinux after they are built, so platforms match loosely.
    named, found = (
        {(t.interpreter, t.abi, platform_of(t.platform)) for t in s} for s in (tags, inside)
    )
    return version_order(said.version) == version and bool(named & found)
