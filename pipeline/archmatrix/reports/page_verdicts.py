"""Verdicts for every GPU and driver, worked out ahead so that the page can look them up."""

from collections.abc import Iterable

from archmatrix.advice.catalogue import CoInstalled
from archmatrix.advice.installing import (
    bound_for_card,
    install_cache_key,
    judge_install,
    left_out_by,
)
from archmatrix.advice.options import Candidate
from archmatrix.common.text import quote
from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import FamiliesMissing, Finding
from archmatrix.model.machines import Card, Fleet, Gpu
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.verdicts import Verdict, Verdicts
from archmatrix.model.versions import numbers
from archmatrix.output.findings import sentence
from archmatrix.reports.pools import ValueTable
from archmatrix.rules.reference import gpu_names
from archmatrix.verdict.drivers import driver_steps
from archmatrix.verdict.kernels import one_library_of
from archmatrix.verdict.package import as_cache_key

_ANY_DATA_CENTRE_CARD = "Tesla card"  # for any other, the script drops the hint at cuda-compat


class PageVerdicts:
    """Each method returns a position in one of the tables that the page gets."""

    def __init__(self) -> None:
        self._gpus = [Gpu(_ANY_DATA_CENTRE_CARD, arch) for arch in sort_targets(gpu_names())]
        self._findings, self._verdicts = ValueTable(), ValueTable()
        self._by_driver, self._by_gpu = ValueTable(), ValueTable()
        self._done: dict[tuple[object, ...], tuple[int, frozenset[str]]] = {}
        self._finding_positions: dict[Finding, int] = {}

    def as_data(self) -> dict[str, object]:
        return {
            "archs": [gpu.target for gpu in self._gpus],
            "findings": self._findings.values,
            "verdicts": self._verdicts.values,
            "verdictsByDriver": self._by_driver.values,
            "verdictsByGpu": self._by_gpu.values,
        }

    def of_findings(self, findings: Iterable[Finding]) -> tuple[int, ...]:
        return tuple(map(self._of_finding, findings))

    def _of_finding(self, finding: Finding) -> int:
        if finding not in self._finding_positions:
            repeats_without = isinstance(finding, FamiliesMissing)
            position = self._findings((finding.id, sentence(finding), repeats_without))
            self._finding_positions[finding] = position
        return self._finding_positions[finding]

    def of_install(
        self, candidate: Candidate, co_installed: CoInstalled
    ) -> tuple[int, frozenset[str]]:
        """Its verdicts on every GPU, and the companions that are left out on some."""
        key = install_cache_key(candidate, co_installed)
        if key not in self._done:
            self._done[key] = self._on_every_gpu(candidate, co_installed)
        return self._done[key]

    def _on_every_gpu(
        self, candidate: Candidate, co_installed: CoInstalled
    ) -> tuple[int, frozenset[str]]:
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
        left_out = frozenset(name for verdict in verdicts.values() for name in left_out_by(verdict))
        return self._by_gpu(by_gpu), left_out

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
