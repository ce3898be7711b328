"""The support table: how each build does on each capability, judged as `which` judges it.

Every report is a view of these rows, and none of them judges anything.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from msgspec import Struct
from msgspec.structs import asdict, replace

from archmatrix.advice.installing import (
    assess_install,
    bound_for_card,
    companions_in,
    install_cache_key,
    install_of,
    judge_install,
    left_out_by,
    verdict_of_install,
)
from archmatrix.common.text import quote
from archmatrix.hardware.drivers import card_floor, last_driver_for, min_driver
from archmatrix.hardware.reference import is_beyond_generations, is_jetson, known_archs
from archmatrix.model.code import Code, families_in
from archmatrix.model.environments import Report
from archmatrix.model.findings import CompanionLeftOut, Conflict, Finding, RequirementFails
from archmatrix.model.machines import Card, Gpu
from archmatrix.model.platforms import DEFAULT_PLATFORMS
from archmatrix.model.pythons import RELEASED_PYTHONS, python_order, python_title
from archmatrix.model.targets import VENDOR_TITLES, parse_target, processors, sort_targets
from archmatrix.model.verdicts import Verdict
from archmatrix.model.versions import numbers
from archmatrix.profiles.built_with import is_cudnn
from archmatrix.profiles.packages import common_name, profile_of, related_names
from archmatrix.store.candidates import Candidate
from archmatrix.store.catalogue import Catalogue, CoInstalled, Installable
from archmatrix.store.summary import StoredSummary
from archmatrix.text.remedies import command_of
from archmatrix.verdict.drivers import driver_steps
from archmatrix.verdict.kernels import one_library_of
from archmatrix.verdict.support import Support, support_in


class BuildSupport(Support, frozen=True):
    """How a build does on one capability, installed with the packages that it pins."""

    max_driver: str = ""
    """The first number of the last driver for the card, if there is a last."""
    reason: str = ""
    """Why it does not run, or may not."""
    caveat: str = ""
    warnings: tuple[str, ...] = ()
    """What to know although it runs."""
    bound: str = ""
    """On cuDNN, for the end of its command."""
    left_out: tuple[str, ...] = ()
    """The companions that do not run on the card."""
    companion_drivers: tuple[tuple[str, str], ...] = ()
    """Each companion that needs a newer driver than `min_driver`, and that driver."""


class JudgedBuild(Struct, frozen=True, eq=False):
    candidate: Candidate
    co_installed: CoInstalled
    support: dict[str, BuildSupport]
    """By capability. It leaves out those of a vendor for which the build has nothing."""


class SupportTable:
    """The rows of the packages behind one name that people ask `which` for."""

    def __init__(self, catalogue: Catalogue, name: str, packages: Sequence[str]) -> None:
        self.catalogue, self.name, self.summary = catalogue, name, catalogue.summary
        self.rows = [
            row for row in self.summary.rows if profile_of(row.build.name).name in packages
        ]
        every = (*self.rows, *(each.row for each in catalogue.candidates(name)))
        new = (arch for row in every for arch in new_architectures(row.code.built_for))
        self.archs = sort_targets({*known_archs(), *new})
        self._commands: dict[tuple[str, tuple[str, ...]], str] = {}
        self._judged: dict[tuple[object, ...], dict[str, BuildSupport]] = {}

    @cached_property
    def builds(self) -> list[JudgedBuild]:
        """Return the builds that `which` chooses from, the most advisable first."""
        return [self._judge(each, each.platform) for each in self.catalogue.candidates(self.name)]

    @cached_property
    def holders(self) -> list[JudgedBuild]:
        """Return the builds that only hold the kernels of another, and so are never advised."""
        advised = {each.candidate.build.key for each in self.builds}
        rest = (row for row in self.rows if row.in_table and row.build.key not in advised)
        candidates = (Candidate(r, "scanned" if r.state == "scanned" else "imported") for r in rest)
        return [self._judge(each, each.platform) for each in candidates]

    @property
    def platforms(self) -> list[str]:
        own = {each.candidate.platform for each in self.builds}
        return sorted({*own, *DEFAULT_PLATFORMS} - {""} if "" in own else own)

    def on(self, platform: str) -> list[JudgedBuild]:
        """Return the builds for a platform. One for any platform gets that one's drivers."""
        return [
            each if each.candidate.platform else self._judge(each.candidate, platform)
            for each in self.builds
            if each.candidate.platform in ("", platform)
        ]

    def best_first(self, builds: Iterable[JudgedBuild], arch: str) -> list[JudgedBuild]:
        """Return those that can be advised for a capability, in the order of `which`."""
        running = [each for each in builds if arch in each.support and each.support[arch].runs]
        offered = [e for e in running if not self.summary.why_not_offered(e.candidate.build)]
        return sorted(offered, key=lambda each: each.support[arch].answer != "native")

    def command(self, build: JudgedBuild, left_out: tuple[str, ...], bound: str = "") -> str:
        """Return the command that installs a build, without some companions and with a bound."""
        row, key = build.candidate.row, (build.candidate.build.key, left_out)
        if key not in self._commands:
            install = install_of(row, build.co_installed, self.summary, left_out=left_out)
            self._commands[key] = command_of(install)
        return f"{self._commands[key]} {quote(bound)}" if bound else self._commands[key]

    def _judge(self, candidate: Candidate, platform: str) -> JudgedBuild:
        co_installed = self.catalogue.co_installed(candidate.row)
        key = platform, candidate.build.platform, *install_cache_key(candidate, co_installed)
        if key not in self._judged:
            is_for_arm = not platform or "aarch64" in platform + candidate.build.platform
            archs = _worth_judging(self.archs, _vendors_of(candidate.row.code), is_for_arm)
            self._judged[key] = dict(_support_of(candidate, co_installed, archs, platform))
        return JudgedBuild(candidate, co_installed, self._judged[key])


