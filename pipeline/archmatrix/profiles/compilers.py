"""Which run-time compilers a package uses, and which versions of them, by its libraries."""

import re
from collections.abc import Iterable, Sequence

from archmatrix.model.code import RuntimeCompiler
from archmatrix.model.libraries import Library
from archmatrix.model.toolkits import Toolkit, ToolkitFamily
from archmatrix.profiles.vendors import VENDORS, without_toolkit_suffix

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
    """What a vendor's library compiles for itself is its own affair, so only `own` are asked."""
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
