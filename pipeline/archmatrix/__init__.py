"""Which GPU architectures are really compiled into published packages.

`load`, `scan`, `check`, `which` and `detect` are the public interface. Everything else is private.
"""

__version__ = "0.1.0"

from archmatrix.api import check, detect, load, scan, which
from archmatrix.common.errors import ArchmatrixError

__all__ = ["ArchmatrixError", "check", "detect", "load", "scan", "which"]