def support_tables(summary: StoredSummary) -> dict[str, list[str]]:
    """Return the name of each support table, with the packages behind it."""
    behind: dict[str, list[str]] = {}
    for package in summary.packages:
        behind.setdefault(common_name(package), []).append(package)
    return behind


def load_support_table(
    summary: StoredSummary,
    name: str,
    packages: Sequence[str],
    installable: Installable | None = None,
) -> SupportTable:
    """Read one support table. Many pin the same framework, so they can share `installable`."""
    catalogue = Catalogue(summary.select(related_names(packages)), name, installable)
    return SupportTable(catalogue, name, packages)


@cache
def new_architectures(built_for: tuple[str, ...]) -> tuple[str, ...]:
    return sort_targets(filter(is_beyond_generations, processors(built_for)))


def _vendors_of(code: Code) -> frozenset[str]:
    """Return the vendors on whose cards it could run. Without kernels, that may be either."""
    if not code.targets:
        return frozenset(VENDOR_TITLES)
    return frozenset([*code.vendors, *(each.vendor for each in code.compilers)])


@cache
def _worth_judging(archs: tuple[str, ...], vendors: frozenset[str], is_for_arm: bool) -> list[str]:
    """Return the capabilities of these vendors. A Jetson is always an Arm machine."""
    targets = (parse_target(arch) for arch in archs)
    return [
        target.name
        for target in targets
        if target.vendor in vendors and (is_for_arm or not is_jetson(target))
    ]


def _support_of(
    candidate: Candidate, co_installed: CoInstalled, archs: Sequence[str], platform: str
) -> Iterator[tuple[str, BuildSupport]]:
    row = candidate.row
    fleet = [_card(arch, platform) for arch in archs]
    report = assess_install(candidate, co_installed, fleet)
    families = families_in(row.code.kernel_groups)
    toolkit_driver = min_driver(row.toolkit, platform)
    for arch, card in zip(archs, fleet, strict=True):
        verdict, whole = verdict_of_install(report, card), report.verdicts[card]
        if not verdict.runs:
            yield arch, _failing(verdict, whole)
            continue
        # The oldest driver is the one that the whole environment needs.
        support = support_in(replace(verdict, findings=whole.findings), families, toolkit_driver)
        oldest = support.min_driver or _oldest_for_card(card)
        newer_for: tuple[tuple[str, str], ...] = ()
        if support.min_driver and _has_no_single_floor(report, card):
            oldest = _oldest_that_runs(candidate, co_installed, report, card) or oldest
        else:
            newer_for = tuple(_companion_drivers(report, card, oldest))
        yield (
            arch,
            BuildSupport(
                **asdict(replace(support, min_driver=oldest)),
                max_driver=last_driver_for(parse_target(arch).number, row.build.platform),
                warnings=tuple(e.sentence for e in verdict.findings if _is_a_warning(e)),
                bound=bound_for_card(row, co_installed, arch),
                left_out=left_out_by(verdict),
                companion_drivers=newer_for,
            ),
        )


