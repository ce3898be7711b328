"""Notices that a library compiles kernels at run time, by the functions that it names."""

import re

import stringzilla

_CALL = re.compile(rb"(?:nv|hip)rtcCompileProgram|nvrtcGetPTX|nvrtcGetCUBIN")
_COMMON_PART = b"rtc"  # one search finds them all
_MAX_HITS = 200_000


class CompilerCalls:
    """A name is there alike whether the function is imported, found with dlsym or built in."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._hits = 0

    def search(self, data: bytes, start: int) -> None:
        at = start - 1
        while self._hits < _MAX_HITS and (at := stringzilla.find(data, _COMMON_PART, at + 1)) >= 0:
            self._hits += 1
            if match := _CALL.search(data, max(at - len("hip"), 0), at + len("rtcCompileProgram")):
                self.names.add(match[0].decode())
