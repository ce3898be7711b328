"""Weighs a package's GPU code: what it is built for, and what only a few kernels have.

A project compiles nearly all its files with one list of flags, while special kernels and statically
linked vendor code scatter over other sets of targets. So the heaviest set is what it is built for.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from archmatrix.model.libraries import RELOCATABLE_SECTION, CodeSet, Library
from archmatrix.model.rows import Code, Part, Role
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.vendors import is_vendor_library, is_vendor_package
from archmatrix.model.versions import numbers, toolkit_in

# Code outside the usual sections is all of cuFFT, but in torch it is profiler stubs (under 0.1 % of
# their library) or a static vendor library (9 % of torch 1.13.1's code).
_REAL_SHARE_OF_CODE = 0.2
_REAL_SHARE_OF_FILE = 0.01
_KERNEL_RESOURCES = ".cask_resource"  # cuBLASLt and cuDNN keep kernels here
_OVERWHELMING = 0.9
_TOOLKIT_TAG = re.compile(r"[_-](cuda|cu|rocm)[0-9]{2,}(?=[._-])")
NO_CONTAINERS = "cuobjdump does not show which targets the bulk of the code has"


def weigh(libraries: Iterable[Library], package: str | None) -> Code:
    """`package` is None for loose files, where vendor libraries count if they are all there is."""
    having = [library for library in libraries if library.has_gpu_code]
    own = [library for library in having if not is_vendor_library(library.path)]
    if is_vendor_package(package or "") or (package is None and not own):
        own = having
    counted = {path: sets for path, sets in _counted(own).items() if _targets(sets)}
    every = [code_set for sets in counted.values() for code_set in sets]

    roles: dict[str, Role] = dict.fromkeys(counted, "secondary")
    alternatives = _alternatives(counted)
    roles |= dict.fromkeys(alternatives, "alternative")
    if counted and not alternatives:
        roles[max(counted, key=lambda path: _bytes(counted[path]))] = "main"
    parts = [
        _part(path, roles[path], sets)
        for path, sets in counted.items()
        if _with_functions(sets) or not _with_functions(every)
    ]
    for library in having:
        if library not in own and _targets(sets := _counted([library])[library.path]):
            parts.append(_part(library.path, "bundled", sets))

    external = next((library.external for library in own if library.external), "")
    unmeasured = f"its GPU code is in {external}, which are not read" if external else ""
    if any(code_set.containers is None for code_set in every):
        unmeasured = NO_CONTAINERS
    deciding = [counted[path] for path in alternatives] or [every]
    built_for = sort_targets(name for sets in deciding for name in _bulk(sets))
    return Code(
        built_for=() if unmeasured else built_for,
        targets=_targets(every),
        ptx_version=_ptx_version(every, built_for),
        parts=tuple(sorted(parts, key=lambda part: part.path)),
        unmeasured=unmeasured,
    )


def _counted(libraries: Sequence[Library]) -> dict[str, list[CodeSet]]:
    def elsewhere(library: Library) -> list[CodeSet]:
        found = [code_set for code_set in library.code if not code_set.is_standard]
        return found if _bytes(found) >= _REAL_SHARE_OF_FILE * library.size else []

    every = [code_set for library in libraries for code_set in library.code]
    share = _bytes(code_set for library in libraries for code_set in elsewhere(library))
    is_real = share >= _REAL_SHARE_OF_CODE * _bytes(every) and all(s.containers for s in every)
    counted: dict[str, list[CodeSet]] = defaultdict(list)
    for library in libraries:
        counted[library.path] += [
            code_set
            for code_set in library.code
            if code_set.is_standard
            or code_set.section == _KERNEL_RESOURCES
            or (is_real and code_set in elsewhere(library))
        ]
    return counted


def _alternatives(counted: dict[str, list[CodeSet]]) -> list[str]:
    """Libraries whose names differ only by toolkit, of which the package loads one."""
    by_stem = defaultdict(list)
    for path in counted:
        if _TOOLKIT_TAG.search(_base_name(path)):
            by_stem[_TOOLKIT_TAG.sub("", _base_name(path))].append(path)
    found = [
        path for paths in by_stem.values() if len(set(map(_toolkit, paths))) > 1 for path in paths
    ]
    rest = sum(_bytes(sets) for path, sets in counted.items() if path not in found)
    return found if found and rest <= max(_bytes(counted[path]) for path in found) else []


def _bulk(code_sets: Sequence[CodeSet]) -> tuple[str, ...]:
    if any(code_set.containers is None for code_set in code_sets):
        return ()
    by_vendor = defaultdict(list)
    for code_set in _with_functions(code_sets) or code_sets:
        if code_set.loadable:
            by_vendor[parse_target(min(code_set.loadable)).vendor].append(code_set)
    return sort_targets(name for sets in by_vendor.values() for name in _bulk_of_vendor(sets))


def _bulk_of_vendor(code_sets: list[CodeSet]) -> frozenset[str]:
    by_set = defaultdict(list)
    for code_set in code_sets:
        by_set[code_set.loadable].append(code_set)

    def weight(targets: frozenset[str]) -> tuple[int, int, tuple[str, ...]]:
        linked = (each for each in by_set[targets] if each.section != RELOCATABLE_SECTION)
        return _bytes(by_set[targets]), _bytes(linked), sort_targets(targets)

    heaviest = max(by_set, key=weight)
    # A set for one capability is special-purpose code, unless it is nearly all that there is.
    if _bytes(by_set[heaviest]) >= _OVERWHELMING * _bytes(code_sets) and (
        _containers(by_set[heaviest]) >= _OVERWHELMING * _containers(code_sets)
    ):
        return heaviest
    single = [targets for targets in by_set if len(_processors(targets)) == 1]
    general = max(
        (targets for targets in by_set if targets not in single), key=weight, default=None
    )
    single_targets = frozenset().union(*single)
    # cuBLASLt and cuFFT are split by architecture instead: there, every target counts.
    if general is None or (
        len(_processors(single_targets)) > 1
        and sum(_bytes(by_set[targets]) for targets in single) > _bytes(by_set[general])
        and 2 * len(_majors(single_targets) & _majors(general)) >= len(_majors(general))
    ):
        return frozenset().union(*by_set)
    return general


def _part(path: str, role: Role, code_sets: list[CodeSet]) -> Part:
    entries: Counter[str] = Counter()
    for code_set in code_sets:
        entries.update(code_set.entries)
    # Within one library the linked code is what gets loaded. What went into the link can include
    # a vendor's objects that outweigh it, as in libtorch_nvshmem.so.
    linked = [each for each in _with_functions(code_sets) if each.section != RELOCATABLE_SECTION]
    listed, built_for = sort_targets(entries), _bulk(linked) or _bulk(code_sets)
    return Part(
        path,
        role,
        built_for,
        targets=_targets(code_sets),
        entries=tuple(f"{name}={entries[name]}" for name in listed),
        toolkit=_toolkit(path) if role == "alternative" else "",
        ptx_version=_ptx_version(code_sets, built_for),
    )


def _ptx_version(code_sets: Sequence[CodeSet], built_for: tuple[str, ...]) -> str:
    """Of the PTX that the driver would have to compile, or else of any."""
    used = [
        s for s in code_sets if any(n.startswith("compute_") for n in s.loadable & set(built_for))
    ]
    return max((each.ptx_version for each in used or code_sets), key=numbers, default="")


def _with_functions(code_sets: Iterable[CodeSet]) -> list[CodeSet]:
    return [code_set for code_set in code_sets if not code_set.blank]


def _targets(code_sets: Iterable[CodeSet]) -> tuple[str, ...]:
    return sort_targets(name for code_set in code_sets for name in code_set.loadable)


def _bytes(code_sets: Iterable[CodeSet]) -> int:
    return sum(code_set.stored_bytes for code_set in code_sets)


def _containers(code_sets: Iterable[CodeSet]) -> int:
    return sum(code_set.containers or 0 for code_set in code_sets)


def _processors(targets: Iterable[str]) -> set[str]:
    return {parse_target(name).processor for name in targets}


def _majors(targets: Iterable[str]) -> set[str]:
    return {name[:-1] if name.startswith("sm_") else name[:-2] for name in _processors(targets)}


def _base_name(path: str) -> str:
    return path.rpartition("/")[2].lower()


def _toolkit(path: str) -> str:
    return toolkit_in(_base_name(path))
