"""The builds that meet a wish, judged on a fleet, best first."""

from dataclasses import dataclass, replace
from functools import cached_property

from archmatrix.advice.catalogue import Catalogue, Company
from archmatrix.advice.installing import command_of, install_of
from archmatrix.advice.judging import judge, on_evidence, on_installing, what_decides
from archmatrix.advice.options import Option
from archmatrix.model.installs import Install
from archmatrix.model.machines import Fleet, gpus_of
from archmatrix.model.rows import Row
from archmatrix.model.specs import Spec
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Assessment, Finding


@dataclass(frozen=True, slots=True)
class Wish:
    spec: Spec
    platform: str
    python: str = ""
    sources: tuple[str, ...] = ()
    installer: str = ""
    toolkit: Toolkit | None = None

    def admits(self, option: Option) -> bool:
        on_platform = option.platform in ("", self.platform)
        return on_platform and option.fits_python(self.python) and self.admits_release(option.row)

    def admits_release(self, row: Row) -> bool:
        """Whatever its platform and Python."""
        said = row.distribution.metadata
        return (
            (not self.sources or row.build.source in self.sources)
            and self.installer in ("", said.installer)
            and (not self.toolkit or row.toolkit.may_be(self.toolkit))
            and self.spec.admits_build(said.version, said.build_string, row.toolkit)
        )


@dataclass(frozen=True, slots=True)
class Candidate:
    option: Option
    company: Company
    assessment: Assessment
    why_not_offered: str

    @property
    def is_usable(self) -> bool:
        return self.assessment.runs and not self.why_not_offered

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Those that run natively, by JIT, or but for a dependency; then all the rest."""
        kernels_fail, *_ = self.assessment.rank
        return (True, True, 0) if kernels_fail or self.why_not_offered else self.assessment.rank


@dataclass(frozen=True)
class Advice:
    catalogue: Catalogue
    wish: Wish
    fleet: Fleet

    @cached_property
    def judged(self) -> list[Candidate]:
        """Every option that meets the wish, best first."""
        assessments: dict[tuple[object, ...], Assessment] = {}
        judged = []
        for option in filter(self.wish.admits, self.catalogue.options(self.wish.spec.name)):
            company = self.catalogue.company(option.row)
            alike = what_decides(option, company)
            if alike not in assessments:
                assessments[alike] = judge(option, company, self.fleet)
            obstacle = self.catalogue.summary.why_not_offered(option.build)
            judged.append(Candidate(option, company, assessments[alike], obstacle))
        return sorted(judged, key=lambda candidate: candidate.rank)

    @property
    def best(self) -> Candidate | None:
        return next((candidate for candidate in self.judged[:1] if candidate.is_usable), None)

    @property
    def candidates(self) -> list[Candidate]:
        """Those to show: one claim at most, and only where it beats all that was measured."""
        best = self.best
        return [each for each in self.judged if each.option.evidence != "declared" or each is best]

    @property
    def usable(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.is_usable]

    def wishing(self, wish: Wish) -> "Advice":
        return replace(self, wish=wish)

    def on(self, fleet: Fleet) -> "Advice":
        return replace(self, fleet=fleet)

    def install(self, candidate: Candidate) -> Install:
        summary, gpus, extras = self.catalogue.summary, gpus_of(self.fleet), self.wish.spec.extras
        return install_of(candidate.option.row, candidate.company, summary, gpus, extras)

    def command(self, candidate: Candidate) -> str:
        return command_of(self.install(candidate))

    def findings(self, candidate: Candidate) -> list[Finding]:
        found = on_evidence(candidate.option, self.catalogue.summary)
        found += candidate.assessment.findings
        if candidate.assessment.runs:
            found += on_installing(candidate.option, candidate.company)
        return found
