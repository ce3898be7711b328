"""Finds the installations in a software tree, as EasyBuild, Spack and people lay them out."""

import errno
import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from archmatrix.common.errors import UsageError
from archmatrix.inputs.images.recognising import folder_image_kind, image_input
from archmatrix.inputs.projects.reading import ARCHIVE_ENDINGS
from archmatrix.measure.archives.members import is_always_read, is_other_binary
from archmatrix.measure.binaries.headers import ELF_MAGIC
from archmatrix.model.environments import SIGNS_OF_AN_ENVIRONMENT

InstallationKind = Literal["environment", "image", "archive", "prefix", "unreadable"]
_MARKS_OF_A_PREFIX = {".spack", "easybuild"}
_FOLDERS_OF_A_PREFIX = {"bin", "lib", "lib64", "libexec"}
_PARTS = {*_FOLDERS_OF_A_PREFIX, "conda-meta", "etc", "include", "sbin", "share", "Lib", "Library"}
_SIGNS_OF_A_BUILD_FOLDER = {"CMakeCache.txt", "build.ninja", "config.status"}
_SETUPTOOLS_BUILD = re.compile(r"(lib|temp)\.(linux|win)")
_IMAGE_ENDINGS = (".sif", ".simg", ".sqsh", ".squashfs")
_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.zst")
# 12.1, gromacs-2024.1 or 2023a
_VERSION = re.compile(r"(.+[-_])?v?[0-9]+\.[0-9]|[0-9]{4}[a-z]?(-|$)")
_LEFT_OUT = {
    *(".git", ".snapshot", ".spack-db"),
    *("CMakeFiles", "__pycache__", "node_modules"),
}


class Found(NamedTuple):
    kind: InstallationKind
    path: Path
    files: tuple[Path, ...] = ()
    """The files of a prefix, leaving out the installations inside it."""
    is_certain: bool = True
    """False for a prefix that could also be a part of one package."""
    error: str = ""


def installations_in(top: Path) -> list[Found]:
    """Return the installations below a folder, or nothing if the folder is one package or venv."""
    found = sorted(_Walk(top).below(top, None), key=lambda each: each.path)
    below = [each for each in found if each.path != top and each.kind != "archive"]
    is_a_tree = any(each.is_certain for each in below) or sum(bool(e.files) for e in below) > 1
    is_a_module = any(each.path == top and each.files and each.is_certain for each in found)
    return found if is_a_tree or is_a_module else []


def is_spack(folder: Path) -> bool:
    """Tell whether a folder is Spack's own, which is a tree though it has a pyproject.toml."""
    return (folder / "opt" / "spack").is_dir()


