"""Which build should I install?"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from archmatrix.common.errors import UsageError
from archmatrix.common.files import Where
from archmatrix.common.text import suggestion
from archmatrix.inventory.machines import common_platform
from archmatrix.model.machines import Fleet, gpus_of
from archmatrix.model.platforms import platform_of_tags
from archmatrix.model.pythons import parse_python, python_title
from archmatrix.model.rows import Row, Summary
from archmatrix.model.specs import Spec, parse_spec
from archmatrix.model.verdicts import Assessment, Finding
from archmatrix.model.versions import version_order
from archmatrix.packages.profiles import main_framework, profile_of, related_names
from archmatrix.packages.pytorch.declared import DECLARER, open_claims
from archmatrix.packages.pytorch.pairing import Pairing
from archmatrix.questions.as_json import Json, assessment_json, findings_json
from archmatrix.questions.stored import stored_summary
from archmatrix.reports.install import companion_pins, install_command
from archmatrix.reports.matrix import most_advisable
from archmatrix.rules.assess import assess
from archmatrix.rules.findings import cudnn_pin
from archmatrix.sources.kinds import describe, metadata_of


@dataclass(frozen=True, slots=True)
class Wish:
    spec: Spec
    platform: str
    python: str = ""
    sources: tuple[str, ...] = ()
    installer: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return profile_of(self.spec.name).names

    def admits(self, row: Row) -> bool:
        said = row.distribution.metadata
        return (
            row.distribution.name in self.names
            # By its tags, as format 1 filed the wheels for musl under glibc's platforms.
            and (platform_of_tags(said.tags) or said.platform) == self.platform
            and (not self.sources or row.build.source in self.sources)
            and self.installer in ("", said.installer)
            and (not self.python or said.fits_python(self.python))
            and self.spec.admits(said.version, said.build_string)
        )


@dataclass(frozen=True, slots=True)
class Candidate:
    row: Row
    assessment: Assessment
    why_not_offered: str = ""
    declared_companions: dict[str, str] | None = None
    """Set for a build that has not been scanned, and is judged by its makers' own list."""

    @property
    def is_usable(self) -> bool:
        return self.assessment.runs and not self.why_not_offered

    @property
    def evidence(self) -> str:
        return self.row.state if self.declared_companions is None else "declared"

    @property
    def title(self) -> str:
        build = self.row.build
        details = filter(None, [self.row.toolkit.title, build.source])
        return f"{build.name} {build.release} ({', '.join(details)})"


