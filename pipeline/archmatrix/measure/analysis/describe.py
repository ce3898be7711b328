"""From the metadata and the measured libraries of a package to a distribution."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from archmatrix.measure.analysis.kernel_groups import (
    built_for,
    groups_of_library,
    groups_of_package,
    with_unnamed_vendor_code,
)
from archmatrix.measure.analysis.rocm import rocm_files_of, with_kpack_archives
from archmatrix.measure.analysis.significance import THRESHOLDS, Comparison
from archmatrix.model.code import (
    IN_KPACK_FILES,
    NO_CODE,
    NO_FATBINS,
    Amount,
    Code,
    KernelGroup,
    LibraryCode,
    Role,
    RuntimeCompiler,
    Unmeasured,
    amount_of,
    by_library,
    own_groups,
)
from archmatrix.model.distributions import Distribution, Metadata
from archmatrix.model.libraries import CodeSet, Library
from archmatrix.model.modules import modules_passed_over
from archmatrix.model.records import Contents
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.toolkits import Toolkit, toolkit_from, toolkit_in
from archmatrix.model.versions import name_in, numbers
from archmatrix.profiles.built_with import compilers_of, describe, holder_of
from archmatrix.profiles.vendors import (
    VENDORS,
    cuda_major_of,
    family_of_kernels,
    is_vendor_library,
    own_libraries,
)

_KERNEL_RESOURCES = ".cask_resource"  # cuBLASLt and cuDNN keep kernels here

_FOR_WINDOWS = (".dll", ".pyd", ".exe")
_TOOLKIT_LABEL = re.compile(r"[_-](cuda|cu|rocm)[0-9]{2,}(?=[._-])")

_CodeByPath = dict[str, list[CodeSet]]


def describe_package(
    metadata: Metadata, libraries: Sequence[Library], platform: str = ""
) -> Distribution:
    """Work out a package's code from its libraries. Every command gets it from here.

    `platform` is the machine's, for a package that installs on any.
    """
    libraries = _for_platform(libraries, metadata.platform or platform)
    stale = modules_passed_over((e.path for e in libraries), metadata.python, metadata.platform)
    libraries = [library for library in libraries if library.path not in stale]
    own = own_libraries(libraries, metadata.name)
    own_paths = {library.path for library in own}
    bundled = (each for each in libraries if each.has_gpu_code and each.path not in own_paths)
    arch_flags = max((library.arch_flags for library in libraries), key=len, default=())
    not_a_vendors = [e for e in libraries if e.path in own_paths or not is_vendor_library(e.path)]
    compilers = () if metadata.is_labelled_cpu else compilers_of(not_a_vendors, libraries)
    code = _code_of(tuple(own), tuple(bundled), arch_flags, compilers)
    text_ptx = max((each.text_ptx for each in not_a_vendors), key=numbers, default="")
    compiler = _built_in_compiler(own)
    if code.targets and (text_ptx or compiler):
        code = replace(code, text_ptx=text_ptx, built_in_compiler=compiler)
    elif text_ptx and not (code.exists or compilers or metadata.is_labelled_cpu):
        code = replace(
            code,
            unmeasured=Unmeasured("not-examined", "its only GPU code is PTX that it keeps as text"),
        )
    if rocm := rocm_files_of(not_a_vendors, libraries):
        code = with_kpack_archives(replace(code, rocm=rocm))
    return describe(metadata, code)


def platform_of_library(library: Library) -> str:
    """Return the platform of a host's binary, and "" for kernel files or where it is not known."""
    return library.platform or ("win-64" if library.path.lower().endswith(_FOR_WINDOWS) else "")


def _for_platform(libraries: Sequence[Library], platform: str) -> Sequence[Library]:
    """Leave out the libraries for other systems, if the package has some for this one."""
    wanted = platform.removesuffix("-musl")
    if not wanted or wanted not in map(platform_of_library, libraries):
        return libraries
    return [each for each in libraries if platform_of_library(each) in ("", wanted)]


def _built_in_compiler(libraries: Sequence[Library]) -> str:
    named = [each for library in libraries for code in library.code for each in code.kernels]
    for compiler in VENDORS.built_in_compilers:
        own = amount_of(each for each in named if re.match(compiler.kernels, each.name)).fatbins
        if own > 1 and own >= compiler.share * amount_of(named).fatbins:
            return compiler.name
    return ""


def declared_code(contents: Contents) -> Code:
    """Return the code that a package says it has, with the kernel files that its paths show."""
    found = describe_package(contents.metadata, contents.libraries).code
    flags = found.arch_flags
    return Code(flags, flags, arch_flags=flags, rocm=found.rocm) if flags else NO_CODE


