"""Whether the kernels of a package load on one GPU, and which of them it has to do without."""

from collections.abc import Iterator
from functools import cache, lru_cache

from msgspec.structs import replace

from archmatrix.hardware.drivers import FIRST_UNKNOWN_BRANCH, is_known_toolkit
from archmatrix.hardware.matching import best_target, needs_jit, serves
from archmatrix.hardware.reference import NVIDIA, is_known_gpu
from archmatrix.model.code import Code, KernelGroup, LibraryCode, by_library, own_groups
from archmatrix.model.distributions import Distribution, unpackaged
from archmatrix.model.findings import (
    BeyondReference,
    FamiliesMissing,
    FewKernels,
    Finding,
    GfxOverrideIsRisky,
    JetsonNeedsOwnCode,
    LibrariesForOtherCards,
    LibrariesLackCode,
    LoadsAlternative,
    MainCodeMissing,
    NeedsGfxFeature,
    NeedsJit,
    NoCode,
    NoLibraryForToolkit,
    OnlyVendoredKernels,
    OrinNeedsCuda13,
    OwnCodeMissing,
    PartlyNeedsJit,
    SourceFilesMissing,
)
from archmatrix.model.machines import Driver
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Verdict
from archmatrix.model.versions import numbers, satisfies
from archmatrix.profiles.packages import profile_of
from archmatrix.verdict.coverage import kernel_coverage
from archmatrix.verdict.drivers import with_driver


