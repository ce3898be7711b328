"""Many installations at a glance: a row for each, and then each cause once."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import get_args

import click
from msgspec.structs import replace

from archmatrix.common.text import count, some_of, without_formula
from archmatrix.model.environments import Report
from archmatrix.model.machines import Card, names_of_cards
from archmatrix.model.projects import DEFAULT
from archmatrix.model.verdicts import Verdict
from archmatrix.text.checks import card_heading, verdict_word
from archmatrix.text.terminal import TextStyle, show
from archmatrix.verdict.comparison import Difference
from archmatrix.verdict.support import Change


def show_overview(reports: Sequence[Report], required: Sequence[str], style: TextStyle) -> None:
    """Show the installations of one tree, the failing ones first."""
    rows: dict[str, dict[Card, str]] = {}
    for report in sorted(reports, key=lambda each: each.passes(required)):
        if not report.environment.is_for_cpus:
            cells = {card: _cell(report, card, required) for card in report.verdicts}
            rows.setdefault(report.environment.label, {}).update(
                (_without_platform(card), word) for card, word in cells.items()
            )
    cards = sorted({card for row in rows.values() for card in row}, key=lambda card: card.hosts)
    style.title(f"{reports[0].environment.path}: {count(len(rows), 'installation')}")
    show()
    grid = [[name, *(row.get(card, "") for card in cards)] for name, row in rows.items()]
    style.grid(list(map(card_heading, cards)), grid, "installation")
    show()
    for cause, names in _causes(reports, required).items():
        style.item(cause, [f"in {some_of(names)}"])
    plain = {each.environment.label for each in reports} - {*rows, "."}
    failing = {each.environment.label for each in reports if not each.passes(required)}
    if failing:
        show()
        style.line(f"{len(failing):,} of {len(rows):,} fail, or may fail, on some machine.")
        if len(rows) > 1:
            style.line("Check a venv, conda environment or image by itself to get its remedies.")
    else:
        style.line(f"No problems found for {names_of_cards(cards)}.")
    if plain:
        style.line(
            f"{count(len(plain), 'more has', 'more have')} no GPU code: {some_of(sorted(plain))}."
        )


def _without_platform(card: Card) -> Card:
    """Return the card as all rows share it. An image fills in a platform that was not named."""
    return replace(card, platform="")


def _cell(report: Report, card: Card, required: Sequence[str]) -> str:
    verdict = report.verdicts[card]
    if not report.counts_on(card):
        return "waived"
    return "fails" if verdict.runs and verdict.unmet(required) else verdict_word(verdict)


def _causes(reports: Sequence[Report], required: Sequence[str]) -> dict[str, list[str]]:
    """Return each cause with the installations that have it, the most common first."""
    cards: dict[tuple[str, str], list[Card]] = {}
    for report in reports:
        for card, verdict in report.verdicts.items():
            if report.counts_on(card) and (reason := reason_of(verdict, required)):
                label = report.environment.label
                # A prefix's own binaries go by its folder's name, which the list below gives.
                reason = reason.removeprefix(f"{PurePosixPath(label).name}: ")
                cards.setdefault((reason, label), []).append(card)
    found: dict[str, list[str]] = {}
    for (reason, label), failing in cards.items():
        found.setdefault(f"On {names_of_cards(failing)}, {reason}", []).append(label)
    return dict(sorted(found.items(), key=lambda item: -len(item[1])))


def reason_of(verdict: Verdict, required: Sequence[str]) -> str:
    """Say why a verdict is no pass, and nothing if it is one."""
    if not verdict.runs:
        return verdict.cause.with_subject
    return "".join(f"--require {name} refuses it" for name in verdict.unmet(required)[:1])


def show_csv(reports: Sequence[Report], required: Sequence[str]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["environment", "machine", "gpu", "driver", "verdict", "runs", "reason"])
    for report in sorted(reports, key=lambda each: each.passes(required)):
        writer.writerows(map(without_formula, row) for row in _csv_rows(report, required))
    click.echo(text.getvalue(), nl=False)


def _csv_rows(report: Report, required: Sequence[str]) -> Iterator[list[str]]:
    environment = report.environment
    name = environment.label if environment.is_in_a_tree else environment.path or ""
    if not environment.is_in_a_tree and environment.label not in ("", DEFAULT):
        name += f" ({environment.label})"
    for card, verdict in report.verdicts.items():
        driver, runs = card.driver.version if card.driver else "", str(verdict.runs).lower()
        outcome = "no" if verdict.is_blocked else verdict.answer
        for _, machine in card.hosts or [(0, "")]:
            yield [
                name,
                machine,
                card.gpu.name,
                driver,
                outcome,
                runs,
                reason_of(verdict, required),
            ]


def show_changes_of_tree(differences: Sequence[Difference], style: TextStyle) -> None:
    """Show which installations each card gains or loses. Those that stay the same are left out."""
    names: dict[tuple[Change, str], list[str]] = {}
    for difference in differences:
        label = difference.after.label or difference.before.label
        for change in get_args(Change):
            cards = [each.before.card for each in difference.cards if each.change == change]
            if cards and change != "same":
                names.setdefault((change, names_of_cards(cards)), []).append(label)
    in_order = sorted(names.items(), key=lambda item: get_args(Change).index(item[0][0]))
    style.changes(
        (change, cards, count(len(labels), "installation"), labels)
        for (change, cards), labels in in_order
    )
    show()
