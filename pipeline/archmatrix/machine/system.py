"""What a bug report needs to know about compilers and about torch, without importing torch."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from archmatrix.machine.environment import Environment
from archmatrix.machine.tools import run
from archmatrix.model.toolkits import toolkit_in_version_file, version_file_value

_SECONDS = 5
_HOMES = {
    "CUDA_HOME": ("CUDA_PATH", "bin/nvcc"),
    "ROCM_HOME": ("ROCM_PATH", "bin/hipcc"),
}


@dataclass(frozen=True, slots=True)
class VersionFile:
    """What <package>/version.py says."""

    folder: Path
    version: str
    toolkit: str
    debug: str


def version_file(environment: Environment, module: str, *also_in: Path) -> VersionFile | None:
    for place in (*environment.search_path, *also_in):
        if (path := place / module / "version.py").is_file():
            text = path.read_text("utf-8", errors="replace")
            version, debug = (version_file_value(text, name) for name in ("__version__", "debug"))
            return VersionFile(path.parent, version, toolkit_in_version_file(text), debug)
    return None


def cxx11_abi(torch_folder: Path) -> bool | None:
    """Whether torch uses libstdc++'s C++11 ABI, which shows in its symbols."""
    library = torch_folder / "lib" / "libc10.so"
    return b"St7__cxx11" in library.read_bytes() if library.is_file() else None


def toolchain(environment: Environment) -> dict[str, str]:
    facts, homes = {}, []
    for name, (other_name, compiler) in _HOMES.items():
        home = os.environ.get(name) or os.environ.get(other_name)
        valid = home and shutil.which(Path(home, compiler))
        facts[name] = (
            f"{home} ({'valid' if valid else f'invalid: it has no {compiler}'})"
            if home
            else "not set"
        )
        homes += [Path(home, "bin")] if home else []
    search = os.pathsep.join(
        [*map(str, homes), str(environment.prefix / "bin"), os.environ.get("PATH", "")]
    )
    facts["nvcc"] = _program("nvcc", search, r"release [0-9.]+, V[0-9.]+")
    cxx = shlex.split(os.environ.get("CXX", "").replace("\\", "/")) or [
        "cl" if os.name == "nt" else "c++"
    ]
    facts["C++ compiler"] = _program(cxx[0], search, ".+")
    for name in "TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH":
        facts[name] = os.environ.get(name, "not set")
    return facts


def _program(name: str, search: str, pattern: str) -> str:
    program = shutil.which(name, path=search)
    if not program:
        return "not found"
    ran = run([str(Path(program).absolute()), "--version"], _SECONDS)
    version = re.search(pattern, ran.output or ran.errors)
    return f"{program} ({version[0].strip() if version else 'it does not say its version'})"
