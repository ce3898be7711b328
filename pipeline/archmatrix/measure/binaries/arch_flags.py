"""Finds the list of targets that a framework's library declares, as PyTorch's does."""

import re
from collections.abc import Iterable, Iterator

import stringzilla

from archmatrix.model.targets import sort_targets
from archmatrix.profiles.packages import profiles

_NAME = rb"(?:(?:sm|compute)_[0-9]{2,3}[af]?|gfx[0-9][0-9a-z:+-]{2,30})"
# A real list can follow a constant that has no terminator, so only a lone name needs one before it.
_LIST = re.compile(rb"(?:%s(?:[ ;]%s){1,63}|(?<=\0)%s)\0" % (_NAME, _NAME, _NAME))
_FIRST_WORDS = (b"sm_", b"compute_", b"gfx")
_OVERLAP = 2048


def holds_arch_flags(path: str) -> bool:
    return any(path.endswith(profile.arch_flags_in) for profile in profiles())


class ArchFlags:
    def __init__(self) -> None:
        self._found: set[tuple[str, ...]] = set()

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        tail = b""
        for chunk in chunks:
            window = tail + chunk
            for word in _FIRST_WORDS:
                # From 1, so that the pattern always sees the byte before a list.
                at = 0
                while (at := stringzilla.find(window, word, at + 1)) > 0:
                    if match := _LIST.match(window, at):
                        self._found.add(sort_targets(re.split("[ ;]", match[0][:-1].decode())))
            tail = window[-_OVERLAP:]
            yield chunk

    def targets(self) -> tuple[str, ...]:
        """The longest list in the file. Empty if there is none, or no single longest."""
        longest = max(map(len, self._found), default=0)
        candidates = [found for found in self._found if len(found) == longest]
        return candidates[0] if len(candidates) == 1 else ()
