"""Where no one build serves a fleet, the fewest that do."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from archmatrix.advice.ranking import Advice, Candidate
from archmatrix.model.verdicts import Card, cards_of


def fewest_builds(advice: Advice) -> list[Advice]:
    """Advice for each part of the fleet. A card that no build serves is a part of its own."""
    by_platform: dict[str, list[Card]] = {}
    for card in cards_of(advice.fleet):
        by_platform.setdefault(card.platform or advice.wish.platform, []).append(card)
    parts = []
    for platform, cards in by_platform.items():
        there = advice.wishing(replace(advice.wish, platform=platform))
        parts += [there.on([card.machine for card in part]) for part in _parts(there, cards)]
    return parts


def _parts(advice: Advice, cards: list[Card]) -> Iterator[list[Card]]:
    judged = advice.on([card.machine for card in cards]).judged
    offered = [candidate for candidate in judged if not candidate.why_not_offered]
    # A card is served as well as it can be: by the driver's compiler only if nothing has its code.
    ranks = [_ranks(candidate) for candidate in offered]
    best = [min(column) for column in zip(*ranks, strict=True)]
    reaches = dict.fromkeys(
        frozenset(at for at, rank in enumerate(row) if rank == best[at] and not any(rank[:2]))
        for row in ranks
    )
    left = set(range(len(cards)))
    for reach in _smallest_cover([each for each in reaches if each]):
        yield [cards[at] for at in sorted(reach & left)]
        left -= reach
    yield from ([cards[at]] for at in sorted(left))


def _ranks(candidate: Candidate) -> list[tuple[bool, bool, int]]:
    return [verdict.rank for verdict in candidate.assessment.verdicts.values()]


def _smallest_cover(reaches: list[frozenset[int]]) -> tuple[frozenset[int], ...]:
    widest = [reach for reach in reaches if not any(reach < other for other in reaches)]
    everything = frozenset().union(*widest)
    covers = (each for size in range(len(widest) + 1) for each in combinations(widest, size))
    return next(cover for cover in covers if frozenset().union(*cover) == everything)
