"""Does this file, or this list of architectures, run on these GPUs?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from archmatrix.compatibility.arch_lists import parse_arch_list
from archmatrix.compatibility.rules import judge
from archmatrix.compatibility.subject import Subject
from archmatrix.model.errors import UsageError
from archmatrix.model.platforms import local_platform, parse_platform
from archmatrix.model.rows import Code
from archmatrix.model.text import listed
from archmatrix.model.verdicts import Gpu, Verdict, rank, runs
from archmatrix.model.versions import parse_toolkit
from archmatrix.questions.detect import Hardware, hardware_for


@dataclass(frozen=True, slots=True)
class Check:
    path: str | None
    """None for a list."""
    gpu: Gpu
    verdict: Verdict

    def passes(self, require: str) -> bool:
        return self.verdict.answer == "native" if require == "native" else runs(self.verdict.answer)

    def as_json(self) -> dict[str, Any]:
        return {"path": self.path, **verdict_json(self.gpu, self.verdict)}


def verdict_json(gpu: Gpu, verdict: Verdict) -> dict[str, Any]:
    return {
        "gpu": gpu.name,
        "arch": gpu.arch,
        "verdict": verdict.answer,
        "via": verdict.via or None,
        "notes": list(verdict.notes),
    }


def joined_notes(gpus: Sequence[Gpu], verdicts: Sequence[Verdict]) -> list[str]:
    """The worst come first. A note that does not hold for every GPU names those it holds for."""
    holders: dict[str, list[str]] = {}
    pairs = zip(gpus, verdicts, strict=True)
    for gpu, verdict in sorted(pairs, key=lambda pair: rank([pair[1]]), reverse=True):
        for note in verdict.notes:
            holders.setdefault(note, []).append(gpu.name)
    return [
        note if len(names) == len(gpus) else f"{listed(names)}: {note}"
        for note, names in holders.items()
    ]


@dataclass(frozen=True, slots=True)
class Checker:
    paths: Sequence[str | None]
    archs: tuple[str, ...]
    hardware: Hardware
    toolkit: str
    platform: str
    every_library: bool

    def check(self, path: str | None) -> list[Check]:
        """`path` is None for the list."""
        subjects: dict[str | None, Subject]
        if path is None:
            code = Code(self.archs, self.archs)
            subjects = {None: Subject(code, self.toolkit, self.platform or local_platform())}
        else:
            from archmatrix.questions.scan import scan_path

            subjects = {
                scan.path: scan.subject(self.toolkit, self.platform) for scan in scan_path(path)
            }
        driver = self.hardware.driver
        return [
            Check(name, gpu, judge(subject, gpu.target, driver, every_library=self.every_library))
            for name, subject in subjects.items()
            for gpu in self.hardware.distinct_gpus
        ]


def prepare(
    paths: Sequence[str],
    archs: str | None,
    gpus: Sequence[str],
    driver: str | None,
    cuda: str | None,
    platform: str | None,
    every_library: bool,
) -> Checker:
    """From what the user typed."""
    if bool(paths) == (archs is not None):
        raise UsageError("give either files to check or --archs LIST")
    return Checker(
        paths or [None],
        () if archs is None else parse_arch_list(archs),
        hardware_for(gpus, driver).required(),
        parse_toolkit(cuda) if cuda else "",
        parse_platform(platform) if platform else "",
        every_library,
    )