@cache
def _card(arch: str, platform: str) -> Card:
    return Card(Gpu(arch, arch), platform=platform)


def _is_a_warning(finding: Finding) -> bool:
    return finding.severity == "warns" and not isinstance(finding, CompanionLeftOut)


def _failing(verdict: Verdict, whole: Verdict) -> BuildSupport:
    is_explained = any(each.severity == "fails" for each in verdict.findings)
    cause = (verdict if is_explained or not whole.findings else whole).cause
    caveat = "few-kernels" if verdict.has("few-kernels") else ""
    if verdict.is_blocked:
        is_of_another = isinstance(cause, RequirementFails) and not is_cudnn(cause.name)
        caveat = "dependency" if is_of_another or isinstance(cause, Conflict) else "cudnn"
    return BuildSupport(**asdict(support_in(verdict, ())), reason=cause.sentence, caveat=caveat)


def _oldest_for_card(card: Card) -> str:
    floor = card_floor(parse_target(card.gpu.target).number, card.platform)
    return floor.version if floor else ""


def _has_no_single_floor(report: Report, card: Card) -> bool:
    """Tell whether the card is a Jetson, or a package picks one of its libraries by the driver."""
    packages = (each.as_installed for each in report.packages)
    is_open = any(each.code.alternatives and not each.toolkit.is_exact for each in packages)
    return is_open or is_jetson(parse_target(card.gpu.target))


def _oldest_that_runs(
    candidate: Candidate, co_installed: CoInstalled, report: Report, card: Card
) -> str:
    """Find the oldest driver that is as good as the newest, among those where it can change."""
    packages = [each.as_installed for each in report.packages]
    packages += [one_library_of(e, library) for e in packages for library in e.code.alternatives]
    steps = {
        step for each in packages for step in driver_steps(each, parse_target(card.gpu.target))
    }
    fleet = [replace(card, driver=step) for step in sorted(steps, key=lambda e: numbers(e.version))]
    best = verdict_of_install(report, card)
    for tried, verdict in judge_install(candidate, co_installed, fleet).items():
        if tried.driver and (verdict.rank, left_out_by(verdict)) == (best.rank, left_out_by(best)):
            return tried.driver.version
    return ""


def _companion_drivers(report: Report, card: Card, oldest: str) -> Iterator[tuple[str, str]]:
    for companion in companions_in(report):
        needed = support_in(companion.verdicts[card], ()).min_driver
        if numbers(needed) > numbers(oldest):
            yield companion.name, needed


class PythonChoices:
    """The Python versions that the API and the page offer, and those that each build fits."""

    def __init__(self, known: Iterable[str]) -> None:
        plain = {label.rstrip("+") for label in known if "." in python_title(label)}
        self._labels = sorted({*RELEASED_PYTHONS, *plain}, key=python_order)
        self.titles = [python_title(label) for label in self._labels]
        self._fitting: dict[tuple[object, ...], tuple[str, ...]] = {}

    def of(self, candidate: Candidate) -> tuple[str, ...]:
        metadata = candidate.row.distribution.metadata
        own = metadata.installer, metadata.python, metadata.tags, metadata.requires_python
        key = *own, candidate.pythons, candidate.only_pythons
        if key not in self._fitting:
            fitting = filter(candidate.fits_python, self._labels)
            self._fitting[key] = tuple(map(python_title, fitting))
        return self._fitting[key]

    def in_order(self, titles: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(titles, key=self.titles.index))
