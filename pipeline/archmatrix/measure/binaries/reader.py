"""The native reader: any binary, known by its first bytes, to the GPU code in it."""

import bisect
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.streams import Cursor
from archmatrix.measure.binaries import standalone
from archmatrix.measure.binaries.amd import sample_of_amd
from archmatrix.measure.binaries.arch_flags import ArchFlags, holds_arch_flags
from archmatrix.measure.binaries.code_sets import code_sets_of
from archmatrix.measure.binaries.fatbins import Fatbin
from archmatrix.measure.binaries.links import Links
from archmatrix.measure.binaries.payloads import STORED_BYTES, Payload, sample_of
from archmatrix.measure.binaries.search import MAGICS, Gap, find_fatbins
from archmatrix.measure.binaries.sections import (
    ELF_MAGIC,
    HEAD_BYTES,
    ElfSections,
    Section,
    is_pe,
    pe_sections,
)
from archmatrix.model.libraries import (
    CODE_SECTIONS,
    UNKNOWN_SECTION,
    WHOLE_FILE,
    Library,
)
from archmatrix.model.targets import parse_target
from archmatrix.model.versions import numbers
from archmatrix.packages.vendors import is_gpu_runtime

_AR_MAGIC = b"!<arch>\n"
# The start of a section's name, and where it says that the code is.
_EXTERNAL = {
    ".rocm_kp": "kpack files",
    ".llvm.offloading": "unlinked offload objects",
    "__CLANG_OFFLOAD_BUNDLE__hip": "unlinked offload objects",
}


class _Object(NamedTuple):
    """One object file. Only a static library has several."""

    fatbins: list[tuple[str, Fatbin]]
    """Each with the name of its section."""
    external: str = ""
    links_to: tuple[str, ...] = ()


def is_binary(head: bytes) -> bool:
    """Whether a file that starts so could hold GPU code."""
    known = head.startswith((ELF_MAGIC, _AR_MAGIC, *MAGICS))
    return known or is_pe(head) or standalone.ptx_target(head) is not None


def read_library(path: str, chunks: Iterable[bytes]) -> Library:
    """Read `chunks` to the end. Raises DamagedError rather than return part of the answer."""
    arch_flags = ArchFlags()
    if holds_arch_flags(path):
        chunks = arch_flags.watch(chunks)
    cursor = Cursor(chunks)
    if cursor.peek(len(_AR_MAGIC)) == _AR_MAGIC:
        objects = [_read_object(Cursor(member)) for member in _ar_members(cursor)]
    else:
        objects = [_read_object(cursor)]
    return Library(
        path,
        size=cursor.offset,
        code=code_sets_of(fatbin for each in objects for fatbin in each.fatbins),
        external=max((each.external for each in objects), default=""),
        links_to=tuple(sorted({name for each in objects for name in each.links_to})),
        arch_flags=arch_flags.targets(),
    )


def _ar_members(cursor: Cursor) -> Iterator[Iterator[bytes]]:
    cursor.skip(len(_AR_MAGIC))
    while cursor.peek(1):
        header = cursor.read(60)
        if not header.endswith(b"`\n") or not header[48:58].strip().isdigit():
            raise DamagedError("the static library has a bad member header")
        size = int(header[48:58])
        yield cursor.take(size)
        cursor.skip(len(cursor.peek(size % 2)))


def _read_object(cursor: Cursor) -> _Object:
    head = cursor.peek(HEAD_BYTES)
    if standalone.is_code_object(head):
        return _Object([(WHOLE_FILE, _read_code_object(cursor))])
    if ptx := standalone.ptx_target(head):
        target, version = ptx
        size, sample = sum(map(len, cursor.rest())), sample_of(Payload(head, "", 0))
        major, minor = numbers(version)
        return _Object([(WHOLE_FILE, Fatbin(0, size, (target,), sample, (major, minor)))])
    return _read_host_file(cursor, head)


def _read_code_object(cursor: Cursor) -> Fatbin:
    data = bytearray()
    for chunk in cursor.rest():
        data += chunk
        limits.enforce(len(data), limits.CODE_OBJECT_BYTES, "the size of a code object")
    target = parse_target(standalone.code_object_target(bytes(data)))
    start = bytes(data[:STORED_BYTES])
    is_amd = target.vendor == "amd"
    sample = sample_of_amd(start) if is_amd else sample_of(Payload(start, "", target.number))
    return Fatbin(0, len(data), (target.name,), sample)


def _read_host_file(cursor: Cursor, head: bytes) -> _Object:
    links = Links(head)
    chunks = links.watch(cursor.rest())
    elf = ElfSections(head) if head.startswith(ELF_MAGIC) else None
    fatbins, gaps = find_fatbins(Cursor(elf.watch(chunks) if elf else chunks))
    if elf:
        sections = elf.sections()
    elif head.startswith(MAGICS):
        sections = [Section(WHOLE_FILE, 0, cursor.offset)]
    else:
        sections = pe_sections(head) if is_pe(head) else []
    if any(section.end > max(cursor.offset, section.start) for section in sections):
        raise DamagedError("truncated: the file ends inside a section")

    found = {place for name, *_ in sections for k, place in _EXTERNAL.items() if name.startswith(k)}
    for section in sections:
        if section.name in CODE_SECTIONS or section.name == WHOLE_FILE:
            _check_no_stray_bytes(section, fatbins, gaps, may_be_blank=bool(found))
    gpu_links = tuple(filter(is_gpu_runtime, links.names()))
    return _Object(list(_labelled(fatbins, sections)), max(found, default=""), gpu_links)


def _check_no_stray_bytes(
    section: Section, fatbins: list[Fatbin], gaps: list[Gap], *, may_be_blank: bool
) -> None:
    """A search cannot notice a corrupt magic, but it leaves bytes that no fatbin covers."""
    first = bisect.bisect_left(fatbins, section.start, key=lambda fatbin: fatbin.start)
    stop = bisect.bisect_left(fatbins, section.end, key=lambda fatbin: fatbin.start)
    if first == stop:
        is_clean = may_be_blank or section.start == section.end
    else:
        before, after = gaps[first].last, gaps[stop].first
        is_clean = (
            (before is None or before < section.start)
            and (after is None or after >= section.end)
            and fatbins[stop - 1].end <= section.end
            and all(gap.first is None for gap in gaps[first + 1 : stop])
            # Padding only aligns. A longer run of zeros is a fatbin that was wiped.
            and all(b.start - a.end <= 65536 for a, b in pairwise(fatbins[first:stop]))
        )
    if not is_clean:
        place = "the file" if section.name == WHOLE_FILE else f"section {section.name}"
        raise DamagedError(f"{place} holds bytes that are no fatbin: damage, or a new format")


def _labelled(fatbins: list[Fatbin], sections: list[Section]) -> Iterator[tuple[str, Fatbin]]:
    filled = sorted((s for s in sections if s.end > s.start), key=lambda section: section.start)
    for fatbin in fatbins:
        if fatbin.targets:
            at = bisect.bisect_right(filled, fatbin.start, key=lambda section: section.start) - 1
            name = filled[at].name if at >= 0 and fatbin.start < filled[at].end else ""
            yield name or UNKNOWN_SECTION, fatbin