class _Walk:
    def __init__(self, top: Path) -> None:
        self._top, self._real_top = top, top.resolve()
        self._followed: set[Path] = set()
        self._errors: dict[Path, str] = {}
        """The parts of prefixes that could not be listed, and why."""

    def below(
        self, folder: Path, owner: list[Path] | None, *, is_settled: bool = False
    ) -> Iterator[Found]:
        """Walk a folder. `owner` collects the files of the prefix that it is in.

        `is_settled` says that the folder is a part of that prefix, whatever it looks like.
        """
        try:
            folders, files = self._listing(folder)
        except OSError as error:
            cause = error.strerror or "it cannot be read"
            if owner is not None and is_settled:
                self._errors[folder] = f"{folder.name}: {cause}"
                owner.append(folder)
            else:
                yield Found("unreadable", folder, error=cause)
            return
        names = folders | files
        if names & SIGNS_OF_AN_ENVIRONMENT:
            yield Found("environment", folder)
            for name in folders - _PARTS:  # such as the `envs` of a conda installation
                yield from self._environments_below(folder / name)
            return
        if names & {"etc", "usr", "oci-layout", ".singularity.d"} and folder_image_kind(folder):
            yield Found("image", folder)
            return

        is_marked = bool(names & _MARKS_OF_A_PREFIX) and _is_marked(folder)
        is_a_package = _is_one_package(names)
        is_by_version = folder != self._top and bool(_VERSION.match(folder.name))
        begins = not is_settled and (
            is_marked
            or is_by_version
            or bool(_FOLDERS_OF_A_PREFIX & folders)
            or (is_a_package and (owner is None or "__init__.py" not in files))
            or (owner is None and any(_is_binary(folder / name) for name in files))
        )
        own = [] if begins else owner
        for path in (folder / name for name in files):
            if packed := _packed(path, is_in_a_prefix=is_settled):
                yield packed
            elif own is not None:
                own.append(path)
            elif not path.exists():  # a link, perhaps to a share that is not mounted
                yield Found("unreadable", path, is_certain=False, error="its link leads nowhere")
        for name in folders:
            if name == ".cache":  # Poetry keeps its venvs there
                yield from self._environments_below(folder / name)
            else:
                is_a_part = is_settled or is_marked or is_a_package or (begins and name in _PARTS)
                yield from self.below(folder / name, own, is_settled=is_a_part)
        if begins and own:
            is_certain = is_marked or (is_by_version and not is_a_package) or _has_python(folder)
            cause = next((self._errors[path] for path in own if path in self._errors), "")
            kind: InstallationKind = "unreadable" if cause else "prefix"
            yield Found(kind, folder, tuple(sorted(own)), is_certain, cause)

    def _environments_below(self, folder: Path) -> Iterator[Found]:
        for found in self.below(folder, None):
            is_closed = found.kind == "unreadable" and found.is_certain and not found.files
            if found.kind == "environment" or is_closed:
                yield found

    def _listing(self, folder: Path) -> tuple[set[str], set[str]]:
        """Return the names of the folders to go into, and those of everything else."""
        with os.scandir(folder) as listing:
            entries = [each for each in listing if self._is_to_be_read(each)]
        if not os.access(folder, os.X_OK):  # it can be listed, but nothing in it can be opened
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        folders = {each.name for each in entries if each.is_dir()}
        files = {each.name for each in entries} - folders
        is_condas_cache = "pkgs" in folders and any((folder / "pkgs").glob("urls*"))
        left_out = _LEFT_OUT | {"pkgs"} if is_condas_cache else _LEFT_OUT
        return folders - left_out, files

    def _is_to_be_read(self, entry: os.DirEntry[str]) -> bool:
        """Leave out a link to a folder that is read under its own name, such as `default`."""
        if not (entry.is_symlink() and entry.is_dir()):
            return True
        real = Path(entry.path).resolve()
        seen = self._real_top, *self._followed
        if self._real_top.is_relative_to(real) or any(map(real.is_relative_to, seen)):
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


def _is_one_package(names: set[str]) -> bool:
    """Tell whether all below a folder with these entries is one package, or one build of it."""
    is_built_here = names & _SIGNS_OF_A_BUILD_FOLDER or any(map(_SETUPTOOLS_BUILD.match, names))
    has_metadata = any(name.endswith(".dist-info") for name in names)
    return bool(is_built_here) or has_metadata or "__init__.py" in names


def _is_binary(path: Path) -> bool:
    return is_always_read(path.name) or is_a_program(path)


def is_a_program(path: Path) -> bool:
    """Tell a program by its content, as its name may be pw.x or pmemd.cuda."""
    may_be_one = is_other_binary(path.name) or os.access(path, os.X_OK)
    with suppress(OSError):
        if may_be_one and path.is_file():
            with path.open("rb") as file:
                return file.read(len(ELF_MAGIC)) == ELF_MAGIC
    return False


def _packed(path: Path, *, is_in_a_prefix: bool) -> Found | None:
    """Return a file as an installation, if it is an image, a package or a packed environment."""
    name = path.name.lower()
    if name.endswith(_IMAGE_ENDINGS):  # even if it is damaged
        return Found("image", path)
    may_be_an_image = name.endswith((*_TAR_ENDINGS, ".img")) or not (is_in_a_prefix or path.suffix)
    with suppress(UsageError):  # a Dockerfile
        if may_be_an_image and image_input(str(path)):
            return Found("image", path)
    if not is_in_a_prefix and (name.endswith(ARCHIVE_ENDINGS) or _is_a_packed_prefix(path)):
        return Found("archive", path)
    return None


def _is_a_packed_prefix(path: Path) -> bool:
    """Tell what conda-pack or venv-pack has made from an archive of source code."""
    if not (path.name.lower().endswith(_TAR_ENDINGS) and path.is_file()):
        return False
    with suppress(OSError, EOFError, zlib.error, tarfile.TarError), tarfile.open(path) as archive:
        first = archive.next()
        return first is not None and first.name.partition("/")[0] in _PARTS
    return False


def is_an_installation(folder: Path) -> bool:
    """Tell whether a folder is a venv or a conda environment."""
    return any(os.path.lexists(folder / sign) for sign in SIGNS_OF_AN_ENVIRONMENT)
