"""What the fatbin and bundle readers both return."""

from typing import NamedTuple


class Container(NamedTuple):
    """The GPU code of, normally, one source file."""

    start: int
    end: int
    targets: tuple[str, ...]
    """One name per entry, so a target may repeat."""
    ptx_version: tuple[int, int] = (0, 0)
    blank: bool = False
