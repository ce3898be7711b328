"""From a GPU's name, as nvidia-smi prints it or a person types it, to its architecture."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from archmatrix.common.errors import UsageError
from archmatrix.hardware.reference import (
    AMD,
    NVIDIA,
    all_generations,
    gpu_names,
    is_jetson,
    places,
)
from archmatrix.model.machines import Gpu
from archmatrix.model.targets import parse_target

# Each pattern's first group is the part to keep. They are applied in turn.
_WRAPPINGS = [
    r"gpu [0-9]+: (.*?)(?: \(uuid: .*)?",  # nvidia-smi -L
    r"amdgcn-amd-amdhsa--(.*)",
    r"(?:#sbatch +)?--(?:gres|gpus(?:-per-\w+)?|constraint)[= ](.*)",  # Slurm
    r"(?:gres/)?gpu:([^:=(]+)(?:[:=][0-9]+)?(?:\(.*\))?",
    r"([^:]*[a-z][^:]*):[0-9]{1,2}",
    r"standard_n[a-z][0-9]+[a-z]*_(.+)_v[0-9]+",  # Azure
    r"[0-9]{1,2} ?[x×*] ?(?!t\b|tx\b)(.+)",  # 4xP100
    r"(.*[0-9].*?) ?[x×*] ?[0-9]{1,2}",  # V100x4
    r"(.*?)[-_ ][0-9]g[._][0-9]+gb",  # a MIG slice
]
_MAKERS_AND_THEIR_LINES = re.compile(
    r"""\b(asus|msi|gigabyte|evga|zotac|pny|palit|gainward|galax|kfa2|inno3d|colorful|sapphire|xfx
        |powercolor|asrock|acer|yeston|leadtek|lenovo|dell|hp
        |rog|strix|tuf|prime|astral|proart|gaming(\ [xz])?|trio|suprim(\ x)?|ventus(\ [23]x)?|aorus
        |eagle|windforce|master|ftw[23]?|xc3?|ultra|amp|trinity|twin\ edge|gamerock|jetstream|xlr8
        |pulse|nitro\+?|pure|speedster|merc(\ ?3[0-9]{2})?|qick|swft|red\ (devil|dragon)|hellhound
        |taichi|challenger|phantom|steel\ legend|oc|dual(?!\ slot))(?![a-z0-9])""",
    re.VERBOSE,
)


_AROUND_A_PROCESSOR = r"\b(ryzen|processor|apu|w/|with)(?!\w)"


def bare_name(pasted: str) -> str:
    """Reduce a GPU's name to its model, in lower case. What no pattern knows is left as it is."""
    text = " ".join(pasted.lower().split())
    for pattern, name in places().instances.items():
        if " " not in text and re.fullmatch(pattern, text.removeprefix("ml.")):
            return name.lower()
    for wrapping in _WRAPPINGS:
        if match := re.fullmatch(wrapping, text):
            text = match[1].strip()
    for pattern, name in places().processors.items():
        rest, found = re.subn(rf"\b({pattern})\b", " ", text)
        if found and _split(re.sub(_AROUND_A_PROCESSOR, " ", rest))[1] in ("", _split(name)[1]):
            return name.lower()
    return _MAKERS_AND_THEIR_LINES.sub(" ", text).strip()


