"""Verdicts for every GPU and driver, worked out ahead so that the page can look them up.

A ladder is what one option comes to on one GPU: its outcome without a driver, and then from each
driver at which that changes. A subject is a ladder for each GPU.
"""

from collections.abc import Iterable
from functools import lru_cache

from archmatrix.advice.catalogue import Company
from archmatrix.advice.installing import cudnn_bound
from archmatrix.advice.judging import judge, what_decides
from archmatrix.advice.options import Option
from archmatrix.common.text import quote
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Gpu, Machine
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.verdicts import Finding, Verdict
from archmatrix.model.versions import numbers
from archmatrix.packages.profiles import profile_of
from archmatrix.reports.pools import Pool
from archmatrix.rules.assess import assess
from archmatrix.rules.essence import essence_of
from archmatrix.rules.kernels import driver_steps
from archmatrix.rules.reference import gpu_names

_ANY_DATA_CENTRE_CARD = "Tesla card"  # for any other, the script drops the hint at cuda-compat

_Rungs = list[tuple[tuple[int, ...] | None, Verdict]]


class PageVerdicts:
    def __init__(self) -> None:
        self._gpus = [Gpu(_ANY_DATA_CENTRE_CARD, arch) for arch in sort_targets(gpu_names())]
        self._findings, self._outcomes, self._ladders = Pool(), Pool(), Pool()
        self._subjects, self._standings = Pool(), Pool()
        self._subject_of: dict[tuple[object, ...], int] = {}
        self._standings_of: dict[Distribution, list[int]] = {}
        self._ladder_of: dict[tuple[object, ...], int] = {}

    def as_data(self) -> dict[str, object]:
        return {
            "archs": [gpu.target for gpu in self._gpus],
            "findings": self._findings.values,
            "outcomes": self._outcomes.values,
            "ladders": self._ladders.values,
            "subjects": self._subjects.values,
        }

    def findings(self, findings: Iterable[Finding]) -> tuple[int, ...]:
        return tuple(self._findings((each.id, each.message)) for each in findings)

    def subject(self, option: Option, company: Company) -> int:
        key = what_decides(option, company)
        if key not in self._subject_of:
            self._subject_of[key] = self._subjects(tuple(self._every_ladder(option, company)))
        return self._subject_of[key]

    def _every_ladder(self, option: Option, company: Company) -> Iterable[int]:
        """A verdict without a driver names the driver that it needs. So where those of two
        options are the same, their whole ladders are, and most need not be climbed again."""
        members = [row.distribution for row in (option.row, *company.judged_rows)]
        cast = self._standings(
            tuple((m.name, m.toolkit, m.metadata.platform, m.cudnn) for m in members)
        )
        is_plain = not any(map(_has_hidden_needs, members))
        for gpu, *standings in zip(self._gpus, *map(self._without_driver, members), strict=True):
            key = gpu.target, cast, *standings
            if (ladder := self._ladder_of.get(key)) is None:
                rungs, names_versions = _climb(option, company, gpu)
                ladder = self._ladder(rungs, cudnn_bound(option.row, company, gpu.target))
                if is_plain and not names_versions:
                    self._ladder_of[key] = ladder
            yield ladder

    def _without_driver(self, distribution: Distribution) -> list[int]:
        """A number for each GPU, which is equal where verdicts are."""
        essence = essence_of(distribution)
        if essence not in self._standings_of:
            vendors = {parse_target(name).vendor for name in essence.code.targets}
            machine = Machine(tuple(gpu for gpu in self._gpus if gpu.vendor in vendors))
            verdicts = {c.gpu: v for c, v in assess([essence], machine)[0].verdicts.items()}
            self._standings_of[essence] = [self._standings(verdicts.get(g)) for g in self._gpus]
        return self._standings_of[essence]

    def _ladder(self, rungs: _Rungs, bound: str) -> int:
        return self._ladders(tuple((start, self._outcome(each, bound)) for start, each in rungs))

    def _outcome(self, verdict: Verdict, bound: str) -> int:
        rank, findings = tuple(map(int, verdict.rank)), self.findings(verdict.findings)
        outcome = verdict.answer, verdict.via, findings, rank, verdict.without
        return self._outcomes((*outcome, bound and quote(bound)))


@lru_cache(maxsize=4096)
def _climb(option: Option, company: Company, gpu: Gpu) -> tuple[_Rungs, bool]:
    """And whether a verdict speaks of another package, whose version then makes it its own."""
    rows = option.row, *company.judged_rows
    steps = {driver for row in rows for driver in driver_steps(row.distribution, gpu.target)}
    rungs: _Rungs = []
    names_versions = False
    for driver in None, *sorted(steps, key=lambda each: numbers(each.version)):
        assessment = judge(option, company, [Machine((gpu,), driver)])
        (verdict,) = assessment.verdicts.values()
        names_versions |= bool(assessment.inherited) or verdict.has("companion")
        if not rungs or verdict != rungs[-1][1]:
            rungs.append((numbers(driver.version) if driver else None, verdict))
    return rungs, names_versions


def _has_hidden_needs(distribution: Distribution) -> bool:
    """Its verdict without a driver does not show all that a driver can change."""
    code, profile = distribution.code, profile_of(distribution.name)
    return bool(code.alternatives or code.unmeasured or profile.compiles_at_run_time)
