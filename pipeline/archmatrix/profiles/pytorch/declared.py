"""PyTorch's own index, and the lists that it declares for builds that have not been scanned."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct

from archmatrix.common.files import read_facts
from archmatrix.model.builds import Build, unlisted_wheel
from archmatrix.model.code import Code
from archmatrix.model.versions import local_part, numbers
from archmatrix.profiles.packages import has_labelled_builds

INDEX = "https://download.pytorch.org/whl"
SOURCE = "pytorch-wheels"
"""Its name in sources.toml."""


BACKEND_VARIABLE, BACKEND_KEY = "UV_TORCH_BACKEND", "torch-backend"
"""How uv is told which of these indexes to use."""


def index_for_label(name: str, version: str) -> str:
    """Return PyTorch's own index for a version that only it has, and else ""."""
    label = local_part(version)
    is_its_own = has_labelled_builds(name) and label.startswith(("cu", "rocm", "cpu", "xpu"))
    return f"{INDEX}/{label}" if is_its_own else ""


_NAME = "torch"
DECLARER = "PyTorch"


class _DeclaredRelease(Struct, frozen=True, forbid_unknown_fields=True):
    torch: str
    companions: dict[str, str]
    folders: dict[str, dict[str, str]]
    """By platform and then folder, the name of a list."""
    unlabelled_on: str = ""
    """The platform on which its companions have no local version."""


class _Facts(Struct, frozen=True):
    source: str
    lists: dict[str, str]
    not_in: dict[str, tuple[str, ...]]
    release: tuple[_DeclaredRelease, ...]


class Claim(Struct, frozen=True):
    build: Build
    code: Code
    companions: tuple[Build, ...]


def series_of(build: Build) -> tuple[object, ...]:
    """Return the key of a build's claim, which holds for every patch release of its folder."""
    return build.source, build.platform, build.variant, build.name, numbers(build.release)[:2]


@cache
def claims() -> dict[tuple[object, ...], Claim]:
    """Return the declared lists, by `series_of`."""
    facts = read_facts(_Facts, Path(__file__).with_name("declared.toml"))
    every = (claim for release in facts.release for claim in _claims_of(release, facts))
    return {series_of(claim.build): claim for claim in every}


def _claims_of(release: _DeclaredRelease, facts: _Facts) -> Iterator[Claim]:
    for platform, folders in release.folders.items():
        for folder, list_name in folders.items():
            place = facts.source, platform, folder
            label = "" if platform == release.unlabelled_on else f"+{folder}"
            companions = tuple(
                unlisted_wheel(*place, name, version + label)
                for name, version in release.companions.items()
                if folder not in facts.not_in.get(name, ())
            )
            targets = tuple(facts.lists[list_name].split())
            build = unlisted_wheel(*place, _NAME, f"{release.torch}+{folder}")
            yield Claim(build, Code(targets, targets), companions)
