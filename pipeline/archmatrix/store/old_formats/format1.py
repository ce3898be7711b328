"""Reads what format 1 stored.

Format 1 kept three conclusions instead of a package's requirements: its toolkit, the torch that it
needs and its cuDNN. The toolkit is carried over as stated, and the other two as requirements.
"""

import msgspec
from msgspec import Struct

from archmatrix.model.builds import Build, Scope, Selection
from archmatrix.model.code import Code, LibraryCode, Role
from archmatrix.model.distributions import Installer, Metadata
from archmatrix.model.libraries import CodeSet, Library
from archmatrix.model.platforms import DEFAULT_PLATFORMS
from archmatrix.model.records import Contents, Record, ScanFailure
from archmatrix.model.rows import Row, ScanCoverage, Seen, SourceStatus, State, Summary
from archmatrix.model.versions import numbers
from archmatrix.profiles.built_with import describe
from archmatrix.profiles.packages import default_packages
from archmatrix.sources.kinds import metadata_of
from archmatrix.store.old_formats.format3 import unmeasured_by


def _requires(installer: Installer, torch: str | None, cudnn: str) -> tuple[str, ...] | None:
    if installer == "conda":
        lines = [f"pytorch {torch}"] if torch else []
        if cudnn.startswith(">="):  # an exact one is in the build string
            lines.append(f"cudnn {cudnn},<{numbers(cudnn)[0] + 1}")
        return tuple(lines)
    lines = [f"torch{torch}"] if torch else []
    lines += [f"nvidia-cudnn=={cudnn}"] if cudnn else []
    return None if torch is None else tuple(lines)


class _OldBuild(Build, frozen=True):
    toolkit: str = ""
    requires_torch: str | None = None
    cudnn: str = ""

    def upgraded(self) -> Build:
        fields = {name: getattr(self, name) for name in Build.__struct_fields__}
        fields["requires"] = _requires(self.installer, self.requires_torch, self.cudnn)
        fields["stated_toolkit"] = self.toolkit
        return Build(**fields)


class _OldCodeSet(Struct):
    section: str
    entries: dict[str, int]
    containers: int | None = None
    stored_bytes: int = 0
    ptx_version: str = ""
    blank: bool = False


class _OldLibrary(Struct):
    path: str
    size: int = 0
    sha256: str = ""
    crc32: int | None = None
    code: tuple[_OldCodeSet, ...] = ()
    external: str = ""
    declared: tuple[str, ...] = ()

    def upgraded(self) -> Library:
        code = tuple(CodeSet(*msgspec.structs.astuple(each)) for each in self.code)
        return Library(
            self.path,
            self.size,
            self.sha256,
            self.crc32,
            code=code,
            external=self.external,
            arch_flags=self.declared,
        )


class _OldContents(Struct, frozen=True):
    libraries: tuple[_OldLibrary, ...] = ()
    toolkit: str = ""
    requires_torch: str | None = None
    cudnn: str = ""
    manifest_sha256: str = ""


class _OldRecord(Struct):
    build: _OldBuild
    engine: str
    reader: int
    contents: _OldContents = _OldContents()
    imported_architectures: tuple[str, ...] = ()


def read_record(data: bytes) -> Record:
    old = msgspec.json.decode(data, type=_OldRecord)
    inside, installer = old.contents, old.build.installer
    metadata = Metadata(
        installer,
        requires=_requires(installer, inside.requires_torch, inside.cudnn),
        stated_toolkit=inside.toolkit,
    )
    libraries = tuple(each.upgraded() for each in inside.libraries)
    contents = Contents(metadata, inside.manifest_sha256, libraries)
    return Record(
        old.build.upgraded(), old.engine, old.reader, contents, old.imported_architectures
    )


class _OldFailure(Struct):
    build: _OldBuild
    reason: str


def read_failure(data: bytes) -> ScanFailure:
    old = msgspec.json.decode(data, type=_OldFailure)
    return ScanFailure(old.build.upgraded(), old.reason)


class _OldSelection(Struct):
    source: str
    installer: Installer
    listing: Seen = "partial"
    channel: str = ""
    builds: tuple[_OldBuild, ...] = ()


def read_selection(data: bytes) -> Selection:
    """Read a selection. It lacks what was searched for, so its builds and the defaults stand in."""
    old = msgspec.json.decode(data, type=_OldSelection)
    names = {*default_packages(old.installer), *(build.name for build in old.builds)}
    platforms = {*DEFAULT_PLATFORMS, *(build.platform for build in old.builds)}
    is_whole = old.listing == "whole"
    searched = sorted(Scope(name, platform, is_whole) for name in names for platform in platforms)
    builds = tuple(build.upgraded() for build in old.builds)
    return Selection(old.source, old.installer, old.channel, tuple(searched), builds)


class _OldPart(Struct):
    path: str
    role: Role
    built_for: tuple[str, ...]
    targets: tuple[str, ...]
    entries: tuple[str, ...] = ()
    ptx_version: str = ""

    def upgraded(self) -> LibraryCode:
        pairs = (entry.rpartition("=") for entry in self.entries)
        entries = tuple((target, int(number)) for target, _, number in pairs)
        return LibraryCode(
            self.path,
            self.role,
            self.built_for,
            self.targets,
            entries=entries,
            ptx_version=self.ptx_version,
        )


class _OldCode(Struct):
    id: str
    built_for: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    ptx_version: str = ""
    parts: tuple[_OldPart, ...] = ()
    unmeasured: str = ""

    def upgraded(self) -> Code:
        parts = tuple(part.upgraded() for part in self.parts)
        return Code(
            self.built_for, self.targets, self.ptx_version, parts, unmeasured_by(self.unmeasured)
        )


class _OldSource(Struct):
    name: str
    installer: Installer
    listing: Seen = "none"
    home: str = ""
    selected: int = 0
    scanned: int = 0
    left: int = 0

    def upgraded(self) -> SourceStatus:
        coverage = ScanCoverage(self.listing, self.selected, self.scanned, self.left)
        return SourceStatus(self.name, self.installer, self.home, coverage)


class _OldRow(Struct):
    build: _OldBuild
    state: State
    code_id: str
    declared: tuple[str, ...] = ()
    reason: str = ""


class _OldSummary(Struct):
    sources: tuple[_OldSource, ...]
    codes: tuple[_OldCode, ...]
    rows: tuple[_OldRow, ...]


def read_summary(data: bytes) -> Summary:
    old = msgspec.json.decode(data, type=_OldSummary)
    codes = {code.id: code.upgraded() for code in old.codes}
    rows = []
    for row in old.rows:
        build = row.build.upgraded()
        code = msgspec.structs.replace(codes[row.code_id], arch_flags=row.declared)
        rows.append(Row(build, row.state, describe(metadata_of(build), code), row.reason))
    return Summary(tuple(source.upgraded() for source in old.sources), tuple(rows))
