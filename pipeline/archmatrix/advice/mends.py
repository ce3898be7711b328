"""The smallest change that makes a package run where it fails."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archmatrix.advice.catalogue import Catalogue
from archmatrix.advice.ranking import Advice, Candidate, Wish
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Driver, Fleet, Machine
from archmatrix.model.specs import Spec
from archmatrix.model.verdicts import Card
from archmatrix.model.versions import version_order
from archmatrix.packages.profiles import whole_of
from archmatrix.rules.assess import assess_first
from archmatrix.rules.drivers import driver_branches


class Replacement(NamedTuple):
    advice: Advice
    candidate: Candidate


def replacements(
    package: Distribution, catalogue: Catalogue, fleet: Fleet, platform: str, python: str
) -> Iterator[Replacement]:
    """Builds for the same installer that run on all the fleet, the smallest change first.

    That is another variant of the same release, and then the nearest other release.
    """
    name = whole_of(package.name).name
    advice = Advice(
        catalogue, Wish(Spec(name), platform, python, (), package.metadata.installer), fleet
    )
    own = version_order(package.release)
    releases = sorted({own, *(version_order(each.option.build.release) for each in advice.judged)})

    def size_of_change(candidate: Candidate) -> tuple[object, ...]:
        release = version_order(candidate.option.build.release)
        steps = releases.index(release) - releases.index(own)
        return candidate.rank, release.is_prerelease, abs(steps), steps < 0

    usable = (each for each in advice.judged if each.is_usable and not _is_same(each, package))
    return (Replacement(advice, each) for each in sorted(usable, key=size_of_change))


def _is_same(candidate: Candidate, package: Distribution) -> bool:
    """Advising what is there already would never end."""
    row = candidate.option.row
    return (row.distribution.release, row.toolkit) == (package.release, package.toolkit) and bool(
        package.code.exists
    )


def driver_that_mends(together: Sequence[Distribution], cards: Sequence[Card]) -> str:
    """What to do about the driver so that the first package runs, if a driver can do that."""
    current = [card.driver.branch for card in cards if card.driver]
    if len(current) < len(cards):
        return ""
    branches = driver_branches(cards[0].platform)
    newer = [branch for branch in branches if branch >= max(current)]
    older = [branch for branch in reversed(branches) if branch < max(current)]
    for branch in newer + older:
        fleet = [Machine((card.gpu,), Driver(str(branch)), card.platform) for card in cards]
        if assess_first(together, *fleet).runs:
            is_newer = branch in newer
            return (
                f"update the driver to R{branch} or newer"
                if is_newer
                else f"go back to driver R{branch}"
            )
    return ""
