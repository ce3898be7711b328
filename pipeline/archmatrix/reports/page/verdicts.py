"""The verdict of each build on every GPU and driver, in tables that repeat nothing."""

from collections.abc import Hashable, Iterable
from itertools import groupby
from typing import Any

from msgspec import Struct

from archmatrix.advice.installing import (
    bound_for_card,
    install_cache_key,
    judge_install,
    left_out_by,
)
from archmatrix.common.text import quote
from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import FamiliesMissing, Finding
from archmatrix.model.machines import Card, Fleet, Gpu
from archmatrix.model.targets import parse_target
from archmatrix.model.verdicts import Verdict, Verdicts
from archmatrix.model.versions import numbers
from archmatrix.store.candidates import Candidate
from archmatrix.store.catalogue import CoInstalled
from archmatrix.verdict.drivers import driver_steps
from archmatrix.verdict.kernels import one_library_of
from archmatrix.verdict.package import as_cache_key


class ValueTable:
    def __init__(self) -> None:
        self._positions: dict[Hashable, int] = {}

    def __call__(self, value: Hashable) -> int:
        """Its position in `values`."""
        return self._positions.setdefault(value, len(self._positions))

    @property
    def values(self) -> list[Any]:
        return list(self._positions)


_ANY_DATA_CENTRE_CARD = "Tesla card"  # for any other, the script drops the hint at cuda-compat


# The findings that say what a package cannot do on a card where it runs, or what is not known.
_LOSSES = ("missing-kernels", "runtime-compiler", "dependency", "companion", "not-examined")


class VerdictTables(Struct, rename="camel"):
    """A number in one table is a position in the table before it."""

    archs: tuple[str, ...]
    findings: list[tuple[str, str, bool]]
    """The id, the sentence, and whether it tells of a loss that `without` does not name."""
    verdicts: list[
        tuple[str, str, tuple[int, ...], tuple[int, ...], tuple[str, ...], str, tuple[str, ...]]
    ]
    by_driver: list[tuple[tuple[tuple[int, ...] | None, int], ...]]
    by_gpu: list[tuple[int, ...]]
    """In the order of `archs`."""


class KnownVerdicts(Struct):
    """Kept so that the next run has to judge only the builds that are new."""

    tables: VerdictTables
    installs: dict[str, tuple[int, tuple[str, ...]]]
    """By a digest of what is installed: its verdicts, and the companions that some cards lose."""


