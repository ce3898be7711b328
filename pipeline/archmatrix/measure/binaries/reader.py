"""The native reader: any binary, known by its first bytes, to the GPU code in it, in one pass."""

import bisect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import stringzilla

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.streams import Cursor, bounded
from archmatrix.common.text import printable
from archmatrix.measure.binaries import amd, kpack, nvidia, standalone
from archmatrix.measure.binaries.amd import sample_of_amd
from archmatrix.measure.binaries.arch_flags import ArchFlags, holds_arch_flags
from archmatrix.measure.binaries.compilers import CompilerCalls
from archmatrix.measure.binaries.fatbins import Fatbin, Sampler, code_sets_of
from archmatrix.measure.binaries.headers import (
    ELF_MAGIC,
    HEAD_BYTES,
    ElfSections,
    PeImports,
    PeSections,
    Section,
    is_pe,
)
from archmatrix.measure.binaries.linkage import StreamedLinkage, elf_platform
from archmatrix.measure.binaries.nvidia import STORED_BYTES, Payload, sample_of
from archmatrix.measure.binaries.text_ptx import TextPtx
from archmatrix.model.libraries import (
    CODE_SECTIONS,
    KPACK_FILES,
    UNKNOWN_SECTION,
    WHOLE_FILE,
    KpackReference,
    Library,
)
from archmatrix.model.targets import parse_target
from archmatrix.model.versions import numbers
from archmatrix.profiles.vendors import is_gpu_runtime

_READERS: dict[bytes, Callable[[Cursor, Sampler], Fatbin | None]] = {
    nvidia.MAGIC: nvidia.read_fatbin,
    amd.PLAIN_MAGIC: amd.read_plain,
    amd.COMPRESSED_MAGIC: amd.read_compressed,
}
MAGICS = tuple(_READERS)
_CARRY_OVER = max(map(len, MAGICS)) - 1
_MAX_STRAY_MAGICS = 20_000


@dataclass(slots=True)
class Gap:
    """The bytes between two fatbins: where the first and last non-zero ones are."""

    first: int | None = None
    last: int | None = None

    def consume(self, cursor: Cursor, stop: int) -> None:
        buffer, start = cursor.buffer, cursor.position
        if stop <= start:
            return
        end = stop if buffer[stop - 1] else start + len(buffer[start:stop].rstrip(b"\0"))
        if end > start:
            self.last = cursor.buffer_offset + end - 1
            if self.first is None:
                zeros = 0 if buffer[start] else end - start - len(buffer[start:end].lstrip(b"\0"))
                self.first = cursor.offset + zeros
        cursor.position = stop


def find_fatbins(
    cursor: Cursor, calls: CompilerCalls, ptx: TextPtx
) -> tuple[list[Fatbin], list[Gap]]:
    """Read to the end. Gap `i` lies before fatbin `i`, and the last gap after them all.

    `calls` and `ptx` are shown the bytes that are searched, which leaves out most of the fatbins.
    """
    fatbins: list[Fatbin] = []
    gaps, sampler = [Gap()], Sampler()
    searched, hits, strays = None, dict.fromkeys(MAGICS, -1), 0
    while True:
        buffer = cursor.buffer
        if buffer is not searched:
            searched, hits = buffer, dict.fromkeys(MAGICS, -1)
            calls.search(buffer, cursor.position)
            ptx.search(buffer, cursor.position, cursor.buffer_offset)
        for magic, hit in hits.items():
            if hit < cursor.position:
                # SIMD search: ten times the speed of bytes.find, which would outweigh inflating.
                found = stringzilla.find(buffer, magic, cursor.position)
                hits[magic] = len(buffer) if found < 0 else found
        magic = min(hits, key=hits.__getitem__)
        if hits[magic] == len(buffer):
            gaps[-1].consume(cursor, len(buffer) - _CARRY_OVER)
            if cursor.fill():
                searched = None
                continue
            gaps[-1].consume(cursor, len(buffer))
            return fatbins, gaps

        gaps[-1].consume(cursor, hits[magic])
        offset = cursor.buffer_offset
        if fatbin := _READERS[magic](cursor, sampler):
            fatbins.append(fatbin)
            gaps.append(Gap())
            limits.enforce(len(fatbins), limits.FATBINS, "the number of fatbins")
        else:
            gaps[-1].consume(cursor, cursor.position + 1)
            strays += 1
            limits.enforce(strays, _MAX_STRAY_MAGICS, "the number of false fatbin headers")
        if cursor.buffer_offset != offset:  # an equal chunk can be the very same object
            searched = None


_AR_MAGIC = b"!<arch>\n"
# The start of a section's name, and where it says that the code is.
_EXTERNAL = {
    ".rocm_kp": KPACK_FILES,
    ".kpackrf": KPACK_FILES,
    ".llvm.offloading": "unlinked offload objects",
    "__CLANG_OFFLOAD_BUNDLE__hip": "unlinked offload objects",
}


class _Object(NamedTuple):
    """One object file. Only a static library has several."""

    fatbins: list[tuple[str, Fatbin]]
    """Each with the name of its section."""
    external: str = ""
    links_to: tuple[str, ...] = ()
    compiler_calls: tuple[str, ...] = ()
    kpack: KpackReference | None = None
    text_ptx: str = ""


