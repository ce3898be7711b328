"""Architecture lists as people paste them, and as build tools take them."""

import re
from collections.abc import Iterable

from archmatrix.common.errors import UsageError
from archmatrix.hardware.reference import NVIDIA, oldest_capability_of
from archmatrix.model.targets import AMD_PORTABLE, parse_target, sort_targets
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.versions import numbers
from archmatrix.profiles.packages import main_framework
from archmatrix.profiles.pastes import Paste

# The names that TORCH_CUDA_ARCH_LIST accepts, as torch.utils.cpp_extension expands them.
_NAMED = {
    "kepler+tesla": "3.7",
    "kepler": "3.5+ptx",
    "maxwell+tegra": "5.3",
    "maxwell": "5.0 5.2+ptx",
    "pascal": "6.0 6.1+ptx",
    "volta+tegra": "7.2",
    "volta": "7.0+ptx",
    "turing": "7.5+ptx",
    "ampere+tegra": "8.7",
    "ampere": "8.0 8.6+ptx",
    "ada": "8.9+ptx",
    "hopper": "9.0+ptx",
    "blackwell+tegra": "11.0",
    "blackwell": "10.0 10.3 12.0 12.1+ptx",
}
_NUMBER = re.compile(r"(sm|compute)?_?([2-9]|[1-9][0-9])(\.?)([0-9])([af]?)(\+ptx|-real|-virtual)?")
_GFX = re.compile(r"gfx[0-9][0-9a-z-]+(:(xnack|sramecc)[+-])*")
# nvcc's `arch=compute_80` names the language level; only `code=` says what is kept.
_WRAPPING = re.compile(
    r"--?(gencode|generate-code)=?|arch=compute_\w+(?=,\s*code)|code=|--offload-arch="
    r"|^\s*(export |set |\$env:)?"
    r"-?\w*(arch_list|architectures|rocm_arch|archs|gpu_targets)(:string)?\s*="
)


def parse_arch_list(typed: str) -> tuple[str, ...]:
    text = _WRAPPING.sub(" ", _list_in(typed.lower().replace("\ufeff", "")))
    text = re.sub(r"(?<!\w)-arch[= ](sm_\w+)", r"\1+ptx", text)  # nvcc's shorthand keeps both
    words = re.split(r"""[\s,;'"`‘’“”\[\]()\\]+""", re.sub(r"\s*\+\s*ptx", "+ptx", text))
    words = [each for word in words if word for each in _NAMED.get(word, word).split()]
    # A bare 80 is SASS and PTX in CMake. Elsewhere it could be meant as SASS alone, so claim less.
    is_cmake = bool(re.search("-real|-virtual|_architectures", typed.lower())) or (
        all(re.fullmatch("[0-9]+[af]?", word) for word in words)
        and (";" in typed or len(words) == 1)
    )
    targets = [target for word in words for target in _targets(word, is_cmake)]
    if not targets:
        raise UsageError("the architecture list is empty, as that of a CPU-only build is")
    return sort_targets(targets)


def parse_build_list(typed: str, toolkit: Toolkit, *, is_cmake: bool = False) -> tuple[str, ...]:
    """Read a list as a build takes it, which may also be `all` or `all-major`."""
    word = typed.strip().strip("'\"").lower().rpartition("=")[2]
    if word not in ("all", "all-major"):
        return parse_arch_list(f"CMAKE_CUDA_ARCHITECTURES={typed}" if is_cmake else typed)
    if not (toolkit.is_cuda and toolkit.is_exact):
        raise UsageError(f"{word} depends on the toolkit, which is not known; give it with --cuda")
    every = [number for number in NVIDIA.first_toolkit if compiles_for(toolkit, f"sm_{number}")]
    majors = [number for number in every if number % 10 == 0]
    chosen = every if word == "all" else [every[0], *majors]
    return sort_targets([*(f"sm_{number}" for number in chosen), f"compute_{majors[-1]}"])


def compiles_for(toolkit: Toolkit, name: str) -> bool:
    """Tell whether a toolkit's nvcc takes a target. It may, where the toolkit is not known."""
    target = parse_target(name)
    if not (toolkit.is_cuda and target.number):
        return True
    number, has_new_names = target.number, toolkit.major >= NVIDIA.renamed_in
    if number in (NVIDIA.renamed if has_new_names else NVIDIA.renamed.values()):
        return False
    if number not in NVIDIA.first_toolkit:
        return toolkit.version not in NVIDIA.toolkits
    suffix = NVIDIA.suffixes.get(target.suffix)
    if suffix and (
        number < suffix.first_capability or toolkit.is_before(numbers(suffix.first_toolkit))
    ):
        return False
    first = numbers(NVIDIA.first_toolkit[number])
    return number >= oldest_capability_of(toolkit) and not toolkit.is_before(first)


def spelled_for_torch(targets: Iterable[str]) -> str:
    """Spell machine code as TORCH_CUDA_ARCH_LIST and PYTORCH_ROCM_ARCH take it."""
    return ";".join(capability(name) + parse_target(name).suffix for name in targets)


def spelled_for_cmake(targets: Iterable[str]) -> str:
    return ";".join(f"{e[3:]}-real" if e.startswith("sm_") else e for e in targets)


def _list_in(pasted: str) -> str:
    """The list alone, out of a message or a report that has it."""
    lists = {archs.strip() for _, archs in Paste(pasted).arch_lists}
    if len(lists) > 1:
        raise UsageError("the text has several lists of architectures; give one of them")
    return lists.pop() if lists else pasted.strip().removesuffix(".")


def _targets(word: str, is_cmake: bool) -> list[str]:
    if _GFX.fullmatch(word) or word == AMD_PORTABLE:
        return [word]
    match = _NUMBER.fullmatch(word)
    if not match:
        raise UsageError(
            f"{word!r} is not an architecture; write the list like 'sm_80 sm_90 compute_90', "
            "'8.0;9.0+PTX', '80-real;90' or 'gfx90a'"
        )
    prefix, major, dot, minor, suffix, mark = match.groups()
    sass, ptx = f"sm_{major}{minor}{suffix}", f"compute_{major}{minor}{suffix}"
    if prefix == "compute" or mark == "-virtual":
        return [ptx]
    return [sass, ptx] if mark == "+ptx" or (is_cmake and not (prefix or dot or mark)) else [sass]


def capability(arch: str) -> str:
    """Spell sm_86 as 8.6. A gfx name stays as it is."""
    target = parse_target(arch)
    return f"{target.number // 10}.{target.number % 10}" if target.number else target.processor


def build_variable(archs: Iterable[str]) -> tuple[str, str]:
    """The variable, and its value, that makes the framework build extensions for these GPUs."""
    ordered = sort_targets(archs)
    nvidia = [arch for arch in ordered if parse_target(arch).vendor == "nvidia"]
    name = main_framework().arch_variables["nvidia" if nvidia else "amd"]
    return name, ";".join(map(capability, nvidia or ordered))


def compiler_flags(archs: Iterable[str]) -> str:
    targets = [parse_target(arch) for arch in sort_targets(archs)]
    nvcc = [f"-gencode=arch=compute_{t.number},code=sm_{t.number}" for t in targets if t.number]
    return " ".join(nvcc or [f"--offload-arch={target.processor}" for target in targets])
