"""Which GPUs and driver are here?"""

from archmatrix.model.machines import Machine
from archmatrix.questions.as_json import Json


def machine_json(machine: Machine) -> Json:
    return {
        "driver": machine.driver.version if machine.driver else None,
        "cuda": machine.cuda or None,
        "gpus": [{"name": g.name, "vendor": g.vendor, "arch": g.arch} for g in machine.gpus],
        "notes": list(machine.notes),
    }
