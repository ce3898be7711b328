"""NVIDIA GPUs: through NVML, then the CUDA driver API, then nvidia-smi."""

import os
import re
import shutil
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from threading import Event

import msgspec
from msgspec import Struct

from archmatrix.common.programs import run_program
from archmatrix.hardware.detection import nvidia_probe
from archmatrix.hardware.detection.devices import TOOL_SECONDS, Detection, Device, visible
from archmatrix.hardware.drivers import driver_for_cuda
from archmatrix.model.versions import numbers

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_FAULTS = {
    "mismatch": "the NVIDIA driver and its library have different versions (a driver/library "
    "mismatch); reboot to load the new driver",
    "compat": "cuda-compat is loaded, but this card does not support it (CUDA error 804); "
    "remove it from the library path, or install a newer driver",
}
_KERNEL_MODULE = Path("/proc/driver/nvidia/version")
_HEAD_START_SECONDS = 2


class _DriverFault(Exception):
    """Asking in another way would meet the same fault."""


class _ProbeOutput(Struct, frozen=True):
    """What nvidia_probe.py prints."""

    devices: tuple[Device, ...] = ()
    driver: str = ""
    cuda: str = ""
    lost: int = 0
    fault: str = ""


def detect_nvidia() -> Detection:
    setting = os.environ.get(_VISIBLE)
    try:
        found, in_cuda_order = _first_answer()
        # CUDA counts the fastest GPU first, where NVML and nvidia-smi go by PCI address.
        order_matters = setting and len({device.name for device in found.devices}) > 1
        lacks_capability = not all(device.arch for device in found.devices)
        if not in_cuda_order and (order_matters or lacks_capability or _seems_compat(found)):
            by_cuda = _from_library("cuda", Event())
            if in_cuda_order := bool(by_cuda.devices):
                found.devices, found.cuda = by_cuda.devices, by_cuda.cuda or found.cuda
        if found.devices and not found.driver:
            found.driver = _kernel_driver() or _from_smi(Event()).driver
    except _DriverFault as fault:
        return Detection(notes=[str(fault)])
    is_mixed = len({device.name for device in found.devices}) > 1
    by_index = setting and setting.strip()[:1].isdigit()
    by_address = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if is_mixed and by_index and not (in_cuda_order or by_address):
        advice = "set CUDA_DEVICE_ORDER=PCI_BUS_ID so that CUDA agrees"
        found.notes.append(f"{_VISIBLE} was read in PCI order; {advice}")
    found.devices = visible(found.devices, _VISIBLE, setting, found.notes)
    return found


def _first_answer() -> tuple[Detection, bool]:
    """Return what the first way to find a GPU says, and whether that was CUDA's own.

    A way that is slow goes on while the next starts, as it may be hung or only starting GPUs.
    """
    give_up = Event()
    ways = {
        "nvml": partial(_from_library, "nvml", give_up),
        "cuda": partial(_from_library, "cuda", give_up),
        "smi": partial(_from_smi, give_up),
    }
    running: dict[Future[Detection], str] = {}
    notes: list[str] = []
    with ThreadPoolExecutor(len(ways)) as threads:
        try:
            while ways or running:
                if name := next(iter(ways), ""):
                    running[threads.submit(ways.pop(name))] = name
                done, _ = wait(running, _HEAD_START_SECONDS if ways else None, FIRST_COMPLETED)
                for task in done:
                    found, name = task.result(), running.pop(task)
                    if found.devices:
                        return found, name == "cuda"
                    notes += found.notes
        finally:
            give_up.set()
    return Detection(notes=list(dict.fromkeys(notes))), False


def _seems_compat(found: Detection) -> bool:
    """Tell whether the library is newer than the driver, which only CUDA itself can confirm."""
    library, branch = driver_for_cuda(found.cuda), numbers(found.driver)[:1]
    return bool(library and branch and library.branch > branch[0])


def _from_library(which: str, give_up: Event) -> Detection:
    command = [sys.executable, "-P", nvidia_probe.__file__, which]  # -P: not its folder's modules
    ran = run_program(command, TOOL_SECONDS, without=[_VISIBLE], give_up=give_up)
    if ran.status is None:
        hung = f"the NVIDIA driver did not answer within {TOOL_SECONDS} s; it may be hung"
        return Detection(notes=[hung])
    try:
        answer = msgspec.json.decode(ran.output, type=_ProbeOutput)
    except msgspec.DecodeError:  # the library crashed, and another way may still work
        return Detection()
    if answer.fault:
        raise _DriverFault(_FAULTS[answer.fault])
    notes = [f"{answer.lost} NVIDIA GPU(s) could not be opened"] if answer.lost else []
    return Detection(list(answer.devices), answer.driver, answer.cuda, notes)


def _kernel_driver() -> str:
    text = _KERNEL_MODULE.read_text(errors="replace") if _KERNEL_MODULE.is_file() else ""
    match = re.search(r" ([0-9]{3,}\.[0-9.]+) ", text)
    return match[1] if match else ""


def _from_smi(give_up: Event) -> Detection:
    program = shutil.which("nvidia-smi")
    if not program:
        return Detection()

    def ask(*arguments: str) -> tuple[bool, str]:
        ran = run_program(
            [str(Path(program).absolute()), *arguments], TOOL_SECONDS, give_up=give_up
        )
        if ran.status is None:
            return False, f"it did not answer within {TOOL_SECONDS} s; the driver may be hung"
        if "version mismatch" in ran.output + ran.errors:
            raise _DriverFault(_FAULTS["mismatch"])
        return ran.status == 0, ran.output if ran.status == 0 else ran.output + ran.errors

    fields = "name,uuid,driver_version"
    ok, text = ask(f"--query-gpu={fields},compute_cap", "--format=csv,noheader")
    if not ok and "compute_cap" in text:  # drivers before R510 do not know the field
        ok, text = ask(f"--query-gpu={fields}", "--format=csv,noheader")
    found = Detection()
    for line in text.splitlines():
        name, *rest = (cell.strip() for cell in line.split(","))
        if len(rest) >= 2 and re.fullmatch("[0-9.]+", rest[1]):
            capability = re.fullmatch(r"([0-9]+)\.([0-9])", rest[2] if len(rest) > 2 else "")
            found.devices.append(
                Device(name, f"sm_{capability[1]}{capability[2]}" if capability else "", rest[0])
            )
            found.driver = rest[1]
        elif line.startswith("Unable to"):
            found.notes.append(f"a GPU is left out; nvidia-smi says: {line[:200]}")
    if not found.devices:
        said = text.strip().partition("\n")[0][:200] or "nothing"
        return Detection(notes=[f"nvidia-smi found no GPU: {said}"])
    banner = re.search(r"CUDA (?:UMD )?Version\s*: *([0-9]+\.[0-9]+)", ask()[1])
    found.cuda = banner[1] if banner else ""
    return found
