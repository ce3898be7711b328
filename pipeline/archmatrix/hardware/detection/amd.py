"""AMD GPUs: through the kernel's KFD topology, then rocminfo."""

import os
import re
import shutil
from pathlib import Path

from archmatrix.common.programs import run_program
from archmatrix.hardware.detection.devices import TOOL_SECONDS, Detection, Device, visible

_RUNTIME_VISIBLE = "ROCR_VISIBLE_DEVICES"
_HIP_VISIBLE = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


def detect_amd() -> Detection:
    found = Detection(_from_kfd(Path(os.environ.get("ARCHMATRIX_SYSFS", "/sys"))))
    if not found.devices:
        found = _from_rocminfo()
    if found.devices and _OVERRIDE in os.environ:
        found.notes.append(
            f"{_OVERRIDE} is set and ignored here: forcing another target can hang the machine"
        )
    # HIP's variable counts among the GPUs that the runtime's has left.
    hip = next((name for name in _HIP_VISIBLE if name in os.environ), _HIP_VISIBLE[0])
    for variable in _RUNTIME_VISIBLE, hip:
        found.devices = visible(found.devices, variable, os.environ.get(variable), found.notes)
    return found


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:  # a container may not read the nodes of GPUs it was not given
        return ""


def _from_kfd(sysfs: Path) -> list[Device]:
    nodes = (sysfs / "class/kfd/kfd/topology/nodes").glob("[0-9]*")
    devices = []
    for node in sorted(nodes, key=lambda node: (len(node.name), node.name)):
        pairs = re.findall(r"^(\w+) ([0-9]+)$", _read(node / "properties"), re.MULTILINE)
        values = {name: int(value) for name, value in pairs}
        version = values.get("gfx_target_version", 0)
        if values.get("simd_count") and not version:
            return []  # a kernel too old to say; rocminfo knows
        if version and values.get("simd_count", 1):
            arch = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            name = _read(
                sysfs / f"class/drm/renderD{values.get('drm_render_minor')}/device/product_name"
            )
            devices.append(
                Device(name or f"AMD {arch}", arch, f"GPU-{values.get('unique_id', 0):016x}")
            )
    return devices


def _from_rocminfo() -> Detection:
    home = Path(os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm")
    program = shutil.which("rocminfo") or shutil.which("rocminfo", path=home / "bin")
    if not program:
        return Detection()
    ran = run_program(
        [str(Path(program).absolute())], TOOL_SECONDS, without=[_RUNTIME_VISIBLE, _OVERRIDE]
    )
    if ran.status is None:
        return Detection(
            notes=[f"rocminfo did not answer within {TOOL_SECONDS} s; the driver may be hung"]
        )
    devices = []
    for agent in re.split(r"^\s*Agent [0-9]+\s*$", ran.output, flags=re.MULTILINE)[1:]:
        # The first Name is the agent's. Later ones are its ISAs, generic targets among them.
        fields = dict(
            reversed(re.findall(r"^ *([A-Za-z ]+):[ \t]*(.*?)[ \t\r]*$", agent, re.MULTILINE))
        )
        arch = fields.get("Name", "")
        if fields.get("Device Type", "GPU") == "GPU" and re.fullmatch("gfx[0-9a-f]+", arch):
            isa = re.search(rf"amdhsa--({arch}(?::\w+[+-])*)\s", agent)
            name = fields.get("Marketing Name") or f"AMD {arch}"
            devices.append(Device(name, isa[1] if isa else arch, fields.get("Uuid", "")))
    said = re.sub(r"\x1b\[[0-9;]*m", "", ran.output + ran.errors).strip().partition("\n")[0][:200]
    return Detection(
        devices, notes=[f"rocminfo failed; it says: {said}"] if ran.status and not devices else []
    )
