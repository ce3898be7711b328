"""What is derived from records: the code that a build offers, and one row per build."""

from dataclasses import dataclass
from typing import Literal

from archmatrix.model.builds import Build, Installer, Listing
from archmatrix.model.targets import architectures_of

Role = Literal["main", "secondary", "alternative", "bundled"]
State = Literal[
    "scanned",
    "imported",
    "pending",
    "failed",
    "missing-dependency",
    "no-gpu-code",
    "external",
    "cpu-only",
]


@dataclass(frozen=True, slots=True)
class Part:
    """One library's share of a package's GPU code."""

    path: str
    role: Role
    built_for: tuple[str, ...]
    targets: tuple[str, ...]
    """All that a driver can load from it."""
    entries: tuple[str, ...] = ()
    """Every target with its number of entries, loadable or not: "sm_90=475"."""
    toolkit: str = ""
    """Of an alternative, as its file name gives it."""
    ptx_version: str = ""

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True, slots=True)
class Code:
    """The GPU code of a package, weighed."""

    built_for: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """Everything in its own libraries, with PTX as compute_NN."""
    ptx_version: str = ""
    parts: tuple[Part, ...] = ()
    unmeasured: str = ""
    """Why `built_for` is not known, though there is code."""

    @property
    def architectures(self) -> tuple[str, ...]:
        return architectures_of(self.targets)

    @property
    def partial(self) -> tuple[str, ...]:
        bulk = architectures_of(self.built_for)
        return tuple(name for name in self.architectures if name not in bulk) if bulk else ()

    @property
    def exists(self) -> bool:
        return bool(self.targets or self.unmeasured)


@dataclass(frozen=True, slots=True)
class Row:
    build: Build
    state: State
    code: Code = Code()
    declared: tuple[str, ...] = ()
    reason: str = ""

    @property
    def in_table(self) -> bool:
        return self.state in ("scanned", "imported")


@dataclass(frozen=True, slots=True)
class SourceStatus:
    name: str
    installer: Installer
    listing: Listing = "none"
    home: str = ""
    """What an installer is told: a channel's name or an index's public URL. Never a mirror."""
    selected: int = 0
    scanned: int = 0
    left: int = 0
    """Selected builds that are still offered and have not been measured."""

    @property
    def is_complete(self) -> bool:
        return self.listing == "whole" and not self.left

    @property
    def coverage(self) -> str:
        if self.listing == "none" and not self.selected:
            return "never scanned"
        counts = f"{self.scanned:,} of {self.selected:,}"
        if self.listing != "whole":
            return f"incomplete: {counts} known builds scanned, out of an unknown total"
        return f"{'complete' if self.is_complete else 'incomplete'}: {counts} builds scanned"


@dataclass(frozen=True, slots=True)
class Summary:
    sources: tuple[SourceStatus, ...]
    rows: tuple[Row, ...]
    """In natural order of `package`, descending."""

    @property
    def table(self) -> list[Row]:
        return [row for row in self.rows if row.in_table]

    def source(self, name: str) -> SourceStatus:
        unlisted = SourceStatus(name, "pip")
        return next((source for source in self.sources if source.name == name), unlisted)
