"""The lines after an answer: what was passed over, and what has not been scanned."""

from dataclasses import replace

from archmatrix.advice.catalogue import Catalogue
from archmatrix.advice.phrases import say
from archmatrix.advice.ranking import Advice
from archmatrix.common.text import listed
from archmatrix.model.pythons import python_title
from archmatrix.model.versions import version_order
from archmatrix.packages.profiles import profile_of


def passed_over(advice: Advice) -> str:
    """Why the newest release is not the one advised, if it is not."""
    options = advice.catalogue.options(advice.wish.spec.name)
    newest = next(filter(replace(advice.wish, python="").admits, options), None)
    if newest is None or (
        advice.best and _is_as_new(advice.best.option.build.release, newest.build.release)
    ):
        return ""
    for candidate in advice.judged:  # its best build gives the mildest reason
        if candidate.option.build.release == newest.build.release:
            reason = candidate.why_not_offered or candidate.assessment.findings[0].message
            return say("passed_over", title=candidate.option.title, reason=reason)
    reason = say("no_python", python=python_title(advice.wish.python))
    return say("passed_over", title=f"{newest.build.name} {newest.build.release}", reason=reason)


def _is_as_new(release: str, other: str) -> bool:
    return version_order(release) >= version_order(other)


def on_coverage(advice: Advice) -> str:
    """Empty unless what has not been scanned could change the answer."""
    wish, best = advice.wish, advice.best
    name = wish.spec.name
    waiting = [
        row.build.release
        for row in advice.catalogue.unjudged(name)
        if row.build.platform == wish.platform and wish.admits_release(row)
    ]
    newest = max(waiting, key=version_order, default="")
    if newest and not (best and _is_as_new(best.option.build.release, newest)):
        return say("unscanned", name=name, release=newest)
    partly = partly_listed(advice.catalogue, name)
    asked = [source for source in partly if not wish.sources or source in wish.sources]
    if asked and (not best or passed_over(advice)):
        return say("partial", name=name, sources=listed(asked))
    return ""


def partly_listed(catalogue: Catalogue, name: str) -> list[str]:
    """The sources that are scanned for it, and may have builds that are not known."""
    names = profile_of(name).names
    return [
        source.name
        for source in catalogue.summary.sources
        if not source.is_retired
        and (source.packages is None or not source.packages.keys().isdisjoint(names))
        and source.coverage_of(names).seen != "whole"
    ]
