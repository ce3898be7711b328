"""Wheels: a zip whose RECORD gives the hash of every member."""

import base64
import csv
import hashlib
import re
import zipfile
from collections.abc import Collection, Generator, Iterator
from email.parser import HeaderParser
from functools import cached_property

from archmatrix.common.text import printable
from archmatrix.measure.archives.members import (
    Member,
    Wanted,
    damage,
    is_shared_library,
    member_path,
    parse_version_file,
    version_file_path,
)
from archmatrix.measure.archives.zips import Span, Zip
from archmatrix.model.distributions import Metadata
from archmatrix.model.platforms import platform_of_tags
from archmatrix.model.pythons import expand_tags, python_label

_DIST_INFO = re.compile(r"[^/]+\.dist-info/(RECORD|METADATA|WHEEL)")
_PYTHON_CLASSIFIER = re.compile(r"^Programming Language :: Python :: (3\.[0-9]{1,2})$", re.M)


def parse_metadata(text: str, wheel_file: str = "", version_file: str = "") -> Metadata:
    """Read a wheel's metadata from the texts of METADATA, WHEEL and version.py."""
    fields = HeaderParser().parsestr(text.partition("\n\n")[0])
    tags = tuple(map(printable, re.findall(r"^Tag: *(\S+)", wheel_file, re.MULTILINE)))
    classifiers = "\n".join(map(str, fields.get_all("Classifier", ())))
    return Metadata(
        "pip",
        printable(str(fields.get("Name", ""))),
        printable(str(fields.get("Version", ""))),
        tags=tags,
        platform=platform_of_tags(tags),
        python=python_label(expand_tags(tags)),
        requires=tuple(" ".join(str(line).split()) for line in fields.get_all("Requires-Dist", ())),
        requires_python=printable(str(fields.get("Requires-Python", ""))),
        version_file=parse_version_file(version_file),
        python_classifiers=tuple(dict.fromkeys(_PYTHON_CLASSIFIER.findall(classifiers))),
    )


class WheelArchive:
    def __init__(self, archive: Zip) -> None:
        self._zip, self.size = archive, archive.size
        self._described_by = {
            match[1]: entry
            for entry in archive.files
            if (match := _DIST_INFO.fullmatch(entry.filename))
        }
        if metadata := self._described_by.get("METADATA"):
            path = version_file_path(metadata.filename.partition("-")[0])
            for entry in archive.files:
                if entry.filename == path:
                    self._described_by["version.py"] = entry

    def describing_spans(self) -> list[Span]:
        """The bytes that `manifest` and `metadata` read."""
        return [self._zip.span(entry) for entry in self._described_by.values()]

    def spans_of(self, paths: Collection[str]) -> list[Span] | None:
        return [self._zip.span(entry) for entry in self._entries(paths.__contains__)]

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
        libraries = self._entries(is_shared_library)
        present = {entry.filename for entry in libraries if self._claim(entry)}
        return bool(self._claims) and recorded == present and len(present) == len(libraries)

    def _entries(self, wanted: Wanted) -> list[zipfile.ZipInfo]:
        return [entry for entry in self._zip.files if wanted(member_path(entry.filename))]

    def manifest(self, wanted: Wanted) -> list[Member]:
        return [self._member(entry, iter(())) for entry in self._entries(wanted)]

    def paths(self) -> Iterator[str]:
        return (member_path(entry.filename) for entry in self._zip.files)

    def members(self, wanted: Wanted) -> Generator[Member, None, None]:
        for entry in self._entries(wanted):
            yield self._member(entry, self._zip.chunks(entry))

    def _member(self, entry: zipfile.ZipInfo, chunks: Iterator[bytes]) -> Member:
        path = member_path(entry.filename)
        return Member(
            path, entry.file_size, chunks, self._claim(entry), entry.CRC, independent=True
        )

    def metadata(self) -> Metadata:
        names = "METADATA", "WHEEL", "version.py"
        texts = (self._files.get(name, b"").decode(errors="replace") for name in names)
        return parse_metadata(*texts)

    def manifest_sha256(self) -> str:
        return self._digest("RECORD")

    def metadata_sha256(self) -> str:
        return self._digest("METADATA")

    def _digest(self, name: str) -> str:
        return hashlib.sha256(self._files[name]).hexdigest() if name in self._files else ""
