"""Files that are themselves GPU code: cubins, AMD code objects and PTX."""

import re
import struct
from collections.abc import Iterable

from archmatrix.common.errors import DamagedError
from archmatrix.measure.binaries.headers import ELF_MAGIC, ElfSections, Section

_EM_CUDA, _EM_AMDGPU = 190, 224
_HEADER = struct.Struct("<8xB39xI")  # EI_ABIVERSION, e_flags

# EF_AMDGPU_MACH, the low byte of e_flags, from LLVM's AMDGPUUsage.
_PROCESSOR_CODES = """
20=600 21=601 22=700 23=701 24=702 25=703 26=704 28=801 29=802 2a=803 2b=810 2c=900 2d=902 2e=904
2f=906 30=908 31=909 32=90c 33=1010 34=1011 35=1012 36=1030 37=1031 38=1032 39=1033 3a=602 3b=705
3c=805 3d=1035 3e=1034 3f=90a 40=940 41=1100 42=1013 43=1150 44=1103 45=1036 46=1101 47=1102
48=1200 49=1250 4a=1151 4b=941 4c=942 4e=1201 4f=950 50=1310 51=9-generic 52=10-1-generic
53=10-3-generic 54=11-generic 55=1152 58=1153 59=12-generic 5a=1251 5b=12-5-generic 5c=1172 5d=1170
5e=1171 5f=9-4-generic 62=11-7-generic 63=13-generic
"""
_PROCESSORS = {int(pair[:2], 16): pair[3:] for pair in _PROCESSOR_CODES.split()}

_PTX_COMMENT = re.compile(rb"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_PTX_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*\.version\s+(\d{1,3}\.\d{1,3})\s+\.target\s+(?:sm|compute)_(\d{2,4}[af]?)"
)


def is_code_object(head: bytes) -> bool:
    machine = int.from_bytes(head[18:20], "little")
    return head.startswith(ELF_MAGIC) and machine in (_EM_CUDA, _EM_AMDGPU)


def is_for_amd(head: bytes) -> bool:
    return int.from_bytes(head[18:20], "little") == _EM_AMDGPU


def check_whole(sections: Iterable[Section], size: int) -> None:
    if any(section.end > size for section in sections):
        raise DamagedError("truncated: the code object ends inside a section")


def cubin_target(data: bytes) -> str:
    table = ElfSections(data)
    list(table.watch([data]))
    sections = {section.name: section for section in table.sections()}
    check_whole(sections.values(), len(data))
    abi_version, flags = _HEADER.unpack_from(data)
    if abi_version < 8:
        arch = flags & 0xFF
        return f"sm_{arch}{'a' if arch == 90 and flags & 0x800 else ''}"
    arch = flags >> 8 & 0xFF
    compat = sections.get(".nv.compat")
    # CUDA 12 marks `a` in e_flags and CUDA 13 in .nv.compat. Only ptxas's options show `f`.
    if flags & 0x8 or (compat and b"\x02\x09\x01\x00" in data[compat.start : compat.end]):
        return f"sm_{arch}a"
    return f"sm_{arch}{'f' if b'-arch sm_%df' % arch in data else ''}"


def amd_target(head: bytes) -> str:
    abi_version, flags = _HEADER.unpack_from(head)
    name = "gfx" + _PROCESSORS.get(flags & 0xFF, f"-unknown-{flags & 0xFF:x}")
    for feature, v3_bit, shift in ("sramecc", 0x200, 10), ("xnack", 0x100, 8):
        if abi_version < 2:  # code object v3 has one bit for each
            name += f":{feature}+" if flags & v3_bit else ""
        elif (setting := flags >> shift & 3) >= 2:
            name += f":{feature}{'+' if setting == 3 else '-'}"
    return name


def ptx_target(head: bytes) -> tuple[str, str] | None:
    """The target and ISA version, if this is the start of PTX text."""
    match = _PTX_HEADER.match(_PTX_COMMENT.sub(b"", head)) if b".target" in head else None
    return (f"compute_{match[2].decode()}", match[1].decode()) if match else None
