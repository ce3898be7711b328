"""Does this file, or this list of architectures, run on these GPUs?"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution, unpackaged
from archmatrix.model.machines import Fleet
from archmatrix.model.platforms import local_platform
from archmatrix.model.toolkits import Toolkit, parse_toolkit
from archmatrix.model.verdicts import Card, Verdict
from archmatrix.questions.as_json import Json, verdict_json
from archmatrix.rules.arch_lists import parse_arch_list
from archmatrix.rules.assess import assess


@dataclass(frozen=True, slots=True)
class Check:
    path: str | None
    """None for a list."""
    card: Card
    verdict: Verdict

    def refused_by(self, required: Collection[str]) -> list[str]:
        """Those of the --require choices that it does not meet, although it runs."""
        is_met = {
            "jit": True,
            "native": self.verdict.answer == "native",
            "complete": not self.verdict.has("missing-kernels"),
        }
        return [name for name in required if not is_met[name]]

    def passes(self, required: Collection[str]) -> bool:
        return self.verdict.runs and not self.refused_by(required)

    def as_json(self) -> Json:
        return {"path": self.path, **verdict_json(self.card, self.verdict)}


@dataclass(frozen=True, slots=True)
class Checker:
    paths: Sequence[str | None]
    """None stands for the list."""
    archs: tuple[str, ...]
    fleet: Fleet
    toolkit: Toolkit
    """If known, it overrides what a file says."""
    every_library: bool

    def check(self, path: str | None) -> list[Check]:
        checks = []
        for shown, found in self._distributions(path):
            distribution = replace(found, toolkit=self.toolkit or found.toolkit)
            (assessment,) = assess([distribution], *self.fleet, every_library=self.every_library)
            checks += [Check(shown, *judged) for judged in assessment.verdicts.items()]
        return checks

    def _distributions(self, path: str | None) -> Sequence[tuple[str | None, Distribution]]:
        if path is None:
            code = Code(self.archs, self.archs)
            return [(None, Distribution(unpackaged(), (), Toolkit(), code))]
        from archmatrix.inventory.files import measure_path

        return [(each.path, each.distribution) for each in measure_path(path)]


def prepare(
    paths: Sequence[str], archs: str | None, fleet: Fleet, cuda: str | None, every_library: bool
) -> Checker:
    """From what the user typed."""
    if bool(paths) == (archs is not None):
        raise UsageError("give either files to check or --archs LIST")
    if archs is not None:  # a list has no platform whose driver numbers could apply
        fleet = [replace(each, platform=each.platform or local_platform()) for each in fleet]
    return Checker(
        paths or [None],
        () if archs is None else parse_arch_list(archs),
        fleet,
        parse_toolkit(cuda) if cuda else Toolkit(),
        every_library,
    )
