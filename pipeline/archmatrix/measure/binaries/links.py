"""The shared libraries that an ELF or PE file links to, picked up while the file streams past."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import stringzilla

from archmatrix.common import limits

_PT_LOAD, _PT_DYNAMIC, _PF_WRITE = 1, 2, 2
_DT_NEEDED, _DT_STRTAB = 1, 5
_PROGRAM_HEADER = struct.Struct("<IIQQ8xQ")  # p_type, p_flags, p_offset, p_vaddr, p_filesz
_PE_SECTION = struct.Struct("<12xIII16x")  # VirtualAddress, SizeOfRawData, PointerToRawData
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
            address, size, offset = _PE_SECTION.unpack_from(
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
