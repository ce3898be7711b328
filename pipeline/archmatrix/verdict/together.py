"""What packages that are installed together change about each other."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from msgspec.structs import replace

from archmatrix.model.code import Code, RuntimeCompiler
from archmatrix.model.distributions import Cudnn, Distribution, Need
from archmatrix.model.environments import Package
from archmatrix.model.findings import (
    CXX_ABI_TITLES,
    Conflict,
    FrameworkAbi,
    PlainConflict,
    SymbolsMissing,
    VersionMismatch,
)
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.versions import Spec, local_part, numbers, version_order
from archmatrix.profiles.built_with import is_cudnn, is_nvrtc_package
from archmatrix.profiles.packages import framework_of, has_profile, profile_of, whole_of
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.verdict.compilers import compiles_for_itself
from archmatrix.verdict.rocm import only_serves_others, with_rocm_files_of


def as_installed_with(package: Distribution, others: Sequence[Distribution]) -> Distribution:
    """Add the toolkit, libraries and kernels that it finds among `others`, itself included."""
    if list(others[:2]) == [package]:
        return package
    toolkit, cudnn = _toolkit(package, others), _cudnn(package, others)
    code = with_rocm_files_of(others, _with_nvrtc(package, others))
    return replace(package, toolkit=toolkit, cudnn=cudnn, code=code)


def _with_nvrtc(package: Distribution, others: Sequence[Distribution]) -> Code:
    """Its code, with the version of the NVRTC that is installed."""
    if not package.code.compilers:
        return package.code
    versions = (numbers(each.version)[:2] for each in others if is_nvrtc_package(each.name))
    installed = {Toolkit("cuda", *version) for version in versions if len(version) == 2}

    def as_installed(compiler: RuntimeCompiler) -> RuntimeCompiler:
        linked = compiler.version or Toolkit(compiler.family, package.toolkit_of(compiler).major)
        fitting = [each for each in installed if each.may_be(linked) or not linked.major]
        is_settled = len(fitting) == 1 and compiler.family == "cuda" and not linked.is_exact
        return replace(compiler, version=fitting[0]) if is_settled else compiler

    return replace(package.code, compilers=tuple(map(as_installed, package.code.compilers)))


def _toolkit(package: Distribution, others: Sequence[Distribution]) -> Toolkit:
    """Return the toolkit that it uses. With a library for each, that is its framework's."""
    follows_framework = package.code.alternatives or whole_of(package.name).is_framework
    if package.toolkit.is_exact or not follows_framework:
        return package.toolkit
    frameworks = (each for each in others if whole_of(each.name).is_framework)
    return next((each.toolkit for each in frameworks if each.toolkit), package.toolkit)


def _cudnn(package: Distribution, others: Sequence[Distribution]) -> Cudnn | None:
    """The cuDNN to judge by its version. One that was measured is judged by its code instead."""
    installed = _installed_cudnns(package, others)
    if any(each.code.built_for for each in installed):
        return None
    return Cudnn(installed[0].version) if installed else package.cudnn


def _installed_cudnns(package: Distribution, others: Sequence[Distribution]) -> list[Distribution]:
    """Those that it may load. The one that it requires comes first."""
    own = package.cudnn
    is_built_in = own and not own.need
    if is_built_in or is_cudnn(package.name) or not (own or whole_of(package.name).uses_cudnn):
        return []
    required = own.need.name if own and own.need else ""
    installed = (each for each in others if is_cudnn(each.name))
    return sorted(installed, key=lambda each: each.name != required)


def gpu_requirements(package: Distribution, others: Sequence[Distribution]) -> list[Distribution]:
    """Those of the others whose verdict bears on that of the package."""
    required = {whole_of(need.name).name for need in package.needs} - {whole_of(package.name).name}
    named = [each for each in others if whole_of(each.name).name in required]
    named = [each for each in named if not only_serves_others(each, others)]
    with_kernels = {whole_of(each.name).name for each in named if each.code.exists}

    def has_a_verdict(each: Distribution) -> bool:
        # Half of a split framework has no code. One with none in either half is CPU-only.
        is_cpu_only = profile_of(each.name).is_framework
        is_cpu_only = is_cpu_only and whole_of(each.name).name not in with_kernels
        return each.code.exists or compiles_for_itself(each) or is_cpu_only

    found = [each for each in named if has_a_verdict(each) and not is_cudnn(each.name)]
    measured_cudnns = [each for each in _installed_cudnns(package, others) if each.code.built_for]
    return found + measured_cudnns[:1]


def conflicts_with(package: Distribution, others: Sequence[Distribution]) -> tuple[Conflict, ...]:
    if list(others[:2]) == [package]:
        return ()
    return tuple(_other_toolkit(package, others)) or tuple(_other_versions(package, others))


