"""Which build should I install?"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from packaging.version import Version

from archmatrix.compatibility.declared import hints
from archmatrix.compatibility.pairing import Pairing
from archmatrix.compatibility.remarks import cudnn_pin
from archmatrix.compatibility.rules import judge
from archmatrix.compatibility.subject import Subject
from archmatrix.model.builds import COMPANIONS, TORCH_NAMES, Build
from archmatrix.model.errors import UsageError
from archmatrix.model.platforms import parse_platform
from archmatrix.model.rows import Row, Summary
from archmatrix.model.text import suggestion
from archmatrix.model.verdicts import Answer, Verdict, rank, runs, worst
from archmatrix.model.versions import (
    Spec,
    canonical_name,
    parse_python,
    parse_spec,
    python_fits,
    python_title,
    toolkit_title,
    version_order,
)
from archmatrix.questions.check import joined_notes, verdict_json
from archmatrix.questions.detect import Hardware, hardware_for
from archmatrix.questions.stored import Where, stored_summary
from archmatrix.rendering.install import companion_pins, install_command
from archmatrix.rendering.matrix import most_advisable


@dataclass(frozen=True, slots=True)
class Wish:
    spec: Spec
    platform: str
    python: str = ""
    sources: tuple[str, ...] = ()
    installer: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return TORCH_NAMES if self.spec.name in TORCH_NAMES else (self.spec.name,)

    def admits(self, build: Build) -> bool:
        return (
            build.platform == self.platform
            and canonical_name(build.name) in self.names
            and build.source in (self.sources or [build.source])
            and self.installer in ("", build.installer)
            and (not self.python or python_fits(build.python, build.requires_python, self.python))
            and self.spec.admits(build.version, build.package)
        )


@dataclass(frozen=True, slots=True)
class Candidate:
    row: Row
    verdicts: tuple[Verdict, ...]
    declared_companions: dict[str, str] | None = None
    """Set for a build that has not been scanned, and is judged by PyTorch's own list."""

    @property
    def answer(self) -> Answer:
        return worst(verdict.answer for verdict in self.verdicts)

    @property
    def is_usable(self) -> bool:
        return runs(self.answer) and not self.row.build.withdrawn

    @property
    def evidence(self) -> str:
        return self.row.state if self.declared_companions is None else "declared"

    @property
    def title(self) -> str:
        build = self.row.build
        details = filter(None, [toolkit_title(build.toolkit), build.source])
        return f"{build.name} {build.release} ({', '.join(details)})"


