"""Does this file, project or list of architectures run on these GPUs?"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.inventory.projects.reading import is_project
from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution, unpackaged
from archmatrix.model.machines import Fleet
from archmatrix.model.platforms import local_platform
from archmatrix.model.projects import Request
from archmatrix.model.toolkits import Toolkit, parse_toolkit
from archmatrix.model.verdicts import Card, Verdict
from archmatrix.questions.as_json import Json, verdict_json
from archmatrix.rules.arch_lists import parse_arch_list
from archmatrix.rules.assess import assess

if TYPE_CHECKING:
    from archmatrix.questions.projects.verdicts import EnvironmentCheck


@dataclass(frozen=True, slots=True)
class Check:
    path: str | None
    """None for a list."""
    card: Card
    verdict: Verdict


def checks_json(results: "Iterable[Check | EnvironmentCheck]") -> list[Json]:
    entries = []
    for each in results:
        if isinstance(each, Check):
            entries.append({"path": each.path, **verdict_json(each.card, each.verdict)})
        else:
            from archmatrix.questions.projects.report import project_json

            entries += project_json(each)
    return entries


def refused_by(verdict: Verdict, required: Collection[str]) -> list[str]:
    """Those of the --require choices that it does not meet, although it runs."""
    is_met = {
        "jit": True,
        "native": verdict.answer == "native",
        "complete": not verdict.has("missing-kernels"),
    }
    return [name for name in required if not is_met[name]]


def passes(verdict: Verdict, required: Collection[str]) -> bool:
    return verdict.runs and not refused_by(verdict, required)


@dataclass(frozen=True, slots=True)
class Checker:
    paths: Sequence[str | None]
    """None stands for the list."""
    archs: tuple[str, ...]
    fleet: Fleet
    toolkit: Toolkit
    """If known, it overrides what a file says."""
    request: Request

    def check(self, path: str | None) -> "Sequence[Check | EnvironmentCheck]":
        if path is not None and is_project(path):
            from archmatrix.questions.projects.checking import check_project

            return check_project(path, self.fleet, self.request)
        checks = []
        for shown, found in self._distributions(path):
            distribution = replace(found, toolkit=self.toolkit or found.toolkit)
            every_library = self.request.every_library
            (assessment,) = assess([distribution], *self.fleet, every_library=every_library)
            checks += [Check(shown, *judged) for judged in assessment.verdicts.items()]
        return checks

    def _distributions(self, path: str | None) -> Sequence[tuple[str | None, Distribution]]:
        if path is None:
            code = Code(self.archs, self.archs)
            return [(None, Distribution(unpackaged(), (), Toolkit(), code))]
        from archmatrix.inventory.files import measure_path

        return [(each.path, each.distribution) for each in measure_path(path)]


def prepare(
    paths: Sequence[str], archs: str | None, fleet: Fleet, cuda: str | None, request: Request
) -> Checker:
    """From what the user typed."""
    if bool(paths) == (archs is not None):
        raise UsageError("give either files or specs to check, or --archs LIST")
    if archs is not None:  # a list has no platform whose driver numbers could apply
        fleet = [replace(each, platform=each.platform or local_platform()) for each in fleet]
    return Checker(
        paths or [None],
        () if archs is None else parse_arch_list(archs),
        fleet,
        parse_toolkit(cuda) if cuda else Toolkit(),
        request,
    )
