"""What a bug report needs to know about compilers."""

import os
import re
import shlex
import shutil
from pathlib import Path

from archmatrix.inventory.environment import Environment
from archmatrix.inventory.programs import run
from archmatrix.packages.profiles import main_framework

_SECONDS = 5
_HOMES = {
    "CUDA_HOME": ("CUDA_PATH", "bin/nvcc"),
    "ROCM_HOME": ("ROCM_PATH", "bin/hipcc"),
}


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
    for name in main_framework().arch_variables.values():
        facts[name] = os.environ.get(name, "not set")
    return facts


def _program(name: str, search: str, pattern: str) -> str:
    program = shutil.which(name, path=search)
    if not program:
        return "not found"
    ran = run([str(Path(program).absolute()), "--version"], _SECONDS)
    version = re.search(pattern, ran.output or ran.errors)
    return f"{program} ({version[0].strip() if version else 'it does not say its version'})"
