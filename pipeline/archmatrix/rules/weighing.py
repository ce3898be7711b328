"""From the measured libraries of a package to its code: what counts, and each library's role."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from archmatrix.model.code import Code, KernelGroup, LibraryCode, Role, own_groups
from archmatrix.model.libraries import CodeSet, Library
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.toolkits import Toolkit, toolkit_from, toolkit_in
from archmatrix.model.versions import numbers
from archmatrix.packages.guests import family_of_kernels
from archmatrix.packages.vendors import cuda_major_of, is_vendor_library, own_libraries
from archmatrix.rules.bulk import built_for
from archmatrix.rules.shares import (
    shares_of,
    total_bytes,
    total_fatbins,
    with_a_host,
    with_strays_assigned,
)

NO_FATBINS = "cuobjdump does not show which targets the bulk of the code has"

# Code outside the usual sections is all of cuFFT, and most of the fatbins of a package that
# generates kernels. Elsewhere it is profiler stubs (under 0.1 % of their library) or a static
# vendor library (9 % of the code, at the most that was seen).
_REAL_SHARE_OF_CODE = 0.2
_REAL_SHARE_OF_FILE = 0.01
_REAL_NUMBER_OF_FATBINS = 4
_KERNEL_RESOURCES = ".cask_resource"  # cuBLASLt and cuDNN keep kernels here
_TOOLKIT_LABEL = re.compile(r"[_-](cuda|cu|rocm)[0-9]{2,}(?=[._-])")

_CodeByPath = dict[str, list[CodeSet]]
_SharesByPath = dict[str, list[KernelGroup]]


def weigh(libraries: Sequence[Library], package: str) -> Code:
    """`package` is its name, or empty for loose files."""
    own = own_libraries(libraries, package)
    own_paths = {library.path for library in own}
    bundled = (each for each in libraries if each.has_gpu_code and each.path not in own_paths)
    arch_flags = max((library.arch_flags for library in libraries), key=len, default=())
    return _weigh(tuple(own), tuple(bundled), arch_flags)


@cache  # the Python builds of a release mostly have the same libraries
def _weigh(own: tuple[Library, ...], bundled: tuple[Library, ...], flags: tuple[str, ...]) -> Code:
    counted = _counted(own)
    alternatives = _alternatives(counted)
    shares = _shares(counted)
    lists = [_by_path(shares).get(path, []) for path in alternatives] or [shares]
    its_list = sort_targets(name for each in lists for name in built_for(each))
    if not alternatives:
        shares = with_strays_assigned(shares, its_list)
    by_path = _by_path(shares)
    parts = [*_own_parts(counted, by_path, alternatives), *_bundled_parts(bundled)]
    unmeasured = _why_unmeasured(own, counted)
    return Code(
        built_for=() if unmeasured else its_list,
        targets=sort_targets(
            name for path in counted for name in _targets(counted[path], by_path[path])
        ),
        ptx_version=_ptx_version(own_groups(shares), its_list),
        libraries=tuple(sorted(parts, key=lambda part: part.path)),
        unmeasured=unmeasured,
        arch_flags=flags,
        # Without names, as in a format 1 record, a vendor's static code would pass for its own.
        kernel_groups=tuple(shares)
        if any(each.kernels for each in shares) and not unmeasured
        else (),
        built_with=None if alternatives else _built_with(own, counted, its_list),
    )


def _counted(libraries: Sequence[Library]) -> _CodeByPath:
    """The code that is meant to run, of each library that has any."""
    with_unusual_code = _with_real_unusual_code(libraries)
    counted: _CodeByPath = defaultdict(list)
    for library in libraries:
        for code_set in library.code:
            is_usual = code_set.is_standard or code_set.section == _KERNEL_RESOURCES
            if is_usual or library.path in with_unusual_code:
                counted[library.path].append(code_set)
    return {path: sets for path, sets in counted.items() if any(each.loadable for each in sets)}


def _with_real_unusual_code(libraries: Sequence[Library]) -> set[str]:
    """The libraries whose code outside the usual sections is a real share, by bytes or by count."""
    every = [code_set for library in libraries for code_set in library.code]
    if not all(code_set.fatbins for code_set in every):
        return set()
    sizes, counts = {}, {}
    for library in libraries:
        unusual = [code_set for code_set in library.code if not code_set.is_standard]
        if total_bytes(unusual) >= _REAL_SHARE_OF_FILE * library.size:
            sizes[library.path] = total_bytes(unusual)
        named = (kernels for code_set in unusual for kernels in code_set.kernels)
        if own := total_fatbins(
            each for each in named if not family_of_kernels(each, library.path)
        ):
            counts[library.path] = own
    by_bytes = sum(sizes.values()) >= _REAL_SHARE_OF_CODE * total_bytes(every)
    enough = max(_REAL_SHARE_OF_CODE * total_fatbins(every), _REAL_NUMBER_OF_FATBINS)
    by_count = sum(counts.values()) >= enough
    return {*(sizes if by_bytes else ()), *(counts if by_count else ())}


def _shares(counted: _CodeByPath) -> list[KernelGroup]:
    """A library that is blank throughout has none, unless all of them are."""
    not_blank = [path for path, sets in counted.items() if not all(each.blank for each in sets)]
    shares = [
        share
        for path in not_blank or counted
        for share in shares_of(path, counted[path], is_vendors=is_vendor_library(path))
    ]
    return with_a_host(shares)


def _by_path(shares: Iterable[KernelGroup]) -> _SharesByPath:
    by_path = defaultdict(list)
    for share in shares:
        by_path[share.library].append(share)
    return by_path


def _alternatives(counted: _CodeByPath) -> list[str]:
    """Libraries whose names differ only by toolkit, of which the package loads one."""
    by_stem = defaultdict(list)
    for path in counted:
        stem, labels = _TOOLKIT_LABEL.subn("", _file_name(path))
        if labels:
            by_stem[stem].append(path)
    found = []
    for paths in by_stem.values():
        if len({toolkit_in(_file_name(path)) for path in paths}) > 1:
            found += paths
    heaviest = max((total_bytes(counted[path]) for path in found), default=0)
    rest = sum(total_bytes(sets) for path, sets in counted.items() if path not in found)
    return found if rest <= heaviest else []


def _own_parts(
    counted: _CodeByPath, shares: _SharesByPath, alternatives: list[str]
) -> list[LibraryCode]:
    paths = [path for path in counted if shares.get(path)]
    roles: dict[str, Role] = dict.fromkeys(alternatives, "alternative")
    if paths and not alternatives:
        roles[max(paths, key=lambda path: total_bytes(own_groups(shares[path])))] = "main"
    return [_part(p, roles.get(p, "secondary"), counted[p], shares[p]) for p in paths]


def _bundled_parts(libraries: Iterable[Library]) -> list[LibraryCode]:
    return [
        _part(path, "bundled", code_sets, shares_of(path, code_sets, is_vendors=True))
        for library in libraries
        for path, code_sets in _counted([library]).items()
    ]


def _part(
    path: str, role: Role, code_sets: list[CodeSet], shares: list[KernelGroup]
) -> LibraryCode:
    # Within one library the linked code is what gets loaded. What went into the link can include
    # a vendor's objects that outweigh it.
    linked = [share for share in shares if not share.is_relocatable]
    can_be_weighed = all(code_set.fatbins for code_set in code_sets)
    its_list = built_for(linked or shares) if can_be_weighed else ()
    targets, entries = _targets(code_sets, shares), tuple(count_entries(code_sets).items())
    return LibraryCode(path, role, its_list, targets, entries, _ptx_version(shares, its_list))


def count_entries(code_sets: Iterable[CodeSet]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for code_set in code_sets:
        total.update(code_set.entries)
    return {name: total[name] for name in sort_targets(total)}


def _targets(code_sets: Iterable[CodeSet], shares: Iterable[KernelGroup]) -> tuple[str, ...]:
    """Blank code is listed too. Of relocatable PTX, only that which the shares found usable is."""
    usable = {name for share in shares for name in share.targets}
    return sort_targets(
        name
        for code_set in code_sets
        for name in code_set.loadable
        if name in usable or not (code_set.is_relocatable and parse_target(name).kind == "ptx")
    )


def _why_unmeasured(own: Sequence[Library], counted: _CodeByPath) -> str:
    if any(code_set.fatbins is None for sets in counted.values() for code_set in sets):
        return NO_FATBINS
    external = next((library.external for library in own if library.external), "")
    return f"its GPU code is in {external}, which are not read" if external else ""


def _ptx_version(shares: Sequence[KernelGroup], its_list: tuple[str, ...]) -> str:
    """Of the PTX that the driver would have to compile, or else of any."""
    ptx = {name for name in its_list if parse_target(name).kind == "ptx"}
    used = [share for share in shares if ptx.intersection(share.targets)]
    return max((each.ptx_version for each in used or shares), key=numbers, default="")


def _built_with(
    own: Sequence[Library], counted: _CodeByPath, its_list: tuple[str, ...]
) -> Toolkit | None:
    """By the cubins for its own list, as static vendor code has others. Or else by its links."""
    every = (code_set for code_sets in counted.values() for code_set in code_sets)
    versions = [each.cuda for each in every if each.cuda and each.loadable <= set(its_list)]
    if versions:
        return toolkit_from("cuda", max(versions, key=numbers))
    major = max((cuda_major_of(name) for library in own for name in library.links_to), default=0)
    return Toolkit("cuda", major) if major else None


def _file_name(path: str) -> str:
    return path.rpartition("/")[2].lower()
