"""Knows the families of guest kernels by their names, from guests.toml."""

import re
from functools import cache
from pathlib import Path

from msgspec import Struct

from archmatrix.common.typed_files import read_facts
from archmatrix.model.libraries import Kernels


class KernelFamily(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    kernels: str
    mentions: str = ""
    libraries: str = ""
    prebuilt: bool = False


@cache
def _guests() -> list[KernelFamily]:
    return read_facts(dict[str, list[KernelFamily]], Path(__file__).with_name("guests.toml"))[
        "guest"
    ]


def family_of_kernels(kernels: Kernels, library: str) -> KernelFamily | None:
    """None for kernels that no family claims, which are taken to be the package's own."""
    return _guest_by_library(library.rpartition("/")[2]) or _guest(kernels.name, kernels.mentions)


@cache
def _guest_by_library(file_name: str) -> KernelFamily | None:
    named = (each for each in _guests() if each.libraries)
    return next((each for each in named if re.search(each.libraries, file_name)), None)


@cache
def _guest(name: str, mentions: tuple[str, ...]) -> KernelFamily | None:
    for guest in _guests():
        is_mentioned = guest.mentions and any(re.fullmatch(guest.mentions, m) for m in mentions)
        if is_mentioned or re.match(guest.kernels, name):
            return guest
    return None
