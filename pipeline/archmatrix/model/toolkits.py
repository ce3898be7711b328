"""A release of CUDA or ROCm, and its spellings."""

import re
from functools import cache
from typing import Literal

from msgspec import Struct

from archmatrix.common.errors import UsageError

ToolkitFamily = Literal["cuda", "rocm", ""]

_TITLES = {"cuda": "CUDA", "rocm": "ROCm"}
_OLDEST_CUDA = 7  # in any package; the name cu2qu is not about CUDA 2
# cu128, cuda12.8, and the dotted form in 2.8.3+cu.12.8.torch.2.11
_IN_TEXT = re.compile(
    r"(?<![a-z])(cuda|cu|rocm)(?:\.(?=[0-9]{1,2}\.[0-9]))?([0-9]{1,4}(?:\.[0-9]{1,4})*)(?![0-9])"
)
_TYPED = re.compile(r"(cuda|cu|rocm)?[-.]?([0-9]{1,4}(?:\.[0-9]{1,6})*)(?:\.?x)?")


class Toolkit(Struct, frozen=True):
    """`Toolkit()` is the unknown one, and is false."""

    family: ToolkitFamily = ""
    major: int = 0
    minor: int | None = None
    """None where only the major is known, as from the name nvidia-cudnn-cu12."""

    def __bool__(self) -> bool:
        return bool(self.family)

    @property
    def is_cuda(self) -> bool:
        return self.family == "cuda"

    @property
    def is_exact(self) -> bool:
        return self.minor is not None

    @property
    def oldest(self) -> tuple[int, int]:
        """The oldest release that it can be."""
        return self.major, self.minor or 0

    @property
    def version(self) -> str:
        return f"{self.major}.{self.minor}" if self.is_exact else str(self.major)

    @property
    def title(self) -> str:
        return f"{_TITLES[self.family]} {self.version}" if self else ""

    @property
    def exact_name(self) -> str:
        """Spell it as cuda12.6, or return "". Columns and JSON promise a minor version."""
        return f"{self.family}{self.version}" if self.is_exact else ""

    def is_before(self, release: tuple[int, ...]) -> bool:
        """Whether it is surely older than this major and minor."""
        if self.is_exact:
            return self.oldest < release
        return bool(self) and self.major < release[0]

    def may_be(self, other: "Toolkit") -> bool:
        same_minor = self.minor == other.minor or not (self.is_exact and other.is_exact)
        return (self.family, self.major) == (other.family, other.major) and same_minor


def toolkit_from(family: ToolkitFamily, version: str) -> Toolkit:
    """Read a toolkit from a dotted version such as 12.6.77, or a bare major."""
    major, *rest = version.split(".")
    return Toolkit(family, int(major), int(rest[0]) if rest else None)


def _from_label(prefix: str, digits: str) -> Toolkit:
    """Read a label, which has no dot: cu92, cu126, cu1310, rocm714. cu12 is a major alone."""
    family: ToolkitFamily = "rocm" if prefix == "rocm" else "cuda"
    if "." in digits:
        return toolkit_from(family, digits)
    major_length = 2 if digits.startswith("1") else 1
    major, minor = digits[:major_length], digits[major_length:]
    return Toolkit(family, int(major), int(minor) if minor else None)


@cache
def toolkit_in(text: str) -> Toolkit:
    """The toolkit that a build string, local version, name or folder mentions."""
    match = _IN_TEXT.search(text.lower())
    found = _from_label(match[1], match[2]) if match else Toolkit()
    return Toolkit() if found.is_cuda and found.major < _OLDEST_CUDA else found


def parse_toolkit(typed: str) -> Toolkit:
    """Read a toolkit as people type it: 12.6, 12, cu126, "CUDA 12.6.3", rocm6.4."""
    match = _TYPED.fullmatch(typed.lower().replace(" ", "").lstrip("+v"))
    if not match:
        raise UsageError(f"{typed!r} is not a toolkit version; write it like 12.6 or cu126")
    return _from_label(match[1], match[2])
