"""NVIDIA GPUs: through NVML, then the CUDA driver API, then nvidia-smi."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from archmatrix.inventory.gpus import nvidia_probe
from archmatrix.inventory.gpus.devices import TOOL_SECONDS, Device, Found, visible
from archmatrix.inventory.programs import run

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_MISMATCH = (
    "the NVIDIA driver and its library have different versions (a driver/library mismatch); "
    "reboot to load the new driver"
)
_KERNEL_MODULE = Path("/proc/driver/nvidia/version")


class _DriverFault(Exception):
    """Asking in another way would meet the same fault."""


def detect_nvidia() -> Found:
    setting = os.environ.get(_VISIBLE)
    try:
        found = _from_library("nvml")
        in_cuda_order = False
        # CUDA counts the fastest GPU first, where NVML and nvidia-smi go by PCI address.
        order_matters = setting and len({device.name for device in found.devices}) > 1
        if order_matters or not found.devices or not all(device.arch for device in found.devices):
            by_cuda = _from_library("cuda")
            if in_cuda_order := bool(by_cuda.devices):
                found.devices, found.cuda = by_cuda.devices, found.cuda or by_cuda.cuda
        if not found.devices:
            found = _from_smi()
        elif not found.driver:
            found.driver = _kernel_driver() or _from_smi().driver
    except _DriverFault as fault:
        return Found(notes=[str(fault)])
    mixed = len({device.name for device in found.devices}) > 1
    by_index = setting and setting.strip()[:1].isdigit()
    if (
        mixed
        and by_index
        and not in_cuda_order
        and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    ):
        found.notes.append(
            f"{_VISIBLE} was read in PCI order; "
            "set CUDA_DEVICE_ORDER=PCI_BUS_ID so that CUDA agrees"
        )
    found.devices = visible(found.devices, _VISIBLE, setting, found.notes)
    return found


def _from_library(which: str) -> Found:
    # -P keeps the probe's own folder off sys.path.
    ran = run(
        [sys.executable, "-P", nvidia_probe.__file__, which], TOOL_SECONDS, without=[_VISIBLE]
    )
    if ran.status is None:
        raise _DriverFault(
            f"the NVIDIA driver did not answer within {TOOL_SECONDS} s; it may be hung"
        )
    try:
        answer: dict[str, Any] = json.loads(ran.output)
    except ValueError:  # the library crashed, and another way may still work
        return Found()
    if answer.get("mismatch"):
        raise _DriverFault(_MISMATCH)
    devices = [Device(*fields) for fields in answer.get("devices", ())]
    notes = [f"{answer['lost']} NVIDIA GPU(s) could not be opened"] if answer.get("lost") else []
    return Found(devices, answer.get("driver", ""), answer.get("cuda", ""), notes)


def _kernel_driver() -> str:
    text = _KERNEL_MODULE.read_text(errors="replace") if _KERNEL_MODULE.is_file() else ""
    match = re.search(r" ([0-9]{3,}\.[0-9.]+) ", text)
    return match[1] if match else ""


def _from_smi() -> Found:
    program = shutil.which("nvidia-smi")
    if not program:
        return Found()

    def ask(*arguments: str) -> tuple[bool, str]:
        ran = run([str(Path(program).absolute()), *arguments], TOOL_SECONDS)
        if ran.status is None:
            raise _DriverFault(
                f"nvidia-smi did not answer within {TOOL_SECONDS} s; the driver may be hung"
            )
        if "version mismatch" in ran.output + ran.errors:
            raise _DriverFault(_MISMATCH)
        return ran.status == 0, ran.output if ran.status == 0 else ran.output + ran.errors

    fields = "name,uuid,driver_version"
    ok, text = ask(f"--query-gpu={fields},compute_cap", "--format=csv,noheader")
    if not ok and "compute_cap" in text:  # drivers before R510 do not know the field
        ok, text = ask(f"--query-gpu={fields}", "--format=csv,noheader")
    found = Found()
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
        return Found(notes=[f"nvidia-smi found no GPU; it says: {said}"])
    banner = re.search(r"CUDA (?:UMD )?Version\s*: *([0-9]+\.[0-9]+)", ask()[1])
    found.cuda = banner[1] if banner else ""
    return found
