"""The summary: one row for each build, and how much of each source has been scanned."""

from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Literal, NamedTuple

from msgspec import Struct, field

from archmatrix.common.text import count, listed
from archmatrix.model.builds import Build, Outage
from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution, Installer
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.versions import numbers, version_order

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
Seen = Literal["none", "partial", "whole"]
"""How much of an index has been searched. `partial` is through a mirror or a filter."""


class SiblingKey(NamedTuple):
    """The Python builds of one release, which mostly ship the same libraries."""

    source: str
    platform: str
    variant: str
    name: str
    version: str
    toolkit: Toolkit


def sibling_key_of(build: Build, toolkit: Toolkit) -> SiblingKey:
    return SiblingKey(
        build.source,
        build.platform,
        build.variant,
        build.name,
        version=build.version,
        toolkit=toolkit,
    )


class Row(Struct, frozen=True):
    build: Build
    state: State
    distribution: Distribution
    reason: str = ""

    @property
    def in_table(self) -> bool:
        return self.state in ("scanned", "imported")

    @property
    def is_waiting(self) -> bool:
        """Tell whether the build has yet to be scanned."""
        return self.state in ("pending", "failed")

    @property
    def code(self) -> Code:
        return self.distribution.code

    @property
    def toolkit(self) -> Toolkit:
        return self.distribution.toolkit

    @property
    def sibling_key(self) -> SiblingKey:
        return sibling_key_of(self.build, self.toolkit)


def newest_first(row: Row) -> tuple[object, ...]:
    """A key for sorting in reverse."""
    build = row.build
    build_number = numbers(build.package.rpartition("_")[2])
    return (
        version_order(build.release),
        (row.toolkit.is_cuda, row.toolkit.oldest),
        build.source,
        numbers(build.python),
        build_number,
        build.key,
    )


class ScanCoverage(Struct, frozen=True):
    """How much has been scanned, of one package in a source or of the whole source."""

    seen: Seen = "none"
    selected: int = 0
    scanned: int = 0
    left: int = 0
    """Selected builds that are still offered and have not been measured."""
    never_searched: tuple[str, ...] = ()
    """Packages that were added to the source after its index was last searched."""

    @property
    def is_complete(self) -> bool:
        return self.seen == "whole" and not self.left

    @property
    def is_untouched(self) -> bool:
        return self.seen == "none" and not self.selected

    @property
    def sentence(self) -> str:
        if self.is_untouched:
            return "never scanned"
        counts = f"{self.scanned:,} of {self.selected:,}"
        if self.seen == "whole":
            return f"{'complete' if self.is_complete else 'incomplete'}: {counts} builds scanned"
        never = f"; never searched for {listed(self.never_searched)}" if self.never_searched else ""
        return f"incomplete: {counts} known builds scanned, out of an unknown total{never}"


class SourceStatus(Struct, frozen=True):
    name: str
    installer: Installer
    home: str = ""
    """What an installer is told: a channel's name or an index's public URL. Never a mirror."""
    coverage: ScanCoverage = ScanCoverage()
    packages: dict[str, ScanCoverage] | None = None
    """None in a format 1 summary, which counted by source alone."""
    outage: Outage | None = field(default=None, name="trouble")
    latest: int | None = None
    """Set if, of the packages that are not named, only so many releases are scanned."""
    is_census: bool = False
    """It is searched for every GPU package."""
    is_retired: bool = False
    """It has left sources.toml, and only its rows are kept."""

    @property
    def is_complete(self) -> bool:
        return self.coverage.is_complete and not self.outage

    @property
    def sentence(self) -> str:
        if self.is_retired:
            return f"no longer scanned; {count(self.coverage.scanned, 'build')} kept"
        if self.outage:
            failing = f"failing since {self.outage.since} ({self.outage.reason})"
            known = f"{self.coverage.scanned:,} of {self.coverage.selected:,} known builds scanned"
            return f"{failing}; {known}"
        return self.coverage.sentence

    def coverage_of(self, names: Collection[str]) -> ScanCoverage:
        """Return how much is scanned of one package, which may go by any of these names."""
        if self.packages is None:
            return self.coverage
        return next(
            (self.packages[name] for name in names if name in self.packages), ScanCoverage()
        )


class Summary(Struct, frozen=True):
    sources: tuple[SourceStatus, ...]
    rows: tuple[Row, ...]

    @property
    def table(self) -> list[Row]:
        return [row for row in self.rows if row.in_table]

    def why_not_offered(self, build: Build) -> str:
        """Say why no install command can be given for it, or return ""."""
        if build.withdrawn:
            return f"its source has {build.withdrawn} it"
        if build.label:
            return "it is a variant wheel, which pip cannot be asked for"
        return "its source is no longer scanned" if self.source(build.source).is_retired else ""

    def source(self, name: str) -> SourceStatus:
        unlisted = SourceStatus(name, "pip")
        return next((source for source in self.sources if source.name == name), unlisted)


def table_order(package: str, key: str) -> tuple[object, ...]:
    """A key for sorting in reverse: the natural order of the file names."""
    return _natural_key()(package), key


@cache
def _natural_key() -> Callable[[str], object]:
    from natsort import natsort_keygen

    return natsort_keygen()


def in_table_order(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: table_order(row.build.package, row.build.key), reverse=True)