# Memory, form factor and packaging, none of which changes the architecture.
_NOISE = re.compile(
    r"""\((?!pascal)[^)]*\) | [®™] | \bmig\b.* | (?<=[0-9])[- ]pg[0-9]+-[0-9]+ | -[0-9]{1,2}[abcq]$
    | (?<![a-z0-9])[0-9]+\s?g(i?b)?(?![a-z0-9]) | -(n|ls|3e)$ | \brev\.?\s\w\b
    | \b(with|design|max[- ]?q|laptop|mobile|notebook|embedded|gpu|graphics|generation
       |corporation|oem
       |series|edition|workstation|server|pci-?e?|active|sxm[0-9]?|dgxs|hgx|fhhl|hbm[0-9]e?|nvl[0-9]*|cnx|sff|ac
       |oam|vf|hf|mxgpu|vgpu|lhr|lite\shash\srate|gddr[0-9]x?|refresh|v2|mac|dual\sslot
       |sse2|mega|developer|dev|kit|devkit|founders|fe|accelerator)\b""",
    re.VERBOSE,
)
# Words that people leave out. They narrow a search, but the model's number identifies the card.
BRANDS = frozenset({"geforce", "tesla", "quadro", "grid", "radeon", "instinct"})
_SERIES = BRANDS | {
    "gtx",
    "gts",
    "gt",
    "rtx",
    "rx",
    "pro",
    "ai",
    "jetson",
    "agx",
    "ada",
    "blackwell",
    "pascal",
}
_SUGGESTIONS = 4
_VENDORS = frozenset({"nvidia", "amd"})
_GLUED = re.compile(r"(nvidia|geforce|tesla|quadro|radeon|jetson|gtx|rtx)(?=[a-z])")


# What `_NOISE` and `_find` pass over: text in parentheses or after MIG.
_REMARKS = re.compile(r"\(([^)]*)\)|\bmig\b([^(]*)")
_AFTER_A_UUID = re.compile(r"\(uuid[^)]*\)([^(]*)")
# All that lspci prints around the name in brackets.
_OF_LSPCI = re.compile(
    r"""\([^)]*\) | \[(amd/ati|[0-9a-f]{4}(:[0-9a-f]{4})?)\] | ^[0-9a-f:.]{7,12}\s
    | \b(vga\ compatible|3d|display)\ controller\b | processing\ accelerators
    | advanced\ micro\ devices | \binc\b
    | \b(g[a-z]?|tu|ad)[0-9]{2,3}\w* | \b(navi|vega)\ [0-9]+(\ \w{2,3}\b)?""",
    re.VERBOSE,
)
_IDLE_REMARK = re.compile(
    r"""r|tm|nvgpu|desktop|super|(rev|uuid:|prog-if)\s*[\w/-]+|(s|idx):[0-9,-]*|[0-9](-[0-9])?|x?[0-9]{1,2}x?
    |(g[a-z]|tu|ad)[0-9]{3}\w*|(radv\s)?(navi|vega|polaris)\s?[0-9]+|[0-9]+\s?[mg]i?b(\svram)?
    |[- _]*([0-9]c\.)?[0-9]g[._][0-9]+gb(\s+device\s+[0-9]+:?)?""",
    re.VERBOSE,
)


class _NamedGpu(NamedTuple):
    name: str
    arch: str
    series: frozenset[str]


def _split(name: str) -> tuple[frozenset[str], str]:
    plain = _NOISE.sub(" ", name.lower().replace("_", " ").strip())
    words = re.findall("[a-z]+|[0-9]+", _GLUED.sub(r"\1 ", plain))
    series = frozenset(words) & (_SERIES | _VENDORS)
    return series, "".join(word for word in words if word not in series)


@cache
def _catalogue() -> dict[str, list[_NamedGpu]]:
    by_model = defaultdict(list)
    for arch, names in gpu_names().items():
        for name in names:
            series, model = _split(name)
            by_model[model].append(_NamedGpu(name, arch, series - _VENDORS))
    return dict(by_model)


@cache  # a fleet may name one GPU thousands of times
def find_gpu(typed: str) -> Gpu:
    """Find the GPU of a name. Raises UsageError if it is unknown or ambiguous."""
    text = typed.strip().strip("'\"")
    _refuse_other_makers(text)
    if text.endswith(("...", "…")):
        return _completed(text.rstrip(".…"), typed)
    try:
        gpu = _find(text, typed)
    except _UnknownError:  # only now, so that no real name is taken apart
        gpu = _find(bare_name(text), typed)
    _refuse_a_second_gpu(gpu, typed)
    return gpu


def says_nothing(text: str) -> bool:
    """Tell whether a word says nothing of the architecture, as "40GB" or "PCIe"."""
    return not any(_split(text)) and not _as_target(text.lower())


def _refuse_other_makers(text: str) -> None:
    for maker, pattern in places().other_makers.items():
        if re.search(pattern, text.lower()):
            namesake = "".join(f"; NVIDIA's is {card.name!r}" for card in _matching(text)[:1])
            raise UsageError(f"{text!r} is {maker}'s, and runs neither CUDA nor ROCm{namesake}")


