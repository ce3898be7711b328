"""The verdicts of whole releases, and how each differs from the scanned release before it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from archmatrix.model.builds import Build
from archmatrix.model.rows import Row
from archmatrix.model.targets import sort_targets
from archmatrix.model.verdicts import BEST_TO_WORST, Verdict
from archmatrix.model.versions import numbers, version_order
from archmatrix.reports.matrix import Line
from archmatrix.verdict.support import Change, Support, change_between, support_in

_NO_SUPPORT = support_in(Verdict("no"), ())


class Place(NamedTuple):
    """Where one release of a package follows another."""

    name: str
    source: str
    platform: str
    variant: str
    """Empty unless the folders of an index, such as cu126, are taken apart."""

    @classmethod
    def of(cls, build: Build, by_variant: bool) -> "Place":
        return cls(build.name, build.source, build.platform, build.variant if by_variant else "")


class ReleaseChange(NamedTuple):
    place: Place
    release: str
    previous: str
    capability: str
    before: Support
    after: Support
    change: Change
    published: str


def by_release(
    lines: Iterable[Line], *, by_variant: bool = False
) -> dict[Place, dict[str, list[Line]]]:
    """The measured lines of each place. Its newest release comes first."""
    found: dict[Place, dict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
    for line in sorted(lines, key=lambda line: version_order(line.build.release), reverse=True):
        if line.is_measured:
            found[Place.of(line.build, by_variant)][line.build.release].append(line)
    return dict(sorted(found.items()))


def of_unscanned_toolkits(rows: Sequence[Row]) -> list[Build]:
    """Return the builds of a toolkit that is not scanned, whose release may support more."""
    scanned = {row.sibling_key for row in rows if row.state == "scanned"}
    return [
        row.build
        for row in rows
        if row.is_waiting and not row.build.withdrawn
        if row.toolkit.is_exact and row.sibling_key not in scanned
    ]


def release_changes(
    rows: Sequence[Row], lines: Iterable[Line], *, by_variant: bool = False
) -> Iterator[ReleaseChange]:
    unfinished = {
        (Place.of(each, by_variant), each.release) for each in of_unscanned_toolkits(rows)
    }
    for place, releases in by_release(lines, by_variant=by_variant).items():
        finished = (release for release in releases if (place, release) not in unfinished)
        for release, previous in pairwise(finished):
            after, before = _best_support(releases[release]), _best_support(releases[previous])
            published = min(
                filter(None, (e.build.published for e in releases[release])), default=""
            )
            for arch in sort_targets([*after, *before]):
                was, now = before.get(arch, _NO_SUPPORT), after.get(arch, _NO_SUPPORT)
                if (change := change_between(was, now)) != "same":
                    yield ReleaseChange(
                        place,
                        release,
                        previous,
                        arch,
                        before=was,
                        after=now,
                        change=change,
                        published=published,
                    )


def _best_support(lines: Iterable[Line]) -> dict[str, Support]:
    """Return, by capability, the support of the best build of a release."""

    def preference(support: Support) -> tuple[object, ...]:
        place = BEST_TO_WORST.index(support.outcome)
        return place, numbers(support.min_driver), len(support.without)

    best: dict[str, Support] = {}
    for line in lines:
        for arch, support in line.support.items():
            best[arch] = min(best.get(arch, support), support, key=preference)
    return best