def difference_from_declared(code: Code) -> str:
    """Say how measured code differs from the list that it states, or return ""."""

    def comparable(names: tuple[str, ...]) -> set[str]:
        # A declared gfx90a stands for the code of both xnack settings.
        return {name.partition(":")[0] for name in names}

    declared, built = comparable(code.arch_flags), comparable(code.built_for)
    differences = {"declares but lacks": declared - built, "has undeclared": built - declared}
    found = (f"{verb} {', '.join(sort_targets(e))}" for verb, e in differences.items() if e)
    return ", and ".join(found) if declared and built else ""


def unless_holder_is_among(package: Distribution, names: Collection[str]) -> Distribution:
    """Mark half of a split package as unmeasured if its other half is not among these."""
    if package.code.exists or not package.toolkit:
        return package
    holder = holder_of(package.metadata)
    if not holder or name_in(holder) in names:
        return package
    reason = Unmeasured("in-holder", holder)
    return replace(package, code=Code(unmeasured=reason, arch_flags=package.code.arch_flags))


@lru_cache(maxsize=256)  # the Python builds of a release mostly have the same libraries
def _code_of(
    own: tuple[Library, ...],
    bundled: tuple[Library, ...],
    flags: tuple[str, ...],
    compilers: tuple[RuntimeCompiler, ...],
) -> Code:
    counted = _code_that_counts(own)
    alternatives = _alternatives(counted)
    groups = groups_of_package(counted)
    if alternatives:
        of_each = (built_for(by_library(groups)[path]) for path in alternatives)
        its_list = sort_targets(name for names in of_each for name in names)
    else:
        its_list = built_for(groups)
        groups = with_unnamed_vendor_code(groups, its_list)
    by_path = by_library(groups)
    libraries = [*_own_libraries(counted, by_path, alternatives), *_bundled_libraries(bundled)]
    unmeasured = _why_unmeasured(own, counted)
    # Without names, as in a format 1 record, a vendor's static code would pass for its own.
    has_authors = any(group.kernels for group in groups) and unmeasured in (None, IN_KPACK_FILES)
    return Code(
        built_for=its_list if unmeasured in (None, IN_KPACK_FILES) else (),
        targets=sort_targets(t for path in counted for t in _targets(counted[path], by_path[path])),
        ptx_version=_ptx_version(own_groups(groups), its_list),
        libraries=tuple(sorted(libraries, key=lambda library: library.path)),
        unmeasured=unmeasured,
        arch_flags=flags,
        kernel_groups=tuple(groups) if has_authors else (),
        built_with=None if alternatives else _built_with(own, counted, its_list),
        compilers=compilers,
    )


def _code_that_counts(libraries: Sequence[Library]) -> _CodeByPath:
    """The code that is meant to run, of each library that has any."""
    with_unusual_code = _with_significant_unusual_code(libraries)
    counted: _CodeByPath = defaultdict(list)
    for library in libraries:
        for code_set in library.code:
            is_usual = code_set.is_standard or code_set.section == _KERNEL_RESOURCES
            if is_usual or library.path in with_unusual_code:
                counted[library.path].append(code_set)
    return {path: sets for path, sets in counted.items() if any(each.with_kernels for each in sets)}


def _with_significant_unusual_code(libraries: Sequence[Library]) -> set[str]:
    """The libraries whose code outside the usual sections counts.

    That is all of cuFFT, and most of the fatbins of a package that generates its kernels.
    Elsewhere it is a profiler's stubs or a static vendor library.
    """
    every = [code_set for library in libraries for code_set in library.code]
    if not all(code_set.fatbins for code_set in every):
        return set()
    amounts = {library.path: _unusual_code(library) for library in libraries}
    total = Amount(*map(sum, zip(Amount(0, 0), *amounts.values(), strict=True)))
    if not Comparison(total, amount_of(every), THRESHOLDS.unusual_sections).is_significant:
        return set()
    return {path for path, amount in amounts.items() if any(amount)}


def _unusual_code(library: Library) -> Amount:
    """Return its code outside the usual sections, without a vendor's many small fatbins."""
    unusual = [code_set for code_set in library.code if not code_set.is_standard]
    named = (kernels for code_set in unusual for kernels in code_set.kernels)
    own = (each for each in named if not family_of_kernels(each, library.path))
    size = amount_of(unusual).stored_bytes
    in_its_file = Comparison(
        Amount(size, 0), Amount(library.size, 0), THRESHOLDS.unusual_in_its_file
    )
    return Amount(size if in_its_file.is_significant else 0, amount_of(own).fatbins)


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
    sizes = {path: amount_of(code_sets).stored_bytes for path, code_sets in counted.items()}
    rest = sum(size for path, size in sizes.items() if path not in found)
    return found if rest <= max((sizes[path] for path in found), default=0) else []


