"""Whether one target's code can run on one GPU, leaving the driver aside."""

from functools import cache, lru_cache

from archmatrix.hardware.reference import AMD, NVIDIA
from archmatrix.model.targets import AMD_PORTABLE, Target, parse_target
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.versions import numbers


@lru_cache(maxsize=100_000)
def best_target(targets: tuple[str, ...], arch: str, toolkit: Toolkit) -> Target | None:
    """The one that would be loaded: machine code before PTX, and the nearest of its kind."""
    serving = [parse_target(name) for name in targets if serves(name, arch, toolkit)]
    return max(serving, key=_preference, default=None)


def needs_jit(target: Target) -> bool:
    return target.kind == "ptx" or target.name == AMD_PORTABLE


def _preference(target: Target) -> tuple[bool, bool, int, int]:
    # A target without a suffix comes first, as the others seldom hold every kernel.
    specific = not target.processor.endswith("generic")
    return (
        not needs_jit(target),
        specific,
        target.number,
        -len(target.suffix) - len(target.features),
    )


@cache
def serves(name: str, arch: str, toolkit: Toolkit) -> bool:
    code, gpu = parse_target(name), parse_target(arch)
    if code.kind == "other" or code.vendor != gpu.vendor:
        return False
    return _serves_amd(code, gpu) if code.kind == "gfx" else _serves_nvidia(code, gpu, toolkit)


def _serves_nvidia(code: Target, gpu: Target, toolkit: Toolkit) -> bool:
    built, card = (NVIDIA.renamed.get(each.number, each.number) for each in (code, gpu))
    if built == card:
        return True
    if code.suffix == "a" or built > card:
        return False
    if code.kind == "ptx" and not code.suffix:
        return True
    if built // 10 != card // 10:
        return False
    # No binary compatibility is promised to or from a Tegra.
    tegra = NVIDIA.tegra
    if card == tegra.orin and toolkit.is_cuda:
        return toolkit.oldest >= numbers(tegra.orin_reported_from)
    return built not in tegra.capabilities and card not in tegra.capabilities


def _serves_amd(code: Target, gpu: Target) -> bool:
    covered = AMD.generic.get(code.processor, (code.processor,))
    # A feature that either side leaves out matches both of its settings.
    clashes = any(a[:-1] == b[:-1] and a != b for a in code.features for b in gpu.features)
    return code.name == AMD_PORTABLE or (gpu.processor in covered and not clashes)
