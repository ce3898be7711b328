"""What changed between two summaries, in words, for a commit message and a job summary."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby

from archmatrix.common.text import count, escape_markdown, listed
from archmatrix.hardware.gpu_lists import generation_names
from archmatrix.measure.analysis.describe import difference_from_declared
from archmatrix.model.builds import Build, with_holders
from archmatrix.model.rows import Row, Summary, in_table_order
from archmatrix.profiles.packages import common_name
from archmatrix.reports.matrix import fold, source_title
from archmatrix.reports.releases import ReleaseChange, release_changes
from archmatrix.reports.support import load_support_table, new_architectures, support_tables
from archmatrix.store.summary import in_memory
from archmatrix.verdict.support import lost_kernels, needs_newer_driver

_MAX_LISTED = 30
_DELETED = "its source has removed it; its row is marked"
# A source that loses this many rows in a day, and this share of them, is more likely to be broken.
_MASS_ROWS, _MASS_SHARE = 5, 0.25


@dataclass(frozen=True, slots=True)
class Changes:
    new: list[Row]
    lost: list[Row]
    """Rows that are gone without a reason: their records are missing."""
    left: list[Row]
    """Builds that have lost their row, or have been deleted at the source, as they are now."""
    offered_before: Counter[str]
    """The number of rows that each source had, without the withdrawn."""
    shifts: list[str]
    summary: Summary

    @property
    def subject(self) -> str:
        return (
            f"Add {count(len(self.new), 'build')} to the matrix"
            if self.new
            else "Update the matrix"
        )

    @property
    def reason_to_hold_back(self) -> str:
        if self.lost:
            names = ", ".join(row.build.package for row in self.lost[:5])
            return f"the table lost {count(len(self.lost), 'row')} ({names})"
        for source, number in Counter(row.build.source for row in self.left).items():
            before = self.offered_before[source]
            if number >= max(_MASS_ROWS, _MASS_SHARE * before):
                return f"{source} would lose {number:,} of its {before:,} rows at once"
        return ""

    def sections(self) -> Iterator[tuple[str, list[str]]]:
        left = sum(source.coverage.left for source in self.summary.sources)
        offered = (row for row in self.summary.rows if not row.build.withdrawn)
        failed = [f"{row.build.package}: {row.reason}" for row in offered if row.state == "failed"]
        failing = [f"{s.name}: {s.sentence}" for s in self.summary.sources if s.outage]
        differences = ((row.build.package, difference_from_declared(row.code)) for row in self.new)
        unlike = [f"{package} {how}" for package, how in differences if how]
        for title, items in (
            ("Failing sources", failing),
            ("Lost rows", [self.reason_to_hold_back] if self.reason_to_hold_back else []),
            ("New architectures", _new_architectures(self.new)),
            ("Unlike their own list", unlike),
            ("Support", self.shifts),
            ("Gone", [f"{r.build.package}: {r.reason or _DELETED}" for r in self.left]),
            ("New builds", [f"{row.build.package} ({row.build.source})" for row in self.new]),
            ("Failed", failed),
            (
                f"{count(left, 'build')} left to scan",
                [f"{s.name}: {s.sentence}" for s in self.summary.sources],
            ),
        ):
            more = [f"and {len(items) - _MAX_LISTED:,} more"] if len(items) > _MAX_LISTED else []
            if items:
                yield title, items[:_MAX_LISTED] + more

    def as_text(self) -> str:
        blocks = (
            f"{title}:\n" + "\n".join(f"- {item}" for item in items)
            for title, items in self.sections()
        )
        return "\n\n".join(blocks) + "\n"

    def as_markdown(self) -> str:
        blocks = (
            f"### {title}\n\n" + "\n".join(f"- {escape_markdown(item)}" for item in items)
            for title, items in self.sections()
        )
        return "\n\n".join(blocks) + "\n"


def changes_between(old: Summary, new: Summary) -> Changes:
    before = {row.build.key: row for row in old.table}
    after = {row.build.key: row for row in new.rows}
    old_builds, new_builds = ({r.build.key: r.build for r in each.rows} for each in (old, new))

    def is_lost(row: Row) -> bool:
        now = after.get(row.build.key)
        return now is None or (now.is_waiting and is_unexplained(row, now))

    def has_left(row: Row) -> bool:
        now = after[row.build.key]
        is_newly_deleted = now.build.withdrawn == "removed" and not row.build.withdrawn
        return is_newly_deleted or (not now.in_table and row.state != "imported")

    def is_unexplained(row: Row, now: Row) -> bool:
        # An imported row gives way to whatever its scan finds.
        then, today = with_holders(row.build, old_builds), with_holders(now.build, new_builds)
        same_files = len(then) == len(today) and all(map(_is_listed_alike, then, today))
        return same_files and row.state != "imported"

    altered = {row.build.name for row in set(old.rows) ^ set(new.rows)}
    known = set(_shifts(old, altered))
    return Changes(
        new=in_table_order(row for row in new.table if row.build.key not in before),
        lost=[row for row in before.values() if is_lost(row)],
        left=[after[key] for key, row in before.items() if not is_lost(row) and has_left(row)],
        offered_before=Counter(r.build.source for r in before.values() if not r.build.withdrawn),
        shifts=[shift for shift in _shifts(new, altered) if shift not in known],
        summary=new,
    )


def _new_architectures(rows: list[Row]) -> list[str]:
    first_with = {arch: row for row in rows for arch in new_architectures(row.code.built_for)}
    return [
        f"{arch}, in {row.build.package}, has a column but no name in generations.toml"
        for arch, row in sorted(first_with.items())
    ]


def _is_listed_alike(one: Build, other: Build) -> bool:
    """Tell whether two listings agree. A size that went with its record says nothing."""
    same_size = None in (one.size, other.size) or one.size == other.size
    same_hashes = (one.hashes, one.manifest_sha256) == (other.hashes, other.manifest_sha256)
    return same_size and same_hashes and one.code_in == other.code_in


def _shifts(summary: Summary, names: Collection[str]) -> Iterator[str]:
    """Say what changes for the cards from one scanned release to the next."""
    stored = in_memory(summary)
    changes: list[ReleaseChange] = []
    for name in sorted({common_name(each) for each in names}):
        table = load_support_table(stored, name, support_tables(stored).get(name, []))
        lines = (line for line in fold(table.builds + table.holders) if line.row.in_table)
        changes += release_changes(table.rows, lines, by_variant=True)
    for (place, release, previous), of_release in groupby(changes, key=lambda each: each[:3]):
        archs_by_verb = defaultdict(list)
        for each in of_release:
            archs_by_verb[_verb(each)].append(each.capability)
        archs_by_verb.pop("", None)
        parts = (
            f"{verb} {listed(generation_names(archs, place.platform))}"
            for verb, archs in sorted(archs_by_verb.items())
        )
        if difference := ", and ".join(parts):
            variant = f" ({place.variant})" if place.variant else ""
            what = f"{source_title(place.source)}'s {place.name} {release}{variant}"
            yield f"{what} for {place.platform} {difference} (since {previous})"


def _verb(each: ReleaseChange) -> str:
    """Word a change, or return "" if it is too small for a commit message."""
    before, after = each.before, each.after
    if each.change in ("lost", "gained"):
        return "drops" if each.change == "lost" else "gains"
    if not after.runs:
        return ""
    if before.answer != after.answer:
        return "needs JIT on" if after.answer == "jit" else "has native code for"
    if lost := lost_kernels(before, after):
        return f"loses its {listed(lost)} kernels on"
    return f"needs driver {after.min_driver} on" if needs_newer_driver(before, after) else ""
