"""The facts about a machine and an environment that `doctor` prints for a bug report."""

import os
import platform
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from archmatrix.common.programs import run_program
from archmatrix.inputs.installed.layout import Layout
from archmatrix.inputs.installed.package import Installed
from archmatrix.inputs.installed.symbols import frameworks_in
from archmatrix.model.environments import Report
from archmatrix.model.machines import Machine, driver_title
from archmatrix.model.versions import canonical_name
from archmatrix.profiles.packages import main_framework, related_names, whole_of
from archmatrix.profiles.pytorch.bug_report import ALSO_REPORTED, build_facts
from archmatrix.text.as_json import Json, machine_json
from archmatrix.text.terminal import aligned, show

_SECONDS = 5
_HOMES = {
    "CUDA_HOME": ("CUDA_PATH", "bin/nvcc"),
    "ROCM_HOME": ("ROCM_PATH", "bin/hipcc"),
}


def system_facts(
    layout: Layout, installed: Sequence[Installed], report: Report, machines: Sequence[Machine]
) -> Json:
    first, gpus = machines[0], tuple(gpu for machine in machines for gpu in machine.gpus)
    always = {*related_names([main_framework().name]), *ALSO_REPORTED}
    with_gpu_code = {each.name for each in report.gpu_packages}
    return {
        "environment": str(layout.prefix),
        "platform": f"{layout.platform} ({platform.platform()})",
        "python": layout.python,
        "interpreter": str(layout.interpreter) if layout.interpreter else None,
        **machine_json(Machine(gpus, first.driver, first.platform, first.cuda, first.notes)),
        "toolchain": _toolchain(layout),
        main_framework().name: _framework_build(layout, installed, report),
        "versions": [
            {
                "name": each.name,
                "version": each.metadata.version,
                "installer": each.installed_by,
                "location": str(each.location),
            }
            for each in installed
            if (each.name in always and each.installed_by)
            or canonical_name(each.name) in with_gpu_code
        ],
    }


def _framework_build(layout: Layout, installed: Sequence[Installed], report: Report) -> Json | None:
    distributions = {each.name: each.distribution for each in report.environment.packages}
    for each in installed:
        if whole_of(each.name).is_framework and each.module_folder and each.name in distributions:
            frameworks = frameworks_in(layout, installed)
            return build_facts(
                distributions[each.name], frameworks[0].is_cxx11 if frameworks else None
            )
    return None


def _toolchain(environment: Layout) -> dict[str, str]:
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
    ran = run_program([str(Path(program).absolute()), "--version"], _SECONDS)
    version = re.search(pattern, ran.output or ran.errors)
    return f"{program} ({version[0].strip() if version else 'it does not say its version'})"


def show_bug_report(system: dict[str, Any]) -> None:
    gpus = Counter(f"{gpu['name']} ({gpu['arch']})" for gpu in system["gpus"])
    facts = [
        ("platform", system["platform"]),
        (
            "Python",
            f"{system['python'] or 'unknown'} ({system['interpreter'] or 'does not start'})",
        ),
        *(
            ("GPU", name if number == 1 else f"{number:,} × {name}")
            for name, number in gpus.items()
        ),
        ("driver", driver_title(system["driver"], system["cuda"]) or "not known"),
        *system["toolchain"].items(),
    ]
    if framework := system[main_framework().name]:
        words = {True: "yes", False: "no", None: "unknown"}
        debug, abi = words[framework["debug"]], words[framework["cxx11_abi"]]
        build = f"{framework['toolkit'] or 'CPU only'}, debug: {debug}, C++11 ABI: {abi}"
        facts.append((f"{main_framework().name} build", f"{framework['version']}, {build}"))
    facts += [
        (p["name"], f"{p['version']} ({p['installer'] or 'unowned'}, {p['location']})")
        for p in system["versions"]
    ]
    show_block("For a bug report", facts)


def show_block(title: str, rows: list[Any]) -> None:
    show()
    show(title, bold=True)
    for line in aligned(rows):
        show(f"  {line}")
