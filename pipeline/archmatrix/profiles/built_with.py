"""Works out the toolkit, the cuDNN and the run-time compilers of a package from its metadata."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from archmatrix.common.text import printable
from archmatrix.model.code import NO_CODE, Code, RuntimeCompiler
from archmatrix.model.distributions import (
    Cudnn,
    Distribution,
    Metadata,
    Need,
    VersionFile,
)
from archmatrix.model.libraries import Library
from archmatrix.model.needs import needs_anywhere, needs_of
from archmatrix.model.toolkits import Toolkit, ToolkitFamily, toolkit_from, toolkit_in
from archmatrix.model.versions import (
    local_part,
    name_in,
    numbers,
    satisfies,
)
from archmatrix.profiles.packages import profile_of, profiles
from archmatrix.profiles.vendors import (
    VENDORS,
    is_vendor_package,
    without_toolkit_suffix,
)

_WITHIN_A_MAJOR = re.compile(  # cuda-version >=13.0,<14 or cuda-version 12.6.*
    r"\S+ (?P<from>>=)?=*(?P<lowest>(?P<major>[0-9]{1,2})(\.[0-9]{1,2})?)[0-9.*]*"
    r"(?(from), ?<(?P<below>[0-9]{1,2})\S*)"
)
_LEADING_VERSION = re.compile(r"[0-9]{1,4}(\.[0-9]{1,4})?")


def toolkit_of(
    metadata: Metadata, needs: tuple[Need, ...], measured: Toolkit | None = None
) -> Toolkit:
    """The most trusted clue that gives a minor version, or else the first that gives a major."""
    if metadata.is_labelled_cpu:
        return Toolkit()
    major_only = Toolkit()
    for clue in *_clues(metadata, needs), measured or Toolkit():
        if clue.is_exact:
            return clue
        major_only = major_only or clue
    return major_only


def _clues(metadata: Metadata, needs: tuple[Need, ...]) -> Iterator[Toolkit]:
    # Patches to an index can move a requirement's bounds, so the labels come first.
    yield toolkit_in(metadata.build_string)
    yield toolkit_in(local_part(metadata.version))
    yield _in_name(metadata.name)
    yield from _in_needs(needs)
    yield _in_version_file(metadata.version_file or VersionFile())
    yield toolkit_in(metadata.stated_toolkit)
    yield from map(_in_constraint, metadata.constrains)


def _in_constraint(line: str) -> Toolkit:
    """Return the toolkit of a constraint that keeps to one major. A wider one says nothing."""
    match = _WITHIN_A_MAJOR.fullmatch(line)
    if not match or int(match["below"] or 0) > int(match["major"]) + 1:
        return Toolkit()
    return toolkit_from("cuda", match["lowest"])


def toolkit_constraints(lines: Iterable[object]) -> tuple[str, ...]:
    """Those of a conda package's `constrains` that are about the toolkit."""
    texts = (printable(str(line)) for line in lines)
    return tuple(line for line in texts if is_toolkit_package(name_in(line)))


def _in_name(name: str) -> Toolkit:
    toolkit = toolkit_in(name)
    # From CUDA 11 on, one build serves a whole major, and may be named cuda120 all the same.
    if toolkit.is_cuda and toolkit.major >= 11 and toolkit.minor == 0:
        return Toolkit("cuda", toolkit.major)
    return toolkit


@cache
def _in_needs(needs: tuple[Need, ...]) -> list[Toolkit]:
    clues = []
    for name in toolkit_packages():
        for need in needs:
            version = _LEADING_VERSION.match(need.built_with)
            if version and without_toolkit_suffix(need.name) == name:
                clues.append(toolkit_from("cuda", version[0]))
    return clues + [_in_name(need.name) for need in needs if is_vendor_package(need.name)]


def _in_version_file(said: VersionFile) -> Toolkit:
    if version := _LEADING_VERSION.match(said.cuda):
        return toolkit_from("cuda", version[0])
    if version := _LEADING_VERSION.match(said.rocm or said.hip):
        return toolkit_from("rocm", version[0])
    return toolkit_in(local_part(said.version))


@cache
def toolkit_packages() -> tuple[str, ...]:
    own = (each.toolkit_package for each in profiles() if each.toolkit_package)
    return *own, *VENDORS.toolkit_packages


def is_toolkit_package(name: str) -> bool:
    return without_toolkit_suffix(name) in toolkit_packages()


def is_cudnn(name: str) -> bool:
    return without_toolkit_suffix(name) in VENDORS.cudnn_packages


def cudnn_of(metadata: Metadata, needs: tuple[Need, ...]) -> Cudnn | None:
    if built_in := re.search(r"cudnn([0-9][0-9.]*)", metadata.build_string):
        return Cudnn(built_in[1])
    return _required_cudnn(needs)


@cache
def _required_cudnn(needs: tuple[Need, ...]) -> Cudnn | None:
    bounded = [need for need in needs if is_cudnn(need.name) and need.lowest]
    need = min(bounded, key=lambda need: need.name, default=None)
    return Cudnn(need.lowest, need) if need else None


