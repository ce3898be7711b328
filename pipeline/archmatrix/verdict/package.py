"""The verdict on one package by itself: its platform, its kernels, its compiler and its cuDNN."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from archmatrix.common.text import some_of
from archmatrix.hardware.drivers import has_cuda_compat
from archmatrix.hardware.gpu_names import is_for_data_centres
from archmatrix.hardware.matching import best_target
from archmatrix.hardware.reference import NVIDIA
from archmatrix.model.code import Code
from archmatrix.model.distributions import Cudnn, Distribution, Metadata, unpackaged
from archmatrix.model.findings import (
    Finding,
    NoGpuCode,
    NotExamined,
    OldDriver,
    Placeholder,
    WrongPlatform,
    as_doubt,
    failure,
    note,
    warning,
)
from archmatrix.model.machines import Card, Driver, Fleet
from archmatrix.model.platforms import system_and_processor
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.verdicts import Verdict, worst
from archmatrix.model.versions import numbers
from archmatrix.profiles.built_with import is_only_a_compiler
from archmatrix.profiles.packages import profile_of, whole_of
from archmatrix.profiles.vendors import (
    VENDORS,
    is_device_package,
    is_special_purpose_library,
    product_of,
    use_of_family,
)
from archmatrix.verdict.compilers import judge_compiler, only_compiles_for, with_its_compiler
from archmatrix.verdict.coverage import kernel_coverage
from archmatrix.verdict.drivers import dropped_by_driver, older_than_card
from archmatrix.verdict.kernels import (
    code_that_decided,
    judge_kernels,
    libraries_lack_code,
    missing_kernels,
    one_library_of,
)
from archmatrix.verdict.rocm import is_placeholder, with_kernel_databases, with_kpack_fills


def judge_package(
    package: Distribution, fleet: Fleet, *, every_library: bool = False
) -> dict[Card, Verdict]:
    key = as_cache_key(package)
    return {
        card: _with_compat_hint(
            _judge(key, card.gpu.target, card.driver, card.platform, every_library), key, card
        )
        for card in fleet
    }


def as_cache_key(package: Distribution) -> Distribution:
    """Cut down to what decides a verdict, so that builds that are alike are equal."""
    said, profile = package.metadata, profile_of(package.name)
    name_matters = (
        profile.compiles_at_run_time
        or whole_of(said.name).is_framework
        or is_device_package(said.name)
    )
    if profile.needs_exact_toolkit:
        metadata = Metadata("pip", said.name, said.version, platform=said.platform)
    else:
        metadata = unpackaged(said.platform, said.name if name_matters else "")
    return replace(package, metadata=metadata, needs=(), code=_without_counts(package.code))


@lru_cache(maxsize=4096)
def _without_counts(code: Code) -> Code:
    libraries = tuple(
        replace(library, entries=(), target_bytes=(), blank_entries=())
        for library in code.libraries
    )
    return replace(code, libraries=libraries, arch_flags=())


def only_bundles(package: Distribution) -> bool:
    """Tell whether all its GPU code is vendors'. For a framework, that is a CPU-only build."""
    has_a_use = package.code.exists or is_only_a_compiler(package)
    bundles = package.code.libraries or (package.code.rocm and package.code.rocm.databases)
    return bool(bundles) and not (has_a_use or whole_of(package.name).is_framework)


@lru_cache(maxsize=16384)
def _judge(
    package: Distribution, arch: str, driver: Driver | None, platform: str, every_library: bool
) -> Verdict:
    code, gpu = package.code, parse_target(arch)
    useless: list[Finding] = [*_on_platform(package.metadata.platform, platform)]
    if not (code.exists or is_only_a_compiler(package) or only_bundles(package)):
        useless.append(Placeholder() if is_placeholder(package) else NoGpuCode())
    if useless:
        return Verdict("no", findings=tuple(useless))
    if code.unmeasured:
        return Verdict("unknown", findings=(NotExamined(code.unmeasured.message),))
    if platform:  # drivers are numbered as on the machine's system
        package = replace(package, metadata=replace(package.metadata, platform=platform))

    if is_only_a_compiler(package) or only_compiles_for(package, gpu):
        verdict = judge_compiler(package, gpu, driver)
        if verdict.kernels_load:
            verdict = _with_bundled_libraries(verdict, package, gpu)
    elif code.targets:
        verdict = _judge_code(package, gpu, driver, every_library)
    else:
        verdict = _judge_bundled(package, gpu)
    if dropped := dropped_by_driver(gpu, driver):
        also_missing = verdict.findings if verdict.answer == "no" else ()
        return Verdict("no", findings=(dropped, *also_missing))
    return verdict


def _on_platform(built_for: str, machine: str) -> Iterator[Finding]:
    """Yield a finding if the platforms are known and differ. A machine may have musl unsaid."""
    differs = system_and_processor(built_for) != system_and_processor(machine)
    if built_for and machine and (differs or ("musl" in built_for and "musl" not in machine)):
        yield WrongPlatform(built_for, machine)


def _judge_code(
    package: Distribution, gpu: Target, driver: Driver | None, every_library: bool
) -> Verdict:
    verdict = with_kpack_fills(judge_kernels(package, gpu, driver), package, gpu)
    if verdict.kernels_load:
        verdict = with_kernel_databases(verdict, code_that_decided(package, verdict), gpu)
    if not verdict.kernels_load:
        return verdict
    if not package.code.alternatives:
        verdict = verdict.with_last(*missing_kernels(package, gpu, fails=every_library))
    if every_library:
        verdict = _with_every_library(verdict, package, gpu, driver)
    verdict = verdict.with_first(*_on_cudnn(package.cudnn, gpu))
    verdict = _with_static_libraries(verdict, package, gpu)
    verdict = verdict.with_worst_first(*_on_closed_libraries(package, gpu))
    return with_its_compiler(verdict, package, gpu) if verdict.kernels_load else verdict


