"""Does it run? Every command and report gets its verdicts from `assess`."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from archmatrix.common.text import count, some_of
from archmatrix.measure.analysis.describe import unless_holder_is_among
from archmatrix.model.distributions import Distribution
from archmatrix.model.environments import (
    Environment,
    Package,
    PackageReport,
    Policy,
    Report,
    environment_of,
)
from archmatrix.model.findings import (
    Conflict,
    Finding,
    LockedForOtherPlatforms,
    NoGpuPackage,
    NotExamined,
    Placeholder,
    RequirementFails,
    RunsThroughCudaCompat,
    failure,
    note,
    warning,
)
from archmatrix.model.machines import Card, Fleet
from archmatrix.model.targets import parse_target
from archmatrix.model.verdicts import Verdict, Verdicts, worst
from archmatrix.profiles.built_with import is_cudnn
from archmatrix.profiles.packages import whole_of
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.verdict.containers import (
    container_findings,
    with_backends_chosen,
    with_bundled_compat,
)
from archmatrix.verdict.package import judge_package
from archmatrix.verdict.rocm import (
    is_placeholder,
    lacks_its_sdk,
    lacks_kpack_archive,
    without_kpack_archive,
)
from archmatrix.verdict.roles import bears_on_gpus, roles_of
from archmatrix.verdict.together import (
    as_installed_with,
    conflicts_with,
    gpu_requirements,
    label_conflicts,
)

_USUAL = Policy()


def assess(environment: Environment, fleet: Fleet, policy: Policy = _USUAL) -> Report:
    if unidentified := [card for card in fleet if not card.gpu.is_identified]:
        known = assess(environment, [card for card in fleet if card.gpu.is_identified], policy)
        return _with_unidentified(known, unidentified, fleet)
    packages = _PackageJudge(environment, fleet, policy).reports()
    if environment.container:
        packages = with_backends_chosen(packages, fleet)
    verdicts = {card: _as_a_whole(environment, packages, card, policy) for card in fleet}
    waived = (card for card in fleet if _is_all_waived(environment, packages, card, policy))
    return Report(environment, packages, verdicts, frozenset(waived if policy.waivers else ()))


def _with_unidentified(report: Report, cards: Fleet, fleet: Fleet) -> Report:
    """Add the nodes whose GPU is not known. That is no fault of any package."""
    doubt = warning("not-examined", "the scheduler does not say which GPU that is")
    unknown = Verdict("unknown", findings=(doubt,))

    def with_them(verdicts: Verdicts) -> Verdicts:
        return {card: verdicts.get(card, unknown) for card in fleet}

    packages = [
        replace(each, verdicts=with_them(each.verdicts), passed_over=each.passed_over.union(cards))
        for each in report.packages
    ]
    return replace(report, packages=packages, verdicts=with_them(report.verdicts))


def verdicts_of(distribution: Distribution, fleet: Fleet) -> Verdicts:
    """Judge one build that is installed alone."""
    return assess(environment_of(distribution), fleet).verdicts


class _PackageJudge:
    """Judges each package together with those that it requires."""

    def __init__(self, environment: Environment, fleet: Fleet, policy: Policy) -> None:
        self._fleet, self._policy, self._environment = fleet, policy, environment
        is_all_listed = environment.kind in ("project", "installed")
        self._is_whole = is_all_listed and environment.resolution == "complete"
        names = {package.name for package in environment.packages}
        self._packages = [
            replace(package, distribution=unless_holder_is_among(package.distribution, names))
            for package in environment.packages
        ]
        # Most packages of a large project cannot bear on another's verdict.
        in_use = [
            each
            for each in self._packages
            if each.use != "unused"
            if bears_on_gpus(each) or is_vendor_package(each.name) or each.use == "asked"
        ]
        self._in_use = [each.distribution for each in in_use]
        self._settled = [each.distribution for each in in_use if not _is_chosen_here(each)]
        self._roles = roles_of(self._packages, self._in_use)
        self._positions = {each.distribution: at for at, each in enumerate(self._packages)}
        self._done: dict[int, PackageReport] = {}

    def reports(self) -> list[PackageReport]:
        """Judge the packages that count. The framework comes first, and the vendors' last."""
        shown = [
            self._report(position)
            for position, package in enumerate(self._packages)
            if self._roles[position] != "no-gpu-code"
            or package.not_examined
            or self._conflicts(package)
        ]
        return sorted(shown, key=_place_in_a_list)

    def _beside(self, package: Package) -> Sequence[Distribution]:
        return [package.distribution] if package.use == "unused" else self._in_use

    def _conflicts(self, package: Package) -> tuple[Conflict, ...]:
        # A release that was only chosen here says nothing of what an installer would combine.
        beside = self._settled if self._beside(package) is self._in_use else []
        found = list(package.conflicts)
        if beside and not _is_chosen_here(package):
            found[:0] = conflicts_with(package.distribution, beside)
            found += label_conflicts(package, beside, self._environment.python)
        if package.use != "asked" and package.evidence and is_placeholder(package.distribution):
            found.append(Placeholder(severity="warns"))
        return tuple(replace(each, subject=package.title) for each in found)

    def _report(self, position: int) -> PackageReport:
        if position not in self._done:
            # Entered first without its requirements, as two packages may require each other.
            self._done[position] = report = self._by_itself(position)
            self._done[position] = self._with_waivers(self._with_requirements(report))
        return self._done[position]

    def _by_itself(self, position: int) -> PackageReport:
        package = self._packages[position]
        as_installed = as_installed_with(package.distribution, self._beside(package))
        if package.not_examined:
            own = dict.fromkeys(self._fleet, Verdict("unknown", findings=(_why_unknown(package),)))
        else:
            own = judge_package(as_installed, self._fleet, every_library=self._policy.every_library)
            own |= self._through_cuda_compat(as_installed, own)
            own |= self._without_rocm_files(as_installed)
        conflicts, title = self._conflicts(package), package.title
        verdicts = {
            card: _about(title, verdict).with_worst_first(*conflicts)
            for card, verdict in own.items()
        }
        if package.on_disk and package.on_disk.may_be_unused:
            verdicts = {card: _unless_it_is_unused(each, title) for card, each in verdicts.items()}
        role = self._roles[position]
        return PackageReport(package, as_installed, role, conflicts, verdicts)

    def _through_cuda_compat(
        self, package: Distribution, own: Verdicts
    ) -> Iterator[tuple[Card, Verdict]]:
        """Yield the `old-driver` verdicts that the image's cuda-compat puts right."""
        for card in (card for card, verdict in own.items() if verdict.answer == "old-driver"):
            seen = with_bundled_compat(card, self._environment.container)
            if seen.driver and seen != card:
                verdict = judge_package(package, [seen], every_library=self._policy.every_library)[
                    seen
                ]
                if verdict.kernels_load:
                    yield card, verdict.with_last(RunsThroughCudaCompat(seen.driver.compat))
            elif self._environment.container and self._environment.container.compat:
                # The image has one, and it does not help.
                others = tuple(each for each in own[card].findings if each.id != "cuda-compat")
                yield card, replace(own[card], findings=others)

    def _without_rocm_files(self, package: Distribution) -> Iterator[tuple[Card, Verdict]]:
        """Yield the verdicts for missing ROCm files: `unknown` if they could still come."""
        if not package.code.rocm:
            return
        for card in self._fleet:
            if lacks_kpack_archive(package, gpu := parse_target(card.gpu.target)):
                unseen = (each.name for each in self._packages if each.not_examined)
                may_come = not self._is_whole or any(gpu.processor in name for name in unseen)
                yield card, without_kpack_archive(package, gpu, is_settled=not may_come)
            elif self._is_whole and gpu.vendor == "amd" and (missing := lacks_its_sdk(package)):
                is_all_seen = not any(each.not_examined for each in self._packages)
                yield card, Verdict("no" if is_all_seen else "unknown", findings=(missing,))

    def _with_requirements(self, report: PackageReport) -> PackageReport:
        """Add a finding for each package that it requires and that does not run."""
        package, verdicts = report.package, dict(report.verdicts)
        loading = [card for card, verdict in verdicts.items() if verdict.kernels_load]
        if not loading or len(self._beside(package)) == 1:
            return report
        for distribution in gpu_requirements(package.distribution, self._in_use):
            required = self._report(self._positions[distribution])
            for card in loading:
                if not required.verdicts[card].runs:
                    lacking = replace(_failure_of(required, card), subject=package.title)
                    verdicts[card] = verdicts[card].with_worst_first(lacking)
        return replace(report, verdicts=verdicts)

    def _with_waivers(self, report: PackageReport) -> PackageReport:
        if not self._policy.waivers:
            return report
        named = [
            each for each in self._policy.waivers if each.package in whole_of(report.name).parts
        ]
        verdicts, waivers = dict(report.verdicts), {}
        for card, verdict in report.verdicts.items():
            waiver = next((each for each in named if each.arch == card.gpu.arch), None)
            # A single file is checked for its own sake, so only --require is waived for it.
            fails = not verdict.runs and self._environment.kind != "file"
            if waiver and (fails or (verdict.runs and verdict.unmet(self._policy.required))):
                waived = note("waived", f"waived: {waiver.reason}", report.package.title)
                verdicts[card], waivers[card] = verdict.with_last(waived), waiver
        return replace(report, verdicts=verdicts, waivers=waivers)