def _own_libraries(
    counted: _CodeByPath, groups: Mapping[str, list[KernelGroup]], alternatives: list[str]
) -> list[LibraryCode]:
    paths = [path for path in counted if groups.get(path)]
    roles: dict[str, Role] = dict.fromkeys(alternatives, "alternative")
    roles |= {path: "kernel-files" for path in paths if all(g.is_kernel_file for g in groups[path])}
    if not alternatives and (linked := [path for path in paths if path not in roles]):
        main = max(linked, key=lambda path: amount_of(own_groups(groups[path])).stored_bytes)
        roles[main] = "main"
    return [_library(p, roles.get(p, "secondary"), counted[p], groups[p]) for p in paths]


def _bundled_libraries(libraries: Iterable[Library]) -> list[LibraryCode]:
    return [
        _library(path, "bundled", code_sets, groups_of_library(path, code_sets, is_vendors=True))
        for library in libraries
        for path, code_sets in _code_that_counts([library]).items()
    ]


def _library(
    path: str, role: Role, code_sets: list[CodeSet], groups: list[KernelGroup]
) -> LibraryCode:
    # Within one library the linked code is what gets loaded. What went into the link can include
    # a vendor's objects that outweigh it.
    linked = [group for group in groups if not group.is_relocatable]
    has_fatbins = all(code_set.fatbins for code_set in code_sets)
    its_list = built_for(linked or groups) if has_fatbins else ()
    entries, sizes = count_entries(code_sets), bytes_by_target(code_sets)
    return LibraryCode(
        path,
        role,
        built_for=its_list,
        targets=_targets(code_sets, groups),
        entries=tuple(entries.items()),
        ptx_version=_ptx_version(groups, its_list),
        target_bytes=tuple(sizes[name] for name in entries) if sizes else (),
        blank_entries=tuple(count_blank_entries(code_sets).items()),
    )


def count_entries(code_sets: Iterable[CodeSet]) -> dict[str, int]:
    return _summed(code_set.entries for code_set in code_sets)


def count_blank_entries(code_sets: Iterable[CodeSet]) -> dict[str, int]:
    return _summed(
        {name: n for name, n in each.entries.items() if name in each.loadable - each.with_kernels}
        for each in code_sets
    )


def bytes_by_target(code_sets: Sequence[CodeSet]) -> dict[str, int]:
    """Return the bytes of each target, or nothing if the record's reader did not note them."""
    sizes = [each.target_bytes for each in code_sets if each.target_bytes]
    return _summed(sizes) if len(sizes) == len(code_sets) else {}


def _summed(by_target: Iterable[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for numbers_of_one in by_target:
        total.update(numbers_of_one)
    return {name: total[name] for name in sort_targets(total)}


def _targets(code_sets: Iterable[CodeSet], groups: Iterable[KernelGroup]) -> tuple[str, ...]:
    """Return a library's targets. Relocatable PTX counts only if a link can use it."""
    usable = {name for group in groups for name in group.targets}
    return sort_targets(
        name
        for code_set in code_sets
        for name in code_set.with_kernels
        if name in usable or not (code_set.is_relocatable and parse_target(name).kind == "ptx")
    )


def _why_unmeasured(own: Sequence[Library], counted: _CodeByPath) -> Unmeasured | None:
    if any(code_set.fatbins is None for sets in counted.values() for code_set in sets):
        return NO_FATBINS
    if unread := next((each for each in own if each.external and not each.kpack), None):
        return Unmeasured("external", unread.external)
    return IN_KPACK_FILES if any(library.kpack for library in own) else None


def _ptx_version(groups: Sequence[KernelGroup], its_list: tuple[str, ...]) -> str:
    """Return the version of the PTX that the driver would have to compile, or else of any."""
    ptx = {name for name in its_list if parse_target(name).kind == "ptx"}
    used = [group for group in groups if ptx.intersection(group.targets)]
    return max((each.ptx_version for each in used or groups), key=numbers, default="")


def _built_with(
    own: Sequence[Library], counted: _CodeByPath, its_list: tuple[str, ...]
) -> Toolkit | None:
    """Find the toolkit by the cubins for its own list, or else by what it links to."""
    every = (code_set for code_sets in counted.values() for code_set in code_sets)
    versions = [each.cuda for each in every if each.cuda and each.loadable <= set(its_list)]
    if versions:
        return toolkit_from("cuda", max(versions, key=numbers))
    major = max((cuda_major_of(name) for library in own for name in library.links_to), default=0)
    return Toolkit("cuda", major) if major else None


def _file_name(path: str) -> str:
    return path.rpartition("/")[2].lower()
