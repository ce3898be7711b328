"""Which build should I install?"""

import re
from collections.abc import Sequence

from archmatrix.advice.catalogue import Catalogue
from archmatrix.advice.dead_ends import ways_on
from archmatrix.advice.fleets import fewest_builds
from archmatrix.advice.ranking import Advice, Candidate, Wish
from archmatrix.advice.remarks import on_coverage, passed_over
from archmatrix.advice.settings import TAKES_CONDA, TOOLS, settings_for
from archmatrix.common.errors import UsageError
from archmatrix.common.files import Where
from archmatrix.common.text import suggestion
from archmatrix.inventory.machines import common_platform
from archmatrix.model.machines import Fleet
from archmatrix.model.pythons import parse_python
from archmatrix.model.rows import Summary
from archmatrix.model.specs import parse_spec
from archmatrix.model.verdicts import cards_of
from archmatrix.packages.profiles import main_framework, related_names
from archmatrix.questions.as_json import Json, assessment_json, findings_json
from archmatrix.questions.stored import stored_summary


def ask(
    spec: str,
    fleet: Fleet,
    python: str | None,
    sources: Sequence[str],
    folder: Where | None,
    data: Where | None,
    tool: str | None = None,
) -> Advice:
    """From what the user typed."""
    if tool and tool not in TOOLS:
        raise UsageError(f"there are no settings for {tool!r}; {suggestion(tool, TOOLS)}")
    is_bare_version = re.fullmatch(r"[0-9.]+(\+[\w.]+)?", spec)
    wish = Wish(
        parse_spec(f"{main_framework().name}={spec}" if is_bare_version else spec),
        common_platform(fleet),
        parse_python(python) if python else "",
        tuple(name.lower() for name in sources),
        "pip" if tool and tool not in TAKES_CONDA else "",
    )
    summary = _summary(related_names([wish.spec.name]), folder, data)
    known = [source.name for source in summary.sources]
    for name in wish.sources:
        if name not in known:
            raise UsageError(f"there is no source {name!r}; {suggestion(name, known)}")
    return Advice(Catalogue(summary), wish, fleet)


def _summary(names: set[str], folder: Where | None, data: Where | None) -> Summary:
    if data is None:
        return stored_summary(folder, names)
    from archmatrix.reports.published import published_summary

    return published_summary(data, names)


def what_to_change(advice: Advice) -> list[str]:
    """Empty if some build runs."""
    if advice.best:
        return []
    summary, name = advice.catalogue.summary, advice.wish.spec.name
    known = related_names([main_framework().name])
    known |= {row.distribution.name for row in summary.rows}
    known |= {name for source in summary.sources for name in source.packages or ()}
    if name in known:
        return ways_on(advice)
    kin = {each for each in known if each.startswith(f"{name}-")}  # cupy is cupy-cuda12x
    return [f"No package {name!r} is known; {suggestion(name, kin or known)}"]


def closing_remarks(advice: Advice) -> list[str]:
    return [line for line in (passed_over(advice), on_coverage(advice)) if line]


def split_of(advice: Advice) -> list[Advice]:
    """Empty if one build will do. An old one that every card has to compile does not."""
    best = advice.best
    if len(cards_of(advice.fleet)) == 1 or (best and best.assessment.answer == "native"):
        return []
    parts = fewest_builds(advice)
    return parts if len(parts) > 1 and any(part.best for part in parts) else []


def advice_json(
    advice: Advice, *, everything: bool, tool: str | None = None, may_split: bool = False
) -> list[Json]:
    """Unless `may_split`, each entry is judged on all the GPUs, as was released."""
    if may_split and not (advice.best or everything):
        return [_candidate_json(part, part.best, tool) for part in split_of(advice) if part.best]
    shown = advice.candidates if everything else advice.usable
    return [_candidate_json(advice, candidate, tool) for candidate in shown]


def _candidate_json(advice: Advice, candidate: Candidate, tool: str | None) -> Json:
    option, build = candidate.option, candidate.option.build
    return {
        "package": build.package,
        "name": build.name,
        "version": build.version,
        "source": build.source,
        "platform": build.platform,
        "python": advice.wish.python if option.pythons else build.python,
        "toolkit": option.row.toolkit.exact_name,
        "evidence": option.evidence,
        **assessment_json(candidate.assessment),
        "install": advice.command(candidate),
        **({"settings": settings_for(tool, advice.install(candidate))} if tool else {}),
        **findings_json(advice.findings(candidate)),
    }