def _other_versions(package: Distribution, others: Sequence[Distribution]) -> Iterator[Conflict]:
    """Yield the GPU packages of a version that it refuses. An installer finds the rest."""
    if not (package.code.exists or has_profile(package.name)):
        return
    for need in package.needs:
        present = [each for each in others if _is_meant_by(need, package, each)]
        if present and not any(need.admits(e.version, e.metadata.build_string) for e in present):
            found = present[0]
            # People replace a vendor's library or a compiler on purpose, and it mostly works.
            is_compiler = profile_of(found.name).compiles_at_run_time and not found.code.targets
            is_mild = is_vendor_package(found.name) or is_compiler
            yield VersionMismatch(need, found.version, severity="warns" if is_mild else "fails")


def _is_meant_by(need: Need, package: Distribution, other: Distribution) -> bool:
    if not (need.constraint and need.name in profile_of(other.name).names and other.version):
        return False
    can_be_compared = package.metadata.installer in ("pip", other.metadata.installer)
    return can_be_compared and (other.code.exists or has_profile(other.name))


def _other_toolkit(companion: Distribution, others: Sequence[Distribution]) -> Iterator[Conflict]:
    """Yield a conflict if a companion is not built with the toolkit of its framework."""
    profile = framework_of(companion.name)
    framework = profile and next((e for e in others if profile_of(e.name) == profile), None)
    if not framework or not framework.toolkit:
        return
    since, toolkit = profile_of(companion.name).any_minor_from, companion.toolkit
    if since and version_order(companion.release) >= version_order(since):
        toolkit = Toolkit(toolkit.family, toolkit.major)
    if companion.metadata.is_labelled_cpu:
        yield PlainConflict(
            "cpu-only", f"{companion.name} is a CPU-only build, so its GPU operators fail"
        )
    elif toolkit and not toolkit.may_be(framework.toolkit):
        yield PlainConflict(
            "version-mismatch",
            f"{framework.name} is built with {framework.toolkit.title} and "
            f"{companion.name} with {companion.toolkit.title}; it may refuse to load",
        )


_CXX11_LABEL = re.compile("cxx11abi(true|false)")


def framework_abi(
    framework: Distribution, python: str, is_cxx11: bool | None = None
) -> FrameworkAbi:
    """Return what an extension must be built for. `is_cxx11` is given if the libraries show."""
    if is_cxx11 is None and framework.metadata.installer == "pip":
        by_version = profile_of(framework.name).abi.cxx11_by_version.items()
        fitting = (
            value for versions, value in by_version if Spec("", versions).admits(framework.release)
        )
        is_cxx11 = next(fitting, None)
    return FrameworkAbi(framework.name, framework.release, framework.toolkit, is_cxx11, python)


def label_conflicts(
    package: Package, others: Sequence[Distribution], python: str
) -> Iterator[Conflict]:
    written = f"{local_part(package.distribution.version)} {_label_in_file_name(package)}".lower()
    frameworks = (each for each in others if profile_of(each.name).is_framework and each.version)
    framework = next(frameworks, None) if written.strip() else None
    if not framework or any(isinstance(each, SymbolsMissing) for each in package.conflicts):
        return
    wanted = framework_abi(framework, python)
    release = re.search(profile_of(framework.name).abi.label, written)
    cxx11 = _CXX11_LABEL.search(written)
    is_cxx11 = cxx11[1] == "true" if cxx11 else None
    if release and not _admits(release, framework.release):
        labelled = f"{wanted.name} {release['major']}.{release['minor']}"
    elif {is_cxx11, wanted.is_cxx11} == {True, False}:
        labelled = CXX_ABI_TITLES[bool(is_cxx11)]
    else:
        return
    way_out = f"take its build for {wanted.in_words()}"
    message = f"its label names {labelled}, so it may not load; {way_out}"
    yield PlainConflict("abi-mismatch", message, severity="warns")


def _admits(label: re.Match[str], release: str) -> bool:
    """Tell whether a label admits a release. Without its dots, 2.1.0 reads like 2.10."""
    named, series = (int(label["major"]), int(label["minor"])), numbers(release)[:2]
    is_spelled_out = label[0].endswith(release.replace(".", "")) and "." not in label[0]
    return named == series or is_spelled_out or bool(label["or_later"] and named < series)


def _label_in_file_name(package: Package) -> str:
    """Return the label in a wheel's file name, the only place where flash-attn has it."""
    name = unquote(package.pin.filename) if package.pin else ""
    return name.partition("+")[2].partition("-")[0]
