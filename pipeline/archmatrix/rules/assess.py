"""Does it run? Every command and report gets its verdicts from `assess`."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Driver, Machine
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.verdicts import Assessment, Card, Finding, Verdict, cards_of, worst
from archmatrix.packages.profiles import profile_of, whole_of
from archmatrix.packages.vendors import VENDORS
from archmatrix.rules import findings
from archmatrix.rules.compilers import judge_compiler, with_its_compiler
from archmatrix.rules.dependencies import gpu_dependencies, inherited
from archmatrix.rules.essence import essence_of, one_library_of
from archmatrix.rules.gpu_names import is_for_data_centres
from archmatrix.rules.kernels import judge_kernels
from archmatrix.rules.losses import missing_kernels
from archmatrix.rules.together import as_installed_with, conflicts_with


def assess(
    distributions: Sequence[Distribution], *machines: Machine, every_library: bool = False
) -> list[Assessment]:
    """One assessment for each of the distributions, which are taken to be installed together."""
    together = _Together(distributions, cards_of(machines), every_library)
    return [together.assess(distribution) for distribution in distributions]


def assess_first(distributions: Sequence[Distribution], *machines: Machine) -> Assessment:
    """As `assess`, where the others only come with the first."""
    return _Together(distributions, cards_of(machines), False).assess(distributions[0])


class _Together:
    def __init__(
        self, installed: Sequence[Distribution], cards: list[Card], every_library: bool
    ) -> None:
        self._installed, self._cards, self._every_library = installed, cards, every_library
        self._done: dict[Distribution, Assessment] = {}

    def assess(self, package: Distribution) -> Assessment:
        if package not in self._done:
            # Entered first without its dependencies, as two packages may require each other.
            self._done[package] = self._by_itself(package)
            self._done[package] = self._with_dependencies(self._done[package])
        return self._done[package]

    def _by_itself(self, package: Distribution) -> Assessment:
        essence = essence_of(as_installed_with(package, self._installed))
        conflicts = conflicts_with(package, self._installed)
        verdicts = {}
        for card in self._cards:
            machine = card.gpu.target, card.driver, card.platform
            verdict = _judge(essence, *machine, self._every_library)
            verdicts[card] = _with_compat_hint(verdict, card, essence).with_first(*conflicts)
        return Assessment(package, verdicts, conflicts)

    def _with_dependencies(self, alone: Assessment) -> Assessment:
        package, verdicts = alone.distribution, dict(alone.verdicts)
        loading = [card for card, verdict in verdicts.items() if verdict.kernels_load]
        if len(self._installed) == 1 or not loading:
            return alone
        every: list[Finding] = []
        for dependency in gpu_dependencies(package, self._installed):
            theirs = self.assess(dependency).verdicts
            for card in loading:
                found = list(inherited(package, dependency, theirs[card]))
                verdicts[card] = verdicts[card].with_worst_first(*found)
                every += found
        return Assessment(package, verdicts, alone.conflicts, frozenset(every))


@lru_cache(maxsize=4096)
def _judge(
    essence: Distribution, arch: str, driver: Driver | None, platform: str, every_library: bool
) -> Verdict:
    is_compiler = bool(profile_of(essence.name).compiles_at_run_time)
    no_use = list(findings.on_platform(essence.metadata.platform, platform))
    if not essence.code.exists and not is_compiler:
        no_use.append(findings.NO_GPU_CODE)
    if no_use:
        return Verdict("no", findings=tuple(no_use))
    if essence.code.unmeasured:
        return Verdict("unknown", findings=(findings.not_examined(essence.code.unmeasured),))
    if platform:  # drivers are numbered as on the machine's system
        essence = replace(essence, metadata=replace(essence.metadata, platform=platform))

    gpu = parse_target(arch)
    if essence.code.targets:
        verdict = _judge_code(essence, gpu, driver, every_library)
    else:
        verdict = judge_compiler(essence, gpu, driver)
    if dropped := findings.dropped_by_driver(gpu, driver):
        also_missing = verdict.findings if verdict.answer == "no" else ()
        return Verdict("no", findings=(dropped, *also_missing))
    return verdict


def _judge_code(
    package: Distribution, gpu: Target, driver: Driver | None, every_library: bool
) -> Verdict:
    verdict = judge_kernels(package, gpu, driver)
    if not verdict.kernels_load:
        return verdict
    if not package.code.alternatives:
        verdict = verdict.with_last(*missing_kernels(package, gpu, fails=every_library))
    if every_library:
        verdict = _with_every_library(verdict, package, gpu, driver)
    verdict = verdict.with_first(*findings.on_cudnn(package.cudnn, gpu))
    if VENDORS.cudnn_guest in verdict.without and whole_of(package.name).uses_cudnn:
        verdict = verdict.with_first(findings.BUILT_IN_CUDNN_LACKS_IT)
    return with_its_compiler(verdict, package, gpu) if verdict.kernels_load else verdict


def _with_every_library(
    verdict: Verdict, package: Distribution, gpu: Target, driver: Driver | None
) -> Verdict:
    """The worst of the package and each of its libraries."""
    for part in package.code.parts:
        if part.role == "alternative" or part.built_for == package.code.built_for:
            continue
        alone = judge_kernels(one_library_of(package, part), gpu, driver)
        is_explained = alone.answer == "no" and any(f.severity == "fails" for f in verdict.findings)
        if alone.answer != "native" and not is_explained:
            first = alone.findings[0]
            verdict = verdict.with_last(replace(first, message=f"{part.path}: {first.message}"))
        verdict = replace(verdict, answer=worst([verdict.answer, alone.answer]))
    return verdict


def _with_compat_hint(verdict: Verdict, card: Card, package: Distribution) -> Verdict:
    if verdict.answer != "old-driver" or not is_for_data_centres(card.gpu):
        return verdict
    platform = package.metadata.platform
    gpu = parse_target(card.gpu.target)
    if platform.startswith("win") or any(findings.older_than_card(gpu, card.driver, platform)):
        return verdict
    message = "on a data-centre card, NVIDIA's cuda-compat package can stand in for a newer driver"
    return verdict.with_last(Finding("cuda-compat", "notes", message))
