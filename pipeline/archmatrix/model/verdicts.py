"""Whether something runs on a GPU, and the findings that say why."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common.text import listed
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Driver, Fleet, Gpu, Machine

Answer = Literal["native", "jit", "old-driver", "unknown", "no"]
BEST_TO_WORST: tuple[Answer, ...] = ("native", "jit", "old-driver", "unknown", "no")
Severity = Literal["fails", "warns", "notes"]


def worst(answers: Iterable[Answer]) -> Answer:
    return max(answers, key=BEST_TO_WORST.index, default="unknown")


class Finding(Struct, frozen=True):
    """One reason. Programs rely on its id, which docs/verdicts.md lists."""

    id: str
    severity: Severity
    message: str


class Verdict(Struct, frozen=True):
    answer: Answer
    via: str = ""
    """The target that serves the card."""
    findings: tuple[Finding, ...] = ()
    without: tuple[str, ...] = ()
    """The families of guest kernels that have no code for the card."""

    @property
    def kernels_load(self) -> bool:
        return self.answer in ("native", "jit")

    @property
    def runs(self) -> bool:
        """The one definition of "it runs"."""
        return self.kernels_load and not any(each.severity == "fails" for each in self.findings)

    @property
    def is_blocked(self) -> bool:
        """Its kernels load, but something else will fail."""
        return self.kernels_load and not self.runs

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Sorts the best first: its kernels load, nothing blocks it, native before JIT."""
        return not self.kernels_load, self.is_blocked, BEST_TO_WORST.index(self.answer)

    def with_first(self, *findings: Finding) -> "Verdict":
        return replace(self, findings=(*findings, *self.findings)) if findings else self

    def with_last(self, *findings: Finding) -> "Verdict":
        return replace(self, findings=(*self.findings, *findings)) if findings else self

    def with_worst_first(self, *findings: Finding) -> "Verdict":
        failing = [each for each in findings if each.severity == "fails"]
        return self.with_first(*failing).with_last(*(f for f in findings if f not in failing))

    def has(self, finding_id: str) -> bool:
        return any(each.id == finding_id for each in self.findings)


class Card(Struct, frozen=True):
    """One GPU of a fleet, with the driver of its machine."""

    gpu: Gpu
    driver: Driver | None = None
    shows_driver: bool = False
    """Set where the fleet has several drivers, so that the GPU's name is not enough."""
    platform: str = ""
    machine_name: str = ""

    @property
    def name(self) -> str:
        return self._with_machine(self.gpu.name)

    @property
    def label(self) -> str:
        return self._with_machine(self.gpu.label)

    @property
    def machine(self) -> Machine:
        """As if this were its only GPU."""
        return Machine((self.gpu,), self.driver, self.platform, name=self.machine_name)

    def _with_machine(self, gpu: str) -> str:
        driver = f" on driver {self.driver.version}" if self.shows_driver and self.driver else ""
        return (f"{self.machine_name}: " if self.machine_name else "") + gpu + driver


def cards_of(fleet: Fleet) -> list[Card]:
    shows_driver = len({machine.driver for machine in fleet}) > 1
    every = (
        Card(gpu, machine.driver, shows_driver, machine.platform, machine.name)
        for machine in fleet
        for gpu in machine.gpus
    )
    return list(dict.fromkeys(every))


class Assessment(Struct, frozen=True):
    """One distribution on every card that was asked about."""

    distribution: Distribution
    verdicts: dict[Card, Verdict]
    conflicts: tuple[Finding, ...] = ()
    """With the packages beside it. They hold on any GPU, and are in each verdict too."""
    inherited: frozenset[Finding] = frozenset()
    """Those of its verdicts' findings that are about a package that it requires."""

    @property
    def answer(self) -> Answer:
        return worst(verdict.answer for verdict in self.verdicts.values())

    @property
    def runs(self) -> bool:
        return bool(self.verdicts) and all(verdict.runs for verdict in self.verdicts.values())

    @property
    def rank(self) -> tuple[bool, bool, int]:
        return max(verdict.rank for verdict in self.verdicts.values())

    @property
    def findings(self) -> list[Finding]:
        """The worst card's first. One that does not hold for every card names those it does."""
        holders: dict[Finding, list[str]] = {}
        for card in sorted(self.verdicts, key=lambda card: self.verdicts[card].rank, reverse=True):
            for finding in self.verdicts[card].findings:
                holders.setdefault(finding, []).append(card.name)
        return [
            finding
            if len(names) == len(self.verdicts)
            else Finding(finding.id, finding.severity, f"{listed(names)}: {finding.message}")
            for finding, names in holders.items()
        ]
