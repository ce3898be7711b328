"""Which release an installer takes for one requirement, from what its indexes list."""

import re
from collections.abc import Sequence

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from archmatrix.inventory.projects.wheels import pick_wheels
from archmatrix.model.projects import InstallTarget, Pin
from archmatrix.model.versions import version_order

NOT_LISTED = "no index lists it"


def as_pip_would(pin: Pin, listings: Sequence[list[Pin]], target: InstallTarget) -> Pin:
    """The best of all indexes. `listings` have the pin once for each file that they list."""
    return _newest_that_fits(pin, [file for files in listings for file in files], target)


def as_uv_would(pin: Pin, listings: Sequence[list[Pin]], target: InstallTarget) -> Pin:
    """The best of the first index that has the name."""
    return _newest_that_fits(pin, next(filter(None, listings), []), target)


def _newest_that_fits(pin: Pin, files: list[Pin], target: InstallTarget) -> Pin:
    files = [replace(file, version=_version_in(file.filename)) for file in files]
    versions = {version_order(file.version) for file in files}
    admitted = sorted(SpecifierSet(pin.specifier).filter(versions), reverse=True)
    picks = []
    for version in admitted:
        of_version = [file for file in files if version_order(file.version) == version]
        allowed = [f for f in of_version if not pin.hashes or f.sha256 in ("", *pin.hashes)]
        release = replace(pin, version=of_version[0].version)
        picks.append(pick_wheels(release, allowed, target)[-1])
        if picks[-1].filename:
            return picks[-1]
        if pick_wheels(release, of_version, target)[-1].filename:
            obstacle = "the sha256 of its wheel is none of those that the file lists"
            picks[-1] = replace(release, obstacle=obstacle, is_suspect=True)
    return next(iter(picks), replace(pin, obstacle=NOT_LISTED))


def _version_in(filename: str) -> str:
    if filename.endswith(".whl"):
        return filename.split("-")[1]
    return re.sub(r"\.(tar\.\w+|zip)$", "", filename).rpartition("-")[2]
