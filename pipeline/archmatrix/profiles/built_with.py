"""Works out which toolkit and which cuDNN a package was built with, from what it says."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from archmatrix.common.text import printable
from archmatrix.model.distributions import Cudnn, Metadata, Need, VersionFile
from archmatrix.model.toolkits import Toolkit, toolkit_from, toolkit_in
from archmatrix.model.versions import local_part, name_in
from archmatrix.profiles.packages import profiles
from archmatrix.profiles.vendors import VENDORS, is_vendor_package, without_toolkit_suffix

_WITHIN_A_MAJOR = re.compile(  # cuda-version >=13.0,<14 or cuda-version 12.6.*
    r"\S+ (?P<from>>=)?=*(?P<lowest>(?P<major>[0-9]{1,2})(\.[0-9]{1,2})?)[0-9.*]*"
    r"(?(from), ?<(?P<below>[0-9]{1,2})\S*)"
)
_LEADING_VERSION = re.compile(r"[0-9]{1,4}(\.[0-9]{1,4})?")


def toolkit_of(
    metadata: Metadata, needs: tuple[Need, ...], measured: Toolkit | None = None
) -> Toolkit:
    """The most trusted clue that gives a minor version, or else the first that gives a major."""
    if metadata.is_labelled_cpu:
        return Toolkit()
    major_only = Toolkit()
    for clue in *_clues(metadata, needs), measured or Toolkit():
        if clue.is_exact:
            return clue
        major_only = major_only or clue
    return major_only


def _clues(metadata: Metadata, needs: tuple[Need, ...]) -> Iterator[Toolkit]:
    # Patches to an index can move a requirement's bounds, so the labels come first.
    yield toolkit_in(metadata.build_string)
    yield toolkit_in(local_part(metadata.version))
    yield _in_name(metadata.name)
    yield from _in_needs(needs)
    yield _in_version_file(metadata.version_file or VersionFile())
    yield toolkit_in(metadata.stated_toolkit)
    yield from map(_in_constraint, metadata.constrains)


def _in_constraint(line: str) -> Toolkit:
    """Only one that keeps to a major. A wider one says what the package can work with."""
    match = _WITHIN_A_MAJOR.fullmatch(line)
    if not match or int(match["below"] or 0) > int(match["major"]) + 1:
        return Toolkit()
    return toolkit_from("cuda", match["lowest"])


def toolkit_constraints(lines: Iterable[object]) -> tuple[str, ...]:
    """Those of a conda package's `constrains` that are about the toolkit."""
    texts = (printable(str(line)) for line in lines)
    return tuple(line for line in texts if is_toolkit_package(name_in(line)))


def _in_name(name: str) -> Toolkit:
    toolkit = toolkit_in(name)
    # From CUDA 11 on, one build serves a whole major, and may be named cuda120 all the same.
    if toolkit.is_cuda and toolkit.major >= 11 and toolkit.minor == 0:
        return Toolkit("cuda", toolkit.major)
    return toolkit


@cache
def _in_needs(needs: tuple[Need, ...]) -> list[Toolkit]:
    clues = []
    for name in toolkit_packages():
        for need in needs:
            version = _LEADING_VERSION.match(need.built_with)
            if version and without_toolkit_suffix(need.name) == name:
                clues.append(toolkit_from("cuda", version[0]))
    return clues + [_in_name(need.name) for need in needs if is_vendor_package(need.name)]


def _in_version_file(said: VersionFile) -> Toolkit:
    if version := _LEADING_VERSION.match(said.cuda):
        return toolkit_from("cuda", version[0])
    if version := _LEADING_VERSION.match(said.rocm or said.hip):
        return toolkit_from("rocm", version[0])
    return toolkit_in(local_part(said.version))


@cache
def toolkit_packages() -> tuple[str, ...]:
    own = (each.toolkit_package for each in profiles() if each.toolkit_package)
    return *own, *VENDORS.toolkit_packages


def is_toolkit_package(name: str) -> bool:
    return without_toolkit_suffix(name) in toolkit_packages()


def is_cudnn(name: str) -> bool:
    return without_toolkit_suffix(name) in VENDORS.cudnn_packages


def cudnn_of(metadata: Metadata, needs: tuple[Need, ...]) -> Cudnn | None:
    if built_in := re.search(r"cudnn([0-9][0-9.]*)", metadata.build_string):
        return Cudnn(built_in[1])
    return _required_cudnn(needs)


@cache
def _required_cudnn(needs: tuple[Need, ...]) -> Cudnn | None:
    bounded = [need for need in needs if is_cudnn(need.name) and need.lowest]
    need = min(bounded, key=lambda need: need.name, default=None)
    return Cudnn(need.lowest, need) if need else None
