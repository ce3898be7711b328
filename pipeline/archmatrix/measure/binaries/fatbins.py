"""What the readers of NVIDIA's and AMD's formats both return."""

from typing import NamedTuple


class Fatbin(NamedTuple):
    """The GPU code of, normally, one source file. AMD calls it an offload bundle."""

    start: int
    end: int
    targets: tuple[str, ...]
    """One name per entry, so a target may repeat."""
    ptx_version: tuple[int, int] = (0, 0)
    blank: bool = False
