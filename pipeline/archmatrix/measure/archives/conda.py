"""Conda's two formats (CEP 34 and 35)."""

import hashlib
import json
import os
import zipfile
from collections.abc import Collection, Generator, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import IO, Any

import msgspec

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.text import printable
from archmatrix.measure.archives.members import (
    Member,
    Wanted,
    damage,
    member_path,
)
from archmatrix.measure.archives.tars import tar_members, unbzip2, unzstd
from archmatrix.measure.archives.zips import Span, Zip
from archmatrix.model.distributions import Metadata
from archmatrix.model.platforms import platform_of
from archmatrix.profiles.built_with import toolkit_constraints

_INDEX, _PATHS = "info/index.json", "info/paths.json"
_BAD_JSON = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


class _PathEntry(msgspec.Struct, gc=False):
    path: str = msgspec.field(name="_path")
    path_type: str | None = None
    size_in_bytes: int | None = None
    sha256: str | None = None
    file_mode: str | None = None


class _PathsFile(msgspec.Struct):
    paths: list[_PathEntry]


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
        self._zip, self.size = archive, archive.size
        self._seen: set[str] = set()

    def describing_spans(self) -> list[Span]:
        """The bytes that `manifest` and `metadata` read."""
        return [self._zip.span(self._component("info"))]

    def spans_of(self, paths: Collection[str]) -> list[Span] | None:
        """Return the bytes to fetch. Its files are one stream, so None stands for all of it."""
        return None if paths else []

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
    def _listed(self) -> list[_PathEntry] | None:
        try:
            return msgspec.json.decode(self._info[_PATHS], type=_PathsFile).paths
        except (msgspec.DecodeError, *_BAD_JSON):
            return None

    def manifest(self, wanted: Wanted) -> list[Member] | None:
        files = []
        for entry in self._listed or ():
            is_no_binary = entry.path_type == "softlink" or entry.file_mode == "text"
            if not is_no_binary and wanted(path := member_path(entry.path)):
                if entry.size_in_bytes is None or entry.sha256 is None:
                    return None
                files.append(Member(path, entry.size_in_bytes, (), entry.sha256))
        # Equal hashes may be one file under two hard links, which only the tar can tell.
        distinct = len({file.claimed_sha256 for file in files}) == len(files)
        return files if self._listed and distinct else None

    def members(self, wanted: Wanted) -> Generator[Member, None, None]:
        claims = {file.path: file.claimed_sha256 for file in self.manifest(wanted) or ()}
        for member in self._unpacked("pkg", _noting(self._seen, wanted)):
            yield replace(member, claimed_sha256=claims.get(member.path, ""))

    def paths(self) -> set[str]:
        return self._seen.union(member_path(entry.path) for entry in self._listed or ())

    def metadata(self) -> Metadata:
        return _parse_index(self._info.get(_INDEX))

    def manifest_sha256(self) -> str:
        paths = self._info.get(_PATHS)
        return hashlib.sha256(paths).hexdigest() if paths else ""


class TarArchive:
    """A .tar.bz2. It has no random access, and info/ may come anywhere."""

    def __init__(self, file: IO[bytes], threads: int) -> None:
        self._file, self._threads = file, threads
        self.size = file.seek(0, os.SEEK_END)
        self._index: bytes | None = None
        self._seen: set[str] = set()

    def paths(self) -> set[str]:
        return self._seen

    def manifest(self, wanted: Wanted) -> None:
        return None

    def members(self, wanted: Wanted) -> Generator[Member, None, None]:
        unpacked = unbzip2(self._file, self._threads)
        wanted = _noting(self._seen, wanted)
        for member in tar_members(unpacked, lambda path: path == _INDEX or wanted(path)):
            if member.path == _INDEX:
                self._index = _read(member)
            elif not member.path.startswith("info/"):  # a recipe's test files are not installed
                yield member

    def metadata(self) -> Metadata:
        return _parse_index(self._index)

    def manifest_sha256(self) -> str:
        return ""


def _noting(seen: set[str], wanted: Wanted) -> Wanted:
    """Note the paths of a tar, which show only as it streams past."""

    def is_wanted(path: str) -> bool:
        seen.add(path)
        return wanted(path)

    return is_wanted


def _read(member: Member) -> bytes:
    limits.enforce(member.size, limits.METADATA_BYTES, f"the size of {member.path}")
    return b"".join(member.chunks)


def _parse_index(index_json: bytes | None) -> Metadata:
    with damage(_INDEX, *_BAD_JSON):
        return conda_metadata(json.loads(index_json or "{}"))


def conda_metadata(record: Mapping[str, Any]) -> Metadata:
    """Read info/index.json, or the record that conda keeps of an installed package."""
    name, version, build = (printable(str(record.get(k, ""))) for k in ("name", "version", "build"))
    return Metadata(
        "conda",
        name,
        version,
        build,
        platform=platform_of(str(record.get("subdir", ""))),
        requires=tuple(printable(str(line)) for line in record.get("depends") or ()),
        constrains=toolkit_constraints(record.get("constrains") or ()),
    )
