"""What `diff` prints: the cards first, then the packages and libraries, and then the bytes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple, get_args

from archmatrix.common.text import listed, some_of
from archmatrix.hardware.gpu_lists import generation_names
from archmatrix.model.environments import Package
from archmatrix.model.findings import Finding
from archmatrix.model.machines import Fleet, names_of_cards
from archmatrix.model.projects import DEFAULT
from archmatrix.text.as_json import Json, findings_json
from archmatrix.text.terminal import TextStyle, show
from archmatrix.verdict.comparison import CardChange, Difference, PackageChange, Side
from archmatrix.verdict.support import Change, lost_kernels, needs_newer_driver

_REASONS_SHOWN, _CODE_LINES_SHOWN = 2, 8


class _CardGroup(NamedTuple):
    """Cards for which the same things change."""

    change: Change
    names: str
    what: str
    reasons: list[str]


def _verdict_word(side: Side) -> str:
    if not side.is_examined:
        return "not examined"
    return "fails" if side.support.is_blocked else side.support.answer


def _what_changes(card: CardChange) -> str:
    before, after = card.before.support, card.after.support
    words = dict.fromkeys(map(_verdict_word, (card.before, card.after)))
    parts = [" → ".join(words)]
    if before.runs and after.runs:
        if needs_newer_driver(before, after) or needs_newer_driver(after, before):
            parts.append(f"the oldest driver goes from {before.min_driver} to {after.min_driver}")
        if lost := lost_kernels(before, after):
            parts.append(f"the kernels of {some_of(lost)} are lost")
        if gained := lost_kernels(after, before):
            parts.append(f"the kernels of {some_of(gained)} are gained")
    if card.change == "unknown" and card.before.is_examined and card.after.is_examined:
        parts.append("packages that were not examined may change that")
    return "; ".join(parts)


def _reasons(card: CardChange) -> list[Finding]:
    """Why it no longer runs, or why that is not known."""
    sides = [side for side in (card.before, card.after) if not side.is_examined]
    if not (card.change == "same" or card.after.support.runs or card.after in sides):
        sides.append(card.after)
    findings = [each for side in sides for each in side.verdict.findings]
    failing = [each for each in findings if each.severity == "fails"]
    doubts = [each for each in findings if each.severity == "warns"]
    return failing or [each for each in doubts if each.subject] or doubts


def _card_groups(comparison: Difference) -> Iterator[_CardGroup]:
    alike: dict[tuple[Change, str], list[CardChange]] = defaultdict(list)
    for card in sorted(comparison.cards, key=lambda card: get_args(Change).index(card.change)):
        alike[card.change, _what_changes(card)].append(card)
    for (change, what), cards in alike.items():
        # Those of the first card stand for all, as the others differ only in its name.
        reasons = list(dict.fromkeys(each.with_subject for each in _reasons(cards[0])))
        names = _names([each.before.card for each in cards])
        yield _CardGroup(change, names, what, reasons[:_REASONS_SHOWN])


def _names(cards: Fleet) -> str:
    if all(card.name == card.gpu.arch for card in cards):
        return listed(generation_names([card.gpu.arch for card in cards], "linux-aarch64"))
    return names_of_cards(cards)


def _package_title(change: PackageChange) -> str:
    old, new = change.before, change.after
    if not (old and new):
        only = old or new
        return f"{only.title if only else ''} is {'gone' if old else 'new'}"
    titles = dict.fromkeys(
        [old.title, new.distribution.version if old.name == new.name else new.title]
    )
    title = old.title if old.title == new.title else " → ".join(filter(None, titles))
    toolkits = dict.fromkeys(each.distribution.toolkit.title for each in (old, new))
    remarks = [" → ".join(toolkits)] if all(toolkits) and len(toolkits) > 1 else []
    remarks += [f"{e.title} is {e.evidence}" for e in (old, new) if e.evidence == "declared"]
    return (title or "the GPU code") + (f" ({'; '.join(remarks)})" if remarks else "")


def _code_lines(change: PackageChange) -> list[str]:
    """Say how its code changes. Parts that change alike share a line, and losses come first."""
    names_by_what: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for part in change.code:
        name = f"vendored {part.name}" if part.is_vendored else part.name
        lost = [target for target in part.before or () if target not in (part.after or ())]
        gained = [target for target in part.after or () if target not in (part.before or ())]
        if part.before is None or part.after is None:
            names_by_what[True, "gone" if part.before else "new"].append(name)
        else:
            both = [f"{v} {', '.join(t)}" for v, t in (("loses", lost), ("gains", gained)) if t]
            names_by_what[not lost, "; ".join(both)].append(name)
    in_order = sorted(names_by_what.items(), key=lambda item: item[0][0])
    lines = [f"{some_of(names)}: {what}" for (_, what), names in in_order]
    if len(lines) <= _CODE_LINES_SHOWN:
        return lines
    left_out = len(lines) - _CODE_LINES_SHOWN
    return [*lines[:_CODE_LINES_SHOWN], f"and {left_out} more; --json has all"]


def _package_blocks(comparison: Difference) -> Iterator[tuple[str, list[str]]]:
    """Yield each changed package. Toolkit libraries share a line unless one loses a card."""
    blamed = {finding.subject for card in comparison.cards for finding in _reasons(card)}
    lesser = [
        each
        for each in comparison.packages
        if each.is_of_the_toolkit and not (each.after and each.after.title in blamed)
    ]
    lesser = lesser if len(lesser) > 1 else []
    for change in comparison.packages:
        if change not in lesser:
            yield _package_title(change), _code_lines(change)
    if lesser:
        yield f"{len(lesser)} toolkit libraries change too; --json lists them", []


def _byte_rows(comparison: Difference) -> list[list[str]]:
    sizes = dict(comparison.target_bytes or {})
    if all(before == after for before, after in sizes.values()):
        return []
    sizes["all"] = sum(each[0] for each in sizes.values()), sum(each[1] for each in sizes.values())
    return [
        [target, f"{before / 1e6:,.1f}", f"{after / 1e6:,.1f}", f"{(after - before) / 1e6:+,.1f}"]
        for target, (before, after) in sizes.items()
    ]


def _title(comparison: Difference) -> str:
    before, after = comparison.before, comparison.after
    paths = [each.path or "nothing" for each in (before, after)]
    names = [PurePath(path).name for path in paths]
    title = " → ".join(dict.fromkeys(names if names[0] != names[1] else paths))
    labels = dict.fromkeys(
        each.label for each in (before, after) if each.label not in ("", DEFAULT)
    )
    moved = (
        e.after.card.driver for e in comparison.cards if e.before.card.driver != e.after.card.driver
    )
    driver = next(moved, None)
    title += f" ({' → '.join(labels)})" if labels else ""
    return title + (f", moving to driver {driver.version}" if driver else "")


def _remarks(comparison: Difference) -> list[str]:
    environments = comparison.before, comparison.after
    unexamined = dict.fromkeys(p.title for e in environments for p in e.packages if p.not_examined)
    remarks = [f"not examined: {some_of(list(unexamined))}"] if unexamined else []
    if any(each.resolution != "complete" for each in environments):
        remarks.append("the requirements were not resolved, so more may be installed")
    if comparison.lacking:
        remarks.append(f"both lack {some_of(comparison.lacking)} here, which is left out")
    if comparison.target_bytes is None:
        remarks.append("the bytes of each target are not known for every package that changed")
    return remarks


def closing_sentence(comparisons: Sequence[Difference]) -> str:
    cards = [card for each in comparisons for card in each.cards]
    counts = Counter(card.change for card in cards)
    parts = [f"{counts[change]:,} {change}" for change in get_args(Change) if counts[change]]
    several = f" in {len(comparisons)} comparisons" if len(comparisons) > 1 else ""
    return f"Cards{several}: {listed(parts)}."


def show_comparison(comparison: Difference, style: TextStyle) -> None:
    style.title(_title(comparison))
    show()
    style.changes(_card_groups(comparison))
    if comparison.packages:
        show()
    for title, lines in _package_blocks(comparison):
        style.item(title, lines)
    if rows := _byte_rows(comparison):
        show()
        style.figures(["GPU code, in MB", "before", "after", "change"], rows)
    if remarks := _remarks(comparison):
        show()
        style.notes(remarks)
    show()


def diff_json(comparisons: Sequence[Difference]) -> Json:
    def of_every(entries_of: Callable[[Difference], Iterable[Json]]) -> list[Json]:
        return [
            {**entry, "environment": each.after.label or each.before.label or None}
            for each in comparisons
            for entry in entries_of(each)
        ]

    return {
        "cards": of_every(lambda each: map(_card_json, each.cards)),
        "packages": of_every(lambda each: map(_package_json, each.packages)),
        "bytes": of_every(_bytes_json),
        "remarks": list(dict.fromkeys(line for each in comparisons for line in _remarks(each))),
    }


def _card_json(card: CardChange) -> Json:
    before, after = card.before, card.after
    runs_on_both = before.support.runs and after.support.runs
    new = (
        each
        for each in after.verdict.findings
        if each.severity != "notes" or each.id == "driver-needed"
    )
    findings = _reasons(card) or (new if card.change != "same" else ())
    return {
        "arch": before.card.gpu.arch,
        "gpu": before.card.gpu.name,
        "machines": [name for _, name in before.card.hosts if name],
        "before": before.support.outcome,
        "after": after.support.outcome,
        "change": card.change,
        "drivers": [side.card.driver and side.card.driver.version for side in (before, after)],
        "min_drivers": [side.support.min_driver or None for side in (before, after)],
        "lost_kernels": lost_kernels(before.support, after.support) if runs_on_both else [],
        "findings": findings_json((each, each.with_subject) for each in findings),
    }


def _package_json(change: PackageChange) -> Json:
    def side(package: Package | None) -> Json | None:
        if package is None:
            return None
        toolkit = package.distribution.toolkit.title or None
        said = {"name": package.name, "version": package.distribution.version}
        return {**said, "toolkit": toolkit, "evidence": package.evidence or None}

    code = [
        {
            "name": e.name,
            "vendored": e.is_vendored,
            "before": e.before and list(e.before),
            "after": e.after and list(e.after),
        }
        for e in change.code
    ]
    return {"before": side(change.before), "after": side(change.after), "code": code}


def _bytes_json(comparison: Difference) -> Iterator[Json]:
    for target, (before, after) in (comparison.target_bytes or {}).items():
        yield {"target": target, "before": before, "after": after}
