"""The builds that meet a query, each judged as the environment that it installs, best first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from archmatrix.advice.installing import install_cache_key, install_of, judge_install, left_out_by
from archmatrix.model.machines import Card, Fleet, gpus_of
from archmatrix.model.remedies import Install
from archmatrix.model.rows import Row, Summary
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Answer, Verdicts, runs_on_all, worst_answer
from archmatrix.model.versions import Spec
from archmatrix.store.candidates import Candidate
from archmatrix.store.catalogue import Catalogue, CoInstalled


@dataclass(frozen=True, slots=True)
class Query:
    spec: Spec
    platform: str
    python: str = ""
    sources: tuple[str, ...] = ()
    installer: str = ""
    toolkit: Toolkit | None = None

    def admits(self, candidate: Candidate) -> bool:
        fits = candidate.platform in ("", self.platform) and candidate.fits_python(self.python)
        return fits and self.admits_release(candidate.row)

    def admits_release(self, row: Row) -> bool:
        """Tell whether the query admits a release, whatever its platform and Python."""
        said = row.distribution.metadata
        return (
            (not self.sources or row.build.source in self.sources)
            and self.installer in ("", said.installer)
            and (not self.toolkit or row.toolkit.may_be(self.toolkit))
            and self.spec.admits_build(said.version, said.build_string, row.toolkit)
        )


@dataclass(frozen=True, slots=True)
class RankedBuild:
    candidate: Candidate
    co_installed: CoInstalled
    verdicts: Verdicts
    why_not_offered: str

    @property
    def is_usable(self) -> bool:
        return runs_on_all(self.verdicts) and not self.why_not_offered

    @property
    def answer(self) -> Answer:
        return worst_answer(self.verdicts)

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Return the key that sorts native first, then JIT, then blocked, then all the rest."""
        rank = max(verdict.rank for verdict in self.verdicts.values())
        kernels_fail = rank[0]
        return (True, True, 0) if kernels_fail or self.why_not_offered else rank

    @property
    def failing_companions(self) -> set[str]:
        return set(left_out_by(*self.verdicts.values()))

    def on(self, cards: Fleet) -> "RankedBuild":
        """Return the same build with the verdicts of only these cards."""
        return replace(self, verdicts={card: self.verdicts[card] for card in cards})

    def install(self, summary: Summary, extras: Sequence[str] = ()) -> Install:
        gpus, row = gpus_of(list(self.verdicts)), self.candidate.row
        return install_of(
            row, self.co_installed, summary, gpus, extras=extras, left_out=self.failing_companions
        )


@dataclass(frozen=True)
class Advice:
    catalogue: Catalogue
    query: Query
    fleet: Fleet

    @cached_property
    def ranked(self) -> list[RankedBuild]:
        """Every candidate that meets the query, best first."""
        judged: dict[tuple[object, ...], Verdicts] = {}
        builds = []
        for candidate in filter(self.query.admits, self.catalogue.candidates(self.query.spec.name)):
            co_installed = self.catalogue.co_installed(candidate.row)
            key = install_cache_key(candidate, co_installed)
            if key not in judged:
                judged[key] = judge_install(candidate, co_installed, self.fleet)
            obstacle = self.catalogue.summary.why_not_offered(candidate.build)
            builds.append(RankedBuild(candidate, co_installed, judged[key], obstacle))
        return sorted(builds, key=lambda build: build.rank)

    @property
    def best(self) -> RankedBuild | None:
        return next((build for build in self.ranked[:1] if build.is_usable), None)

    @property
    def shown(self) -> list[RankedBuild]:
        """Return the builds to show. A declared one appears only if it beats all measured ones."""
        best = self.best
        return [e for e in self.ranked if e.candidate.evidence != "declared" or e is best]

    @property
    def usable(self) -> list[RankedBuild]:
        return [build for build in self.shown if build.is_usable]

    @cached_property
    def parts(self) -> "list[Advice]":
        """Advice for each part of the fleet. A card that no build serves is a part of its own."""
        by_platform: dict[str, list[Card]] = {}
        for card in self.fleet:
            by_platform.setdefault(card.platform or self.query.platform, []).append(card)
        found: list[Advice] = []
        for platform, cards in by_platform.items():
            there = Advice(self.catalogue, replace(self.query, platform=platform), cards)
            parts = list(fewest_parts((self if there == self else there).ranked, cards))
            parts += [[card] for card in cards if not any(card in part for part in parts)]
            found += map(there.on, parts)
        return found

    def asking(self, query: Query) -> "Advice":
        return replace(self, query=query)

    def on(self, fleet: Fleet) -> "Advice":
        return replace(self, fleet=fleet)

    def install(self, build: RankedBuild) -> Install:
        return build.install(self.catalogue.summary, self.query.spec.extras)


def fewest_parts(builds: Sequence[RankedBuild], cards: Fleet) -> Iterator[list[Card]]:
    """Divide the cards that some build serves into the fewest parts that each share a build.

    A card is served as well as it can be: by JIT only if no build has machine code for it.
    """
    offered = [build.verdicts for build in builds if not build.why_not_offered]
    best = {card: min((each[card].rank for each in offered), default=None) for card in cards}
    served_sets = dict.fromkeys(
        frozenset(card for card in cards if each[card].runs and each[card].rank == best[card])
        for each in offered
    )
    left = list(cards)
    for served in _smallest_cover([each for each in served_sets if each]):
        yield [card for card in left if card in served]
        left = [card for card in left if card not in served]


def _smallest_cover(sets: list[frozenset[Card]]) -> tuple[frozenset[Card], ...]:
    widest = [each for each in sets if not any(each < other for other in sets)]
    everything = frozenset[Card]().union(*widest)
    covers = (each for size in range(len(widest) + 1) for each in combinations(widest, size))
    return next(cover for cover in covers if frozenset[Card]().union(*cover) == everything)
