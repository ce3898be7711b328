"""The sections of an ELF or PE file and the libraries it links to, picked up as it streams past."""

import re
import struct
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import stringzilla

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.text import printable
from archmatrix.model.libraries import EXECUTABLE_SECTION, HIP_SECTION, RELOCATABLE_SECTION

ELF_MAGIC = b"\x7fELF"
HEAD_BYTES = 64 * limits.KIB

_ELF_SECTION = struct.Struct("<II16xQQI20x")  # sh_name, sh_type, sh_offset, sh_size, sh_link
_PE_SECTION = struct.Struct("<8sI4xII16x")  # Name, VirtualSize, SizeOfRawData, PointerToRawData
_SHT_NOBITS, _SHN_XINDEX = 8, 0xFFFF
_MAX_SECTIONS = 250_000
# The names come before the table that locates them: by up to 1.84 MB in real libraries.
_LOOK_BACK, _LOOK_AHEAD = 16 * limits.MIB, 2 * limits.MIB
# PE cuts section names to eight characters.
_PE_NAMES = {name[:8]: name for name in (EXECUTABLE_SECTION, RELOCATABLE_SECTION, HIP_SECTION)}


class Section(NamedTuple):
    name: str
    start: int
    end: int


def is_pe(head: bytes) -> bool:
    at = int.from_bytes(head[60:64], "little")
    return head.startswith(b"MZ") and (head[at : at + 4] == b"PE\0\0" or at + 4 > len(head))


def pe_sections(head: bytes) -> list[Section]:
    try:
        (at,) = struct.unpack_from("<I", head, 60)
        number, optional_size = struct.unpack_from("<H12xH", head, at + 6)
        at += 24 + optional_size
        table = [_PE_SECTION.unpack_from(head, at + i * _PE_SECTION.size) for i in range(number)]
    except struct.error as error:
        raise DamagedError("truncated: the PE header is incomplete") from error
    sections = []
    for raw_name, virtual_size, raw_size, start in table:
        name = _section_name(raw_name, 0)
        size = min(virtual_size or raw_size, raw_size)
        sections.append(Section(_PE_NAMES.get(name, name), start, start + size))
    return sections


class PeSections:
    """Its table comes first, so the few sections whose contents are wanted can be kept."""

    def __init__(self, head: bytes, wanted: Collection[str]) -> None:
        self._sections = pe_sections(head)
        small = (each for each in self._sections if each.end - each.start <= _LOOK_AHEAD)
        by_name = {each.name: each for each in small if each.name in wanted}
        self._kept = {each: bytearray() for each in by_name.values()}

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        offset = 0
        for chunk in chunks:
            for section, data in self._kept.items():
                data += chunk[max(section.start - offset, 0) : max(section.end - offset, 0)]
            offset += len(chunk)
            yield chunk

    def sections(self) -> list[Section]:
        return self._sections

    def contents(self, section: Section) -> bytes:
        return bytes(self._kept.get(section, b""))


class ElfSections:
    """Keeps the few chunks around `e_shoff`, and reads the table from them afterwards."""

    def __init__(self, head: bytes) -> None:
        if len(head) < 64:
            raise DamagedError("truncated: the ELF header is incomplete")
        fields: tuple[int, ...] = struct.unpack_from("<Q12xHH", head, 40)
        self._table_at, self._number, self._names_index = fields  # e_shoff, e_shnum, e_shstrndx
        if head[4:6] != b"\x02\x01":  # GPU hosts are 64-bit and little-endian
            self._table_at = 0
        self._kept: deque[tuple[int, bytes]] = deque()
        self._table: list[tuple[int, ...]] = []

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        offset = 0
        for chunk in chunks:
            if self._table_at and self._wants(offset, offset + len(chunk)):
                self._kept.append((offset, chunk))
            offset += len(chunk)
            if self._table_at and not self._table and offset > self._table_at:
                self._read_table(offset)
            yield chunk

    def sections(self) -> list[Section]:
        """Empty if the file has no table, or if its names were out of reach."""
        if not self._table_at:
            return []
        if not self._table:
            raise DamagedError("truncated: the file ends before its ELF section table")
        _, _, names_at, names_size, _ = self._table[self._names_index]
        names = self._slice(names_at, names_size) if self._names_index else b""
        return [
            Section(_section_name(names, name), start, start + (0 if kind == _SHT_NOBITS else size))
            for name, kind, start, size, _ in self._table
            if kind
        ]

    def _wants(self, start: int, end: int) -> bool:
        if not self._table:
            return end > self._table_at - _LOOK_BACK
        _, _, names_at, names_size, _ = self._table[self._names_index]
        has_names = start < names_at + min(names_size, _LOOK_BACK) and end > names_at
        return has_names or start < self._table_at + _LOOK_AHEAD

    def contents(self, section: Section) -> bytes:
        """Empty unless it lies near the table, as one does that a tool has added."""
        return self._slice(section.start, section.end - section.start)

    def _read_table(self, available: int) -> None:
        if available < self._table_at + max(self._number, 1) * _ELF_SECTION.size:
            return
        # Counts that overflow 16 bits are kept in section 0 (System V ABI, "Sections").
        *_, size, link = _ELF_SECTION.unpack(self._slice(self._table_at, _ELF_SECTION.size))
        self._number = self._number or size or 1
        if self._names_index == _SHN_XINDEX:
            self._names_index = link
        limits.enforce(self._number, _MAX_SECTIONS, "the number of ELF sections")
        if self._names_index >= self._number:
            raise DamagedError("the ELF header points outside its section table")
        table = self._slice(self._table_at, self._number * _ELF_SECTION.size)
        self._table = list(_ELF_SECTION.iter_unpack(table))

    def _slice(self, start: int, size: int) -> bytes:
        """Empty unless all of the range was kept."""
        pieces = (c[max(start - at, 0) : max(start + size - at, 0)] for at, c in self._kept)
        data = b"".join(pieces)
        return data if len(data) == size else b""


