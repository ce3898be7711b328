"""The names that people use for packages which are published under several longer ones."""

import re
from functools import cache

from archmatrix.profiles.packages import profile_of, whole_of

# cupy-cuda12x, faiss-gpu-cu12, cupy-rocm-7-0, cupy-core
_FLAVOUR = re.compile(r"(-(gpu|core|cuda([0-9]+x?)?|cu[0-9]+|rocm[0-9]*(-[0-9]+)*))+$")
_LIBRARY_OR_BINDING = re.compile(r"^(lib|py-)(?=[a-z]{3})")  # libfaiss, py-xgboost


@cache
def common_name(name: str) -> str:
    """The package's own name if it has no shorter one."""
    profile = profile_of(name)
    if profile.is_installed_by_others or whole_of(name) != profile:
        return profile.name
    return profile.used_through or _LIBRARY_OR_BINDING.sub("", _FLAVOUR.sub("", profile.name))