def _is_chosen_here(package: Package) -> bool:
    return package.pin is not None and package.pin.is_chosen_here


def _unless_it_is_unused(verdict: Verdict, title: str) -> Verdict:
    if verdict.runs:
        return verdict
    doubt = warning("unsettled", "it lies outside the packages, so it may never be loaded", title)
    return replace(verdict, answer="unknown", via="").with_last(doubt)


def _why_unknown(package: Package) -> Finding:
    if not package.gpu_source:
        return NotExamined(package.not_examined)
    source = f"it comes as source code for a GPU ({package.gpu_source})"
    return warning("builds-from-source", f"{source}, so the build decides")


def _about(title: str, verdict: Verdict) -> Verdict:
    if not (title and verdict.findings):
        return verdict
    return replace(verdict, findings=tuple(replace(f, subject=title) for f in verdict.findings))


def _place_in_a_list(report: PackageReport) -> tuple[bool, bool, str]:
    return not whole_of(report.name).is_framework, is_vendor_package(report.name), report.name


def _failure_of(required: PackageReport, card: Card) -> RequirementFails:
    """Say what it means to a package that it requires this one, which fails on the card."""
    verdict, version = required.verdicts[card], required.package.distribution.version
    package, why = f"{required.name} {version}", verdict.cause.sentence
    if verdict.answer == "unknown":
        effect = f"it requires {package}, which may not run"
        return RequirementFails(required.name, effect, why, severity="warns")
    if not required.counts_on(card):
        effect = f"the features that use its {package} will fail here"
        return RequirementFails(required.name, effect, why, severity="warns")
    if is_cudnn(required.name):
        effect = f"its cuDNN {version} does not run here, so convolutions will fail"
        return RequirementFails(required.name, effect, why)
    return RequirementFails(required.name, f"it requires {package}, which fails here", why)


