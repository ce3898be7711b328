"""Text that stands for several GPUs: a list of names, a generation, a floor, or a pasted report."""

import re
from collections.abc import Sequence
from contextlib import suppress

from archmatrix.common.errors import UsageError
from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.drivers import driver_branches
from archmatrix.hardware.gpu_names import find_gpu, gpus_meant_by, is_only_on_arm, says_nothing
from archmatrix.hardware.reference import generations, places
from archmatrix.model.machines import Gpu
from archmatrix.model.pastes import PastedGpu
from archmatrix.model.targets import parse_target
from archmatrix.profiles.pastes import Paste

# Not inside brackets, as in "(8, 6)", and not the plus of "Ryzen AI Max+ 395".
_BETWEEN_NAMES = re.compile(
    r"(?:[,;&\n]|\s(?:and|or|\+)\s|(?<=\w)(?<!max)\+(?=\w)|(?<=\))\s(?=gpu [0-9]+:))(?![^(]*\))",
    re.IGNORECASE,
)
_SHORTEST_REPORT, _MOST_BESIDE = 15, 64
_ONE_CAPABILITY = re.compile(r"\W*[0-9]{1,2}, ?[0-9](@.*)?\W*")
_DRIVER_IN_A_LIST = re.compile(r"(driver:? *|r)?([0-9]{3})((?:\.[0-9]+){0,2})", re.IGNORECASE)
_DRIVER_IN_BRACKETS = re.compile(r" *\(driver:? *r?([0-9]{3}[.0-9]*)\)", re.IGNORECASE)

_FLOOR = re.compile(r"(?:>=|≥) *(.+)|(.+[0-9]) *\+")


def find_gpus(text: str, platform: str) -> list[Gpu]:
    """Find every GPU that the text names, or raise. `platform` matters to a generation."""
    return [gpu for name in split_names(text) for gpu in _gpus_of(name, platform)]


def split_names(text: str) -> list[str]:
    """Split a list of GPUs. A comma may also belong to one name, as in "A100, 40GB"."""
    listed = _DRIVER_IN_BRACKETS.sub(r"@\1", text.strip().strip("'\""))
    parts = [each.strip() for part in _BETWEEN_NAMES.split(listed) for each in _at_slashes(part)]
    names = [part for part in parts if not says_nothing(part)]
    if in_report := _names_in_a_report(text, names):
        return in_report
    if len(names) < 2 or _ONE_CAPABILITY.fullmatch(text):
        return [listed]
    return _with_their_drivers(names)


def _at_slashes(text: str) -> list[str]:
    """Split "RTX 3090 / GTX 1080". In lspci's brackets, a slash joins the cards of one chip."""
    parts = text.split("/")
    are_names = len(parts) > 1 and all(_is_a_name(each.partition("@")[0]) for each in parts)
    return parts if are_names and "[" not in text else [text]


def _names_in_a_report(text: str, parts: list[str]) -> list[str]:
    """Return the GPUs that a pasted report names, and nothing for any other text."""
    if len(text) < _SHORTEST_REPORT or not (paste := Paste(text)).is_a_report:
        return []
    gpus, unknown = gpus_in(paste)
    archs = {gpu.arch for gpu in gpus}
    beside = (e for e in parts[:_MOST_BESIDE] if not e[:1].isdigit() and _is_a_name(e))
    further = [name for name in beside if find_gpu(name).arch not in archs]
    names = *map(_as_typed, gpus), *unknown, *further
    return [f"{name}@{paste.driver}" if paste.driver else name for name in names]


def _as_typed(gpu: Gpu) -> str:
    """Spell a GPU by its name, unless cards of two architectures have that."""
    return gpu.name if _is_a_name(gpu.name) else gpu.target


def _with_their_drivers(parts: list[str]) -> list[str]:
    """Join each number to the GPU before it: in "GTX 1080 Ti, 550" it is a driver."""
    names: list[str] = []
    for part in parts:
        driver = _as_driver(part)
        if driver and names and _is_a_name(names[-1]) and find_gpu(names[-1]).vendor == "nvidia":
            names = [name if "@" in name else f"{name}@{driver}" for name in names]
        else:
            names.append(part)
    return names


def _as_driver(text: str) -> str:
    if not (match := _DRIVER_IN_A_LIST.fullmatch(text)):
        return ""
    label, branch, rest = match.groups()
    return branch + rest if label or rest or int(branch) in driver_branches("linux-64") else ""


