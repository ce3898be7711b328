"""What to change when no build meets a query, and what the best build was chosen over.

The page cannot run Python, so its advice.js takes the same steps on verdicts that it is given.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from archmatrix.advice.nearest import (
    after,
    driver_for_a_build,
    nearest_python,
    no_known_build,
    other_pythons,
    unsupported_card,
)
from archmatrix.advice.ranking import Advice, Query, RankedBuild
from archmatrix.model.machines import Card, gpus_of, without_drivers
from archmatrix.model.remedies import (
    AskForFramework,
    ChangeQuery,
    ChangeSeveral,
    LookElsewhere,
    OnlyOtherPlatforms,
    Remedy,
    SplitFleet,
    UnknownPackage,
    UseOtherPatch,
)
from archmatrix.model.versions import Spec, version_order
from archmatrix.profiles.packages import (
    common_name,
    framework_of,
    main_framework,
    profile_of,
    related_names,
)
from archmatrix.store.candidates import Candidate


def query_remedies(advice: Advice) -> list[Remedy]:
    """Each single change that is enough, or else the bare facts. Empty if some build runs."""
    name = advice.query.spec.name
    if advice.best:
        return []
    if unknown := _unknown_package(advice):
        return [unknown]
    if len(advice.fleet) > 1 and all(part.best for part in advice.parts):
        return [SplitFleet(name, cards=tuple(advice.fleet))]
    if other_patch := _other_patch(advice):
        return [other_patch]
    python = filter(None, [nearest_python(advice)])
    changes = [*_driver(advice), *python, *_source(advice), *_release(advice)]
    found: list[Remedy] = [
        msgspec.structs.replace(change, is_alternative=number > 0)
        for number, change in enumerate(changes or _driver_and_python(advice))
    ]
    if framework := framework_of(name):
        return [*found, AskForFramework(name, framework.name)]
    if found and (elsewhere := _elsewhere(advice)):
        return [*found, msgspec.structs.replace(elsewhere, is_alternative=True)]
    return found or [_why_none(advice)]


def _unknown_package(advice: Advice) -> UnknownPackage | None:
    summary, name = advice.catalogue.summary, advice.query.spec.name
    known = related_names([main_framework().name])
    known |= {row.distribution.name for row in summary.rows}
    known |= {name for source in summary.sources for name in source.packages or ()}
    known |= set(map(common_name, known))
    if name in known or unsupported_card(name, advice.fleet):
        return None
    longer = {each for each in known if each.startswith(f"{name}-")}
    return UnknownPackage(name, frozenset(longer or known))


def _other_patch(advice: Advice) -> UseOtherPatch | None:
    """Suggest another patch release, where the very one that was asked for is unknown."""
    spec = advice.query.spec
    series = re.fullmatch(r"==([0-9]+\.[0-9]+)\.[0-9]+", spec.specifier)
    is_known = any(spec.admits(row.build.version) for row in advice.catalogue.rows(spec.name))
    if is_known or not series:
        return None
    best = advice.asking(replace(advice.query, spec=Spec(spec.name, f"=={series[1]}.*"))).best
    return UseOtherPatch(spec.name + spec.specifier, best.candidate.title) if best else None


def _elsewhere(advice: Advice) -> LookElsewhere | None:
    name, gpus = advice.query.spec.name, gpus_of(advice.fleet)
    for place in profile_of(name).elsewhere:
        has_the_card = any(re.fullmatch(place.archs, gpu.arch) for gpu in gpus)
        if place.platform == advice.query.platform and has_the_card:
            return LookElsewhere(name, gpus, place.where)
    return None


def _driver(advice: Advice) -> Iterator[ChangeQuery]:
    platform = advice.query.platform
    change = driver_for_a_build(lambda fleet: advice.on(fleet).ranked, advice.fleet, platform)
    if change and (best := advice.on(after(change, advice.fleet)).best):
        yield ChangeQuery(best.candidate.title, driver=change)


def _source(advice: Advice) -> Iterator[ChangeQuery]:
    if advice.query.sources and (best := advice.asking(replace(advice.query, sources=())).best):
        yield ChangeQuery(best.candidate.title, source=best.candidate.build.source)


def _release(advice: Advice) -> Iterator[ChangeQuery]:
    any_release = replace(advice.query, spec=Spec(advice.query.spec.name))
    if any_release != advice.query and (best := advice.asking(any_release).best):
        yield ChangeQuery(best.candidate.title, any_release=True)


def _driver_and_python(advice: Advice) -> Iterator[ChangeQuery]:
    for python in other_pythons(advice):
        for change in _driver(advice.asking(replace(advice.query, python=python))):
            yield msgspec.structs.replace(change, python=python)
            return


def _why_none(advice: Advice) -> Remedy:
    name, platform, catalogue = advice.query.spec.name, advice.query.platform, advice.catalogue
    at_large = Advice(catalogue, Query(Spec(name), platform), without_drivers(advice.fleet))
    if at_large.best:
        return ChangeSeveral(at_large.best.candidate.title)
    each_gpu = [Card(gpu) for gpu in gpus_of(advice.fleet)]
    if len(each_gpu) > 1 and all(at_large.on([card]).best for card in each_gpu):
        return SplitFleet(name, cards=tuple(each_gpu))
    if remedy := _elsewhere(advice) or unsupported_card(name, each_gpu):
        return remedy
    platforms = tuple(sorted({each.platform for each in catalogue.candidates(name)}))
    if platforms and not at_large.ranked:
        return OnlyOtherPlatforms(name, platform, platforms)
    return no_known_build(name, advice.fleet, catalogue)


def worthwhile_split(advice: Advice) -> list[Advice]:
    """Return advice for parts of the fleet, or nothing if one build will do without JIT."""
    if len(advice.fleet) == 1 or (advice.best and advice.best.answer == "native"):
        return []
    parts = advice.parts
    return parts if len(parts) > 1 and any(part.best for part in parts) else []


def passed_over(advice: Advice) -> RankedBuild | Candidate | None:
    """Return the newest release, unless it is the one that is advised."""
    candidates = advice.catalogue.candidates(advice.query.spec.name)
    admitted = filter(replace(advice.query, python="").admits, candidates)
    newest = next((each for each in admitted if not _is_for_other_cards(each, advice)), None)
    if newest is None or _is_best_as_new_as(advice, newest.build.release):
        return None
    of_release = (e for e in advice.ranked if e.candidate.build.release == newest.build.release)
    return next(of_release, newest)  # its best build gives the mildest reason


def _is_for_other_cards(candidate: Candidate, advice: Advice) -> bool:
    """Tell whether it is another vendor's package, which shares the name but not the numbers."""
    meant = advice.best.candidate.build.name if advice.best else advice.query.spec.name
    is_another = candidate.build.name != meant
    return is_another and all(c.gpu.vendor not in candidate.row.code.vendors for c in advice.fleet)


def newer_unscanned_release(advice: Advice) -> str:
    query = advice.query
    waiting = [
        row.build.release
        for row in advice.catalogue.unjudged(query.spec.name)
        if row.build.platform == query.platform and query.admits_release(row)
    ]
    newest = max(waiting, key=version_order, default="")
    return "" if not newest or _is_best_as_new_as(advice, newest) else newest


def sources_that_may_have_more(advice: Advice) -> list[str]:
    """Return the sources whose unseen builds could change the answer."""
    if advice.best and not passed_over(advice):
        return []
    partly, asked = advice.catalogue.partly_listed(advice.query.spec.name), advice.query.sources
    return [source for source in partly if not asked or source in asked]


def _is_best_as_new_as(advice: Advice, release: str) -> bool:
    best = advice.best
    return best is not None and version_order(best.candidate.build.release) >= version_order(
        release
    )