def _with_static_libraries(verdict: Verdict, package: Distribution, gpu: Target) -> Verdict:
    """Add the built-in vendor libraries that pick kernels by card, and have none for this one."""
    decided = code_that_decided(package, verdict)
    for row in kernel_coverage(decided, gpu).static_libraries_for_other_cards:
        library, use = f"its built-in {row.family}", use_of_family(row.family)
        if not row.jit:
            lacks = f"{library} has no code for this card, so {use} will fail"
            verdict = verdict.with_first(failure("dependency", lacks))
        elif verdict.runs:
            doubt = (
                f"only the general kernels of {library} can be compiled for this card, "
                f"and not those for particular cards, so {use} may fail"
            )
            verdict = replace(verdict, answer="unknown").with_first(warning("unsettled", doubt))
    return verdict


def _on_closed_libraries(package: Distribution, gpu: Target) -> Iterator[Finding]:
    """Doubt a bundled library that chooses its kernels by card, on a newer generation."""
    for library in package.code.libraries:
        if product_of(library.file_name) in VENDORS.tied_to_their_cards:
            newest = max(parse_target(name).number for name in library.targets)
            if gpu.number // 10 > newest // 10:
                older = f"NVIDIA's {library.file_name} in it is older than this generation of cards"
                yield as_doubt(warning("unsettled", f"{older}, and may refuse the card"))


def _with_every_library(
    verdict: Verdict, package: Distribution, gpu: Target, driver: Driver | None
) -> Verdict:
    """The worst of the package and each of its libraries."""
    for library in package.code.libraries:
        if library.is_an_alternative or library.built_for == package.code.built_for:
            continue
        alone = judge_kernels(one_library_of(package, library), gpu, driver)
        is_explained = alone.answer == "no" and any(f.severity == "fails" for f in verdict.findings)
        if alone.answer != "native" and not is_explained:
            verdict = verdict.with_last(replace(alone.findings[0], library=library.path))
        verdict = replace(verdict, answer=worst([verdict.answer, alone.answer]))
    return verdict


def _judge_bundled(package: Distribution, gpu: Target) -> Verdict:
    """Judge a package by its vendors' libraries. They can show a failure, but never a use."""
    code = package.code
    databases = (each.library for each in (code.rocm.databases if code.rocm else ()))
    names = [*(each.file_name for each in code.libraries), *databases]
    bundles = f"it has no GPU code of its own, and only bundles {some_of(names)}"
    only_bundled = warning("unsettled", f"{bundles}, so whether it uses the GPU is not known")
    return _with_bundled_libraries(Verdict("unknown"), package, gpu).with_last(only_bundled)


def _with_bundled_libraries(verdict: Verdict, package: Distribution, gpu: Target) -> Verdict:
    """Add the bundled libraries to the verdict on a package that has no kernels for the card."""
    bundled = [each for each in package.code.libraries if each.role == "bundled"]
    if package.code.compilers or profile_of(package.name).compiles_at_run_time:
        bundled = [
            each
            for each in bundled
            if not is_special_purpose_library(each.path)
            if any(parse_target(name).vendor == gpu.vendor for name in each.targets)
        ]
    lacking = (
        e.file_name for e in bundled if not best_target(e.targets, gpu.name, package.toolkit)
    )
    if names := tuple(lacking):
        return Verdict("no", findings=(libraries_lack_code("bundled", names, fails=True),))
    return with_kernel_databases(verdict, package, gpu)


def _on_cudnn(cudnn: Cudnn | None, gpu: Target) -> Iterator[Finding]:
    limit = NVIDIA.cudnn
    if not cudnn or not 0 < gpu.number < limit.needs_capability:
        return
    needs = f"needs sm_{limit.needs_capability} or newer"
    if bound := cudnn_bound(cudnn, gpu.name):
        yield warning("dependency", f"cuDNN {limit.from_version} {needs}, so keep {bound}")
    elif numbers(cudnn.version) >= numbers(limit.from_version):
        yield failure("dependency", f"its cuDNN {cudnn.version} {needs}, so convolutions will fail")


def cudnn_bound(cudnn: Cudnn | None, arch: str) -> str:
    """The requirement that keeps an installer from taking a cuDNN that has dropped this card."""
    limit = NVIDIA.cudnn
    if not cudnn or not cudnn.need or not 0 < parse_target(arch).number < limit.needs_capability:
        return ""
    can_be_older = numbers(cudnn.version) < numbers(limit.from_version)
    if can_be_older and cudnn.need.admits(limit.from_version):
        return f"{cudnn.need.name}<{limit.from_version}"
    return ""


def _with_compat_hint(verdict: Verdict, package: Distribution, card: Card) -> Verdict:
    """Add that cuda-compat may help. That goes by the card's name, and so is not cached."""
    if verdict.answer != "old-driver" or not is_for_data_centres(card.gpu):
        return verdict
    platform, gpu = package.metadata.platform, parse_target(card.gpu.target)
    if platform.startswith("win") or older_than_card(gpu, card.driver, platform):
        return verdict
    floors = (f.requirement.floor for f in verdict.findings if isinstance(f, OldDriver))
    if card.driver and not all(has_cuda_compat(card.driver, floor) for floor in floors):
        return verdict
    helps = "NVIDIA's cuda-compat package can stand in for a newer driver"
    return verdict.with_last(note("cuda-compat", f"on a data-centre card, {helps}"))