class Advice:
    def __init__(self, summary: Summary, wish: Wish, fleet: Fleet) -> None:
        known = [source.name for source in summary.sources]
        for name in wish.sources:
            if name not in known:
                raise UsageError(f"there is no source {name!r}; {suggestion(name, known)}")
        self.summary, self.wish, self.fleet = summary, wish, fleet
        self._pairing = Pairing(summary.rows)
        measured = (self._candidate(row) for row in summary.table if wish.admits(row))
        self.candidates = _best_first(list(measured))
        """Every build that was judged, best first."""
        # One claim is offered, and only where it beats everything that has been measured.
        for best in _best_first([*self.candidates[:1], *self._declared()])[:1]:
            if best.is_usable and best.evidence == "declared":
                self.candidates.insert(0, best)

    @property
    def usable(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.is_usable]

    def _candidate(self, row: Row, declared_companions: dict[str, str] | None = None) -> Candidate:
        obstacle = self.summary.why_not_offered(row.build)
        return Candidate(row, self._assess(row), obstacle, declared_companions)

    def _assess(self, row: Row) -> Assessment:
        return assess([row.distribution], *self.fleet)[0]

    def _declared(self) -> Iterator[Candidate]:
        for claim in open_claims(self.summary, self.wish.python):
            row = Row(claim.build, "pending", describe(metadata_of(claim.build), claim.code))
            if self.wish.admits(row):
                yield self._candidate(row, claim.companions)

    def install(self, candidate: Candidate) -> str:
        row, declared = candidate.row, candidate.declared_companions
        if declared is None:
            others = companion_pins(self._pairing.companions(row))
        else:
            others = [f"{name}=={version}" for name, version in declared.items()]
        pins = {cudnn_pin(row.distribution.cudnn, gpu.target) for gpu in gpus_of(self.fleet)}
        return install_command(row, self.summary, [*others, *pins - {""}])

    def findings(self, candidate: Candidate) -> list[Finding]:
        found = []
        if candidate.evidence == "declared":
            message = f"not measured: this goes by the list that {DECLARER} declares for the build"
            found.append(Finding("not-measured", "warns", message))
        if candidate.why_not_offered:
            found.append(Finding("withdrawn", "warns", candidate.why_not_offered))
        found += candidate.assessment.findings
        if candidate.assessment.runs:
            found += self._on_companions(candidate)
        return found

    def _on_companions(self, candidate: Candidate) -> Iterator[Finding]:
        declared = candidate.declared_companions
        paired = self._pairing.companions(candidate.row)
        known = declared or [name for name, row in paired.items() if row]
        if unknown := [name for name in paired if name not in known]:
            left_out = f"so the command leaves {'it' if len(unknown) == 1 else 'them'} out"
            message = f"no matching {' or '.join(unknown)} is known, {left_out}"
            yield Finding("companion", "notes", message)
        for name, row in {}.items() if declared else paired.items():
            if row and row.state == "scanned" and not self._assess(row).runs:
                message = f"the GPU operators of its {name} {row.build.release} will not run here"
                yield Finding("companion", "warns", message)

    def passed_over(self) -> str:
        """Why the newest release is not the one advised, if it is not."""
        any_python = replace(self.wish, python="")
        rows = (r for r in self.summary.rows if r.state != "cpu-only" and any_python.admits(r))
        newest = max(rows, key=_release, default=None)
        best = next(iter(self.usable), None)
        if newest is None or (best and _release(best.row) >= _release(newest)):
            return ""
        # Its best build gives the mildest reason.
        for candidate in self.candidates:
            if _release(candidate.row) == _release(newest):
                messages = (finding.message for finding in self.findings(candidate))
                return f"{candidate.title} was passed over: {next(messages, 'it is a pre-release')}"
        python = f" for Python {python_title(self.wish.python)}" if self.wish.python else ""
        reason = f"no build of it{python} has been scanned"
        if newest.in_table and not (assessment := self._assess(newest)).runs:
            reason = assessment.findings[0].message
        return f"{newest.build.name} {newest.build.release} was passed over: {reason}"

    def unknown_name(self) -> str:
        """What to say if no source has a package of that name."""
        known = related_names([main_framework().name])
        known |= {row.distribution.name for row in self.summary.rows}
        known |= {name for source in self.summary.sources for name in source.packages or ()}
        name = self.wish.spec.name
        return "" if name in known else f"No package {name!r} is known; {suggestion(name, known)}"

    def coverage(self) -> list[str]:
        return [
            f"{source.name}: {source.coverage_of(self.wish.names).sentence}"
            for source in self.summary.sources
            if not self.wish.sources or source.name in self.wish.sources
        ]

    def as_json(self, *, everything: bool) -> list[Json]:
        return list(map(self._candidate_json, self.candidates if everything else self.usable))

    def _candidate_json(self, candidate: Candidate) -> Json:
        build = candidate.row.build
        return {
            "package": build.package,
            "name": build.name,
            "version": build.version,
            "source": build.source,
            "platform": build.platform,
            "python": build.python,
            "toolkit": candidate.row.toolkit.exact_name,
            "evidence": candidate.evidence,
            **assessment_json(candidate.assessment),
            "install": self.install(candidate),
            **findings_json(self.findings(candidate)),
        }


def _release(row: Row) -> Version:
    return version_order(row.build.release)


def _best_first(candidates: list[Candidate]) -> list[Candidate]:
    """Those that run natively, by JIT, or but for a dependency; then the rest. Newest first."""

    def rank(candidate: Candidate) -> tuple[bool, bool, int]:
        kernels_fail, *_ = candidate.assessment.rank
        is_out = kernels_fail or candidate.why_not_offered
        return (True, True, 0) if is_out else candidate.assessment.rank

    newest_first = sorted(candidates, key=lambda each: most_advisable(each.row), reverse=True)
    return sorted(newest_first, key=rank)


def ask(
    spec: str,
    fleet: Fleet,
    python: str | None,
    sources: Sequence[str],
    folder: Where | None,
    data: Where | None,
) -> Advice:
    """From what the user typed."""
    framework = main_framework().name
    wish = Wish(
        parse_spec(f"{framework}={spec}" if re.fullmatch(r"[0-9.]+", spec) else spec),
        common_platform(fleet),
        parse_python(python) if python else "",
        tuple(name.lower() for name in sources),
    )
    # Any other name may be mistyped, and then all the names are needed to suggest one.
    usual = related_names([framework])
    names = usual if wish.spec.name in usual else None
    if data is None:
        return Advice(stored_summary(folder, names), wish, fleet)
    from archmatrix.reports.published import published_summary

    return Advice(published_summary(data, names), wish, fleet)