def _refuse_a_second_gpu(found: Gpu, typed: str) -> None:
    """Raise if a second GPU hides in what follows MIG, an instance's type or a bracket."""
    words = re.findall(r"[\w.-]+", re.sub(r"\((rev|uuid)[^)]*\)", "", typed.lower()))
    models = (word for word in words if re.match(r"[a-z]+[0-9]", word))
    if len(words) < 2:
        return
    for name in map(bare_name, models):
        archs = {card.arch for card in _matching(name)}
        if archs and found.arch not in archs and _split(name)[1] not in _split(found.name)[1]:
            raise UsageError(f"{typed!r} names more than one GPU; put a comma between them")


def _completed(start: str, typed: str) -> Gpu:
    """Complete a long name that nvidia-smi's table has cut short."""

    def plain(name: str) -> str:
        return " ".join(word for word in name.lower().split() if word not in _VENDORS)

    cards = [card for alike in _catalogue().values() for card in alike]
    fitting = [card for card in cards if plain(card.name).startswith(plain(start))]
    archs = {card.arch for card in fitting}
    if len(archs) > 1:
        raise UsageError(f"{typed!r} is cut short; `nvidia-smi -L` prints the whole name")
    if fitting:
        return Gpu(fitting[0].name if len(fitting) == 1 else typed.strip(), fitting[0].arch)
    return find_gpu(re.sub(r"(?<=\w)[ -]+(?![0-9]{3})\w*$", "", start))


class AmbiguousGpuError(UsageError):
    def __init__(self, message: str, gpus: list[Gpu]) -> None:
        super().__init__(message)
        self.gpus = gpus


def _not_understood(words: str, typed: str) -> UsageError:
    way_out = "put a comma between GPUs, and give a driver as in V100@535"
    return UsageError(f"{words.strip()!r} in {typed!r} is not understood; {way_out}")


def gpus_meant_by(typed: str) -> list[Gpu]:
    """Find the GPU that a person has typed, or each that the name may mean.

    Every word has to be accounted for. `find_gpu` is more lenient, as it reads what programs print.
    """
    try:
        gpus = [find_gpu(typed)]
    except AmbiguousGpuError as error:
        if len({gpu.vendor for gpu in error.gpus}) > 1:
            raise
        gpus = error.gpus
    text = typed.strip().lower()
    remarks = [] if _as_target(text) else _remarks_in(text)
    for words in remarks:
        if says_nothing(words) or _IDLE_REMARK.fullmatch(words):
            continue
        archs = _archs_named_by(re.sub(r"^(compute|cuda) (capability|cap\.?) *", "", words))
        gpus = [gpu for gpu in gpus if gpu.arch in archs]
        if not gpus:
            raise _not_understood(words, typed)
    return gpus if len(gpus) > 1 else [Gpu(gpus[0].name, gpus[0].target)]


def _remarks_in(text: str) -> Iterator[str]:
    """Yield the words of a name that the search for its model passes over."""
    for remark in map("".join, _REMARKS.findall(text)):
        is_one = _as_target(remark.strip())  # such as 8, 6
        yield from (each.strip() for each in ([remark] if is_one else remark.split(",")))
    yield from map(str.strip, _AFTER_A_UUID.findall(text))
    before, bracket, rest = _OF_LSPCI.sub(" ", text).partition("[")
    if bracket:
        # A chip's own name, such as Ellesmere, follows its maker's.
        is_after_a_maker = re.search(r"corporation|\[amd", text)
        yield (
            ""
            if is_after_a_maker and not re.search("[0-9]{3}", before)
            else _without_vendors(before)
        )
        yield from (each.strip(" ]:") for each in rest.partition("]")[2].split("["))


def _without_vendors(words: str) -> str:
    return " ".join(word for word in re.findall(r"[\w.]+", words) if word not in _VENDORS)


