"""Finds the name of a GPU inside what people paste: a scheduler's line, an instance type, a log."""

import re

from archmatrix.rules.reference import places

# Each pattern's first group is the part to keep. They are applied in turn.
_WRAPPINGS = [
    # A framework's messages: "NVIDIA GeForce RTX 5090 with CUDA capability sm_120 is not …".
    r".*?(?:with|which is of) (?:cuda|compute) capability (?:\(cc\) )?(sm_[0-9]+|[0-9]+\.[0-9]).*",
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


def without_spacing(verbose: re.Pattern[str]) -> str:
    """As JavaScript reads it. An escaped space, or one in brackets, belongs to the pattern."""
    pieces = re.findall(r"\\.|\[[^]]*\]|\S", verbose.pattern)
    return "".join(pieces)


def pasting_data() -> dict[str, object]:
    """These patterns, for the web page's search box."""
    return {
        "instances": list(places().instances.items()),
        "wrappings": _WRAPPINGS,
        "processors": list(places().processors.items()),
        "makers": without_spacing(_MAKERS_AND_THEIR_LINES),
    }


def bare_name(pasted: str) -> str:
    """In lower case. What no pattern knows is left as it is, and so is never guessed at."""
    text = " ".join(pasted.lower().split())
    for pattern, name in places().instances.items():
        if re.fullmatch(pattern, text.removeprefix("ml.")):
            return name.lower()
    for wrapping in _WRAPPINGS:
        if match := re.fullmatch(wrapping, text):
            text = match[1].strip()
    for pattern, name in places().processors.items():
        if re.search(rf"\b{pattern}\b", text):
            return name.lower()
    return _MAKERS_AND_THEIR_LINES.sub(" ", text).strip()
