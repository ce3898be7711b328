"""What an sdist or a project's folder holds and requires. It is only read, and never built."""

import ast
import configparser
import io
import os
import re
import tarfile
import tomllib
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from email.parser import HeaderParser
from functools import partial, reduce
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

from msgspec import Struct

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.text import decode, printable
from archmatrix.measure.archives.members import is_gpu_code_file, is_shared_library
from archmatrix.model.environments import SIGNS_OF_AN_ENVIRONMENT
from archmatrix.model.projects import Pin
from archmatrix.model.versions import canonical_name
from archmatrix.store import user_cache

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_GPU_SOURCES = (".cu", ".cuh", ".hip")
BUILD_FILES = {*MANIFESTS, "CMakeLists.txt", "meson.build", "build.py", "build.rs"}
_GPU_BUILD = re.compile(
    r"CUDAExtension|\bnvcc\b(?![-_])|\bhipcc\b|CUDA_(HOME|ROOT|PATH)|CUDAToolkit"
    r"|(enable_language|find_package|LANGUAGES)[^)\n]*\b(CUDA|HIP)\b"
    r"|\b(wheel|nvidia)_stub\b"  # an sdist that only downloads NVIDIA's wheel
)
_NOT_INSTALLED_AT_THE_TOP = {"benchmarks", "build", "dist", "doc", "docs", "examples"}
_NEVER_INSTALLED = {"node_modules", "test", "tests"}
_LARGEST_TEXT = 1 * limits.MIB

SourceFile = tuple[PurePosixPath, Callable[[], IO[bytes] | None] | None]
"""A file's path in a project, and a function that opens it, or None for a missing submodule."""


class SourceListing(Struct, frozen=True):
    name: str
    version: str
    requires: tuple[str, ...] | None
    """With markers for its extras. None if only a build would tell."""
    gpu_source: str
    """A file that shows GPU code to be compiled."""
    binary: str
    """A library that is compiled already."""
    has_uv_sources: bool
    unseen: str = ""
    """A submodule whose files are not there."""


def is_project_folder(folder: Path) -> bool:
    return any((folder / name).is_file() for name in MANIFESTS)


def list_folder(folder: Path) -> SourceListing:
    return list_files(_in_folder(folder))


def list_sdist(path: Path) -> SourceListing:
    try:
        return list_files(_in_zip(path) if zipfile.is_zipfile(path) else _in_tar(path))
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise DamagedError("its sdist is damaged") from error


def is_left_out(folder: PurePath) -> bool:
    at_the_top = _NOT_INSTALLED_AT_THE_TOP.intersection(folder.parts[:1])
    return bool(at_the_top or _NEVER_INSTALLED.intersection(folder.parts))


def _in_folder(top: Path) -> Iterator[SourceFile]:
    modules = decode((top / ".gitmodules").read_bytes()) if (top / ".gitmodules").is_file() else ""
    for name in re.findall(r"(?m)^\s*path *= *(.+?)\s*$", modules):
        if not (is_left_out(PurePosixPath(name)) or any((top / name).glob("[!.]*"))):
            yield PurePosixPath(printable(name)), None
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not (name.startswith(".") or is_left_out(Path(folder, name).relative_to(top)))
            if not any(Path(folder, name, mark).exists() for mark in SIGNS_OF_AN_ENVIRONMENT)
        )
        for path in filter(Path.is_file, (Path(folder, name) for name in sorted(names))):
            yield PurePosixPath(path.relative_to(top).as_posix()), partial(io.FileIO, path)


def _below_the_top(name: str) -> PurePosixPath:
    return PurePosixPath(*PurePosixPath(name).parts[1:])


def _in_zip(path: Path) -> Iterator[SourceFile]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            yield _below_the_top(name), partial(archive.open, name)


def _in_tar(path: Path) -> Iterator[SourceFile]:
    with tarfile.open(path) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            limits.enforce(member.offset, limits.ARCHIVE_BYTES, "the size of the unpacked sdist")
            yield _below_the_top(member.name), partial(archive.extractfile, member)


def list_files(files: Iterable[SourceFile]) -> SourceListing:
    gpu_source, binary, unseen, texts = "", "", "", {}
    for path, open_file in files:
        if is_left_out(path.parent):
            continue
        if open_file is None:
            unseen = unseen or str(path)
            continue
        is_metadata = _is_own_metadata(path)
        text = _text(open_file) if is_metadata or path.name in BUILD_FILES else ""
        if is_metadata:
            texts[f"egg/{path.name}" if len(path.parts) > 1 else path.name] = text
        is_gpu_source = path.suffix in _GPU_SOURCES or is_gpu_code_file(str(path))
        if is_gpu_source or (path.name in BUILD_FILES and _GPU_BUILD.search(text)):
            gpu_source = gpu_source or str(path)
        elif is_shared_library(str(path)):
            binary = binary or str(path)
    has_sources = "tool.uv.sources" in texts.get("pyproject.toml", "")
    try:
        name, version, requires = _metadata(texts)
    except (ValueError, TypeError, AttributeError, RecursionError):  # its pyproject.toml is faulty
        name, version, requires = "", "", None
    return SourceListing(
        name,
        version,
        requires,
        gpu_source,
        binary=binary,
        has_uv_sources=has_sources,
        unseen=unseen,
    )


