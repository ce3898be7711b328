"""Which GPU architectures are really compiled into published packages.

The names in `__all__` are the public interface. Everything else is private.
"""

__version__ = "0.1.0"

from archmatrix.api import audit, check, detect, diff, explain, load, scan, which
from archmatrix.common.errors import ArchmatrixError

__all__ = [
    "ArchmatrixError",
    "audit",
    "check",
    "detect",
    "diff",
    "explain",
    "load",
    "scan",
    "which",
]
