"""From the archives of one environment to its verdict on each card."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from archmatrix.advice.catalogue import Catalogue
from archmatrix.common.text import count, some_of
from archmatrix.model.machines import Fleet
from archmatrix.model.projects import Choice, Target, Waiver
from archmatrix.model.verdicts import Assessment, Card, Finding, Severity, Verdict, cards_of, worst
from archmatrix.model.versions import numbers
from archmatrix.packages.profiles import whole_of
from archmatrix.packages.vendors import is_runtime_package
from archmatrix.questions.projects.archives import Archive
from archmatrix.rules.environments import Judged, by_itself, judge_environment
from archmatrix.rules.findings import not_examined

_NO_GPU_PACKAGE = Finding("cpu-only", "fails", "none of its packages has GPU code")
_UNRESOLVED = not_examined("no GPU code was found, but not all that it installs was seen")


@dataclass(frozen=True, slots=True)
class Rules:
    waivers: Sequence[Waiver] = ()
    strict: bool = False
    every_library: bool = False


@dataclass(frozen=True, slots=True)
class Package:
    archive: Archive
    judged: Judged
    waivers: dict[Card, Waiver]
    """For the cards on which it fails and is waived."""

    @property
    def title(self) -> str:
        return self.archive.pin.title

    def counts_on(self, card: Card) -> bool:
        has_a_say = self.judged.is_gpu_package or bool(self.judged.assessment.conflicts)
        return has_a_say and not self.judged.excuse and card not in self.waivers

    def verdict_on(self, card: Card) -> Verdict:
        if self.archive.why_not:
            return Verdict("unknown", findings=(not_examined(self.archive.why_not),))
        verdict = self.judged.assessment.verdicts[card]
        if waiver := self.waivers.get(card):
            return verdict.with_last(Finding("waived", "notes", f"waived: {waiver.reason}"))
        return verdict

    def own_verdict_on(self, card: Card) -> Verdict:
        """Without the faults of what it requires, which count for themselves and may be waived."""
        assessment = self.judged.assessment
        alone = (
            by_itself(assessment).verdicts[card]
            if self.judged.is_gpu_package
            else Verdict("native")
        )
        if alone.answer == "jit" and is_runtime_package(self.judged.name):
            alone = Verdict("native", alone.via, alone.findings)  # cuFFT is made to work so
        return alone.with_worst_first(*assessment.conflicts)


@dataclass(frozen=True, slots=True)
class EnvironmentCheck:
    path: str
    label: str
    verdicts: dict[Card, Verdict]
    target: Target | None = None
    packages: Sequence[Package] = ()
    """Those with GPU code or a finding, and those that were not examined."""
    total: int = 0
    notes: tuple[str, ...] = ()
    alike: tuple[str, ...] = ()
    """The labels of other environments that have the same GPU packages."""
    is_advisory: bool = False
    """It is the project's choice for machines without a GPU, and so fails nothing."""
    catalogue: Catalogue | None = field(default=None, repr=False)

    @classmethod
    def refused(cls, path: str, fleet: Fleet, finding: Finding) -> "EnvironmentCheck":
        return cls(path, "", dict.fromkeys(cards_of(fleet), Verdict("no", findings=(finding,))))

    @property
    def unexamined(self) -> list[Package]:
        return [package for package in self.packages if package.archive.why_not]

    @property
    def is_for_cpus(self) -> bool:
        with_gpus = [each.judged for each in self.packages if each.judged.is_gpu_package]
        frameworks = [each.distribution for each in with_gpus if each.is_framework]
        has_code = [each.code.exists for each in frameworks or [j.distribution for j in with_gpus]]
        return not any(has_code)


def judge_choices(
    path: str,
    examined: list[tuple[Choice, list[Archive]]],
    fleet: Fleet,
    target: Target,
    catalogue: Catalogue,
    rules: Rules,
) -> list[EnvironmentCheck]:
    """One for each set of GPU packages."""
    groups: dict[frozenset[object], list[tuple[Choice, list[Archive]]]] = {}
    for choice, archives in examined:
        groups.setdefault(frozenset(_gpu_archives(archives)), []).append((choice, archives))
    checks = []
    for (first, archives), *others in groups.values():
        unexamined = (each for _, more in others for each in more if each.why_not)
        every = list(dict.fromkeys([*archives, *unexamined]))
        packages = _packages(every, fleet, rules)
        verdicts = {card: _verdict(packages, card, first, rules) for card in cards_of(fleet)}
        notes = tuple(dict.fromkeys([*first.notes, *_notes(every, packages)]))
        alike = tuple(choice.label for choice, _ in others)
        facts = _with_its_python(target, first), packages, len(archives), notes, alike
        checks.append(EnvironmentCheck(path, first.label, verdicts, *facts, catalogue=catalogue))
    return [replace(each, is_advisory=_is_covered(each, checks)) for each in checks]


