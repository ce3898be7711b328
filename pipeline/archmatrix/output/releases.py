"""The verdicts of whole releases, and how each differs from the scanned release before it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from archmatrix.model.builds import Build
from archmatrix.model.rows import Row
from archmatrix.model.targets import sort_targets
from archmatrix.model.verdicts import BEST_TO_WORST, Answer
from archmatrix.model.versions import version_order
from archmatrix.output.matrix import Line


class Place(NamedTuple):
    """Where one release of a package follows another."""

    name: str
    source: str
    platform: str

    @classmethod
    def of(cls, build: Build) -> "Place":
        return cls(build.name, build.source, build.platform)


class ReleaseChange(NamedTuple):
    place: Place
    release: str
    previous: str
    capability: str
    before: Answer
    after: Answer


def by_release(lines: Iterable[Line]) -> dict[Place, dict[str, list[Line]]]:
    """The measured lines of each place. Its newest release comes first."""
    found: dict[Place, dict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
    for line in sorted(lines, key=lambda line: version_order(line.build.release), reverse=True):
        if not line.distribution.code.unmeasured:
            found[Place.of(line.build)][line.build.release].append(line)
    return dict(sorted(found.items()))


def of_unscanned_toolkits(rows: Sequence[Row]) -> list[Build]:
    """A release with such a build may support more than its rows show."""
    scanned = {row.sibling_key for row in rows if row.state == "scanned"}
    return [
        row.build
        for row in rows
        if row.state in ("pending", "failed") and not row.build.withdrawn
        if row.toolkit.is_exact and row.sibling_key not in scanned
    ]


def release_changes(rows: Sequence[Row], lines: Iterable[Line]) -> Iterator[ReleaseChange]:
    unfinished = {(Place.of(build), build.release) for build in of_unscanned_toolkits(rows)}
    for place, releases in by_release(lines).items():
        finished = (release for release in releases if (place, release) not in unfinished)
        for release, previous in pairwise(finished):
            after, before = _best_verdicts(releases[release]), _best_verdicts(releases[previous])
            for arch in sort_targets([*after, *before]):
                was, now = before.get(arch, "no"), after.get(arch, "no")
                if was != now:
                    yield ReleaseChange(place, release, previous, arch, was, now)


def _best_verdicts(lines: Iterable[Line]) -> dict[str, Answer]:
    """A release supports a card as well as the best of its builds does."""
    best: dict[str, Answer] = {}
    for line in lines:
        for arch, support in line.support.items():
            best[arch] = min(support.outcome, best.get(arch, "no"), key=BEST_TO_WORST.index)
    return best