def judge_kernels(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    if package.code.alternatives:
        return _judge_alternatives(package, gpu, driver)
    return _judge_all_code(package, gpu, driver)


def _judge_all_code(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    coverage = kernel_coverage(package, gpu)
    via = best_target(package.code.built_for, gpu.name, package.toolkit)
    if via is None:
        return _without_main_code(package, gpu)
    if coverage.own_missing.is_significant:
        missing = OwnCodeMissing(coverage.own_general_missing, coverage.own_missing.whole)
        return Verdict("no", findings=(missing,))

    is_jit = needs_jit(via) or coverage.own_by_jit.is_significant
    verdict = Verdict("jit" if is_jit else "native", via.name, (), coverage.lost_families)
    if needs_jit(via):
        verdict = verdict.with_last(NeedsJit(via.name))
    elif coverage.by_jit:
        verdict = verdict.with_last(PartlyNeedsJit(coverage.by_jit))

    if gpu.vendor == "amd":
        remarks = *_on_amd_features(package, via, gpu), *_beyond_reference(package, gpu, None)
        return verdict.with_last(*remarks)
    verdict = with_driver(verdict, package, gpu, driver)
    if not verdict.kernels_load:
        return verdict
    return verdict.with_last(*_on_orin(package, via, gpu), *_beyond_reference(package, gpu, driver))


@lru_cache(maxsize=4096)  # it is the same with every driver
def _without_main_code(package: Distribution, gpu: Target) -> Verdict:
    coverage = kernel_coverage(package, gpu)
    # The code that does not load may be optional, however large it is.
    libraries = coverage.libraries_for_this_card
    if fitting := tuple(path for path, amount in libraries.items() if amount.is_significant):
        findings = LibrariesForOtherCards(fitting), MainCodeMissing(package.code.built_for)
        return Verdict("unknown", findings=findings)
    return Verdict("no", findings=tuple(_no_code(package, gpu, coverage.serving_families)))


def _no_code(package: Distribution, gpu: Target, serving: tuple[str, ...]) -> Iterator[Finding]:
    code = package.code
    of_vendor = tuple(name for name in code.built_for if parse_target(name).vendor == gpu.vendor)
    with_kernels = tuple(name for group in code.kernel_groups for name in group.targets)
    if serving and all(serving):
        yield OnlyVendoredKernels(code.built_for, serving)
    elif few := best_target(with_kernels or code.targets, gpu.name, package.toolkit):
        yield FewKernels(few.name)
    else:
        yield NoCode(gpu.name, of_vendor)
    if of_vendor and gpu.vendor == "amd":
        yield GfxOverrideIsRisky()
    if of_vendor and gpu.number in NVIDIA.tegra.capabilities:
        yield JetsonNeedsOwnCode()
    yield from _beyond_reference(package, gpu, None)


def _on_orin(package: Distribution, via: Target, gpu: Target) -> Iterator[Finding]:
    if gpu.number == NVIDIA.tegra.orin != via.number and not needs_jit(via):
        promised = NVIDIA.tegra.orin_promised_from
        is_promised = package.toolkit.oldest >= numbers(promised)
        yield OrinNeedsCuda13(via.name, "" if is_promised else promised)


def _on_amd_features(package: Distribution, via: Target, gpu: Target) -> Iterator[Finding]:
    for feature in via.features:
        opposite = f"{gpu.processor}:{feature[:-1]}{'-' if feature.endswith('+') else '+'}"
        has_both = any(serves(name, opposite, Toolkit()) for name in package.code.built_for)
        if feature not in gpu.features and not has_both:
            yield NeedsGfxFeature(feature)


def _beyond_reference(
    package: Distribution, gpu: Target, driver: Driver | None
) -> Iterator[Finding]:
    arch = "" if is_known_gpu(gpu) else gpu.name
    is_new_toolkit = package.toolkit.is_cuda and not is_known_toolkit(package.toolkit)
    is_new_driver = driver is not None and driver.branch >= FIRST_UNKNOWN_BRANCH
    if arch or is_new_toolkit or is_new_driver:
        yield BeyondReference(arch, package.toolkit if is_new_toolkit else None, is_new_driver)


# A package that has one library for each toolkit


def _judge_alternatives(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    newest_first = sorted(
        package.code.alternatives, key=lambda library: library.toolkit.oldest, reverse=True
    )
    toolkit = package.toolkit
    if toolkit.is_exact:
        loaded = _loaded_with(package, newest_first)
        if loaded is None:
            offered = tuple(library.toolkit for library in reversed(newest_first))
            return Verdict("no", findings=(NoLibraryForToolkit(toolkit, offered),))
        verdict = _judge_all_code(one_library_of(package, loaded), gpu, driver)
        return verdict.with_first(LoadsAlternative((loaded.file_name,), toolkit))
    if not best_target(package.code.built_for, gpu.name, Toolkit()):
        return Verdict("no", findings=tuple(_no_code(package, gpu, ())))
    possible = [each for each in newest_first if each.toolkit.may_be(toolkit)] or newest_first
    verdicts = {
        library.file_name: _judge_all_code(one_library_of(package, library), gpu, driver)
        for library in possible
    }
    best = min(verdicts.values(), key=lambda verdict: verdict.rank)
    names = tuple(name for name, each in verdicts.items() if each.answer == best.answer)
    return best.with_first(LoadsAlternative(names))


def _loaded_with(package: Distribution, newest_first: list[LibraryCode]) -> LibraryCode | None:
    """The library for its toolkit, or else the nearest of the same major, an older one first."""
    toolkit, exact_in = package.toolkit, profile_of(package.name).needs_exact_toolkit
    if exact_in and satisfies(package.version, exact_in):
        return next((each for each in newest_first if each.toolkit == toolkit), None)
    major = Toolkit(toolkit.family, toolkit.major)
    same_major = [each for each in newest_first if each.toolkit.may_be(major)]
    not_newer = [each for each in same_major if each.toolkit.oldest <= toolkit.oldest]
    return next(iter(not_newer or reversed(same_major)), None)


def code_that_decided(package: Distribution, verdict: Verdict) -> Distribution:
    """The package itself, or that one of its alternative libraries which the verdict is about."""
    loaded = [f.libraries[0] for f in verdict.findings if isinstance(f, LoadsAlternative)]
    named = (each for each in package.code.alternatives if each.file_name in loaded)
    return next((one_library_of(package, library) for library in named), package)


def one_library_of(package: Distribution, library: LibraryCode) -> Distribution:
    groups = _groups_by_library(package.code).get(library.path, ())
    # A vendor's library picks its kernels by card, so any of its targets will do.
    is_vendors = library.role == "bundled" or (groups and all(g.is_prebuilt for g in groups))
    built_for = library.targets if is_vendors else library.built_for
    if not own_groups(groups):  # here the vendored kernels are all that there is to judge
        groups = tuple(replace(group, family="") for group in groups)
    code = Code(
        built_for,
        library.targets,
        library.ptx_version,
        unmeasured="" if built_for else package.code.unmeasured,
        kernel_groups=groups,
        rocm=package.code.rocm if library.role == "alternative" else None,
    )
    metadata = unpackaged(package.metadata.platform)
    return Distribution(metadata, (), library.toolkit or package.toolkit, code)


@cache
def _groups_by_library(code: Code) -> dict[str, tuple[KernelGroup, ...]]:
    return {path: tuple(groups) for path, groups in by_library(code.kernel_groups).items()}


# What a package that runs has to do without


@lru_cache(maxsize=4096)  # they are the same with every driver
def missing_kernels(package: Distribution, gpu: Target, *, fails: bool) -> tuple[Finding, ...]:
    """Whole families first, then whole libraries, then single source files. Each is named once."""
    coverage = kernel_coverage(package, gpu)
    lost = tuple(
        group
        for row in coverage.rows
        if row.family in coverage.lost_families
        for group in row.missing
    )
    found: list[Finding] = [FamiliesMissing(lost)] if lost else []

    in_lost_families = set(lost)
    with_code_left = {g.library for g in package.code.kernel_groups if g not in in_lost_families}
    lacking = [
        library
        for library in package.code.libraries
        if _lacks_card(package, library, gpu)
        and (fails or library.role == "bundled" or library.path in with_code_left or not lost)
    ]
    for role in "main", "secondary", "bundled":
        if names := tuple(each.file_name for each in lacking if each.role == role):
            found.append(LibrariesLackCode(role, names, severity="fails" if fails else "warns"))

    named = {library.path for library in lacking}
    rest = (g for g in coverage.missing if g not in in_lost_families and g.library not in named)
    if source_files := tuple(rest):
        found.append(SourceFilesMissing(source_files))
    return tuple(found)


def _lacks_card(package: Distribution, library: LibraryCode, gpu: Target) -> bool:
    if library.is_an_alternative or library.built_for == package.code.built_for:
        return False
    is_for_this_vendor = any(parse_target(name).vendor == gpu.vendor for name in library.targets)
    its_list = one_library_of(package, library).code.built_for
    return is_for_this_vendor and not best_target(its_list, gpu.name, package.toolkit)
