"""What a pin's name, tags and requirements suggest before its archive is opened."""

import re
from collections.abc import Collection

from archmatrix.common import limits
from archmatrix.model.distributions import Metadata
from archmatrix.model.platforms import NOARCH
from archmatrix.model.projects import Pin
from archmatrix.model.toolkits import toolkit_in
from archmatrix.model.versions import local_part
from archmatrix.profiles.packages import has_profile, whole_of
from archmatrix.profiles.vendors import is_vendor_package

SMALL_BYTES = 1 * limits.MIB
_GPU_WORD = re.compile(r"(?<![a-z])(cuda|cubin|gpu|rocm)")
_CPU_WORD = re.compile(r"(?<![a-z])cpu")
_DRIVER = "-cuda"  # conda's __cuda, as a canonical name


def metadata_by_name(pin: Pin) -> Metadata:
    return Metadata(pin.installer, pin.name, pin.version, pin.build_string)


def is_for_any_platform(pin: Pin) -> bool:
    return pin.filename.endswith("-any.whl") or f"/{NOARCH}/" in pin.url


def is_labelled_cpu(pin: Pin) -> bool:
    return metadata_by_name(pin).is_labelled_cpu or bool(_CPU_WORD.search(pin.build_string))


def suggests_gpu_code(pin: Pin, scanned_names: Collection[str] = ()) -> bool:
    """Tell whether a pin is likely to hold GPU code, or is among the `scanned_names`."""
    if pin.is_suspect:
        return True
    if is_labelled_cpu(pin):
        return False
    labels = f"{pin.name} {pin.build_string} {local_part(pin.version)}"
    by_name = has_profile(pin.name) or is_vendor_package(pin.name) or pin.name in scanned_names
    if by_name or toolkit_in(labels) or _GPU_WORD.search(labels):
        return True
    # Much pure Python requires a framework too.
    return not is_for_any_platform(pin) and any(map(_is_for_a_gpu, pin.requires))


def _is_for_a_gpu(name: str) -> bool:
    return name in (_DRIVER, "__cuda") or is_vendor_package(name) or whole_of(name).is_framework
