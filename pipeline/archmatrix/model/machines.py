"""A machine: its GPUs, its driver and its platform. A fleet is a list of them."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.model.targets import parse_target
from archmatrix.model.versions import numbers


class Gpu(Struct, frozen=True):
    name: str
    target: str
    """sm_86 or gfx90a, with an AMD card's feature settings where they are known."""

    @property
    def arch(self) -> str:
        return parse_target(self.target).processor

    @property
    def vendor(self) -> str:
        return parse_target(self.target).vendor

    @property
    def label(self) -> str:
        return self.name if self.name == self.target else f"{self.name} ({self.arch})"


class Driver(Struct, frozen=True):
    """An NVIDIA driver. A bare branch such as 525 stands for its newest release."""

    version: str
    compat: str = ""
    """The newer branch whose libraries cuda-compat has put in front of it, if any."""

    @property
    def user_mode(self) -> "Driver":
        """The half that loads and compiles code. The kernel's half drives the card."""
        return Driver(self.compat) if self.compat else self

    @property
    def branch(self) -> int:
        return numbers(self.version)[0]

    def is_at_least(self, version: str) -> bool:
        own = numbers(self.version)
        return own >= numbers(version)[: len(own)]


class Machine(Struct, frozen=True):
    gpus: tuple[Gpu, ...]
    driver: Driver | None = None
    platform: str = ""
    """Empty for a GPU that was only named, and could be in any system."""
    cuda: str = ""
    """The newest CUDA that the driver supports."""
    notes: tuple[str, ...] = ()
    """Remarks on how its GPUs were found."""
    name: str = ""

    @property
    def distinct_gpus(self) -> tuple[Gpu, ...]:
        return tuple(dict.fromkeys(self.gpus))


Fleet = Sequence[Machine]


def gpus_of(fleet: Fleet) -> tuple[Gpu, ...]:
    return tuple(dict.fromkeys(gpu for machine in fleet for gpu in machine.gpus))


def without_drivers(fleet: Fleet) -> Fleet:
    return [replace(machine, driver=None) for machine in fleet]
