"""The facts about a machine and an environment that `doctor` gathers for a bug report."""

import platform

from archmatrix.inventory.toolchain import toolchain
from archmatrix.model.machines import Machine
from archmatrix.packages.profiles import main_framework, related_names
from archmatrix.packages.pytorch.bug_report import ALSO_REPORTED, build_facts
from archmatrix.questions.as_json import Json
from archmatrix.questions.detect import machine_json
from archmatrix.questions.doctor.examination import Examination


def system_json(examination: Examination) -> Json:
    environment, first = examination.environment, examination.fleet[0]
    gpus = tuple(gpu for machine in examination.fleet for gpu in machine.gpus)
    return {
        "environment": str(environment.prefix),
        "chosen_by": environment.chosen_by,
        "platform": f"{environment.platform} ({platform.platform()})",
        "python": environment.python,
        "interpreter": str(environment.interpreter) if environment.interpreter else None,
        **machine_json(Machine(gpus, first.driver, first.platform, first.cuda, first.notes)),
        "toolchain": toolchain(environment),
        main_framework().name: _framework_build(examination),
        "versions": _versions(examination),
    }


def _framework_build(examination: Examination) -> Json | None:
    for each in examination.installed:
        if each.judged.is_framework and each.package.module_folder:
            return build_facts(each.distribution, each.package.module_folder)
    return None


def _versions(examination: Examination) -> list[Json]:
    always = {*related_names([main_framework().name]), *ALSO_REPORTED}
    with_gpu_code = [each.package for each in examination.gpu_packages]
    return [
        {
            "name": package.name,
            "version": package.metadata.version,
            "installer": package.installed_by,
            "location": str(package.location),
        }
        for package in (each.package for each in examination.installed)
        if (package.name in always and package.installed_by) or package in with_gpu_code
    ]