def _is_covered(check: EnvironmentCheck, every: list[EnvironmentCheck]) -> bool:
    """It is made for CPUs, and any GPU code in it is also judged in one that is made for GPUs."""

    def with_code(each: EnvironmentCheck) -> set[str]:
        return {p.title for p in each.packages if p.judged.distribution.code.exists}

    for_gpus = [each for each in every if not each.is_for_cpus]
    judged = {title for each in for_gpus for title in with_code(each)}
    return check.is_for_cpus and bool(for_gpus) and with_code(check) <= judged


def _with_its_python(target: Target, choice: Choice) -> Target:
    """A conda environment brings its own."""
    versions = (
        pin.version for pin in choice.pins if (pin.installer, pin.name) == ("conda", "python")
    )
    minor = next((numbers(version)[:2] for version in versions if len(numbers(version)) > 1), None)
    return Target(target.platform, f"py{minor[0]}{minor[1]}") if minor else target


def _gpu_archives(archives: list[Archive]) -> Iterator[tuple[str, str]]:
    for each in archives:
        if each.distribution.code.exists or whole_of(each.pin.name).is_framework:
            yield each.pin.title, each.pin.sha256 or each.pin.build_string


def _packages(archives: list[Archive], fleet: Fleet, rules: Rules) -> list[Package]:
    distributions = [archive.distribution for archive in archives]
    judged = judge_environment(distributions, fleet, every_library=rules.every_library)
    packages = [
        Package(archive, each, dict(_waived(archive, each.assessment, rules.waivers)))
        for archive, each in zip(archives, judged, strict=True)
        if each.is_gpu_package or each.assessment.conflicts or archive.why_not
    ]
    return sorted(packages, key=lambda package: package.judged.place_in_a_list)


def _waived(
    archive: Archive, assessment: Assessment, waivers: Sequence[Waiver]
) -> Iterator[tuple[Card, Waiver]]:
    for waiver in waivers:
        for card, verdict in assessment.verdicts.items():
            is_named = waiver.package in whole_of(archive.pin.name).parts
            if is_named and waiver.arch == card.gpu.arch and not verdict.runs:
                yield card, waiver


def _notes(archives: list[Archive], packages: list[Package]) -> Iterator[str]:
    yield from (archive.note for archive in archives if archive.note)
    measured = (p.archive for p in packages if p.archive.evidence == "scanned")
    if hashless := [each.pin.name for each in measured if not (each.pin.sha256 or each.pin.md5)]:
        yield f"without a hash, the address alone identifies {some_of(hashless)}"


def _verdict(packages: list[Package], card: Card, choice: Choice, rules: Rules) -> Verdict:
    counting = {p.title: p.own_verdict_on(card) for p in packages if p.counts_on(card)}
    found = [
        Finding(finding.id, finding.severity, f"{title}: {finding.message}")
        for title, verdict in sorted(counting.items(), key=lambda item: item[1].rank, reverse=True)
        for finding in verdict.findings
        if finding.severity != "notes" or finding.id == "missing-kernels"
    ]
    answers = [verdict.answer for verdict in counting.values()]
    if not any(package.judged.is_gpu_package for package in packages):
        is_certain = choice.is_resolved and not any(p.archive.why_not for p in packages)
        answers.append("no" if is_certain else "unknown")
        found.append(_NO_GPU_PACKAGE if is_certain else _UNRESOLVED)
    unexamined = [p.title for p in packages if p.archive.why_not and card not in p.waivers]
    if unexamined:
        message = f"{count(len(unexamined), 'package was', 'packages were')} not examined"
        severity: Severity = "fails" if rules.strict else "warns"
        found.append(Finding("not-examined", severity, f"{message}: {some_of(unexamined)}"))
        answers += ["unknown"] if rules.strict else []
    if choice.is_in_doubt or (rules.strict and not choice.is_resolved):
        answers.append("unknown")
        found.append(not_examined("its requirements were not resolved, so more may be installed"))
    if "old-driver" in answers:  # a failure that is certain says more than a doubt
        answers = [answer for answer in answers if answer != "unknown"]
    without = {name for verdict in counting.values() for name in verdict.without}
    return Verdict(worst(answers or ["native"]), "", tuple(found), tuple(sorted(without)))
