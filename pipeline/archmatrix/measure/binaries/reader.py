"""The native reader: any binary, known by its first bytes, to the GPU code in it."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec.structs import replace

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.streams import Cursor
from archmatrix.measure.binaries import standalone
from archmatrix.measure.binaries.arch_flags import ArchFlags, holds_arch_flags
from archmatrix.measure.binaries.fatbins import Fatbin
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
    CodeSet,
    Library,
)
from archmatrix.model.targets import sort_targets
from archmatrix.model.versions import numbers

_AR_MAGIC = b"!<arch>\n"
# The start of a section's name, and where it says that the code is.
_EXTERNAL = {
    ".rocm_kp": "kpack files",
    ".llvm.offloading": "unlinked offload objects",
    "__CLANG_OFFLOAD_BUNDLE__hip": "unlinked offload objects",
}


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
        code=_merged(code_set for found, _ in objects for code_set in found),
        external=max((external for _, external in objects), default=""),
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


def _read_object(cursor: Cursor) -> tuple[list[CodeSet], str]:
    head = cursor.peek(HEAD_BYTES)
    if standalone.is_code_object(head):
        data = bytearray()
        for chunk in cursor.rest():
            data += chunk
            limits.enforce(len(data), limits.CODE_OBJECT_BYTES, "the size of a code object")
        return [
            CodeSet(WHOLE_FILE, {standalone.code_object_target(bytes(data)): 1}, 1, len(data))
        ], ""
    if ptx := standalone.ptx_target(head):
        return [CodeSet(WHOLE_FILE, {ptx[0]: 1}, 1, sum(map(len, cursor.rest())), ptx[1])], ""

    elf = ElfSections(head) if head.startswith(ELF_MAGIC) else None
    fatbins, gaps = find_fatbins(Cursor(elf.watch(cursor.rest())) if elf else cursor)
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
            _check_covered(section, fatbins, gaps, may_be_blank=bool(found))
    return list(_labelled(fatbins, sections)), max(found, default="")


def _check_covered(
    section: Section, fatbins: list[Fatbin], gaps: list[Gap], *, may_be_blank: bool
) -> None:
    """A search cannot notice a corrupt magic, but it leaves bytes that no fatbin covers."""
    first = bisect.bisect_left(fatbins, section.start, key=lambda fatbin: fatbin.start)
    stop = bisect.bisect_left(fatbins, section.end, key=lambda fatbin: fatbin.start)
    if first == stop:
        covered = may_be_blank or section.start == section.end
    else:
        before, after = gaps[first].last, gaps[stop].first
        covered = (
            (before is None or before < section.start)
            and (after is None or after >= section.end)
            and fatbins[stop - 1].end <= section.end
            and all(gap.first is None for gap in gaps[first + 1 : stop])
            # Padding only aligns. A longer run of zeros is a fatbin that was wiped.
            and all(b.start - a.end <= 65536 for a, b in pairwise(fatbins[first:stop]))
        )
    if not covered:
        place = "the file" if section.name == WHOLE_FILE else f"section {section.name}"
        raise DamagedError(f"{place} holds bytes that are no fatbin: damage, or a new format")


def _labelled(fatbins: list[Fatbin], sections: list[Section]) -> Iterator[CodeSet]:
    filled = sorted((s for s in sections if s.end > s.start), key=lambda section: section.start)
    for fatbin in fatbins:
        if fatbin.targets:
            at = bisect.bisect_right(filled, fatbin.start, key=lambda section: section.start) - 1
            name = filled[at].name if at >= 0 and fatbin.start < filled[at].end else ""
            major, minor = fatbin.ptx_version
            yield CodeSet(
                name or UNKNOWN_SECTION,
                Counter(fatbin.targets),
                1,
                fatbin.end - fatbin.start,
                f"{major}.{minor}" if major else "",
                fatbin.blank,
            )


def _merged(code_sets: Iterable[CodeSet]) -> tuple[CodeSet, ...]:
    alike: dict[tuple[str, tuple[str, ...]], list[CodeSet]] = defaultdict(list)
    for code_set in code_sets:
        alike[code_set.section, sort_targets(code_set.entries)].append(code_set)
    return tuple(
        replace(
            group[0],
            entries={name: sum(each.entries[name] for each in group) for name in targets},
            fatbins=len(group),
            stored_bytes=sum(each.stored_bytes for each in group),
            ptx_version=max((each.ptx_version for each in group), key=numbers),
            blank=all(each.blank for each in group),
        )
        for (_, targets), group in sorted(alike.items(), key=lambda item: item[0])
    )
