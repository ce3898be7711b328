"""Says which cards a finding holds for."""

from archmatrix.common.text import listed
from archmatrix.model.findings import Finding
from archmatrix.model.machines import Card, Fleet
from archmatrix.model.verdicts import Verdicts, cards_by_finding
from archmatrix.model.versions import numbers

_CARDS_NAMED = 3


def sentences_on_cards(verdicts: Verdicts) -> list[tuple[Finding, str]]:
    """Return each finding once, with a sentence that names its cards unless it holds for all."""
    cards_by_sentence: dict[str, tuple[Finding, list[Card]]] = {}
    for finding, cards in cards_by_finding(verdicts).items():
        cards_by_sentence.setdefault(finding.sentence, (finding, []))[1].extend(cards)
    return [
        (finding, text if len(cards) == len(verdicts) else f"{names_of_cards(cards)}: {text}")
        for text, (finding, cards) in cards_by_sentence.items()
    ]


def names_of_cards(cards: Fleet) -> str:
    """Name cards in a sentence. Many are named by GPU and drivers alone, to keep it short."""
    if len(cards) <= _CARDS_NAMED:
        return listed(card.name for card in cards)
    drivers: dict[str, set[str]] = {}
    for card in cards:
        of_gpu = drivers.setdefault(card.gpu.name, set())
        if card.driver and card.shows_driver:
            of_gpu.add(card.driver.version)
    return listed(
        f"{gpu} (driver {', '.join(sorted(versions, key=numbers))})" if versions else gpu
        for gpu, versions in drivers.items()
    )
