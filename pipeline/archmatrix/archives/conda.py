"""Conda's two formats (CEP 34 and 35)."""

import hashlib
import json
import zipfile
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import cached_property
from typing import IO

from archmatrix.archives.members import (
    Description,
    Member,
    Wanted,
    damage,
    is_shared_library,
    member_path,
)
from archmatrix.archives.tars import tar_members, unbzip2, unzstd
from archmatrix.archives.zips import Zip
from archmatrix.model import limits
from archmatrix.model.errors import DamagedError
from archmatrix.model.versions import toolkit_in

_INDEX, _PATHS = "info/index.json", "info/paths.json"
_BAD_JSON = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


def is_conda(archive: Zip) -> bool:
    return any(
        _is_component(entry, "pkg") or _is_component(entry, "info") for entry in archive.files
    )


def _is_component(entry: zipfile.ZipInfo, kind: str) -> bool:
    # By prefix: the rest of the name no longer matches once the archive has been renamed.
    return entry.filename.startswith(f"{kind}-") and entry.filename.endswith(".tar.zst")


class CondaArchive:
    """A zip of two zstd tars: info-… describes the package, and pkg-… holds its files."""

    def __init__(self, archive: Zip) -> None:
        self._zip = archive

    def describing_entries(self) -> list[zipfile.ZipInfo]:
        """The members that `listed` and `describe` read."""
        return [self._component("info")]

    def _component(self, kind: str) -> zipfile.ZipInfo:
        found = [entry for entry in self._zip.files if _is_component(entry, kind)]
        if len(found) != 1:
            raise DamagedError(f"not a whole .conda archive: it needs one {kind}-*.tar.zst")
        return found[0]

    def _unpacked(self, kind: str, wanted: Wanted) -> Iterator[Member]:
        return tar_members(unzstd(self._zip.chunks(self._component(kind))), wanted)

    @cached_property
    def _info(self) -> dict[str, bytes]:
        members = self._unpacked("info", lambda path: path in (_INDEX, _PATHS))
        return {member.path: _read(member) for member in members}

    @cached_property
    def _libraries(self) -> list[Member] | None:
        try:
            paths = json.loads(self._info[_PATHS])["paths"]
            libraries = [
                Member(
                    member_path(entry["_path"]), entry["size_in_bytes"], (), entry["sha256"] + ""
                )
                for entry in paths
                if is_shared_library(entry["_path"]) and entry.get("path_type") != "softlink"
            ]
        except _BAD_JSON:
            return None
        # Equal hashes may be one file under two hard links, which only the tar can tell.
        distinct = len({library.claimed_sha256 for library in libraries}) == len(libraries)
        return libraries if paths and distinct else None

    def listed(self) -> list[Member] | None:
        return self._libraries

    def members(self, wanted: Wanted) -> Generator[Member, None, None]:
        claims = {library.path: library.claimed_sha256 for library in self._libraries or ()}
        for member in self._unpacked("pkg", wanted):
            yield replace(member, claimed_sha256=claims.get(member.path, ""))

    def describe(self) -> Description:
        paths = self._info.get(_PATHS)
        digest = hashlib.sha256(paths).hexdigest() if paths else ""
        return replace(_describe(self._info.get(_INDEX)), manifest_sha256=digest)


class TarArchive:
    """A .tar.bz2. It has no random access, and info/ may come anywhere."""

    def __init__(self, file: IO[bytes], threads: int) -> None:
        self._file, self._threads = file, threads
        self._index: bytes | None = None

    def listed(self) -> None:
        return None

    def members(self, wanted: Wanted) -> Generator[Member, None, None]:
        unpacked = unbzip2(self._file, self._threads)
        for member in tar_members(unpacked, lambda path: path == _INDEX or wanted(path)):
            if member.path == _INDEX:
                self._index = _read(member)
            elif not member.path.startswith("info/"):  # a recipe's test files are not installed
                yield member

    def describe(self) -> Description:
        return _describe(self._index)


def _read(member: Member) -> bytes:
    limits.enforce(member.size, limits.METADATA_BYTES, f"the size of {member.path}")
    return b"".join(member.chunks)


def _describe(index_json: bytes | None) -> Description:
    with damage(_INDEX, *_BAD_JSON):
        index = json.loads(index_json or "{}")
        name, version, build = (str(index.get(key, "")) for key in ("name", "version", "build"))
        requires = tuple(map(str, index.get("depends") or ()))
    return Description(name, version, build, requires=requires, toolkit=toolkit_in(build))
