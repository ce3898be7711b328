"""Whether the kernels of a package load on one GPU, and which of them it has to do without."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

from msgspec.structs import replace

from archmatrix.common.text import listed, some_of
from archmatrix.hardware.drivers import FIRST_UNKNOWN_BRANCH, is_known_toolkit
from archmatrix.hardware.matching import best_target, needs_jit, serves
from archmatrix.hardware.reference import NVIDIA, is_known_gpu
from archmatrix.model.code import (
    Amount,
    Code,
    KernelGroup,
    LibraryCode,
    amount_of,
    by_library,
    own_groups,
)
from archmatrix.model.distributions import Distribution, unpackaged
from archmatrix.model.findings import (
    FamiliesMissing,
    Finding,
    LoadsAlternative,
    SourceFilesMissing,
    failure,
    kernels_in,
    no_code_for,
    note,
    such_as,
    warning,
)
from archmatrix.model.machines import Driver
from archmatrix.model.targets import Target, parse_target, sort_targets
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
        missing = _own_code_missing(coverage.own_general_missing, coverage.own_missing.whole)
        return Verdict("no", findings=(missing,))

    is_jit = needs_jit(via) or coverage.own_by_jit.is_significant
    verdict = Verdict("jit" if is_jit else "native", via.name, (), coverage.lost_families)
    if needs_jit(via):
        slow = f"the driver has to compile {via.name} for it, so the first start is slow"
        verdict = verdict.with_last(warning("needs-jit", slow))
    elif coverage.by_jit:
        slow = (
            f"the driver has to compile {kernels_in(coverage.by_jit)}, so their first use is slow"
        )
        verdict = verdict.with_last(warning("needs-jit", slow))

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
        return Verdict("unknown", findings=tuple(_some_libraries_fit(package, fitting)))
    return Verdict("no", findings=tuple(_no_code(package, gpu, coverage.serving_families)))


def _own_code_missing(missing: Sequence[KernelGroup], whole: Amount) -> Finding:
    part = amount_of(missing)
    files = f"{part.fatbins:,} of its {whole.fatbins:,} kernel files"
    of_bytes = part.stored_bytes / max(whole.stored_bytes, 1)
    if of_bytes > part.fatbins / max(whole.fatbins, 1):
        files += f", with {of_bytes:.0%} of its GPU code,"
    have = "has" if part.fatbins == 1 else "have"
    targets = ", ".join(sort_targets(name for group in missing for name in group.targets))
    return failure(
        "missing-kernels",
        f"many of its operations will fail: {files} {have} no code for this card, "
        f"only for {targets}{such_as(missing)}",
    )


def _some_libraries_fit(package: Distribution, fitting: Sequence[str]) -> Iterator[Finding]:
    names = [path.rpartition("/")[2] for path in fitting]
    only = f"only {some_of(names)} {'is' if len(names) == 1 else 'are'} for this one"
    apart = f"its libraries are built for different cards, and {only}"
    yield warning("unsettled", f"{apart}; whether that is enough depends on the use")
    most = f"most of its own code, which is built for {', '.join(package.code.built_for)}"
    yield warning("missing-kernels", f"{most}, does not load on this card")


def _no_code(package: Distribution, gpu: Target, serving: tuple[str, ...]) -> Iterator[Finding]:
    code = package.code
    of_vendor = tuple(name for name in code.built_for if parse_target(name).vendor == gpu.vendor)
    with_kernels = tuple(name for group in code.kernel_groups for name in group.targets)
    if serving and all(serving):
        own = f"its own kernels are built for {', '.join(code.built_for)}"
        yield failure(
            "few-kernels", f"{own}; only its {listed(serving)} kernels have code for this card"
        )
    elif few := best_target(with_kernels or code.targets, gpu.name, package.toolkit):
        only = f"only a few kernels exist for this card ({few.name})"
        yield failure("few-kernels", f"{only}; most operations will fail")
    else:
        yield no_code_for(gpu.name, of_vendor)
    if of_vendor and gpu.vendor == "amd":
        risk = "forcing another target with HSA_OVERRIDE_GFX_VERSION is a risk"
        yield note("gfx-override", f"{risk}: it can hang the machine")
    if of_vendor and gpu.number in NVIDIA.tegra.capabilities:
        yield note("jetson", "a Jetson does not run the code of desktop cards of its generation")
    yield from _beyond_reference(package, gpu, None)


def _on_orin(package: Distribution, via: Target, gpu: Target) -> Iterator[Finding]:
    if gpu.number == NVIDIA.tegra.orin != via.number and not needs_jit(via):
        promised = NVIDIA.tegra.orin_promised_from
        needs = f"Orin runs {via.name} code only with a JetPack for CUDA 13"
        if package.toolkit.oldest < numbers(promised):
            needs += f"; users report it, but it is promised only from CUDA {promised}"
        yield note("jetson", needs)


def _on_amd_features(package: Distribution, via: Target, gpu: Target) -> Iterator[Finding]:
    for feature in via.features:
        opposite = f"{gpu.processor}:{feature[:-1]}{'-' if feature.endswith('+') else '+'}"
        has_both = any(serves(name, opposite, Toolkit()) for name in package.code.built_for)
        if feature not in gpu.features and not has_both:
            yield warning("gfx-feature", f"the code runs only while the GPU is set to {feature}")


def _beyond_reference(
    package: Distribution, gpu: Target, driver: Driver | None
) -> Iterator[Finding]:
    new = [] if is_known_gpu(gpu) else [gpu.name]
    if package.toolkit.is_cuda and not is_known_toolkit(package.toolkit):
        new.append(package.toolkit.title)
    if driver and driver.branch >= FIRST_UNKNOWN_BRANCH:
        new.append("this driver")
    if new:
        newer = f"{listed(new)} {'is' if len(new) == 1 else 'are'} newer than the reference data"
        yield note("beyond-reference", f"{newer}; this follows the general rules")


# A package that has one library for each toolkit


def _judge_alternatives(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    newest_first = sorted(
        package.code.alternatives, key=lambda library: library.toolkit.oldest, reverse=True
    )
    toolkit = package.toolkit
    if toolkit.is_exact:
        loaded = _loaded_with(package, newest_first)
        if loaded is None:
            offered = (library.toolkit for library in reversed(newest_first))
            versions = [each.version for each in offered if each.family == toolkit.family]
            but = f", only for {listed(versions)}" if versions else ""
            lacks = f"it has no library for {toolkit.title}{but}, so it cannot use the GPU"
            return Verdict("no", findings=(failure("missing-library", lacks),))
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
        unmeasured=None if built_for else package.code.unmeasured,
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
    """Name what a package lacks, once each: families, then libraries, then source files."""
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
            found.append(libraries_lack_code(role, names, fails=fails))

    named = {library.path for library in lacking}
    rest = (g for g in coverage.missing if g not in in_lost_families and g.library not in named)
    if source_files := tuple(rest):
        found.append(SourceFilesMissing(source_files))
    return tuple(found)


def libraries_lack_code(role: str, names: Sequence[str], *, fails: bool) -> Finding:
    what = f"library {names[0]} is" if len(names) == 1 else f"libraries {some_of(names)} are"
    message = f"the {role} {what} not built for this card; calls into that code may fail"
    return (failure if fails else warning)("missing-kernels", message)


def _lacks_card(package: Distribution, library: LibraryCode, gpu: Target) -> bool:
    if library.is_an_alternative or library.built_for == package.code.built_for:
        return False
    is_for_this_vendor = any(parse_target(name).vendor == gpu.vendor for name in library.targets)
    its_list = one_library_of(package, library).code.built_for
    return is_for_this_vendor and not best_target(its_list, gpu.name, package.toolkit)