class PageVerdicts:
    """Each method returns a position in one of the tables that the page gets."""

    def __init__(self, archs: tuple[str, ...], earlier: KnownVerdicts | None) -> None:
        self._earlier = earlier if earlier and earlier.tables.archs == archs else None
        self._archs = archs
        self._gpus = [Gpu(_ANY_DATA_CENTRE_CARD, arch) for arch in archs]
        self._findings, self._verdicts = ValueTable(), ValueTable()
        self._by_driver, self._by_gpu = ValueTable(), ValueTable()
        self._done: dict[str, tuple[int, tuple[str, ...]]] = {}
        self._carried_over: dict[int, int] = {}
        self._finding_positions: dict[Finding, int] = {}

    def known(self) -> KnownVerdicts:
        tables = self._findings, self._verdicts, self._by_driver, self._by_gpu
        findings, verdicts, by_driver, by_gpu = (each.values for each in tables)
        return KnownVerdicts(
            VerdictTables(self._archs, findings, verdicts, by_driver, by_gpu), self._done
        )

    def of_install(
        self, candidate: Candidate, co_installed: CoInstalled
    ) -> tuple[int, tuple[str, ...]]:
        """Its verdicts on every GPU, and the companions that are left out on some."""
        key = str(hash(install_cache_key(candidate, co_installed)))
        if key not in self._done and self._earlier and key in self._earlier.installs:
            position, left_out = self._earlier.installs[key]
            tables = self._earlier.tables
            by_gpu = (self._carry_over(tables, at) for at in tables.by_gpu[position])
            self._done[key] = self._by_gpu(tuple(by_gpu)), left_out
        elif key not in self._done:
            self._done[key] = self._on_every_gpu(candidate, co_installed)
        return self._done[key]

    def _carry_over(self, earlier: VerdictTables, by_driver: int) -> int:
        """In the order in which judging would fill the tables, so that the page is the same."""
        if by_driver not in self._carried_over:
            steps = []
            for driver, position in earlier.by_driver[by_driver]:
                answer, via, findings, *rest = earlier.verdicts[position]
                findings = tuple(self._findings(earlier.findings[at]) for at in findings)
                steps.append((driver, self._verdicts((answer, via, findings, *rest))))
            self._carried_over[by_driver] = self._by_driver(tuple(steps))
        return self._carried_over[by_driver]

    def of_findings(self, findings: Iterable[Finding]) -> tuple[int, ...]:
        return tuple(map(self._of_finding, findings))

    def _of_finding(self, finding: Finding) -> int:
        if finding not in self._finding_positions:
            is_a_loss = finding.id in _LOSSES and not isinstance(finding, FamiliesMissing)
            position = self._findings((finding.id, finding.sentence, is_a_loss))
            self._finding_positions[finding] = position
        return self._finding_positions[finding]

    def _on_every_gpu(
        self, candidate: Candidate, co_installed: CoInstalled
    ) -> tuple[int, tuple[str, ...]]:
        rows = candidate.row, *co_installed.pinned, *co_installed.measured_companions
        packages = [as_cache_key(row.distribution) for row in rows]
        cards = {gpu: _at_each_driver_step(gpu, packages) for gpu in self._gpus}
        fleet = [card for of_gpu in cards.values() for card in of_gpu]
        verdicts = judge_install(candidate, co_installed, fleet)
        by_gpu = tuple(
            self._on_one_gpu(
                of_gpu, verdicts, bound_for_card(candidate.row, co_installed, gpu.target)
            )
            for gpu, of_gpu in cards.items()
        )
        left_out = {name for verdict in verdicts.values() for name in left_out_by(verdict)}
        return self._by_gpu(by_gpu), tuple(sorted(left_out))

    def _on_one_gpu(self, cards: Fleet, verdicts: Verdicts, bound: str) -> int:
        """The verdict without a driver, and then from each driver at which it changes."""
        steps: list[tuple[tuple[int, ...] | None, int]] = []
        for card in cards:
            position = self._of_verdict(verdicts[card], bound)
            if not steps or position != steps[-1][1]:
                steps.append((numbers(card.driver.version) if card.driver else None, position))
        return self._by_driver(tuple(steps))

    def _of_verdict(self, verdict: Verdict, bound: str) -> int:
        rank, findings = tuple(map(int, verdict.rank)), self.of_findings(verdict.findings)
        for_command = bound and quote(bound), left_out_by(verdict)
        return self._verdicts(
            (verdict.answer, verdict.via, findings, rank, verdict.without, *for_command)
        )


def _at_each_driver_step(gpu: Gpu, packages: list[Distribution]) -> Fleet:
    target = parse_target(gpu.target)
    steps = {
        driver
        for package in packages
        for code in [one_library_of(package, each) for each in package.code.alternatives]
        or [package]
        for driver in driver_steps(code, target)
    }
    in_order = sorted(steps, key=lambda driver: numbers(driver.version))
    return [Card(gpu, driver) for driver in (None, *in_order)]


def ranks_in(tables: VerdictTables) -> list[int]:
    """For each entry of `by_gpu`, a number that is equal where builds rank alike everywhere."""
    outcomes = [(answer, rank) for answer, _, _, rank, *_ in tables.verdicts]
    of_gpu, of_build = ValueTable(), ValueTable()
    steps = []
    for by_driver in tables.by_driver:
        alike = groupby(by_driver, key=lambda step: outcomes[step[1]])
        steps.append(of_gpu(tuple((next(same)[0], outcome) for outcome, same in alike)))
    return [of_build(tuple(steps[at] for at in by_gpu)) for by_gpu in tables.by_gpu]
