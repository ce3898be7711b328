"""From the measured libraries of a package to its code: what counts, and each library's role."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from archmatrix.model.code import Code, Part, Role
from archmatrix.model.libraries import RELOCATABLE_SECTION, CodeSet, Library
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.toolkits import toolkit_in
from archmatrix.model.versions import numbers
from archmatrix.packages.vendors import own_libraries
from archmatrix.rules.bulk import built_for, total_bytes, with_functions

NO_FATBINS = "cuobjdump does not show which targets the bulk of the code has"

# Code outside the usual sections is all of cuFFT. In a framework it is profiler stubs (under 0.1 %
# of their library) or a static vendor library (9 % of the code, at the most that was seen).
_REAL_SHARE_OF_CODE = 0.2
_REAL_SHARE_OF_FILE = 0.01
_KERNEL_RESOURCES = ".cask_resource"  # cuBLASLt and cuDNN keep kernels here
_TOOLKIT_LABEL = re.compile(r"[_-](cuda|cu|rocm)[0-9]{2,}(?=[._-])")

_ByPath = dict[str, list[CodeSet]]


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
    every = [code_set for code_sets in counted.values() for code_set in code_sets]
    alternatives = _alternatives(counted)
    deciding = [counted[path] for path in alternatives] or [every]
    its_list = sort_targets(name for code_sets in deciding for name in built_for(code_sets))
    parts = [*_own_parts(counted, alternatives), *_bundled_parts(bundled)]
    unmeasured = _why_unmeasured(own, every)
    return Code(
        built_for=() if unmeasured else its_list,
        targets=_targets(every),
        ptx_version=_ptx_version(every, its_list),
        parts=tuple(sorted(parts, key=lambda part: part.path)),
        unmeasured=unmeasured,
        arch_flags=flags,
    )


def _counted(libraries: Sequence[Library]) -> _ByPath:
    """The code that is meant to run, of each library that has any."""
    every = [code_set for library in libraries for code_set in library.code]
    unusual = {library.path: _outside_usual_sections(library) for library in libraries}
    unusual_bytes = sum(map(total_bytes, unusual.values()))
    is_real = unusual_bytes >= _REAL_SHARE_OF_CODE * total_bytes(every)
    can_be_weighed = all(code_set.fatbins for code_set in every)
    counted: _ByPath = defaultdict(list)
    for library in libraries:
        for code_set in library.code:
            is_usual = code_set.is_standard or code_set.section == _KERNEL_RESOURCES
            if is_usual or (is_real and can_be_weighed and unusual[library.path]):
                counted[library.path].append(code_set)
    return {path: code_sets for path, code_sets in counted.items() if _targets(code_sets)}


def _outside_usual_sections(library: Library) -> list[CodeSet]:
    found = [code_set for code_set in library.code if not code_set.is_standard]
    return found if total_bytes(found) >= _REAL_SHARE_OF_FILE * library.size else []


def _alternatives(counted: _ByPath) -> list[str]:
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


def _own_parts(counted: _ByPath, alternatives: list[str]) -> list[Part]:
    roles: dict[str, Role] = dict.fromkeys(alternatives, "alternative")
    if counted and not alternatives:
        roles[max(counted, key=lambda path: total_bytes(counted[path]))] = "main"
    not_blank = [path for path in counted if with_functions(counted[path])]
    return [
        _part(path, roles.get(path, "secondary"), counted[path]) for path in not_blank or counted
    ]


def _bundled_parts(libraries: Iterable[Library]) -> list[Part]:
    return [
        _part(path, "bundled", code_sets)
        for library in libraries
        for path, code_sets in _counted([library]).items()
    ]


def _part(path: str, role: Role, code_sets: list[CodeSet]) -> Part:
    # Within one library the linked code is what gets loaded. What went into the link can include
    # a vendor's objects that outweigh it.
    linked = [each for each in with_functions(code_sets) if each.section != RELOCATABLE_SECTION]
    its_list = built_for(linked) or built_for(code_sets)
    entries = tuple(count_entries(code_sets).items())
    return Part(
        path, role, its_list, _targets(code_sets), entries, _ptx_version(code_sets, its_list)
    )


def count_entries(code_sets: Iterable[CodeSet]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for code_set in code_sets:
        total.update(code_set.entries)
    return {name: total[name] for name in sort_targets(total)}


def _why_unmeasured(own: Sequence[Library], every: list[CodeSet]) -> str:
    if any(code_set.fatbins is None for code_set in every):
        return NO_FATBINS
    external = next((library.external for library in own if library.external), "")
    return f"its GPU code is in {external}, which are not read" if external else ""


def _ptx_version(code_sets: Sequence[CodeSet], its_list: tuple[str, ...]) -> str:
    """Of the PTX that the driver would have to compile, or else of any."""
    ptx = {name for name in its_list if parse_target(name).kind == "ptx"}
    used = [code_set for code_set in code_sets if code_set.loadable & ptx]
    return max((each.ptx_version for each in used or code_sets), key=numbers, default="")


def _targets(code_sets: Iterable[CodeSet]) -> tuple[str, ...]:
    return sort_targets(name for code_set in code_sets for name in code_set.loadable)


def _file_name(path: str) -> str:
    return path.rpartition("/")[2].lower()
