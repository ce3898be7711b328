"""What a package's requirements and version file say about its toolkit, torch and cuDNN."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from archmatrix.model.versions import canonical_name, dotted, python_title, toolkit_in

# Only the runtime carries the toolkit's number: cuFFT, cuDNN and the rest have their own.
_CUDA_RUNTIME = re.compile(r"nvidia-cuda-runtime(-cu\d+)?|cuda-toolkit")
_CONDA_TOOLKITS = ("pytorch-cuda", "cuda-version", "cudatoolkit", "cuda")
_SYSTEMS = {"linux": ("Linux", "linux", "posix"), "win": ("Windows", "win32", "nt")}
_MACHINES = {"linux-64": "x86_64", "win-64": "AMD64", "win-arm64": "ARM64"}


class Needs(NamedTuple):
    toolkit: str = ""
    torch: str = ""
    cudnn: str = ""
    cuda_elsewhere: bool = False
    """It needs the CUDA runtime on other platforms, but not on its own."""


def wheel_needs(requires: Iterable[str], platform: str, python: str) -> Needs:
    """Read Requires-Dist lines, with markers evaluated for the wheel's platform, not ours."""
    toolkit = torch = cudnn = ""
    runtime_applies: set[bool] = set()
    for line in requires:
        if not re.match(r"\s*(torch\b|nvidia|cuda)", line, re.IGNORECASE):
            continue
        try:
            requirement = Requirement(line)
            marker = requirement.marker
            applies = not marker or marker.evaluate(_marker_environment(platform, python))
        except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
            continue
        name = canonical_name(requirement.name)
        pins = [each.version for each in requirement.specifier if each.operator == "=="]
        pin = pins[0].removesuffix(".*") if pins else ""
        if _CUDA_RUNTIME.fullmatch(name):
            runtime_applies.add(applies)
            toolkit = f"cuda{dotted(pin)}" if applies and "." in pin else toolkit
        elif applies and name == "torch":
            torch = str(requirement.specifier)
        elif applies and re.fullmatch(r"nvidia-cudnn(-cu\d+)?", name):
            cudnn = pin
    return Needs(toolkit, torch, cudnn, runtime_applies == {False})


def _marker_environment(platform: str, python: str) -> dict[str, str]:
    system_name, _, machine = platform.partition("-")
    system, sys_platform, os_name = _SYSTEMS.get(system_name, ("Darwin", "darwin", "posix"))
    version = python_title(python).rstrip("t+")
    version = version if "." in version else "3.12"  # a py3 wheel: any current Python stands in
    return {
        "platform_system": system,
        "sys_platform": sys_platform,
        "os_name": os_name,
        "platform_machine": _MACHINES.get(platform, machine),
        "python_version": version,
        "python_full_version": f"{version}.0",
        "extra": "",
    }


def split_dependency(dependency: str) -> tuple[str, str]:
    """The name and the rest of `cudatoolkit >=11.8,<12` or `cuda-version[version=">=12.9"]`."""
    name = re.split(r"[\s\[<>=!~]", dependency.strip(), maxsplit=1)[0]
    return name.lower(), dependency.strip()[len(name) :].strip()


def conda_needs(depends: Iterable[str], build_string: str) -> Needs:
    constraints: dict[str, str] = {}
    for name, constraint in map(split_dependency, depends):
        # A package is often named twice: once with its versions, once with its build.
        if not _lower_bound(constraints.get(name, "")):
            constraints[name] = constraint
    # Patches to the index can move a dependency's bounds, so the build string comes first.
    bounds = (_lower_bound(constraints.get(name, "")) for name in _CONDA_TOOLKITS)
    toolkit = toolkit_in(build_string) or next((f"cuda{dotted(b)}" for b in bounds if "." in b), "")
    cudnn = ""
    if bundled := re.search(r"cudnn([0-9][0-9.]*)", build_string):
        cudnn = bundled[1]
    elif bound := _lower_bound(constraints.get("cudnn") or constraints.get("libcudnn", "")):
        cudnn = f">={bound}"
    return Needs(toolkit, constraints.get("pytorch", ""), cudnn)


def _lower_bound(constraint: str) -> str:
    match = re.search(r"""(?:^|>=|==|(?<![<!])=|["'])\s*([0-9]+(?:\.[0-9]+)*)""", constraint)
    return match[1] if match else ""


def version_file_value(text: str, name: str) -> str:
    """A literal assigned in torch/version.py, which is read and never run."""
    match = re.search(rf"""^{name}\b[^=\n]*=\s*['"]?([\w.+-]+)""", text, re.MULTILINE)
    return match[1] if match and match[1] != "None" else ""


def toolkit_in_version_file(text: str) -> str:
    for name, prefix in ("cuda", "cuda"), ("rocm", "rocm"), ("hip", "rocm"):
        if match := re.match(r"[0-9]+\.[0-9]+", version_file_value(text, name)):
            return prefix + match[0]
    return toolkit_in(version_file_value(text, "__version__").partition("+")[2])


def holder_names(name: str) -> list[str]:
    """Where a split package keeps its kernels: pytorch in libtorch, faiss-gpu in libfaiss.

    Not every dependency will do: torchvision needs libtorch too, but has kernels of its own.
    """
    plain = re.sub(r"-(gpu|cuda)$", "", name)
    stem = re.sub(r"^(python-|py-?)", "", plain)
    return [holder for holder in dict.fromkeys((plain, f"lib{stem}")) if holder != name]