def _section_name(names: bytes, at: int) -> str:
    return printable(names[at : at + 64].partition(b"\0")[0].decode(errors="replace"))


_PT_LOAD, _PT_DYNAMIC, _PF_WRITE = 1, 2, 2
_DT_NEEDED, _DT_STRTAB = 1, 5
_PROGRAM_HEADER = struct.Struct("<IIQQ8xQ")  # p_type, p_flags, p_offset, p_vaddr, p_filesz
_PE_SECTION_ADDRESSES = struct.Struct(
    "<12xIII16x"
)  # VirtualAddress, SizeOfRawData, PointerToRawData
_PE_IMPORT = struct.Struct("<12xI4x")  # the address of the DLL's name

_TABLE_BYTES = 1 * limits.MIB
# The names stand near the start of the file, or where patchelf has moved them: near the start of a
# segment that it added. They pass before the table that says which of them are needed.
_NAMES_WITHIN = 24 * limits.MIB
_MAX_NAMES = 4096
_LONGEST = 128
_ELF_NAME = re.compile(rb"\0(lib[\w+.-]+)\0")
_PE_NAME = re.compile(rb"[\w+.-]{1,128}(?=\0)")


class _Segment(NamedTuple):
    offset: int
    address: int
    size: int


class Links:
    """A file that is too odd to follow links to nothing: this is never a reason to refuse it."""

    def __init__(self, head: bytes) -> None:
        self._is_elf = head.startswith(b"\x7fELF\x02\x01")
        self._segments: list[_Segment] = []
        self._name_spans: list[tuple[int, int]] = []
        self._table_span = (0, 0)
        self._table = bytearray()
        self._names: dict[int, str] = {}
        with suppress(struct.error, OverflowError):
            if self._is_elf:
                self._read_elf_header(head)
            elif head.startswith(b"MZ"):
                self._read_pe_header(head)

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        offset, tail = 0, b""
        for chunk in chunks:
            end = offset + len(chunk)
            start, stop = self._table_span
            if start < end and offset < stop:
                self._table += chunk[max(start - offset, 0) : stop - offset]
            if any(start < end and offset < stop for start, stop in self._name_spans):
                self._find_names(tail + chunk, offset - len(tail))
            offset, tail = end, (tail + chunk[-_LONGEST:])[-_LONGEST:]
            yield chunk

    def names(self) -> list[str]:
        return self._needed() if self._is_elf else self._imported()

    def _read_elf_header(self, head: bytes) -> None:
        table_at, entry_size, number = struct.unpack_from("<Q14xHH", head, 32)
        for index in range(min(number, 256)):
            kind, flags, *place = _PROGRAM_HEADER.unpack_from(head, table_at + index * entry_size)
            segment = _Segment(*place)
            if kind == _PT_DYNAMIC:
                self._table_span = segment.offset, segment.offset + min(segment.size, _TABLE_BYTES)
            elif kind == _PT_LOAD:
                if not self._segments or flags & _PF_WRITE:
                    size = min(segment.size, _NAMES_WITHIN)
                    self._name_spans.append((segment.offset, segment.offset + size))
                self._segments.append(segment)

    def _find_names(self, data: bytes, offset: int) -> None:
        at = 0
        for _ in range(_MAX_NAMES):
            at = stringzilla.find(data, b"\0lib", at)
            if at < 0 or len(self._names) >= _MAX_NAMES:
                return
            if match := _ELF_NAME.match(data, at, at + _LONGEST):
                self._names[offset + at + 1] = match[1].decode()
            at += 1

    def _needed(self) -> list[str]:
        whole_entries = self._table[: len(self._table) // 16 * 16]
        entries = list(struct.iter_unpack("<qQ", whole_entries))
        strings_at = self._file_offset(next((v for tag, v in entries if tag == _DT_STRTAB), 0))
        names = (self._names.get(strings_at + v) for tag, v in entries if tag == _DT_NEEDED)
        return [name for name in names if name]

    def _read_pe_header(self, head: bytes) -> None:
        (at,) = struct.unpack_from("<I", head, 60)
        number, optional_size = struct.unpack_from("<H12xH", head, at + 6)
        (imports_address,) = struct.unpack_from("<I", head, at + 24 + 120)  # in a PE32+ header
        for index in range(number):
            address, size, offset = _PE_SECTION_ADDRESSES.unpack_from(
                head, at + 24 + optional_size + index * 40
            )
            self._segments.append(_Segment(offset, address, size))
        if start := self._file_offset(imports_address):
            self._table_span = start, start + _TABLE_BYTES  # the names follow the table

    def _imported(self) -> list[str]:
        names = []
        whole_entries = self._table[: min(len(self._table) // 20, _MAX_NAMES) * 20]
        for (address,) in _PE_IMPORT.iter_unpack(whole_entries):
            if not address:
                break
            at = self._file_offset(address) - self._table_span[0]
            if at >= 0 and (match := _PE_NAME.match(self._table, at)):
                names.append(match[0].decode())
        return names

    def _file_offset(self, address: int) -> int:
        for segment in self._segments:
            if 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        return 0
