"""Whether something runs on a GPU."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.model.findings import Finding
from archmatrix.model.machines import Card, Driver, names_of_cards

Answer = Literal["native", "jit", "old-driver", "unknown", "no"]
BEST_TO_WORST: tuple[Answer, ...] = ("native", "jit", "old-driver", "unknown", "no")


def worst(answers: Iterable[Answer]) -> Answer:
    return max(answers, key=BEST_TO_WORST.index, default="unknown")


class Verdict(Struct, frozen=True):
    answer: Answer
    via: str = ""
    """The target that serves the card."""
    findings: tuple[Finding, ...] = ()
    without: tuple[str, ...] = ()
    """The families of vendored kernels that have no code for the card."""

    @property
    def kernels_load(self) -> bool:
        return self.answer in ("native", "jit")

    @property
    def runs(self) -> bool:
        """Tell whether it runs. This is the one definition of that."""
        return self.kernels_load and not any(each.severity == "fails" for each in self.findings)

    @property
    def is_blocked(self) -> bool:
        """Tell whether its kernels load while something else will fail."""
        return self.kernels_load and not self.runs

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Return the key that sorts the best first: loads, is not blocked, native before JIT."""
        return not self.kernels_load, self.is_blocked, BEST_TO_WORST.index(self.answer)

    @property
    def cause(self) -> Finding:
        """Return the finding that says most about why it does not run."""
        return next((each for each in self.findings if each.severity == "fails"), self.findings[0])

    def unmet(self, required: Iterable[str]) -> list[str]:
        """Return the choices of --require that it does not meet, although it runs."""
        is_met = {
            "native": self.answer == "native",
            "complete": not self.has("missing-kernels"),
        }
        return [name for name in required if not (is_met[name] or self.has("waived"))]

    def with_first(self, *findings: Finding) -> "Verdict":
        return replace(self, findings=(*findings, *self.findings)) if findings else self

    def with_last(self, *findings: Finding) -> "Verdict":
        return replace(self, findings=(*self.findings, *findings)) if findings else self

    def with_worst_first(self, *findings: Finding) -> "Verdict":
        if not findings:
            return self
        grave = [each for each in findings if each.rules_out_a_pass]
        verdict = self.with_first(*grave).with_last(*(f for f in findings if f not in grave))
        return verdict.unless_in_doubt()

    def unless_in_doubt(self) -> "Verdict":
        """Return it as it is, or as `unknown` if it would run and a finding doubts that."""
        return replace(self, answer="unknown", via="") if self.runs and self.is_in_doubt else self

    @property
    def is_in_doubt(self) -> bool:
        return any(each.is_doubt for each in self.findings)

    def leaving_out(self, *kinds: type[Finding]) -> "Verdict":
        return replace(self, findings=tuple(f for f in self.findings if not isinstance(f, kinds)))

    def has(self, finding_id: str) -> bool:
        return any(each.id == finding_id for each in self.findings)


Verdicts = Mapping[Card, Verdict]


def worst_answer(verdicts: Verdicts) -> Answer:
    return worst(verdict.answer for verdict in verdicts.values())


def runs_on_all(verdicts: Verdicts) -> bool:
    return bool(verdicts) and all(verdict.runs for verdict in verdicts.values())


def refuse_if_namesakes_differ(verdicts: Verdicts) -> None:
    """Raise if the cards that one name may mean do not all run, or all fail."""
    outcomes: dict[tuple[str, Driver | None], bool] = {}
    for card, verdict in verdicts.items():
        ambiguity = card.gpu.ambiguity
        if (
            ambiguity
            and outcomes.setdefault((ambiguity, card.driver), verdict.runs) != verdict.runs
        ):
            raise UsageError(ambiguity)


def cards_by_finding(verdicts: Verdicts) -> dict[Finding, list[Card]]:
    """Each finding once, with the cards that it holds for. Those of the worst card come first."""
    found: dict[Finding, list[Card]] = {}
    for card in sorted(verdicts, key=lambda card: verdicts[card].rank, reverse=True):
        for finding in verdicts[card].findings:
            found.setdefault(finding, []).append(card)
    return found


def sentences_on_cards(verdicts: Verdicts, *, is_brief: bool = False) -> list[tuple[Finding, str]]:
    """Return each finding once, with a sentence that names its cards unless it holds for all."""
    cards_by_sentence: dict[str, tuple[Finding, list[Card]]] = {}
    for finding, cards in cards_by_finding(verdicts).items():
        sentence = finding.brief if is_brief else finding.sentence
        cards_by_sentence.setdefault(sentence, (finding, []))[1].extend(cards)
    return [
        (finding, text if len(cards) == len(verdicts) else f"{names_of_cards(cards)}: {text}")
        for text, (finding, cards) in cards_by_sentence.items()
    ]