def _archs_named_by(words: str) -> set[str]:
    """Return what a remark stands for: an architecture, a generation or another card."""
    start = words.removesuffix(" lovelace")
    named = (each for each in all_generations() if each.name.lower().startswith(start))
    archs = {arch for each in named for arch in each.archs}
    return archs | {_as_target(words), *(card.arch for card in _matching(words))}


class _UnknownError(UsageError):
    pass


def _find(text: str, typed: str) -> Gpu:
    if target := _as_target(text.lower()):
        return Gpu(target, target)
    # lspci puts the name in brackets, and joins the products that share a chip with slashes.
    bracketed = re.findall(r"\[([^]]*[0-9][^]]*)\]", text)
    first, *others = (bracketed[0] if bracketed else text).split("/")
    cards = _matching(first)
    if cards and others:
        brand = re.match(r"\D*\s", first.strip())
        for other in others:
            model = first.strip().rpartition(" ")[0]  # as in RX 7900 XT/XTX
            further = _matching(f"{brand[0] if brand else ''}{other}") or _matching(
                f"{model} {other}" * other.isalpha()
            )
            if not (further or bracketed or says_nothing(other)):
                raise _not_understood(other, typed)
            cards += further
    if len({card.arch for card in cards}) == 1:
        return Gpu(cards[0].name, cards[0].arch)
    if cards:
        options = ", ".join(dict.fromkeys(f"{card.name} ({card.arch})" for card in cards))
        choice = "the full name or " if len({card.name for card in cards}) > 1 else ""
        message = f"{typed!r} could be {options}; give {choice}the architecture"
        by_arch = {card.arch: Gpu(card.name, card.arch, message) for card in reversed(cards)}
        raise AmbiguousGpuError(message, list(reversed(by_arch.values())))
    near = _models_like(_split(first)[1])
    names = ", ".join(_catalogue()[model][0].name for model in near)
    hint = f"did you mean {names}? You can also" if near else "you can"
    raise _UnknownError(
        f"unknown GPU {typed!r}; {hint} give its architecture, such as 8.6 or gfx90a"
    )


def _models_like(typed: str) -> list[str]:
    """Return the nearest models, first those with the same characters in another order."""
    swapped = [model for model in _catalogue() if sorted(model) == sorted(typed)]
    similar = difflib.get_close_matches(typed, _catalogue(), n=_SUGGESTIONS)
    return list(dict.fromkeys([*swapped, *similar]))[:_SUGGESTIONS]


def is_only_on_arm(gpu: Gpu) -> bool:
    return is_jetson(parse_target(gpu.target)) or gpu.name in places().only_on_arm


def is_for_data_centres(gpu: Gpu) -> bool:
    return bool(re.match(places().data_centre, gpu.name.removeprefix("NVIDIA ")))


def is_integrated(gpu: Gpu) -> bool:
    return gpu.arch in AMD.integrated


def _as_target(text: str) -> str:
    if re.fullmatch(r"gfx[0-9]{1,2}[0-9a-f]{2}(:(xnack|sramecc)[+-])*", text):
        return text
    match = re.fullmatch(r"(sm|compute|cc)?[-_ ]?\(?([1-9][0-9]?)(\.|, ?)?([0-9])\)?[af]?", text)
    if not match:
        return ""
    number = int(match[2] + match[4])
    # A bare number is a model (980), unless it is a known capability (86).
    return f"sm_{number}" if match[1] or match[3] or number in NVIDIA.first_toolkit else ""


def _matching(name: str) -> list[_NamedGpu]:
    series, model = _split(name)
    vendors = series & _VENDORS or _VENDORS
    series -= _VENDORS
    is_a_family = model == "titan" and not series  # the only name whose models have no number
    models = [each for each in _catalogue() if each.startswith(model)] if is_a_family else [model]
    named = (card for each in models for card in _catalogue().get(each, ()))
    cards = [card for card in named if parse_target(card.arch).vendor in vendors]
    # A full name wins over longer ones; and people call an A100 a Tesla.
    return (
        [card for card in cards if series == card.series and (series & BRANDS or len(model) < 4)]
        or [card for card in cards if series <= card.series]
        or [card for card in cards if series - BRANDS <= card.series and not card.series & BRANDS]
    )
