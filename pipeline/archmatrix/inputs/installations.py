"""Finds the installations in a software tree, as EasyBuild, Spack and people lay them out."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from archmatrix.common.errors import UsageError
from archmatrix.inputs.images.recognising import folder_image_kind, image_input
from archmatrix.inputs.projects.reading import ARCHIVE_ENDINGS
from archmatrix.measure.archives.members import is_always_read

InstallationKind = Literal["environment", "image", "archive", "prefix", "unreadable"]
_MARKS_OF_A_PREFIX = {".spack", "easybuild"}
_FOLDERS_OF_A_PREFIX = {"bin", "lib", "lib64", "libexec"}
_PARTS = {*_FOLDERS_OF_A_PREFIX, "etc", "include", "sbin", "share"}
_IMAGE_ENDINGS = (".sif", ".simg", ".tar", ".tar.gz", ".tgz", ".tar.zst")
_VERSION = re.compile(
    r"(.+[-_])?v?[0-9]+\.[0-9]|[0-9]{4}[a-z]?(-|$)"
)  # 12.1, gromacs-2024.1, 2023a
_LEFT_OUT = {".git", ".cache", ".snapshot", ".spack", ".spack-db", "__pycache__", "node_modules"}


class Found(NamedTuple):
    kind: InstallationKind
    path: Path
    files: tuple[Path, ...] = ()
    """Those of a prefix, apart from the installations inside it."""
    is_certain: bool = True
    """False for a prefix that could also be a part of one package."""
    error: str = ""


def installations_in(top: Path) -> list[Found]:
    """Return the installations below a folder, or nothing if the folder is one package."""
    walk = _Walk(top)
    found = sorted(walk.below(top, None), key=lambda each: each.path)
    below = [each for each in found if each.path != top and each.kind != "archive"]
    is_a_tree = any(each.is_certain for each in below) or len(below) > 1
    is_a_module = any(each.path == top and each.is_certain for each in found)
    return found if is_a_tree or is_a_module else []


class _Walk:
    def __init__(self, top: Path) -> None:
        self._top, self._real_top = top, top.resolve()
        self._followed: set[Path] = set()

    def below(
        self, folder: Path, owner: list[Path] | None, *, is_settled: bool = False
    ) -> Iterator[Found]:
        """Walk a folder. `owner` collects the files of the prefix that it is in.

        `is_settled` says that the folder is a part of that prefix, whatever it looks like.
        """
        try:
            with os.scandir(folder) as listing:
                entries = {each.name: each for each in listing if self._is_to_be_read(each)}
                folders = {name for name, each in entries.items() if each.is_dir()}
        except OSError as error:
            yield Found("unreadable", folder, error=error.strerror or "it cannot be read")
            return
        if "pyvenv.cfg" in entries or "conda-meta" in entries:
            yield Found("environment", folder)
            if "envs" in folders:  # those of a conda installation
                yield from self.below(folder / "envs", None)
            return
        if entries.keys() & {"etc", "usr", "oci-layout", ".singularity.d"} and folder_image_kind(
            folder
        ):
            yield Found("image", folder)
            return
        is_marked = bool(folders & _MARKS_OF_A_PREFIX) and _is_marked(folder)
        has_packages = any(name.endswith(".dist-info") for name in folders)
        is_a_package = has_packages or "__init__.py" in entries
        is_by_version = folder != self._top and bool(_VERSION.match(folder.name))
        looks_like_one = is_by_version or has_packages or bool(_FOLDERS_OF_A_PREFIX & folders)
        has_binaries = any(is_always_read(name) for name in entries.keys() - folders)
        begins = not is_settled and (
            is_marked or looks_like_one or (owner is None and has_binaries)
        )
        files = [] if begins or owner is None else owner
        for name in entries.keys() - folders:
            if name.lower().endswith(ARCHIVE_ENDINGS) and not is_settled:
                yield Found("archive", folder / name)
            elif name.lower().endswith(_IMAGE_ENDINGS) and _is_an_image(folder / name):
                yield Found("image", folder / name)
            else:
                files.append(folder / name)
        for name in folders - _LEFT_OUT:
            if name == "pkgs" and any((folder / name).glob("urls*")):  # conda's cache
                continue
            is_a_part = is_settled or is_marked or is_a_package or (begins and name in _PARTS)
            inner = files if begins or owner is not None else None
            yield from self.below(folder / name, inner, is_settled=is_a_part)
        if begins and files:
            is_certain = is_marked or (folder != self._top and is_by_version and not is_a_package)
            yield Found("prefix", folder, tuple(sorted(files)), is_certain or _has_python(folder))

    def _is_to_be_read(self, entry: os.DirEntry[str]) -> bool:
        """Leave out a link to a folder that is read under its own name, such as `default`."""
        if not (entry.is_symlink() and entry.is_dir()):
            return True
        real = Path(entry.path).resolve()
        seen = self._real_top, *self._followed
        if any(real.is_relative_to(each) or each.is_relative_to(real) for each in seen):
            return False
        self._followed.add(real)
        return True


def _is_marked(folder: Path) -> bool:
    """Tell whether Spack or EasyBuild has left its notes on an installation here."""
    notes = chain(
        folder.glob(".spack/spec.*"), folder.glob("easybuild/*.eb"), folder.glob("easybuild/*.log*")
    )
    return any(notes)


def _has_python(prefix: Path) -> bool:
    return any(prefix.glob("lib*/python*/*-packages"))


def _is_an_image(path: Path) -> bool:
    """Tell an image from a source archive. A SIF file counts even if it is damaged."""
    with suppress(UsageError):
        return path.suffix.lower() in (".sif", ".simg") or image_input(str(path)) is not None
    return False
