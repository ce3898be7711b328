"""Asks NVIDIA's libraries, and prints JSON. It is run as a child, because a sick driver hangs."""

import ctypes
import json
import sys
import uuid
from typing import Any

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute
_FAULTS = {803: "mismatch", 804: "compat"}  # SYSTEM_DRIVER_MISMATCH, COMPAT_NOT_SUPPORTED_ON_DEVICE


def _cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}" if number else ""


def from_nvml() -> dict[str, Any]:
    """Ask NVML for the GPUs, which it lists in PCI order."""
    import pynvml

    def optional(function: Any, *arguments: object) -> Any:
        try:
            return function(*arguments)
        except pynvml.NVMLError:  # an old driver lacks it
            return None

    try:
        pynvml.nvmlInit()
        devices, lost = [], 0
        for index in range(pynvml.nvmlDeviceGetCount()):
            if (handle := optional(pynvml.nvmlDeviceGetHandleByIndex, index)) is None:
                lost += 1
                continue
            capability = optional(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
            arch = f"sm_{capability[0]}{capability[1]}" if capability else ""
            name = pynvml.nvmlDeviceGetName(handle)
            devices.append([name, arch, optional(pynvml.nvmlDeviceGetUUID, handle) or ""])
        cuda = optional(pynvml.nvmlSystemGetCudaDriverVersion_v2) or optional(
            pynvml.nvmlSystemGetCudaDriverVersion
        )
        driver = pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError as error:
        is_mismatch = error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH
        return {"fault": "mismatch"} if is_mismatch else {}
    cuda = _library_version() or cuda or 0
    return {"devices": devices, "driver": driver, "cuda": _cuda_version(cuda), "lost": lost}


def _driver_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def _library_version() -> int:
    """Return the version of the libcuda that a program would load, which may be cuda-compat's."""
    version = ctypes.c_int()
    if cuda := _driver_library():
        cuda.cuDriverGetVersion(ctypes.byref(version))  # this needs no cuInit, which is slow
    return version.value


def from_driver_api() -> dict[str, Any]:
    """Ask CUDA for the GPUs, in the order that CUDA_VISIBLE_DEVICES counts in."""
    cuda = _driver_library()
    if cuda is None:
        return {}
    if status := cuda.cuInit(0):
        return {"fault": _FAULTS.get(status, "")}
    count, version, device, major, minor = (ctypes.c_int() for _ in range(5))
    cuda.cuDeviceGetCount(ctypes.byref(count))
    cuda.cuDriverGetVersion(ctypes.byref(version))
    devices = []
    for index in range(count.value):
        name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        if (
            cuda.cuDeviceGet(ctypes.byref(device), index)
            or cuda.cuDeviceGetName(name, len(name), device)
            or cuda.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
            or cuda.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
        ):
            return {}
        if hasattr(cuda, "cuDeviceGetUuid"):
            cuda.cuDeviceGetUuid(identity, device)
        label = name.value.decode(errors="replace")
        devices.append(
            [label, f"sm_{major.value}{minor.value}", f"GPU-{uuid.UUID(bytes=identity.raw)}"]
        )
    return {"devices": devices, "cuda": _cuda_version(version.value)}


if __name__ == "__main__":
    print(json.dumps(from_nvml() if sys.argv[1] == "nvml" else from_driver_api()))
