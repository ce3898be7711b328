"""Names of GPU code: sm_86, compute_90a, gfx90a:xnack+."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Literal

TargetKind = Literal["sass", "ptx", "gfx", "other"]

_NVIDIA = re.compile(r"(sm|compute)_([0-9]{1,10})([af]?)")
AMD_PORTABLE = "amdgcnspirv"


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    kind: TargetKind
    """`other` is code that no driver loads as it is, such as LTO-IR, or of an unknown kind."""
    processor: str
    """The name without PTX, suffix or features: sm_90, gfx90a."""
    number: int = 0
    """NVIDIA only: ten times the compute capability."""
    suffix: str = ""
    features: tuple[str, ...] = ()

    @property
    def vendor(self) -> str:
        return "amd" if self.kind == "gfx" else "nvidia"

    @property
    def architecture(self) -> str:
        """Return the name on cuobjdump's `arch =` line, where PTX is also written sm_NN."""
        return self.name.replace("compute_", "sm_") if self.kind == "ptx" else self.name


@cache
def parse_target(name: str) -> Target:
    if match := _NVIDIA.fullmatch(name):
        kind: TargetKind = "sass" if match[1] == "sm" else "ptx"
        return Target(name, kind, f"sm_{match[2]}", int(match[2]), match[3])
    if name.startswith(("gfx", "amdgcn")):
        processor, *features = name.split(":")
        return Target(name, "gfx", processor, features=tuple(features))
    return Target(name, "other", name)


@cache
def _order(name: str) -> tuple[int, int, str]:
    target = parse_target(name)
    rank = ("sass", "ptx", "gfx", "other").index(target.kind)
    # A gfx name is a decimal major and two hex digits, so gfx90a follows gfx908.
    if match := re.fullmatch(r"gfx([0-9]{1,2})([0-9a-f]{2})", target.processor):
        return rank, int(match[1]) * 256 + int(match[2], 16), name
    return rank, target.number if target.kind != "gfx" else 1 << 16, name


def sort_targets(names: Iterable[str]) -> tuple[str, ...]:
    """Distinct names in natural order: SASS, then PTX, then gfx."""
    return tuple(sorted(set(names), key=_order))


def architectures_of(names: Iterable[str]) -> tuple[str, ...]:
    return sort_targets(parse_target(name).architecture for name in names)


def processors(targets: Iterable[str]) -> set[str]:
    return {parse_target(name).processor for name in targets}


def is_all_suffixed(targets: Iterable[str]) -> bool:
    """Tell whether there is machine code, and all of it is for targets such as sm_90a."""
    machine_code = [target for target in map(parse_target, targets) if target.kind == "sass"]
    return bool(machine_code) and all(target.suffix for target in machine_code)


VENDOR_TITLES = {"nvidia": "NVIDIA", "amd": "AMD"}