def holder_names(name: str) -> list[str]:
    """Return the names under which a split package may keep its kernels.

    Those of NAME-gpu are in NAME, and those of NAME in libNAME or NAME-core. Not every dependency
    will do: an extension needs its framework's library too, but has kernels of its own.
    """
    plain = re.sub(r"-(gpu|cuda)$", "", name)
    stem = re.sub(r"^(python-|py-?)", "", plain)
    candidates = dict.fromkeys((plain, profile_of(plain).kernels_in, f"lib{stem}", f"{plain}-core"))
    return [holder for holder in candidates if holder not in ("", name)]


def describe(metadata: Metadata, code: Code = NO_CODE) -> Distribution:
    """Return a package with its requirements, its toolkit and its cuDNN worked out."""
    needs = needs_of(metadata)
    toolkit, cudnn = toolkit_of(metadata, needs, code.built_with), cudnn_of(metadata, needs)
    return Distribution(metadata, needs, toolkit, code, cudnn)


def holder_of(metadata: Metadata) -> str:
    """Return the requirement that brings its kernels, if conda has split it in two."""
    names = holder_names(metadata.name) if metadata.installer == "conda" else []
    holders = (need for need in needs_of(metadata) if need.name in names)
    return next((f"{need.name} {need.constraint}".strip() for need in holders), "")


_FAMILIES: dict[str, ToolkitFamily] = {"nvrtc": "cuda", "hiprtc": "rocm"}
# libnvrtc.so.12, libnvrtc-d3adb33f.so.11.2, nvrtc64_120_0.dll, libhiprtc.so.6, hiprtc0602.dll
_LIBRARY = re.compile(r"(?:lib)?(nvrtc|hiprtc)(?:(?:[-.]\w+)?\.so\.?|64_|0?)(1[0-9]|[5-9])?")
# Only this companion of NVRTC has the whole version in its name.
_BUILTINS = re.compile(r"nvrtc-builtins(?:[-.\w]*\.so\.|64_)(1[0-9]|9)\.?([0-9]{1,2})(?![0-9])")


def compilers_used_by(library: Library) -> set[ToolkitFamily]:
    linked = (match[1] for name in library.links_to if (match := _LIBRARY.match(name.lower())))
    called = (name.removesuffix("CompileProgram") for name in library.compiler_calls)
    return {_FAMILIES[name] for name in (*linked, *called) if name in _FAMILIES}


def compilers_of(own: Sequence[Library], every: Sequence[Library]) -> tuple[RuntimeCompiler, ...]:
    """Return the compilers that its `own` libraries use. A vendor's are the vendor's affair."""
    calls = {name for library in own for name in library.compiler_calls}
    makes_only_ptx = "nvrtcGetPTX" in calls and "nvrtcGetCUBIN" not in calls
    linked = [name.lower() for library in own for name in library.links_to]
    bundled = [library.path.rpartition("/")[2].lower() for library in every]
    return tuple(
        RuntimeCompiler(
            family, _version(family, linked, bundled), makes_only_ptx and family == "cuda"
        )
        for family in sorted({family for library in own for family in compilers_used_by(library)})
    )


def _version(family: ToolkitFamily, linked: Iterable[str], bundled: list[str]) -> Toolkit | None:
    exact = [match for name in bundled if (match := _BUILTINS.search(name))]
    if family == "cuda" and len({match.groups() for match in exact}) == 1:
        return Toolkit(family, int(exact[0][1]), int(exact[0][2]))
    matches = filter(None, map(_LIBRARY.match, (*linked, *bundled)))
    majors = {int(match[2]) for match in matches if match[2] and _FAMILIES[match[1]] == family}
    return Toolkit(family, majors.pop()) if len(majors) == 1 else None


def is_nvrtc_package(name: str) -> bool:
    return without_toolkit_suffix(name) in VENDORS.nvrtc_packages


def is_only_a_compiler(package: Distribution) -> bool:
    """Tell whether it has no kernels, and compiles them at run time."""
    compiles = package.code.compilers or profile_of(package.name).compiles_at_run_time
    return bool(compiles) and not package.code.exists


def loaded_at_run_time(package: Distribution) -> list[str]:
    """Return the file names of the libraries that a wheel opens by name."""
    said, system = package.metadata, package.metadata.platform.partition("-")[0]
    if said.installer != "pip":
        return []
    by_versions = profile_of(said.name).loads.get(system, {})
    fitting = (
        names for versions, names in by_versions.items() if satisfies(said.version, versions)
    )
    files = dict(VENDORS.file_names.get(f"{system}-{package.toolkit.major}", {}))
    for need in needs_anywhere(said.requires or ()):
        if is_cudnn(need.name) and need.lowest:  # cuDNN is numbered apart from the toolkit
            files["cudnn"] = f"libcudnn.so.{numbers(need.lowest)[0]}"
    names = (name if "." in name else files.get(name) for each in fitting for name in each)
    return list(filter(None, names))