def _is_own_metadata(path: PurePosixPath) -> bool:
    if len(path.parts) == 1:
        return path.name in (*MANIFESTS, "PKG-INFO")
    is_in_egg = path.parent.suffix == ".egg-info" and len(path.parts) <= 3
    return is_in_egg and path.name in ("PKG-INFO", "requires.txt")


def _text(open_file: Callable[[], IO[bytes] | None]) -> str:
    with open_file() or io.BytesIO() as file:
        return decode(file.read(_LARGEST_TEXT))


def _metadata(texts: dict[str, str]) -> tuple[str, str, tuple[str, ...] | None]:
    table = tomllib.loads(texts.get("pyproject.toml", ""))
    project, built = table.get("project", {}), HeaderParser().parsestr(texts.get("PKG-INFO", ""))
    name = canonical_name(project.get("name") or built.get("Name", ""))
    version = built.get("Version") or str(project.get("version", ""))
    return name, version, _requirements(table, built.get_all("Requires-Dist", []), texts)


def _requirements(
    pyproject: dict[str, Any], built: list[str], texts: dict[str, str]
) -> tuple[str, ...] | None:
    """Return its requirements, from the build files if its metadata is too old to list any."""
    project = pyproject.get("project", {})
    is_dynamic = bool({"dependencies", "optional-dependencies"} & {*project.get("dynamic", ())})
    stated = _with_extras(project.get("dependencies", ()), project.get("optional-dependencies", {}))
    if "dependencies" in project and not is_dynamic:
        return stated
    is_sdist = "PKG-INFO" in texts
    if is_sdist and (built or "egg/PKG-INFO" in texts or "egg/requires.txt" in texts):
        return tuple(built or _in_requires_txt(texts.get("egg/requires.txt", "")))
    in_poetry = pyproject.get("tool", {}).get("poetry", {}).get("dependencies", {}).keys()
    in_setup = "install_requires" in texts.get("setup.py", "")
    is_by_setup = "setup.py" in texts and "install_requires" not in texts.get("setup.cfg", "")
    if (
        is_by_setup
        and not (project or in_poetry)
        and (written := _in_setup_py(texts["setup.py"])) is not None
    ):
        return written
    if is_dynamic or in_setup or in_poetry - {"python"}:
        return None
    if "install_requires" in texts.get("setup.cfg", ""):
        return _in_setup_cfg(texts["setup.cfg"])
    return stated if is_sdist or project or "setup.py" not in texts else None


def _with_extras(required: Iterable[str], extras: dict[str, list[str]]) -> tuple[str, ...]:
    optional = (_only_if(line, f"extra == '{name}'") for name in extras for line in extras[name])
    return *required, *optional


def _only_if(line: str, marker: str) -> str:
    requirement, _, own = line.partition(";")
    return f"{requirement} ; ({own}) and ({marker})" if own else f"{requirement} ; {marker}"


def _in_requires_txt(text: str) -> Iterator[str]:
    """Read requires.txt, whose headings are `[extra]`, `[:marker]` or `[extra:marker]`."""
    conditions: list[str] = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            conditions = list(filter(None, [extra and f"extra == '{extra}'", marker]))
        else:
            yield reduce(_only_if, conditions, line)


def _in_setup_py(text: str) -> tuple[str, ...] | None:
    """Return the requirements of a setup() call that writes them out, and None for any other."""
    with suppress(SyntaxError, ValueError, TypeError, AttributeError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of its escapes, which are not our concern
        calls = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
        (call,) = (each for each in calls if ast.unparse(each.func).rpartition(".")[2] == "setup")
        given = {each.arg: each.value for each in call.keywords}
        if None not in given and "pbr" not in given:  # None stands for **arguments
            required = ast.literal_eval(given.get("install_requires", "[]"))
            extras = ast.literal_eval(given.get("extras_require", "{}"))
            is_plain = not isinstance(required, str) and not any(":" in name for name in extras)
            return _with_extras(required, extras) if is_plain else None
    return None


def _in_setup_cfg(text: str) -> tuple[str, ...] | None:
    parser = configparser.RawConfigParser(inline_comment_prefixes=["#"])
    with suppress(configparser.Error):
        parser.read_string(text)
        sections = filter(parser.has_section, ["options.extras_require"])
        extras = {
            name: lines.strip().splitlines() for s in sections for name, lines in parser.items(s)
        }
        lines = _with_extras(parser.get("options", "install_requires").strip().splitlines(), extras)
        return None if any(line.startswith("file:") for line in lines) else lines
    return None


def known_listing(sdist: Pin) -> SourceListing | None:
    return user_cache.recall(SourceListing, "sdists", _key(sdist)) if sdist.sha256 else None


def keep_listing(sdist: Pin, listing: SourceListing) -> None:
    if sdist.sha256:
        user_cache.keep("sdists", _key(sdist), listing)


def _key(sdist: Pin) -> str:
    return f"{sdist.sha256} {sdist.filename}"
