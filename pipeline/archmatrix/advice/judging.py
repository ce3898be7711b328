"""Everything that a person reads about one option: its verdicts, and the remarks around them."""

from collections.abc import Iterator

from msgspec.structs import replace

from archmatrix.advice.catalogue import Company
from archmatrix.advice.options import Option
from archmatrix.model.distributions import Need
from archmatrix.model.machines import Fleet
from archmatrix.model.rows import Summary
from archmatrix.model.verdicts import Assessment, Finding
from archmatrix.packages.profiles import profile_of
from archmatrix.packages.pytorch.declared import DECLARER
from archmatrix.packages.releases import caveats_of
from archmatrix.rules.assess import assess_first
from archmatrix.rules.essence import essence_of

_ON_EVIDENCE = {
    "declared": Finding(
        "not-measured",
        "warns",
        f"not measured: this goes by the list that {DECLARER} declares for the build",
    ),
    "sibling": Finding(
        "not-measured",
        "notes",
        "this goes by the same build for another Python, which was measured",
    ),
}


def judge(option: Option, company: Company, fleet: Fleet) -> Assessment:
    together = [row.distribution for row in (option.row, *company.pinned)]
    assessment = assess_first(together, *fleet)
    verdicts = dict(assessment.verdicts)
    for companion in company.measured_companions:
        title = f"{companion.build.name} {companion.build.release}"
        lost = Finding("companion", "warns", f"the GPU operators of its {title} will not run here")
        for card, its_own in assess_first([companion.distribution], *fleet).verdicts.items():
            if verdicts[card].runs and not its_own.runs:
                verdicts[card] = verdicts[card].with_last(lost)
    return replace(assessment, verdicts=verdicts)


def what_decides(option: Option, company: Company) -> tuple[object, ...]:
    """Equal for options that `judge` cannot tell apart, as the Python builds of a release are."""
    others = company.judged_rows
    named = ((row.build.name, row.build.version, essence_of(row.distribution)) for row in others)
    return option.build.name, essence_of(option.row.distribution), *named


def on_evidence(option: Option, summary: Summary) -> list[Finding]:
    found = [_ON_EVIDENCE[option.evidence]] if option.evidence in _ON_EVIDENCE else []
    if obstacle := summary.why_not_offered(option.build):
        found.append(Finding("withdrawn", "warns", obstacle))
    return found


def on_installing(option: Option, company: Company) -> Iterator[Finding]:
    known = {build.name for build in company.companions}
    if unknown := [name for name in profile_of(option.build.name).companions if name not in known]:
        yield Finding(
            "companion",
            "notes",
            f"no matching {' or '.join(unknown)} is known, so the command names none; "
            "uninstall one that you have, or it may no longer import",
        )
    for row in company.pinned:
        others = set(profile_of(row.build.name).companions) - {option.build.name}
        if others:
            message = (
                f"it replaces your {row.build.name}; a {' or '.join(sorted(others))} that you have"
            )
            yield Finding("companion", "notes", f"{message} must be of the matching release")
    for row in (option.row, *company.pinned):
        for caveat in caveats_of(row.build):
            if caveat.warning:
                title = f"{row.build.name} {row.build.release}"
                yield Finding("old-build", "warns", f"{title} {caveat.warning}")
    judged = {row.distribution.name for row in company.pinned}
    for need in {need.name: need for need in option.row.distribution.needs}.values():
        if profile_of(need.name).is_framework and need.name not in judged:
            yield Finding("dependency", "notes", _on_unjudged(need))


def _on_unjudged(need: Need) -> str:
    required = f"{need.name}{need.constraint}"
    if need.keeps_to_a_series:
        return f"it requires {required}, which has not been scanned"
    return f"it takes any {required}; first install one that runs here"
