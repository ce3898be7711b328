"""Reads the start of the code in one entry of an NVIDIA fatbin."""

import re
import struct
import threading
from contextlib import suppress
from typing import NamedTuple

import stringzilla
import zstandard

from archmatrix.common import limits
from archmatrix.measure.binaries.fatbins import Sample
from archmatrix.measure.binaries.names import typical_name
from archmatrix.measure.binaries.standalone import is_code_object

# A zstd block is at most 128 KiB, and yields nothing until it is whole.
STORED_BYTES = 129 * limits.KIB

# Names begin within 200 bytes from CUDA 11 on, and within 61 kB before. LZ4 is unpacked in Python,
# so a longer look is taken only where a shorter one finds nothing.
_LOOKS = 2 * limits.KIB, 8 * limits.KIB, 64 * limits.KIB
_PTX_HEADER_LOOKS = 48, 1024  # fatbinary strips the comments that come first, but others may not
BLANK_BYTES = 4096

_SECTION_NAME = re.compile(rb"\0\.(?:text|nv\.info)\.([\w$]{1,2048})")
_FIRST_STRING_TABLE_AT = 66  # a cubin's symbol names follow its section names, and begin as they do
_SECOND_STRING_TABLE = re.compile(rb"\0\.shstrtab\0")
_PTX_TARGET = re.compile(rb"^[ \t]*\.target\s+(?:sm|compute)_([0-9]{2,4}[af]?)[\s,]", re.MULTILINE)
_PTX_ENTRY = re.compile(rb"\.entry\s+([\w$]{1,2048})")
_RELEASE = re.compile(rb"tools, release ([0-9]{1,2})\.([0-9]{1,2})")
_per_thread = threading.local()


class Payload(NamedTuple):
    stored: bytes
    """Its first `STORED_BYTES`."""
    compression: str
    arch: int
    """As the entry's header gives it."""

    def start(self, size: int) -> bytes:
        """Up to `size` bytes of it, unpacked. Damage in it gives fewer, and no error."""
        if self.compression == "lz4":
            return _unlz4(self.stored, size)
        if self.compression == "zstd":
            with suppress(zstandard.ZstdError):
                return _zstd().stream_reader(self.stored).read(size)
            return b""
        return self.stored[:size]


def own_ptx_target(payload: Payload) -> str | None:
    """What the text says. Some tools leave the `a` of sm_90a out of the entry's header."""
    for size in _PTX_HEADER_LOOKS:
        if directive := _PTX_TARGET.search(payload.start(size)):
            return f"compute_{directive[1].decode()}"
    return None


def is_blank(payload: Payload) -> bool:
    """Code without a function. nvcc adds some for its default target whenever it links."""
    code = payload.start(BLANK_BYTES + 1)
    if len(code) > BLANK_BYTES:
        return False
    if is_code_object(code):
        return b".shstrtab" in code and b".text." not in code
    return bool(_PTX_TARGET.search(code)) and b".entry" not in code and b".func" not in code


def sample_of(payload: Payload) -> Sample:
    for size in _LOOKS if payload.compression == "lz4" else _LOOKS[-1:]:
        code = payload.start(size)
        pattern = _SECTION_NAME if is_code_object(code) else _PTX_ENTRY
        sample = Sample(
            typical_name(match[1] for match in pattern.finditer(code)),
            _compiler(code, payload.arch),
        )
        has_passed_all_names = _SECOND_STRING_TABLE.search(code, _FIRST_STRING_TABLE_AT)
        if sample.kernel or has_passed_all_names or len(code) < size:
            break
    return sample


def _compiler(cubin: bytes, arch: int) -> tuple[int, int]:
    """The toolkit that a cubin names, unless its entry was relabelled by some other tool."""
    if not is_code_object(cubin) or len(cubin) < 64:
        return 0, 0
    abi_version, version, flags = struct.unpack_from("<8xB11xI24xI", cubin)
    if abi_version < 8:  # e_version is 126 for CUDA 12.6
        return divmod(version, 10) if flags & 0xFF == arch and 70 <= version <= 129 else (0, 0)
    # It is in .note.nv.tkinfo, which is in reach in a small cubin.
    release = _RELEASE.match(cubin, max(stringzilla.find(cubin, b"tools, release"), 0))
    return (int(release[1]), int(release[2])) if release and flags >> 8 & 0xFF == arch else (0, 0)


def _zstd() -> zstandard.ZstdDecompressor:
    if not hasattr(_per_thread, "zstd"):
        _per_thread.zstd = zstandard.ZstdDecompressor(max_window_size=limits.ZSTD_WINDOW_BYTES)
    decompressor: zstandard.ZstdDecompressor = _per_thread.zstd
    return decompressor


def _unlz4(block: bytes, size: int) -> bytes:
    """The start of a raw LZ4 block. The usual bindings can only unpack a whole one."""
    out, at = bytearray(), 0
    with suppress(IndexError):
        while len(out) < size:
            token = block[at]
            literals, at = _lz4_length(block, at + 1) if token >= 0xF0 else (token >> 4, at + 1)
            out += block[at : at + literals]
            at += literals + 2
            distance = block[at - 2] | block[at - 1] << 8
            copied, at = _lz4_length(block, at) if token & 15 == 15 else (token & 15, at)
            if not 0 < distance <= len(out):
                break
            copied, start = min(copied + 4, size), len(out) - distance
            # A match may overlap its own output, which repeats it.
            out += (out[start : start + copied] * (copied // distance + 1))[:copied]
    return bytes(out[:size])


def _lz4_length(block: bytes, at: int) -> tuple[int, int]:
    """A length of 15 or more, and the position after it."""
    length = 15
    while block[at] == 255:
        length, at = length + 255, at + 1
    return length + block[at], at + 1
