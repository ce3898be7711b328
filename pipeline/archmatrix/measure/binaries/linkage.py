"""The libraries, run path and symbols of an ELF file, from the parts that the loader maps.

pyelftools would have to seek, which a file that streams past in an image does not allow.
"""

import re
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import IO, NamedTuple

import stringzilla
import zstandard
from msgspec.structs import replace

from archmatrix.common import limits
from archmatrix.model.libraries import Linkage
from archmatrix.profiles.packages import main_framework

Read = Callable[[int, int], bytes]
"""Takes an offset and a size. It gives fewer bytes where the rest cannot be had."""

_ELF_64 = b"\x7fELF\x02\x01"

_PLATFORMS = {21: "linux-ppc64le", 62: "linux-64", 183: "linux-aarch64"}  # by e_machine
_PT_LOAD, _PT_DYNAMIC, _PT_NOTE, _PF_WRITE = 1, 2, 4, 2
_DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 1, 4, 5, 6, 10
_DT_RPATH, _DT_RUNPATH, _DT_GNU_HASH = 15, 29, 0x6FFFFEF5
_PROGRAM_HEADER = struct.Struct("<IIQQ8xQ")  # p_type, p_flags, p_offset, p_vaddr, p_filesz
_SYMBOL = struct.Struct("<IBxH16x")  # st_name, st_info, st_shndx
_STB_GLOBAL, _SHN_UNDEF = 1, 0
_ODD_FILE = (struct.error, LookupError, OverflowError, ValueError, OSError)
_LONGEST_TEXT = 4096
_KEPT_OF_A_SEGMENT, _MOST_SEGMENTS_KEPT = 24 * limits.MIB, 8
_COMPAT_NOTE = re.compile(rb'\{"format":[ -~]{1,4000}\}')


