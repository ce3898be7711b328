"""The sections of an ELF or PE file, and the imports of a PE file, read as it streams past."""

import re
import struct
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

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
        """Return its sections, or none if it has no table or their names were out of reach."""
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
        """Return a section's bytes if it lies near the table, as one does that a tool has added."""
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
        """Return a range of the file, or nothing unless all of it was kept."""
        pieces = (c[max(start - at, 0) : max(start + size - at, 0)] for at, c in self._kept)
        data = b"".join(pieces)
        return data if len(data) == size else b""


def _section_name(names: bytes, at: int) -> str:
    return printable(names[at : at + 64].partition(b"\0")[0].decode(errors="replace"))


_PE_SECTION_ADDRESSES = struct.Struct("<12xIII16x")  # its address, size and offset
_PE_IMPORT = struct.Struct("<12xI4x")  # the address of the DLL's name
_PE_NAME = re.compile(rb"[\w+.-]{1,128}(?=\0)")
_IMPORT_TABLE_BYTES = 1 * limits.MIB
_MOST_IMPORTS = 4096


class PeImports:
    """Finds the DLLs that a PE file links to. A file that is too odd to follow links to none."""

    def __init__(self, head: bytes) -> None:
        self._sections: list[tuple[int, int, int]] = []
        self._table_at, self._table = 0, bytearray()
        with suppress(struct.error, OverflowError):
            (at,) = struct.unpack_from("<I", head, 60)
            number, optional_size = struct.unpack_from("<H12xH", head, at + 6)
            (imports_address,) = struct.unpack_from("<I", head, at + 24 + 120)  # in a PE32+ header
            places = (at + 24 + optional_size + index * 40 for index in range(number))
            self._sections = [_PE_SECTION_ADDRESSES.unpack_from(head, place) for place in places]
            self._table_at = self._file_offset(imports_address)

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        offset, end = 0, self._table_at + _IMPORT_TABLE_BYTES  # the names follow the table
        for chunk in chunks:
            if self._table_at and offset < end:
                self._table += chunk[max(self._table_at - offset, 0) : end - offset]
            offset += len(chunk)
            yield chunk

    def needed(self) -> list[str]:
        names = []
        whole_entries = self._table[: min(len(self._table) // 20, _MOST_IMPORTS) * 20]
        for (address,) in _PE_IMPORT.iter_unpack(whole_entries):
            if not address:
                break
            at = self._file_offset(address) - self._table_at
            if at >= 0 and (match := _PE_NAME.match(self._table, at)):
                names.append(match[0].decode())
        return names

    def _file_offset(self, address: int) -> int:
        for start, size, offset in self._sections:
            if 0 <= address - start < size:
                return offset + address - start
        return 0
