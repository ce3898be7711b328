"""This machine, or those that a person names instead."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.text import count, listed, printable
from archmatrix.hardware.drivers import driver_for_cuda, newest_cuda, parse_driver
from archmatrix.hardware.fleet_files import PYPROJECT, fleet_in_pyproject, read_fleet
from archmatrix.hardware.gpu_lists import find_gpus, implied_by, split_names
from archmatrix.hardware.gpu_names import find_gpu, is_integrated
from archmatrix.model.machines import Driver, Fleet, Gpu, Machine, fleet_of
from archmatrix.model.platforms import local_platform, parse_platform


def machines_for(
    gpus: Sequence[str],
    driver: str | None,
    platform: str | None = None,
    file: str | None = None,
    folder: Path = Path(),
) -> list[Machine]:
    """Return the machines that the user means. Named GPUs never borrow the local driver.

    Without any, the pyproject.toml in `folder` may name them, or else that of the working folder.
    """
    meant = parse_platform(platform) if platform else usual_platform()
    named, written = named_machines(gpus, driver, meant), read_fleet(file, meant) if file else []
    for pyproject in folder / PYPROJECT, PYPROJECT:
        if not (named or written) and (written := fleet_in_pyproject(pyproject, meant)):
            written[0] = replace(written[0], notes=(f"the machines are those of {pyproject}",))
    if unknown := [e.name for e in written if not all(gpu.is_identified for gpu in e.gpus)]:
        note = f"the GPUs of {count(len(unknown), 'node')} are not identified: {listed(unknown)}"
        written[0] = replace(written[0], notes=(*written[0].notes, note))
    fleet = [*named, *(_with_driver(written, driver) if driver else written)]
    fleet = fleet or [_without_integrated(this_machine(driver))]
    if platform:
        return [replace(machine, platform=parse_platform(platform)) for machine in fleet]
    if any(machine.platform for machine in fleet):  # a V100 beside a Jetson is not on Arm
        return [replace(each, platform=each.platform or usual_platform()) for each in fleet]
    return fleet


def _with_driver(written: list[Machine], driver: str) -> list[Machine]:
    fleet = [replace(each, driver=each.driver or parse_driver(driver)) for each in written]
    if own := sum(bool(each.driver) for each in written):
        machines = count(own, "machine that has", "machines that have")
        note = f"--driver does not apply to the {machines} a driver in the fleet's file"
        fleet[0] = replace(fleet[0], notes=(*fleet[0].notes, note))
    return fleet


def usual_platform() -> str:
    """Return the platform of a machine that was named without one. That is never a Mac."""
    return "linux-64" if local_platform().startswith("osx") else local_platform()


def with_gpus(machines: Sequence[Machine]) -> Fleet:
    for machine in machines:
        if not machine.gpus:
            raise UsageError(
                f"{why_no_gpu(machine)}\nName one with --gpu, such as --gpu 'RTX 4090'"
            )
    return fleet_of(machines)


def why_no_gpu(machine: Machine) -> str:
    reasons = "; ".join(machine.notes) or "no NVIDIA or AMD driver answers here"
    return f"no GPU was found: {reasons}"


def common_platform(fleet: Fleet) -> str:
    """The platform to find builds for: that of the fleet, or else this machine's."""
    return next((card.platform for card in fleet if card.platform), usual_platform())


def named_machines(typed: Sequence[str], driver: str | None, platform: str = "") -> list[Machine]:
    """Make machines of named GPUs. Neighbours that share a driver and a platform make one."""
    shared = parse_driver(driver) if driver else None
    fleet: list[Machine] = []
    for gpu, own_driver in (
        each for text in typed for each in _named_gpus(text, platform or usual_platform())
    ):
        machine = Machine((gpu,), own_driver or shared, implied_by((gpu,)))
        if fleet and replace(fleet[-1], gpus=machine.gpus) == machine:
            machine = replace(machine, gpus=(*fleet.pop().gpus, gpu))
        fleet.append(machine)
    return fleet


def _named_gpus(text: str, platform: str) -> Iterator[tuple[Gpu, Driver | None]]:
    for part in split_names(text):
        name, has_driver, driver = part.partition("@")
        for gpu in find_gpus(name, platform):
            yield gpu, parse_driver(driver) if has_driver else None


def _without_integrated(found: Machine) -> Machine:
    """Leave out the GPU in a processor, which nobody means who also has a card."""
    cards = tuple(gpu for gpu in found.gpus if not is_integrated(gpu))
    notes = list(found.notes)
    if cards and len(cards) < len(found.gpus):
        left_out = listed(gpu.label for gpu in found.gpus if gpu not in cards)
        notes.append(f"the integrated {left_out} is left out; name it with --gpu to judge it")
    if len({gpu.vendor for gpu in cards}) > 1:
        notes.append("hardly any build serves both NVIDIA and AMD; choose with --gpu")
    return replace(found, gpus=cards or found.gpus, notes=tuple(notes))


def this_machine(driver: str | None = None) -> Machine:
    """Detect this machine. `driver` stands in for the one that is installed."""
    named = os.environ.get("ARCHMATRIX_GPU", "").strip()
    machine = _named_in_variable(named) if named else _detected()
    if typed := (driver or os.environ.get("ARCHMATRIX_DRIVER", "")).strip():
        machine = replace(machine, driver=parse_driver(typed), cuda="")
    if machine.driver and not machine.cuda:
        return replace(machine, cuda=newest_cuda(machine.driver, local_platform()))
    return machine


def _named_in_variable(named: str) -> Machine:
    try:
        gpus = tuple(find_gpus(named, usual_platform()))
    except UsageError as error:
        raise UsageError(f"ARCHMATRIX_GPU: {error}") from error
    note = "the GPUs are those named in ARCHMATRIX_GPU"
    return Machine(gpus, None, implied_by(gpus), notes=(note,))


def _with_compat(driver: Driver, cuda: str) -> Driver:
    """Note cuda-compat on a driver whose library is of a newer branch than itself."""
    library = driver_for_cuda(cuda) if local_platform().startswith("linux") else None
    return (
        Driver(driver.version, library.version)
        if library and library.branch > driver.branch
        else driver
    )


def _detected() -> Machine:
    from archmatrix.hardware.detection.amd import detect_amd
    from archmatrix.hardware.detection.nvidia import detect_nvidia

    nvidia, amd = detect_nvidia(), detect_amd()
    gpus, notes = [], [*nvidia.notes, *amd.notes]
    for device in [*nvidia.devices, *amd.devices]:
        try:
            gpus.append(Gpu(printable(device.name), device.arch or find_gpu(device.name).target))
        except UsageError as error:
            notes.append(
                f"the driver does not give a GPU's capability, and it is left out: {error}"
            )
    is_version = re.fullmatch(r"[0-9]{3,4}(\.[0-9]+){0,2}", nvidia.driver)
    driver = _with_compat(Driver(nvidia.driver), nvidia.cuda) if is_version else None
    if driver and driver.compat:
        notes.append(f"cuda-compat lets driver {driver.version} run CUDA {nvidia.cuda}")
    return Machine(tuple(gpus), driver, local_platform(), nvidia.cuda, tuple(map(printable, notes)))