class _ProgramHeader(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int


def elf_platform(head: bytes) -> str:
    """Return the platform of a host's ELF file that starts so, and "" for anything else."""
    machine = int.from_bytes(head[18:20], "little") if head.startswith(_ELF_64) else 0
    return _PLATFORMS.get(machine, "")


def linkage_in(file: IO[bytes], name: str) -> Linkage:
    def read(offset: int, size: int) -> bytes:
        file.seek(offset)
        return file.read(min(size, _KEPT_OF_A_SEGMENT))

    return _linkage(read, name)


class StreamedLinkage:
    """Keeps the starts of the first and the writable segments, where patchelf moves the tables."""

    def __init__(self, head: bytes) -> None:
        self._kept: list[tuple[int, bytes]] = []
        headers = _program_headers(lambda offset, size: head[offset : offset + size])
        loaded = [each for each in headers if each.kind == _PT_LOAD]
        wanted = [*loaded[:1], *(each for each in headers if each.kind == _PT_NOTE)][:4]
        wanted += [each for each in headers if each.flags & _PF_WRITE][-_MOST_SEGMENTS_KEPT:]
        self._spans = [(e.offset, e.offset + min(e.size, _KEPT_OF_A_SEGMENT)) for e in wanted]

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        offset = 0
        for chunk in chunks:
            end = offset + len(chunk)
            if any(start < end and offset < stop for start, stop in self._spans):
                self._kept.append((offset, chunk))
            offset = end
            yield chunk

    def linkage(self, name: str) -> Linkage:
        return _linkage(self._read, name)

    def needed(self) -> list[str]:
        """Return the libraries that the file links to, or none if it is too odd to follow."""
        with suppress(*_ODD_FILE):
            return _DynamicTable(self._read).texts(_DT_NEEDED)
        return []

    def _read(self, offset: int, size: int) -> bytes:
        pieces, end = [], offset + size
        for start, chunk in self._kept:
            if start <= offset < start + len(chunk) and offset < end:
                pieces.append(chunk[offset - start : end - start])
                offset += len(pieces[-1])
        return b"".join(pieces)


def _program_headers(read: Read) -> list[_ProgramHeader]:
    with suppress(*_ODD_FILE):
        if (head := read(0, 64)).startswith(_ELF_64):
            table_at, entry_size, number = struct.unpack_from("<Q14xHH", head, 32)
            table = read(table_at, entry_size * min(number, 256))
            places = (index * entry_size for index in range(min(number, 256)))
            return [_ProgramHeader(*_PROGRAM_HEADER.unpack_from(table, at)) for at in places]
    return []


def _linkage(read: Read, name: str) -> Linkage:
    """Read how a file is linked. One too odd to follow has no linkage, and is not refused."""
    with suppress(*_ODD_FILE):
        return _DynamicTable(read).linkage(name)
    return Linkage()


class _DynamicTable:
    def __init__(self, read: Read) -> None:
        self._read, self._headers = read, _program_headers(read)
        table = next(self._contents_of(_PT_DYNAMIC), b"")
        entries = struct.iter_unpack("<qQ", table[: len(table) // 16 * 16])
        self._entries = list(takewhile(lambda entry: entry[0], entries))
        self._values = dict(self._entries)

    def linkage(self, name: str) -> Linkage:
        run_path, rpath = self.texts(_DT_RUNPATH), self.texts(_DT_RPATH)
        notes = map(_COMPAT_NOTE.search, self._contents_of(_PT_NOTE))
        found = Linkage(
            needed=tuple(self.texts(_DT_NEEDED)),
            run_paths=tuple(each for text in run_path or rpath for each in text.split(":") if each),
            has_rpath=bool(rpath and not run_path),
            platform=elf_platform(self._read(0, 20)) if self._headers else "",
            compat_note=next((match[0].decode() for match in notes if match), ""),
        )
        with suppress(*_ODD_FILE):
            return self._with_symbols(found, name)
        return found

    def _with_symbols(self, linkage: Linkage, name: str) -> Linkage:
        """Add the framework's symbols. An extension may use them without linking to it."""
        abi = main_framework().abi
        is_linked = any(re.match(abi.libraries, each) for each in (name, *linkage.needed))
        names = self._whole(self._values[_DT_STRTAB], self._values[_DT_STRSZ])
        imports = tuple(self._imports(names, re.compile(abi.symbols.encode())))
        if not (is_linked or imports):
            return linkage
        return replace(linkage, imports=imports, names=zstandard.compress(names, 1))

    def _contents_of(self, kind: int) -> Iterator[bytes]:
        segments = (each for each in self._headers if each.kind == kind)
        return (self._read(each.offset, min(each.size, 64 * limits.KIB)) for each in segments)

    def _at(self, address: int, size: int) -> bytes:
        for each in self._headers:
            if each.kind == _PT_LOAD and 0 <= address - each.address < each.size:
                return self._read(each.offset + address - each.address, size)
        raise LookupError(address)

    def _whole(self, address: int, size: int) -> bytes:
        if len(data := self._at(address, size)) < size:
            raise LookupError(address)
        return data

    def texts(self, wanted: int) -> list[str]:
        places = [self._values[_DT_STRTAB] + at for tag, at in self._entries if tag == wanted]
        return [_text_at(self._at(place, _LONGEST_TEXT), 0) for place in places]

    def _imports(self, names: bytes, wanted: re.Pattern[bytes]) -> Iterator[str]:
        """Return the undefined symbols, which come before the first in GNU's hash table."""
        table_at = self._values.get(_DT_GNU_HASH) or self._values[_DT_HASH]
        (number,) = struct.unpack("<4xI", self._at(table_at, 8))
        if number == 1:  # so GNU ld writes it where nothing is exported; the names come next
            number = max(self._values[_DT_STRTAB] - self._values[_DT_SYMTAB], 0) // _SYMBOL.size
        symbols = self._whole(self._values[_DT_SYMTAB], number * _SYMBOL.size)
        for name_at, info, section in _SYMBOL.iter_unpack(symbols):
            if section == _SHN_UNDEF and info >> 4 == _STB_GLOBAL and wanted.match(names, name_at):
                yield _text_at(names, name_at)


def _text_at(data: bytes, at: int) -> str:
    return data[at : at + _LONGEST_TEXT].partition(b"\0")[0].decode(errors="replace")


class Exports:
    """What some libraries define, of the framework's symbols."""

    def __init__(self, libraries: Iterable[Linkage]) -> None:
        self._tables = [
            (zstandard.decompress(e.names), set(e.imports)) for e in libraries if e.names
        ]

    def __contains__(self, symbol: str) -> bool:
        """Tell whether a library defines a symbol: its table has the name, and not as an import."""
        return any(
            symbol not in imports and stringzilla.find(names, symbol.encode() + b"\0") >= 0
            for names, imports in self._tables
        )

    def mention(self, text: str) -> bool:
        return any(text.encode() in names for names, _ in self._tables)
