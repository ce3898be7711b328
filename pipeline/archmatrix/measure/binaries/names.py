"""Shortens the mangled names of kernels (Itanium C++ ABI) to the parts that show their author."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

_NAMES_PER_FATBIN = 5
_MAX_NAME = 80
_MAX_MENTIONS = 4

_START = re.compile(r"_Z(?:Z?NK?)?L?(?=[0-9])")
_LENGTH = re.compile(r"L?([0-9]{1,4})")
_NESTED = re.compile(r"N([1-9][0-9]?)(?=[A-Za-z_])")
_UNNAMED_NAMESPACE = ("_GLOBAL__N", "_INTERNAL_")
# Every file that includes CUB gets this kernel, and the compiler adds helpers of its own.
_NOBODYS = re.compile(r"11EmptyKernel|^\$|^__(cuda|nv|internal)_(?!static)")


class KernelName(NamedTuple):
    name: str
    mentions: tuple[str, ...] = ()

    @property
    def group(self) -> tuple[str, tuple[str, ...]]:
        """Return what like kernels share: the namespaces and the function's first word."""
        namespaces, _, function = self.name.rpartition("::")
        first_word = re.match(r"_*[A-Za-z][a-z]*|", function)
        return f"{namespaces}::{first_word[0] if first_word else ''}", self.mentions


def typical_name(mangled: Iterable[bytes]) -> KernelName | None:
    """One of the largest group among the first few. None if all of them are nobody's."""
    distinct = dict.fromkeys(
        name.decode("ascii") for name in islice(mangled, 4 * _NAMES_PER_FATBIN)
    )
    somebodys = [name for name in distinct if not _NOBODYS.search(name)]
    names = [shorten(name) for name in somebodys[:_NAMES_PER_FATBIN]]
    sizes = Counter(name.group for name in names)
    return max(names, key=lambda name: sizes[name.group], default=None)


def shorten(mangled: str) -> KernelName:
    start = _START.search(mangled)  # a static kernel has a prefix before it
    if start is None:
        return KernelName(mangled[:_MAX_NAME])
    parts, at = [], start.end()
    while length := _LENGTH.match(mangled, at):
        at = length.end() + int(length[1])
        parts.append(mangled[length.end() : at])
        if "N" not in start[0]:  # outside a namespace, the next name is an argument's type
            break
    named = [part for part in parts if not part.startswith(_UNNAMED_NAMESPACE)]
    return KernelName("::".join(named)[:_MAX_NAME], _namespaces(mangled[at:], set(named)))


def _namespaces(arguments: str, known: set[str]) -> tuple[str, ...]:
    found: list[str] = []
    for match in _NESTED.finditer(arguments):
        name = arguments[match.end() : match.end() + int(match[1])]
        if name not in known and name not in found and not name.startswith(_UNNAMED_NAMESPACE):
            found.append(name)
            if len(found) == _MAX_MENTIONS:
                break
    return tuple(sorted(found))