def _is_a_name(text: str) -> bool:
    with suppress(UsageError):
        return bool(find_gpu(text))
    return False


def _gpus_of(name: str, platform: str) -> list[Gpu]:
    archs = _of_generation(name, platform) or _from_floor(name, platform)
    absent = () if platform.endswith(("aarch64", "arm64")) else places().beside_arm_processors
    return [Gpu(arch, arch) for arch in archs if arch not in absent] or gpus_meant_by(name)


def _of_generation(name: str, platform: str) -> list[str]:
    """Return the GPUs of a generation. "Blackwell" means both of its columns."""
    wanted = re.sub(r"nvidia|amd|lovelace|[^a-z0-9.]", "", name.lower())
    archs: list[str] = []
    for each in (*generations("nvidia", platform), *generations("amd", platform)):
        words = each.name.lower().split()
        if wanted == "".join(words) or (wanted == words[0] and each.vendor == "nvidia"):
            archs += each.archs
    return archs


def _from_floor(name: str, platform: str) -> list[str]:
    match = _FLOOR.fullmatch(name.strip())
    if not match or not _is_a_name(lowest := match[1] or match[2]):
        return []
    floor = parse_target(find_gpu(lowest).target)
    if floor.vendor != "nvidia":
        raise UsageError(f"{name!r}: a floor is for NVIDIA's capabilities; name AMD's one by one")
    known = (parse_target(arch) for each in generations("nvidia", platform) for arch in each.archs)
    numbers = {floor.number, *(each.number for each in known if each.number >= floor.number)}
    return [f"sm_{number}" for number in sorted(numbers)]


def implied_by(gpus: tuple[Gpu, ...]) -> str:
    """Return the platform of a machine with these GPUs, if they come with only one."""
    if any(gpu.name in places().only_on_windows_on_arm for gpu in gpus):
        return "win-arm64"
    return "linux-aarch64" if any(map(is_only_on_arm, gpus)) else ""


def gpus_in(paste: Paste) -> tuple[list[Gpu], list[str]]:
    """Return the GPUs in a paste, and the unknown names. A stated capability outranks a name."""
    pasted = paste.gpus
    in_prose = list(map(gpu_of, paste.gpus_in_prose))
    mentioned = list(filter(None, in_prose))
    if not pasted:
        is_one_kind = len({gpu.arch if gpu else "" for gpu in in_prose}) == 1
        return mentioned[:1] if is_one_kind else [], []
    named = {name for each in pasted if each.arch for name in each.names}
    found = {each: gpu_of(each) for each in pasted}
    gpus = list(dict.fromkeys(filter(None, found.values())))
    unnamed = {gpu.arch for gpu in gpus} - {gpu.arch for gpu in gpus if gpu.has_a_name}
    gpus += [gpu for gpu in mentioned if gpu.arch in unnamed][:1]
    with_a_name = {gpu.arch for gpu in gpus if gpu.has_a_name}
    unknown = [
        e.names[0] for e, gpu in found.items() if e.names and not gpu and e.names[0] not in named
    ]
    # A report that gives capabilities gives them for all its GPUs, whatever they are called.
    is_covered = any(
        each.arch and not with_a_name.issuperset([gpu.arch]) for each, gpu in found.items() if gpu
    )
    distinct = [gpu for gpu in gpus if gpu.has_a_name or gpu.arch not in with_a_name]
    return distinct, [] if is_covered else unknown


def gpu_of(pasted: PastedGpu) -> Gpu | None:
    by_arch = _known(pasted.arch) if pasted.arch else None
    by_name = (gpu for name in pasted.names if (gpu := _known(name)))
    return next((gpu for gpu in by_name if not by_arch or gpu.arch == by_arch.arch), by_arch)


def _known(text: str) -> Gpu | None:
    with suppress(UsageError):
        return find_gpu(text)
    return None


def generation_names(archs: Sequence[str], platform: str) -> list[str]:
    """Name the generations of these capabilities, adding which if only some of one are meant."""
    every = *generations("nvidia", platform), *generations("amd", platform)
    names = []
    for generation in every:
        meant = [arch for arch in generation.archs if arch in archs]
        only = "/".join(map(capability, meant)) if len(meant) < len(generation.archs) else ""
        names += [f"{generation.name} {only}".strip()] if meant else []
    return names + [arch for arch in archs if not any(arch in each.archs for each in every)]
