"""The cells and headings of a grid of packages against machines."""

from collections.abc import Sequence

from archmatrix.model.verdicts import Card, Verdict
from archmatrix.rules.environments import Judged

BRACKETS = "a verdict in brackets fails nothing, as ordinary use does not need that package"
_BRANDS = ("NVIDIA ", "GeForce ", "Tesla ", "Instinct ", "Radeon ")


def cell_of(verdict: Verdict) -> str:
    return "fails" if verdict.is_blocked else verdict.answer


def cell_for(package: Judged, card: Card) -> str:
    verdict = package.assessment.verdicts[card]
    return f"({cell_of(verdict)})" if package.excuse and not verdict.runs else cell_of(verdict)


def has_brackets(rows: Sequence[Sequence[str]]) -> bool:
    return any(cell.startswith("(") for _, *cells in rows for cell in cells)


def column_of(card: Card) -> tuple[str, str]:
    """Its heading, in two short lines."""
    gpu = card.gpu.name
    for brand in _BRANDS:
        gpu = gpu.removeprefix(brand)
    driver = f"R{card.driver.branch}" if card.driver else ""
    return (card.machine_name, f"{gpu} {driver}".strip()) if card.machine_name else (gpu, driver)
