"""The command `detect`."""

import click

from archmatrix.commands import options
from archmatrix.commands.options import mention_detection
from archmatrix.common.errors import NothingFitsError
from archmatrix.hardware.arch_lists import build_variable, compiler_flags
from archmatrix.hardware.machines import this_machine, why_no_gpu
from archmatrix.model.machines import driver_title
from archmatrix.text.as_json import machine_json
from archmatrix.text.terminal import aligned, show, show_json


@click.command()
@click.option(
    "--arch-list",
    is_flag=True,
    help="Print the value for TORCH_CUDA_ARCH_LIST or PYTORCH_ROCM_ARCH.",
)
@click.option("--gencode", is_flag=True, help="Print the flags for nvcc or hipcc.")
@options.json
def detect(arch_list: bool, gencode: bool, as_json: bool) -> int:
    """Show this machine's GPUs and driver."""

    machine = this_machine()
    facts, archs = machine_json(machine), [gpu.arch for gpu in machine.gpus]
    if as_json:
        show_json(facts)
    if not machine.gpus:
        raise NothingFitsError(f"{why_no_gpu(machine)}\nARCHMATRIX_GPU can name one instead")
    mention_detection([machine])
    if as_json:
        return 0
    if arch_list:
        show(build_variable(archs)[1])
    if gencode:
        show(compiler_flags(archs))
    if not arch_list and not gencode:
        for line in aligned([(f"GPU {at}", g.name, g.arch) for at, g in enumerate(machine.gpus)]):
            show(line)
        if driver := driver_title(facts["driver"], facts["cuda"]):
            show(f"Driver {driver}")
    return 0


COMMANDS = [detect]
