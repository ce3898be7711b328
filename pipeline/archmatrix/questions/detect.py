"""Which GPUs and driver are here, or were named instead?"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from archmatrix.compatibility.drivers import Driver, newest_cuda, parse_driver
from archmatrix.compatibility.gpu_names import find_gpu, is_integrated, is_jetson
from archmatrix.model.errors import UsageError
from archmatrix.model.platforms import local_platform
from archmatrix.model.text import listed, printable
from archmatrix.model.verdicts import Gpu


@dataclass(frozen=True, slots=True)
class Hardware:
    gpus: tuple[Gpu, ...]
    driver_text: str = ""
    cuda: str = ""
    notes: tuple[str, ...] = ()

    @property
    def driver(self) -> Driver | None:
        return parse_driver(self.driver_text) if self.driver_text else None

    @property
    def distinct_gpus(self) -> tuple[Gpu, ...]:
        return tuple(dict.fromkeys(self.gpus))

    @property
    def platform(self) -> str:
        """This machine's, unless a Jetson was named on another."""
        return "linux-aarch64" if any(map(is_jetson, self.gpus)) else local_platform()

    @property
    def why_empty(self) -> str:
        return (
            f"no GPU was found: {'; '.join(self.notes) or 'no NVIDIA or AMD driver answers here'}"
        )

    def required(self) -> "Hardware":
        if not self.gpus:
            raise UsageError(f"{self.why_empty}\nName one with --gpu, such as --gpu 'RTX 4090'")
        return self

    def as_json(self) -> dict[str, Any]:
        return {
            "driver": self.driver_text or None,
            "cuda": self.cuda or None,
            "gpus": [
                {"name": gpu.name, "vendor": gpu.vendor, "arch": gpu.arch} for gpu in self.gpus
            ],
            "notes": list(self.notes),
        }


def hardware_for(gpus: Sequence[str], driver: str | None) -> Hardware:
    """GPUs that are named never borrow the local driver."""
    if not gpus:
        return _without_integrated(detect(driver))
    if driver:
        parse_driver(driver)
    return Hardware(tuple(map(find_gpu, gpus)), driver or "")


def _without_integrated(found: Hardware) -> Hardware:
    """Nobody means the GPU in their processor when they also have a card."""
    cards = tuple(gpu for gpu in found.gpus if not is_integrated(gpu))
    notes = list(found.notes)
    if cards and len(cards) < len(found.gpus):
        left_out = listed(gpu.label for gpu in found.gpus if gpu not in cards)
        notes.append(f"the integrated {left_out} is left out; name it with --gpu to judge it")
    if len({gpu.vendor for gpu in cards}) > 1:
        notes.append("no torch build serves both NVIDIA and AMD; choose with --gpu")
    return replace(found, gpus=cards or found.gpus, notes=tuple(notes))


def detect(driver: str | None = None) -> Hardware:
    driver = (driver or os.environ.get("ARCHMATRIX_DRIVER", "")).strip()
    cuda = newest_cuda(parse_driver(driver), local_platform()) if driver else ""
    if named := os.environ.get("ARCHMATRIX_GPU", "").strip():
        try:
            gpus = tuple(find_gpu(name) for name in re.split("[,;\n]", named) if name.strip())
        except UsageError as error:
            raise UsageError(f"ARCHMATRIX_GPU: {error}") from error
        return Hardware(gpus, driver, cuda, ("the GPUs are those named in ARCHMATRIX_GPU",))

    from archmatrix.machine.amd import detect_amd
    from archmatrix.machine.nvidia import detect_nvidia

    nvidia, amd = detect_nvidia(), detect_amd()
    found, notes = [], [*nvidia.notes, *amd.notes]
    for device in [*nvidia.devices, *amd.devices]:
        try:
            found.append(Gpu(printable(device.name), device.arch or find_gpu(device.name).target))
        except UsageError as error:
            notes.append(
                f"the driver does not give a GPU's capability, and it is left out: {error}"
            )
    if not driver and re.fullmatch(r"[0-9]{3,4}(\.[0-9]+){0,2}", nvidia.driver):
        driver, cuda = (
            nvidia.driver,
            nvidia.cuda or newest_cuda(parse_driver(nvidia.driver), local_platform()),
        )
    return Hardware(tuple(found), driver, cuda or nvidia.cuda, tuple(map(printable, notes)))
