"""Each failure of an environment, with its cause and the smallest change that mends it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from archmatrix.advice.mends import Replacement, driver_that_mends, replacements
from archmatrix.common.text import listed
from archmatrix.model.verdicts import Assessment, Card
from archmatrix.packages.profiles import profile_of
from archmatrix.questions.projects.verdicts import EnvironmentCheck, Package
from archmatrix.rules.environments import Failure, Judged, failures
from archmatrix.sources.wheels.install import index_url


@dataclass(frozen=True, slots=True)
class Explained:
    package: str
    cards: tuple[Card, ...]
    headline: str
    causes: tuple[str, ...]
    mends: tuple[str, ...]


def explain(check: EnvironmentCheck) -> list[Explained]:
    if check.is_advisory:
        return []
    examined = [package for package in check.packages if not package.archive.why_not]
    found = [_explained(failure, check) for failure in failures(list(map(_unwaived, examined)))]
    return [*found, *(each for package in examined for each in _conflicts(package, check))]


def _unwaived(package: Package) -> Judged:
    assessment = package.judged.assessment
    left = {card: v for card, v in assessment.verdicts.items() if card not in package.waivers}
    return replace(
        package.judged,
        assessment=Assessment(
            assessment.distribution, left, assessment.conflicts, assessment.inherited
        ),
    )


def _explained(failure: Failure, check: EnvironmentCheck) -> Explained:
    package, cards = failure.package.distribution, tuple(failure.assessment.verdicts)
    outcome = "may not run" if failure.assessment.answer == "unknown" else "fails"
    causes = [each.message for each in failure.assessment.findings if each.id != "cuda-compat"]
    if failure.following:
        causes.append(f"these come with it and fail too: {listed(failure.following)}")
    headline = f"{package.name} {package.version} {outcome} on {listed(c.name for c in cards)}"
    return Explained(package.name, cards, headline, tuple(causes), tuple(_mends(failure, check)))


def _mends(failure: Failure, check: EnvironmentCheck) -> Iterator[str]:
    """One build for the whole fleet, or else a driver for some cards and a build for the rest."""
    failing = list(failure.assessment.verdicts)
    examined = (p.judged.distribution for p in check.packages if not p.archive.why_not)
    together = list(dict.fromkeys([failure.package.distribution, *examined]))
    by_driver = [card for card in failing if driver_that_mends(together, [card])]
    by_build = [card for card in failing if card not in by_driver]

    for_all = _replacement(failure, check, list(check.verdicts))
    if for_all and for_all.candidate.assessment.answer == "native":
        yield f"Use {_title(for_all, check)}."
        if not by_build and (driver := driver_that_mends(together, failing)):
            yield f"Or {driver}."
        return
    for card in by_driver:
        yield f"For {card.name}, {driver_that_mends(together, [card])}."
    if not by_build:
        return
    names = listed(card.name for card in by_build)
    if another := _replacement(failure, check, by_build):
        is_apart = len(by_build) < len(check.verdicts)
        where = f" for {names}; no known build serves every machine" if is_apart else ""
        yield f"Use {_title(another, check)}{where}."
    else:
        yield f"No known build runs on {names}. Build it yourself, or waive it in pyproject.toml."


def _replacement(
    failure: Failure, check: EnvironmentCheck, cards: list[Card]
) -> Replacement | None:
    if check.catalogue is None or check.target is None:
        return None
    fleet = [card.machine for card in cards]
    where = check.target.platform, check.target.python
    return next(replacements(failure.package.distribution, check.catalogue, fleet, *where), None)


def _title(replacement: Replacement, check: EnvironmentCheck) -> str:
    """With those of the project's packages that have to change along with it."""
    install = replacement.advice.install(replacement.candidate)
    present = {package.judged.name for package in check.packages}
    builds = [install.build, *(build for build in install.builds[1:] if build.name in present)]
    if install.build.installer == "conda":
        pins = ["=".join(build.package.rsplit("-", 2)) for build in builds]
        place = install.source.home or install.source.name
    else:
        pins = [f"{build.name}=={build.version}" for build in builds]
        place = index_url(install.build, install.source) or "PyPI"
    companions = present.intersection(profile_of(install.build.name).companions)
    pins += [f"a matching {name}" for name in sorted(companions - {b.name for b in builds})]
    bounds = f", with {listed(install.bounds)}" if install.bounds else ""
    evidence = replacement.candidate.option.evidence
    return f"{listed(pins)} from {place}{bounds}" + (
        f" [{evidence}]" if evidence != "scanned" else ""
    )


def _conflicts(package: Package, check: EnvironmentCheck) -> Iterator[Explained]:
    cards = tuple(card for card in check.verdicts if package.counts_on(card))
    causes = [f.message for f in package.judged.assessment.conflicts if f.severity == "fails"]
    if cards and causes:
        headline = f"{package.title} does not match the packages beside it"
        mend = "Take both from one index, in the versions that were built together."
        yield Explained(package.judged.name, cards, headline, tuple(causes), (mend,))