def is_packed(head: bytes) -> bool:
    """Tell whether it hides code, as a .deb or an AppImage does, while it looks like a binary."""
    is_appimage = head.startswith(ELF_MAGIC) and head[8:11] in (b"AI\x01", b"AI\x02")
    return is_appimage or head.startswith(_AR_MAGIC + b"debian-binary")


def is_binary(head: bytes) -> bool:
    """Whether a file that starts so could hold GPU code."""
    if is_packed(head):
        return False
    known = head.startswith((ELF_MAGIC, _AR_MAGIC, kpack.MAGIC, *MAGICS))
    return known or is_pe(head) or standalone.ptx_target(head) is not None


def read_library(path: str, chunks: Iterable[bytes]) -> Library:
    """Read `chunks` to the end. Raises DamagedError rather than return part of the answer."""
    arch_flags = ArchFlags()
    if holds_arch_flags(path):
        chunks = arch_flags.watch(chunks)
    cursor = Cursor(chunks)
    if cursor.peek(len(kpack.MAGIC)) == kpack.MAGIC:
        code = kpack.read_archive(cursor)
        return Library(path, cursor.offset, code=code)
    platform = elf_platform(cursor.peek(20))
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
        compiler_calls=tuple(sorted({name for each in objects for name in each.compiler_calls})),
        kpack=objects[0].kpack if len(objects) == 1 else None,
        arch_flags=arch_flags.targets(),
        text_ptx=max((each.text_ptx for each in objects), key=numbers, default=""),
        platform=platform,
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
        return _Object([(WHOLE_FILE, _read_code_object(cursor, head))])
    if ptx := standalone.ptx_target(head):
        target, version = ptx
        size, sample = sum(map(len, cursor.rest())), sample_of(Payload(head, "", 0))
        major, minor = numbers(version)
        fatbin = Fatbin(0, size, (target,), (size,), sample=sample, ptx_version=(major, minor))
        return _Object([(WHOLE_FILE, fatbin)])
    return _read_host_file(cursor, head)


def _read_code_object(cursor: Cursor, head: bytes) -> Fatbin:
    if standalone.is_for_amd(head):  # its header names its target, so it can be of any size
        table = ElfSections(head)
        size = sum(map(len, table.watch(cursor.rest())))
        standalone.check_whole(table.sections(), size)
        return Fatbin(0, size, (standalone.amd_target(head),), (size,), sample_of_amd(head))
    data = b"".join(bounded(cursor.rest(), limits.CODE_OBJECT_BYTES, "the size of a code object"))
    target = parse_target(standalone.cubin_target(data))
    payload = Payload(data[:STORED_BYTES], "", target.number)
    blank = (target.name,) if nvidia.is_blank(payload) else ()
    return Fatbin(
        0,
        end=len(data),
        targets=(target.name,),
        sizes=(len(data),),
        sample=sample_of(payload),
        blank_targets=blank,
    )


def _read_host_file(cursor: Cursor, head: bytes) -> _Object:
    links = PeImports(head) if is_pe(head) else StreamedLinkage(head)
    calls, ptx = CompilerCalls(), TextPtx()
    chunks = links.watch(cursor.rest())
    table = _section_table(head)
    fatbins, gaps = find_fatbins(Cursor(table.watch(chunks) if table else chunks), calls, ptx)
    sections = table.sections() if table else []
    if head.startswith(MAGICS):
        sections = [Section(WHOLE_FILE, 0, cursor.offset)]
    if any(section.end > max(cursor.offset, section.start) for section in sections):
        raise DamagedError("truncated: the file ends inside a section")

    elsewhere = {
        place
        for start, place in _EXTERNAL.items()
        if any(section.name.startswith(start) for section in sections)
    }
    for section in sections:
        if section.name in CODE_SECTIONS or section.name == WHOLE_FILE:
            _check_no_stray_bytes(
                section, fatbins, gaps, may_be_blank=bool(elsewhere), is_padded=is_pe(head)
            )
    gpu_links = tuple(printable(name) for name in links.needed() if is_gpu_runtime(name))
    labelled = list(_labelled(fatbins, sections))
    reference = kpack.read_reference(sections, table.contents) if table else None
    return _Object(
        labelled,
        external=max(elsewhere, default=""),
        links_to=gpu_links,
        compiler_calls=tuple(calls.names),
        kpack=reference,
        text_ptx=ptx.newest_version(fatbins),
    )


def _section_table(head: bytes) -> ElfSections | PeSections | None:
    if head.startswith(ELF_MAGIC):
        return ElfSections(head)
    if is_pe(head):
        return PeSections(head, kpack.REFERENCE_SECTIONS + kpack.RECORD_SECTIONS)
    return None


def _check_no_stray_bytes(
    section: Section, fatbins: list[Fatbin], gaps: list[Gap], *, may_be_blank: bool, is_padded: bool
) -> None:
    """Raise if there are bytes that no fatbin covers, which is how a corrupt magic shows.

    `is_padded` is for a DLL, in which an incremental link leaves long runs of zeros.
    """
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
            and (
                is_padded or all(b.start - a.end <= 65536 for a, b in pairwise(fatbins[first:stop]))
            )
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
