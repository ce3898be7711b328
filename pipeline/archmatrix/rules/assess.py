"""Does it run? Every command and report gets its verdicts from `assess`."""

from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Driver, Machine
from archmatrix.model.targets import parse_target
from archmatrix.model.verdicts import Assessment, Card, Verdict
from archmatrix.rules import findings
from archmatrix.rules.essence import essence_of
from archmatrix.rules.kernels import judge_kernels, judge_side_libraries
from archmatrix.rules.together import as_installed_with, conflicts_with


def assess(
    distributions: Sequence[Distribution], *machines: Machine, every_library: bool = False
) -> list[Assessment]:
    """One assessment for each of the distributions, which are taken to be installed together."""
    cards = _cards(machines)
    assessments = []
    for distribution in distributions:
        essence = essence_of(as_installed_with(distribution, distributions))
        conflicts = conflicts_with(distribution, distributions)
        verdicts = {}
        for card, platform in cards:
            verdict = _judge(essence, card.gpu.target, card.driver, platform, every_library)
            verdicts[card] = verdict.with_first(*conflicts)
        assessments.append(Assessment(distribution, verdicts, conflicts))
    return assessments


@cache
def _cards(machines: tuple[Machine, ...]) -> list[tuple[Card, str]]:
    """Each with the platform of its machine."""
    shows_driver = len({machine.driver for machine in machines}) > 1
    return [
        (Card(gpu, machine.driver, shows_driver), machine.platform)
        for machine in machines
        for gpu in machine.distinct_gpus
    ]


@cache
def _judge(
    essence: Distribution, arch: str, driver: Driver | None, platform: str, every_library: bool
) -> Verdict:
    if essence.code.unmeasured:
        return Verdict("unknown", findings=(findings.not_examined(essence.code.unmeasured),))
    if not essence.code.targets:
        return Verdict("no", findings=(findings.NO_GPU_CODE,))
    if platform:  # drivers are numbered as on the machine's system
        essence = replace(essence, metadata=replace(essence.metadata, platform=platform))
    gpu = parse_target(arch)
    verdict = judge_kernels(essence, gpu, driver)
    if dropped := findings.dropped_by_driver(gpu, driver):
        also_missing = verdict.findings if verdict.answer == "no" else ()
        return Verdict("no", findings=(dropped, *also_missing))
    if not verdict.kernels_load:
        return verdict
    verdict = judge_side_libraries(verdict, essence, gpu, driver, strictly=every_library)
    return verdict.with_first(*findings.on_cudnn(essence.cudnn, gpu))
