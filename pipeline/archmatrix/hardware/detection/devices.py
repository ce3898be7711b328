"""What detection finds, and the rule by which *_VISIBLE_DEVICES narrows it."""

from dataclasses import dataclass, field
from typing import NamedTuple

# Without persistence mode a driver takes 1 to 3 s to start each GPU, and a server has up to 16.
TOOL_SECONDS = 60


class Device(NamedTuple):
    name: str
    arch: str
    """Empty where an old nvidia-smi gives only the name."""
    uuid: str = ""


@dataclass
class Detection:
    devices: list[Device] = field(default_factory=list)
    driver: str = ""
    cuda: str = ""
    """The newest CUDA that the driver supports."""
    notes: list[str] = field(default_factory=list)


def visible(
    devices: list[Device], variable: str, setting: str | None, notes: list[str]
) -> list[Device]:
    """Narrow devices by indices and UUID prefixes. The list ends at its first invalid entry."""
    if setting is None or not devices:
        return devices
    chosen: list[int] = []
    for word in (word.strip().strip("'\"") for word in setting.split(",")):
        if word.startswith("MIG-") and not word.startswith("MIG-GPU-"):
            return devices  # a slice's UUID does not say which GPU it is of
        prefix = word.removeprefix("MIG-").partition("/")[0].lower()
        matching = [
            at
            for at, device in enumerate(devices)
            if word == str(at)
            or (prefix.startswith("gpu-") and device.uuid.lower().startswith(prefix))
        ]
        if len(matching) != 1:
            break
        chosen += matching
    chosen = list(dict.fromkeys(chosen))
    if len(chosen) < len(devices):
        notes.append(
            f"{variable}={setting!r} hides {len(devices) - len(chosen)} of {len(devices)} GPUs"
        )
    return [devices[at] for at in chosen]