@dataclass
class Advice:
    summary: Summary
    wish: Wish
    hardware: Hardware
    candidates: list[Candidate] = field(default_factory=list)
    """Every build that was judged, best first."""

    def __post_init__(self) -> None:
        self._pairing = Pairing(self.summary.rows)
        self._verdicts: dict[tuple[object, ...], tuple[Verdict, ...]] = {}
        self._gpus, self._driver = self.hardware.distinct_gpus, self.hardware.driver

    @property
    def usable(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.is_usable]

    def judged(self, row: Row) -> tuple[Verdict, ...]:
        # Rows share their Code objects, which are slow to hash and outlive this cache.
        key = id(row.code), row.build.toolkit, row.build.cudnn
        if key not in self._verdicts:
            self._verdicts[key] = tuple(
                judge(Subject.of(row), gpu.target, self._driver) for gpu in self._gpus
            )
        return self._verdicts[key]

    def install(self, candidate: Candidate) -> str:
        build = candidate.row.build
        if candidate.declared_companions is None:
            others = companion_pins(self._pairing.companions(build))
        else:
            others = [
                f"{name}=={version}" for name, version in candidate.declared_companions.items()
            ]
        others += {cudnn_pin(build.cudnn, gpu.target) for gpu in self._gpus} - {""}
        return install_command(build, self.summary.source(build.source), others)

    def notes(self, candidate: Candidate) -> list[str]:
        build, notes = candidate.row.build, []
        if candidate.declared_companions is not None:
            notes.append("not measured: this goes by the list that PyTorch declares for the build")
        if build.withdrawn:
            notes.append(f"its source has {build.withdrawn} it")
        notes += joined_notes(self._gpus, candidate.verdicts)
        if runs(candidate.answer) and build.name in TORCH_NAMES:
            known: dict[str, Any] = candidate.declared_companions or self._pairing.companions(build)
            if unknown := [name for name in COMPANIONS if not known.get(name)]:
                notes.append(
                    f"no matching {' or '.join(unknown)} is known, "
                    f"so the command leaves {'it' if len(unknown) == 1 else 'them'} out"
                )
            for name, row in known.items():
                if (
                    isinstance(row, Row)
                    and row.state == "scanned"
                    and not runs(worst(v.answer for v in self.judged(row)))
                ):
                    notes.append(
                        f"the GPU operators of its {name} {row.build.release} will not run here"
                    )
        return notes

    def passed_over(self) -> str:
        """Why the newest release is not the one advised, if it is not."""

        def release(row: Row) -> Version:
            return version_order(row.build.release)

        any_python = replace(self.wish, python="")
        newest = max(
            (
                row
                for row in self.summary.rows
                if row.state != "cpu-only" and any_python.admits(row.build)
            ),
            key=release,
            default=None,
        )
        best = next(iter(self.usable), None)
        if newest is None or (best and release(best.row) >= release(newest)):
            return ""
        # Its best build gives the mildest reason.
        judged = next(
            (each for each in self.candidates if release(each.row) == release(newest)), None
        )
        if judged:
            reason = next(iter(self.notes(judged)), "it is a pre-release")
            return f"{judged.title} was passed over: {reason}"
        python = f" for Python {python_title(self.wish.python)}" if self.wish.python else ""
        reason = f"no build of it{python} has been scanned"
        if newest.in_table and rank(verdicts := self.judged(newest))[0]:
            reason = joined_notes(self._gpus, verdicts)[0]
        return f"{newest.build.name} {newest.build.release} was passed over: {reason}"

    def unknown_name(self) -> str:
        """What to say if no source has a package of that name."""
        known = {
            *TORCH_NAMES,
            *COMPANIONS,
            *(canonical_name(r.build.name) for r in self.summary.rows),
        }
        name = self.wish.spec.name
        return "" if name in known else f"No package {name!r} is known; {suggestion(name, known)}"

    def coverage(self) -> list[str]:
        sources = [s for s in self.summary.sources if s.name in (self.wish.sources or [s.name])]
        return [f"{source.name}: {source.coverage}" for source in sources]

    def as_json(self, *, everything: bool) -> list[dict[str, Any]]:
        return [
            {
                "package": each.row.build.package,
                **{
                    key: getattr(each.row.build, key)
                    for key in ("name", "version", "source", "platform", "python", "toolkit")
                },
                "evidence": each.evidence,
                "verdict": each.answer,
                "verdicts": list(map(verdict_json, self._gpus, each.verdicts)),
                "install": self.install(each),
                "notes": self.notes(each),
            }
            for each in (self.candidates if everything else self.usable)
        ]


def which(summary: Summary, wish: Wish, hardware: Hardware) -> Advice:
    known = [source.name for source in summary.sources]
    for name in wish.sources:
        if name not in known:
            raise UsageError(f"there is no source {name!r}; {suggestion(name, known)}")
    advice = Advice(summary, wish, hardware)
    measured = [
        Candidate(row, advice.judged(row)) for row in summary.table if wish.admits(row.build)
    ]
    advice.candidates = _best_first(measured)

    hinted = [hint for hint in hints(summary, wish.python) if wish.admits(hint.row.build)]
    driver, gpus = hardware.driver, hardware.distinct_gpus
    declared = [
        Candidate(
            row, tuple(judge(Subject.of(row), gpu.target, driver) for gpu in gpus), companions
        )
        for row, companions in hinted
    ]
    # One claim is offered, and only where it beats everything that has been measured.
    best = _best_first([*advice.candidates[:1], *declared])[:1]
    if best and best[0].is_usable and best[0].evidence == "declared":
        advice.candidates.insert(0, best[0])
    return advice


def _best_first(candidates: list[Candidate]) -> list[Candidate]:
    def preference(each: Candidate) -> tuple[object, ...]:
        is_final, release, *rest = most_advisable(each.row.build)
        return is_final, release, each.evidence == "scanned", *rest

    ordered = sorted(candidates, key=preference, reverse=True)
    return sorted(
        ordered, key=lambda each: rank(each.verdicts) if each.is_usable else (True, True, 0)
    )


def ask(
    spec: str,
    gpus: Sequence[str],
    driver: str | None,
    python: str | None,
    platform: str | None,
    sources: Sequence[str],
    folder: Where | None,
    data: Where | None,
) -> Advice:
    """From what the user typed."""
    hardware = hardware_for(gpus, driver).required()
    wish = Wish(
        parse_spec(f"torch={spec}" if re.fullmatch(r"[0-9.]+", spec) else spec),
        parse_platform(platform) if platform else hardware.platform,
        parse_python(python) if python else "",
        tuple(name.lower() for name in sources),
    )
    # Any other name may be mistyped, and then all the names are needed to suggest one.
    names = {*wish.names, *COMPANIONS} if wish.spec.name in (*TORCH_NAMES, *COMPANIONS) else None
    if data is None:
        return which(stored_summary(folder, names), wish, hardware)
    from archmatrix.questions.published import published_summary

    return which(published_summary(data, names), wish, hardware)