def _as_a_whole(
    environment: Environment, packages: Sequence[PackageReport], card: Card, policy: Policy
) -> Verdict:
    """The worst of the packages that count. With none that counts, it never runs."""
    if any(isinstance(each, LockedForOtherPlatforms) for each in environment.findings):
        return Verdict("no", findings=environment.findings)
    counting = [each for each in packages if each.counts_on(card)]
    if not any(each.is_gpu_package for each in counting):
        counting += [each for each in packages if each.is_gpu_package and card in each.waivers]
    with_gpu_code = [_own_verdict(each, card) for each in counting if each.is_gpu_package]
    verdicts = with_gpu_code or [_without_gpu_packages(environment, packages)]
    verdicts += _doubts(environment, packages, card, policy)

    answers = [verdict.answer for verdict in verdicts]
    if "old-driver" in answers:  # a failure that is certain says more than a doubt
        answers = [answer for answer in answers if answer != "unknown"]
    findings = [
        *environment.findings,
        *container_findings(card, environment.container),
        *(
            f
            for each in sorted(verdicts, key=lambda v: v.rank, reverse=True)
            for f in each.findings
        ),
        *(f for each in counting if not each.is_gpu_package for f in each.conflicts),
    ]
    unexamined = [e for e in packages if e.package.not_examined and card not in e.waivers]
    if unexamined:
        titles = [each.package.title for each in unexamined]
        message = (
            f"{count(len(titles), 'package was', 'packages were')} not examined: {some_of(titles)}"
        )
        findings.append((failure if policy.strict else warning)("not-examined", message))
    without = sorted({name for verdict in verdicts for name in verdict.without}, key=str.lower)
    return Verdict(
        worst(answers), verdicts[0].via, tuple(findings), tuple(without)
    ).unless_in_doubt()


def _own_verdict(report: PackageReport, card: Card) -> Verdict:
    """Return its verdict without the faults of what it requires, which count by themselves."""
    verdict = report.verdicts[card].leaving_out(RequirementFails)
    if verdict.answer == "jit" and report.role == "supports":  # cuFFT is made to work so
        return replace(verdict, answer="native")
    return verdict


def _without_gpu_packages(environment: Environment, packages: Sequence[PackageReport]) -> Verdict:
    is_all_seen = not any(each.package.not_examined for each in packages)
    is_settled = not any(each.is_doubt for each in environment.findings)
    if is_all_seen and is_settled and environment.resolution == "complete":
        return Verdict("no", findings=(NoGpuPackage(),))
    doubt = "no GPU code was found, but not all that it installs was seen"
    return Verdict("unknown", findings=(warning("not-examined", doubt),))


def _doubts(
    environment: Environment, packages: Sequence[PackageReport], card: Card, policy: Policy
) -> Iterator[Verdict]:
    if policy.strict and any(e.package.not_examined and card not in e.waivers for e in packages):
        yield Verdict("unknown")
    if environment.resolution == "failed" or (
        policy.strict and environment.resolution == "partial"
    ):
        doubt = "its requirements were not resolved, so more may be installed"
        yield Verdict("unknown", findings=(warning("not-examined", doubt),))


def _is_all_waived(
    environment: Environment, packages: Sequence[PackageReport], card: Card, policy: Policy
) -> bool:
    counting = [each for each in packages if each.counts_on(card)]
    conflicts = (conflict for each in counting for conflict in each.conflicts)
    is_anything_else_wrong = (
        any(each.is_gpu_package for each in counting)
        or any(conflict.rules_out_a_pass for conflict in conflicts)
        or any(_doubts(environment, packages, card, policy))
        or any(each.rules_out_a_pass for each in environment.findings)
    )
    return any(card in each.waivers for each in packages) and not is_anything_else_wrong
