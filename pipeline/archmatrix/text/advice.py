"""The answer of `which`, as text."""

from collections.abc import Iterator, Sequence

from archmatrix.advice.installing import on_evidence, on_installing
from archmatrix.advice.queries import (
    newer_unscanned_release,
    passed_over,
    query_remedies,
    sources_that_may_have_more,
)
from archmatrix.advice.ranking import Advice, RankedBuild
from archmatrix.common.text import MOST_NAMED, count, listed, mention
from archmatrix.model.findings import Finding
from archmatrix.model.machines import Driver, Fleet, names_of_cards
from archmatrix.model.pythons import python_range, python_title
from archmatrix.model.rows import Summary
from archmatrix.model.targets import sort_targets
from archmatrix.model.verdicts import Verdicts, runs_on_all, sentences_on_cards
from archmatrix.text.remedies import command_of, phrase, query_remedy_sentence
from archmatrix.text.settings import settings_for
from archmatrix.text.terminal import show, show_notes, show_verdict

_SHOWN = 3


def findings_on_build(
    build: RankedBuild, summary: Summary, *, is_brief: bool = False
) -> list[tuple[Finding, str]]:
    """Return the findings on a build's evidence, cards and install, each with its sentence."""
    runs = runs_on_all(build.verdicts)
    on_install = on_installing(build.candidate, build.co_installed) if runs else ()
    return [
        *((each, each.sentence) for each in on_evidence(build.candidate, summary)),
        *sentences_on_cards(build.verdicts, is_brief=is_brief),
        *((each, each.sentence) for each in on_install),
    ]


def what_to_change(advice: Advice) -> list[str]:
    return list(map(query_remedy_sentence, query_remedies(advice)))


def closing_remarks(advice: Advice, *, is_brief: bool) -> Iterator[str]:
    """What was passed over, and what has not been scanned."""
    name, newest = advice.query.spec.name, passed_over(advice)
    if isinstance(newest, RankedBuild):
        reason = newest.why_not_offered or sentences_on_cards(newest.verdicts)[0][1]
        yield phrase("passed_over", title=newest.candidate.title, reason=reason)
    elif newest:
        reason = phrase("no_python", python=python_title(advice.query.python))
        title = f"{newest.build.name} {newest.build.release}"
        yield phrase("passed_over", title=title, reason=reason)
    if release := newer_unscanned_release(advice):
        yield phrase("unscanned", name=name, release=release)
    elif is_brief and advice.best:
        return
    elif sources := sources_that_may_have_more(advice):
        yield phrase("partial", name=name, sources=listed(sources))


def show_best(advice: Advice) -> None:
    """Show the one build to install, with only what bears on that decision."""
    show(_heading(advice))
    if not (best := advice.best):
        return
    siblings = next(each for each in _folded(advice.shown) if best in each)
    runs = "runs" if best.candidate.evidence == "scanned" else "should run"
    by_jit = " by JIT" if best.answer == "jit" else ""
    show(f"{best.candidate.title} {runs}{by_jit}{_pythons_and_evidence(advice, siblings)}.")
    show(f"  {command_of(advice.install(best))}", bold=True)
    findings = findings_on_build(best, advice.catalogue.summary, is_brief=True)
    show_notes((text for _, text in findings), "  ")


def show_advice(advice: Advice, *, everything: bool) -> None:
    """Show the best few builds, or all of them, each with all of its findings."""
    show(_heading(advice))
    folded = _folded(advice.shown)
    usable = [siblings for siblings in folded if siblings[0].is_usable]
    for number, siblings in enumerate(folded if everything else usable[:_SHOWN], 1):
        _show_build(advice, number, siblings)
    show()
    if len(usable) > _SHOWN and not everything:
        older = count(len(usable) - _SHOWN, "older build runs", "older builds run")
        show(f"{older} too; --all shows every verdict.")


def show_split(parts: Sequence[Advice], *, has_one_for_all: bool, is_brief: bool) -> None:
    if has_one_for_all:
        show(phrase("only_by_jit"))
    number = 0
    for part in parts:
        show()
        if is_brief:
            show_best(part)
        else:
            show(_heading(part))
            if part.best:
                number += 1
                _show_build(part, number, [part.best])
        for line in what_to_change(part):
            show(line)


def show_settings(advice: Advice, tool: str) -> None:
    if best := advice.best:
        mention(f"{_heading(advice)} {best.candidate.title}, {best.answer}")
        for _, text in findings_on_build(best, advice.catalogue.summary):
            mention(f"- {text}")
        for line in settings_for(tool, advice.install(best)).split("\n"):
            show(line)


def _heading(advice: Advice) -> str:
    python = f", Python {python_title(advice.query.python)}" if advice.query.python else ""
    return f"For {_machines_in(advice.fleet)}{python}, on {advice.query.platform}:"


def _machines_in(fleet: Fleet) -> str:
    labels: dict[tuple[str, Driver | None], list[str]] = {}
    for card in fleet:
        labels.setdefault((card.machines, card.driver), []).append(card.gpu.label)
    if len(fleet) > MOST_NAMED:
        return names_of_cards(fleet)
    return "; ".join(
        (f"{machines}: " if machines else "")
        + listed(gpus)
        + (f", driver {driver.version}" if driver else "")
        for (machines, driver), gpus in labels.items()
    )


def _folded(builds: Sequence[RankedBuild]) -> list[list[RankedBuild]]:
    """The Python builds of a release that get the same answer."""
    groups: dict[tuple[object, ...], list[RankedBuild]] = {}
    for each in builds:
        alike = each.candidate.row.sibling_key, each.candidate.evidence, each.answer, each.is_usable
        groups.setdefault(alike, []).append(each)
    return list(groups.values())


def _through(verdicts: Verdicts) -> str:
    """Say which target serves the card, or with several cards which serves which."""
    served = {card: verdict.via for card, verdict in verdicts.items() if verdict.via}
    if not served:
        return ""
    if len(verdicts) == 1 or len(verdicts) > MOST_NAMED:
        return f" through {listed(sort_targets(served.values()))}"
    return f" through {listed(f'{via} on {card.name}' for card, via in served.items())}"


def _pythons_and_evidence(advice: Advice, siblings: Sequence[RankedBuild]) -> str:
    pythons = advice.catalogue.pythons_of([each.candidate for each in siblings])
    remarks = f", for Python {python_range(pythons)}" if pythons and not advice.query.python else ""
    evidence = siblings[0].candidate.evidence
    return remarks if evidence == "scanned" else f"{remarks} [{evidence}]"


def _show_build(advice: Advice, number: int, siblings: Sequence[RankedBuild]) -> None:
    first = siblings[0]
    through = _through(first.verdicts) if first.is_usable else ""
    show()
    title = f"{number}. {first.candidate.title}: "
    show_verdict(title, first.answer, through + _pythons_and_evidence(advice, siblings))
    if first.is_usable:
        show(f"   {command_of(advice.install(first))}", bold=True)
    show_notes((text for _, text in findings_on_build(first, advice.catalogue.summary)), "   ")
