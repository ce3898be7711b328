"""The reference facts about GPUs and drivers. Each file in facts/ names its sources."""

import re
from functools import cache
from pathlib import Path

from msgspec import Struct

from archmatrix.common.files import read_facts
from archmatrix.model.targets import Target, parse_target, sort_targets
from archmatrix.model.toolkits import Toolkit, toolkit_from

_FOLDER = Path(__file__).with_name("facts")

DriverPair = tuple[str, str]
"""The version on Linux, and that on Windows."""


class Release(Struct, frozen=True):
    """Of the CUDA toolkit."""

    ptx: str
    driver: DriverPair


class EndOfSupport(Struct, frozen=True):
    up_to: int
    last_branch: int
    dropped_in: int


class Tegra(Struct, frozen=True):
    capabilities: tuple[int, ...]
    orin: int
    orin_reported_from: str
    orin_promised_from: str
    cuda_of_driver: dict[str, str]


class CudaCompat(Struct, frozen=True):
    for_branches_from: int
    long_term_branches: tuple[int, ...]
    every_branch_from: int
    notes: dict[int, tuple[int, ...]]
    brands: dict[str, int]


class CudnnLimit(Struct, frozen=True):
    from_version: str
    needs_capability: int


class TargetSuffix(Struct, frozen=True):
    first_capability: int
    first_toolkit: str


class Nvidia(Struct, frozen=True):
    newest_branch: int
    renamed_in: int
    suffixes: dict[str, TargetSuffix]
    zstd_from: str
    toolkits: dict[str, Release]
    floors: dict[str, DriverPair]
    end_of_support: tuple[EndOfSupport, ...]
    first_toolkit: dict[int, str]
    oldest_capability: dict[int, int]
    tegra: Tegra
    cuda_compat: CudaCompat
    renamed: dict[int, int]
    cudnn: CudnnLimit


class Amd(Struct, frozen=True):
    kpack_tries_the_next_from: str
    integrated: tuple[str, ...]
    generic: dict[str, tuple[str, ...]]
    compiled_from: dict[str, tuple[str, ...]]


class Places(Struct, frozen=True):
    only_on_windows_on_arm: tuple[str, ...]
    only_on_arm: tuple[str, ...]
    beside_arm_processors: tuple[str, ...]
    data_centre: str
    instances: dict[str, str]
    processors: dict[str, str]
    other_makers: dict[str, str]


class Generation(Struct, frozen=True, cache_hash=True):
    name: str
    archs: tuple[str, ...]
    cards: tuple[str, ...]
    only_on: str = ""

    @property
    def vendor(self) -> str:
        return parse_target(self.archs[0]).vendor


NVIDIA = read_facts(Nvidia, _FOLDER / "nvidia.toml")
AMD = read_facts(Amd, _FOLDER / "amd.toml")


@cache
def places() -> Places:
    return read_facts(Places, _FOLDER / "places.toml")


@cache
def gpu_names() -> dict[str, tuple[str, ...]]:
    """Return the names of the known GPUs, by architecture."""
    return read_facts(dict[str, tuple[str, ...]], _FOLDER / "gpus.toml")


@cache
def _every_generation() -> list[Generation]:
    return read_facts(dict[str, list[Generation]], _FOLDER / "generations.toml")["generation"]


def all_generations() -> list[Generation]:
    """Return the generations of every vendor and platform, NVIDIA's first."""
    return sorted(_every_generation(), key=lambda generation: generation.vendor != "nvidia")


@cache
def generations(vendor: str, platform: str) -> tuple[Generation, ...]:
    every = _every_generation()
    return tuple(each for each in every if each.vendor == vendor and each.only_on in ("", platform))


@cache
def known_archs() -> tuple[str, ...]:
    """Those of the named GPUs, of the generations, and of the GPUs inside processors."""
    of_generations = (arch for each in _every_generation() for arch in each.archs)
    return sort_targets({*gpu_names(), *of_generations, *AMD.integrated})


@cache
def is_beyond_generations(processor: str) -> bool:
    """Tell whether a GPU is newer than any known one of its major, as sm_130 or gfx1300."""
    if processor in gpu_names() or not re.fullmatch(r"sm_[0-9]+|gfx[0-9a-f]{3,4}", processor):
        return False
    vendor = parse_target(processor).vendor
    known = [arch for each in _every_generation() if each.vendor == vendor for arch in each.archs]
    minor_digits = 1 if vendor == "nvidia" else 2
    kin = [arch for arch in known if arch[:-minor_digits] == processor[:-minor_digits]]
    rivals = kin or known
    return processor not in known and sort_targets([*rivals, processor])[-1] == processor


def is_known_gpu(gpu: Target) -> bool:
    if gpu.vendor == "nvidia":
        return gpu.number in NVIDIA.first_toolkit
    return any(gpu.processor in known for known in (gpu_names(), *AMD.generic.values()))


def first_toolkit_for(gpu: Target) -> Toolkit:
    """The first that is known to compile for the card. Unknown for a card that is too new."""
    if gpu.vendor == "nvidia":
        version = NVIDIA.first_toolkit.get(gpu.number)
        return toolkit_from("cuda", version) if version else Toolkit()
    releases = (name for name, cards in AMD.compiled_from.items() if gpu.processor in cards)
    return next((toolkit_from("rocm", name) for name in releases), Toolkit())


def oldest_capability_of(toolkit: Toolkit) -> int:
    """The oldest that it can compile for. 0 if that is not known."""
    reached = (n for major, n in NVIDIA.oldest_capability.items() if toolkit.major >= major)
    return max(reached, default=0) if toolkit.is_cuda else 0


def is_jetson(gpu: Target) -> bool:
    return gpu.number in (*NVIDIA.tegra.capabilities, *NVIDIA.renamed, *NVIDIA.renamed.values())
