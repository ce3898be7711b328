"""A GPU, and the answer to whether some code runs on it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from archmatrix.model.targets import parse_target

Answer = Literal["native", "jit", "old-driver", "unknown", "no"]
BEST_TO_WORST: tuple[Answer, ...] = ("native", "jit", "old-driver", "unknown", "no")


def worst(answers: Iterable[Answer]) -> Answer:
    return max(answers, key=BEST_TO_WORST.index)


def runs(answer: Answer) -> bool:
    return answer in ("native", "jit")


@dataclass(frozen=True, slots=True)
class Gpu:
    name: str
    target: str
    """sm_86 or gfx90a, with an AMD card's feature settings where they are known."""

    @property
    def arch(self) -> str:
        return parse_target(self.target).processor

    @property
    def vendor(self) -> str:
        return parse_target(self.target).vendor

    @property
    def label(self) -> str:
        return self.name if self.name == self.target else f"{self.name} ({self.arch})"


@dataclass(frozen=True, slots=True)
class Verdict:
    answer: Answer
    via: str = ""
    """The target that serves the card."""
    notes: tuple[str, ...] = ()
    blocked: bool = False
    """The kernels run, but a note names something else that will fail."""
    few_kernels: bool = False
    """The answer is no, although some kernels exist for the card."""


def rank(verdicts: Iterable[Verdict]) -> tuple[bool, bool, int]:
    """Sorts the best first: it runs, then nothing blocks it, then native before JIT."""
    each = list(verdicts)
    answer = worst(verdict.answer for verdict in each)
    blocked = runs(answer) and any(verdict.blocked for verdict in each)
    return not runs(answer), blocked, BEST_TO_WORST.index(answer)
