"""Wheels: a zip whose RECORD gives the hash of every member."""

import base64
import csv
import hashlib
import re
import zipfile
from collections.abc import Generator, Iterator
from email.parser import HeaderParser
from functools import cached_property

from archmatrix.archives.members import (
    Description,
    Member,
    Wanted,
    damage,
    is_shared_library,
    member_path,
)
from archmatrix.archives.zips import Zip
from archmatrix.model.toolkits import toolkit_in_version_file
from archmatrix.model.versions import canonical_name

_DIST_INFO = re.compile(r"[^/]+\.dist-info/(RECORD|METADATA|WHEEL)")


class WheelArchive:
    def __init__(self, archive: Zip) -> None:
        self._zip = archive
        self._described_by = {
            match[1]: entry
            for entry in archive.files
            if (match := _DIST_INFO.fullmatch(entry.filename))
        }
        # torch and its companions note the toolkit they were built with in <name>/version.py.
        for entry in list(self._described_by.values())[:1]:
            module = canonical_name(entry.filename.partition("-")[0]).replace("-", "_")
            for other in archive.files:
                if other.filename == f"{module}/version.py":
                    self._described_by["version.py"] = other

    def describing_entries(self) -> list[zipfile.ZipInfo]:
        """The members that `listed` and `describe` read."""
        return list(self._described_by.values())

    @cached_property
    def _files(self) -> dict[str, bytes]:
        return {name: self._zip.read(entry) for name, entry in self._described_by.items()}

    @cached_property
    def _claims(self) -> dict[str, str]:
        lines = self._files.get("RECORD", b"").decode(errors="replace").splitlines()
        with damage("RECORD", csv.Error):
            return {row[0]: row[1] for row in csv.reader(lines) if len(row) == 3}

    def _claim(self, entry: zipfile.ZipInfo) -> str:
        """The member's sha256 by RECORD, in hex. Empty if RECORD gives none."""
        algorithm, _, digest = self._claims.get(entry.filename, "").partition("=")
        if algorithm != "sha256":
            return ""
        if re.fullmatch("[0-9a-f]{64}", digest):  # some build scripts write hex
            return digest
        with damage("RECORD", ValueError):
            return base64.urlsafe_b64decode(digest + "==").hex()

    def record_covers_libraries(self) -> bool:
        """Whether RECORD gives a hash for exactly the libraries that are there."""
        recorded = {
            path for path, claim in self._claims.items() if claim and is_shared_library(path)
        }
        present = {entry.filename for entry in self.library_entries() if self._claim(entry)}
        return (
            bool(self._claims)
            and recorded == present
            and len(present) == len(self.library_entries())
        )

    def library_entries(self) -> list[zipfile.ZipInfo]:
        return [entry for entry in self._zip.files if is_shared_library(entry.filename)]

    def listed(self) -> list[Member]:
        return [self._member(entry, iter(())) for entry in self.library_entries()]

    def members(self, wanted: Wanted) -> Generator[Member, None, None]:
        for entry in self._zip.files:
            if wanted(member_path(entry.filename)):
                yield self._member(entry, self._zip.chunks(entry))

    def _member(self, entry: zipfile.ZipInfo, chunks: Iterator[bytes]) -> Member:
        path = member_path(entry.filename)
        return Member(
            path, entry.file_size, chunks, self._claim(entry), entry.CRC, independent=True
        )

    def describe(self) -> Description:
        text = {name: data.decode(errors="replace") for name, data in self._files.items()}
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in self._files.items()}
        metadata = HeaderParser().parsestr(text.get("METADATA", ""))
        return Description(
            name=str(metadata.get("Name", "")),
            version=str(metadata.get("Version", "")),
            tags=tuple(re.findall(r"^Tag: *(\S+)", text.get("WHEEL", ""), re.MULTILINE)),
            requires=tuple(map(str, metadata.get_all("Requires-Dist", ()))),
            toolkit=toolkit_in_version_file(text.get("version.py", "")),
            metadata_sha256=digests.get("METADATA", ""),
            manifest_sha256=digests.get("RECORD", ""),
        )
