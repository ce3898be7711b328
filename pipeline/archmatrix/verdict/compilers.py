"""Kernels that are compiled on the user's machine. No fatbin settles them, but the compiler can."""

from msgspec.structs import replace

from archmatrix.hardware.reference import first_toolkit_for, oldest_capability_of
from archmatrix.model.code import RuntimeCompiler
from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import CompilerPredatesCard, Finding, failure, warning
from archmatrix.model.machines import Driver
from archmatrix.model.targets import VENDOR_TITLES, Target, parse_target
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Verdict
from archmatrix.profiles.built_with import is_only_a_compiler
from archmatrix.profiles.packages import profile_of
from archmatrix.profiles.vendors import is_runtime_package
from archmatrix.verdict.drivers import older_than_card, with_driver

_ALL_KERNELS = "its kernels"


def compiles_for_itself(package: Distribution) -> bool:
    """Tell whether it is only a compiler, and no piece of the toolkit such as NVRTC's bindings."""
    return is_only_a_compiler(package) and not is_runtime_package(package.name)


def only_compiles_for(package: Distribution, gpu: Target) -> bool:
    """Tell whether its kernels are all for the other vendor, while it uses this one's compiler."""
    vendors = (parse_target(name).vendor for name in package.code.targets)
    return _compiler_for(package, gpu) is not None and gpu.vendor not in vendors


def judge_compiler(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    """Judge a package without kernels. The compiler that it uses bounds the cards at both ends."""
    if profile_of(package.name).compiles_at_run_time:
        if too_old := older_than_card(gpu, driver, package.metadata.platform):
            return Verdict("old-driver", findings=(too_old,))
        return with_its_compiler(Verdict("jit"), package, gpu)
    compiler = _compiler_for(package, gpu)
    if compiler is None:
        other = package.code.compilers[0].name
        return Verdict("no", findings=(_is_for_other_vendor(other, gpu.name),))
    toolkit, needed = package.toolkit_of(compiler), first_toolkit_for(gpu)
    name = f"{compiler.name} {toolkit.major}" if toolkit else compiler.name
    if gpu.number < (lowest := oldest_capability_of(toolkit)):
        return Verdict("no", findings=(compiler_refuses_card(_ALL_KERNELS, name, lowest),))
    verdict = Verdict("jit", findings=(_compiles_at_run_time(_ALL_KERNELS, name),))
    if gpu.vendor == "nvidia":
        verdict = with_driver(verdict, package, gpu, driver)
    knows_the_card = toolkit and needed and toolkit.oldest >= needed.oldest
    if knows_the_card or not verdict.kernels_load:
        return verdict
    return Verdict("unknown", findings=(_predates_card(_ALL_KERNELS, name, toolkit, needed),))


def _compiler_for(package: Distribution, gpu: Target) -> RuntimeCompiler | None:
    return next((each for each in package.code.compilers if each.vendor == gpu.vendor), None)


def with_its_compiler(verdict: Verdict, package: Distribution, gpu: Target) -> Verdict:
    """Add what its compiler means to a package whose fatbins fit, as far as its profile tells."""
    profile, compiler = profile_of(package.name), _compiler_for(package, gpu)
    built_in = package.code.built_in_compiler
    name = profile.compiler or built_in
    toolkit = package.toolkit_of(compiler) if compiler and not name else package.toolkit
    needed = first_toolkit_for(gpu) if gpu.vendor == "nvidia" else Toolkit()
    predates_card = bool(needed) and toolkit.is_cuda and toolkit.is_before(needed.oldest)
    kernels = profile.compiles_at_run_time or ("most of its kernels" if built_in else "")
    name = name or (compiler.name if compiler else "")
    if not kernels:
        is_only_a_list = not package.code.libraries  # so nothing shows that it does not use NVRTC
        may_fail = predates_card and (compiler or is_only_a_list)
        risk = f"{toolkit.title} predates this card, so run-time compilation (NVRTC) may fail"
        return verdict.with_last(warning("older-toolkit", risk)) if may_fail else verdict
    if 0 < gpu.number < profile.min_capability:
        return Verdict(
            "no", findings=(compiler_refuses_card(kernels, name, profile.min_capability),)
        )
    if predates_card:
        doubt = _predates_card(kernels, name, toolkit, needed)
        return replace(verdict, answer="unknown", via="").with_first(doubt)
    return verdict.with_last(_compiles_at_run_time(kernels, name))


def _compiles(kernels: str, compiler: str) -> str:
    return f"at run time it compiles {kernels}" + (f" with {compiler}" if compiler else "")


def _compiles_at_run_time(kernels: str, compiler: str) -> Finding:
    risk = "that fails if the compiler is older than this card"
    return warning("runtime-compiler", f"{_compiles(kernels, compiler)}; {risk}")


def compiler_refuses_card(kernels: str, compiler: str, lowest: int) -> Finding:
    limit = f"which is not possible below sm_{lowest}"
    return failure("runtime-compiler", f"{_compiles(kernels, compiler)}, {limit}")


def _is_for_other_vendor(compiler: str, arch: str) -> Finding:
    limit = f"which makes no code for {VENDOR_TITLES[parse_target(arch).vendor]} GPUs"
    return failure("runtime-compiler", f"{_compiles('its kernels', compiler)}, {limit}")


def _predates_card(kernels: str, compiler: str, toolkit: Toolkit, needed: Toolkit) -> Finding:
    """Say that its compiler may not know the card. `needed` is the first toolkit that does."""
    if not needed:
        doubt = "it is not known which compiler supports this card"
    elif toolkit.is_before(needed.oldest):
        made_for = f"it was made for {toolkit.title}, which predates this card"
        doubt = f"{made_for}, so it may need the compiler of {needed.title} or newer"
    else:
        needs = f"this card needs that of {needed.title} or newer"
        doubt = f"{needs}, and the one that is installed decides"
    return CompilerPredatesCard(f"{_compiles(kernels, compiler)}; {doubt}")
