"""Machines, and the fleet of distinct cards that they have."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common.text import listed
from archmatrix.model.targets import parse_target
from archmatrix.model.versions import numbers

UNIDENTIFIED = "unknown"
"""The target of a GPU of which a scheduler does not say enough."""


class Gpu(Struct, frozen=True):
    name: str
    target: str
    """sm_86 or gfx90a, with an AMD card's feature settings where they are known."""
    ambiguity: str = ""
    """Set if it is one of several that a name may mean. It is the error for when they disagree."""

    @property
    def is_identified(self) -> bool:
        return self.target != UNIDENTIFIED

    @property
    def has_a_name(self) -> bool:
        """Tell whether its model is known, and not only its architecture."""
        return self.name != self.target

    @property
    def arch(self) -> str:
        return parse_target(self.target).processor

    @property
    def vendor(self) -> str:
        return parse_target(self.target).vendor

    @property
    def label(self) -> str:
        return f"{self.name} ({self.arch})" if self.has_a_name else self.name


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


class DriverFloor(Struct, frozen=True):
    """The oldest driver that will do."""

    version: str
    is_exact: bool = True
    """False beyond the reference data, where `version` is only the least that it can be."""

    @property
    def branch(self) -> int:
        return numbers(self.version)[0]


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
    features: tuple[str, ...] = ()
    """By which a job can ask for it: Slurm's features, or Kubernetes' labels as KEY=VALUE."""


class Card(Struct, frozen=True, cache_hash=True):
    """One kind of GPU with one driver and platform, on however many machines."""

    gpu: Gpu
    driver: Driver | None = None
    platform: str = ""
    shows_driver: bool = False
    """Set where the fleet has several drivers, so that the GPU's name is not enough."""
    hosts: tuple[tuple[int, str], ...] = ()
    """The machines that have it: each one's place in the fleet, and its name if it has one."""

    @property
    def machines(self) -> str:
        """Their names. Empty if they have none, or are too many to name."""
        return listed(name for _, name in self.hosts if name) if len(self.hosts) <= 2 else ""

    @property
    def name(self) -> str:
        return self._with_machines(self.gpu.name)

    @property
    def label(self) -> str:
        return self._with_machines(self.gpu.label)

    def _with_machines(self, gpu: str) -> str:
        driver = f" on driver {self.driver.version}" if self.shows_driver and self.driver else ""
        return (f"{self.machines}: " if self.machines else "") + gpu + driver


Fleet = Sequence[Card]


def fleet_of(machines: Sequence[Machine]) -> Fleet:
    """Make one card of like machines, so that they are judged and shown together."""
    shows_driver = len({machine.driver for machine in machines}) > 1
    hosts: dict[Card, dict[str, int]] = {}
    every_gpu = ((machine, gpu) for machine in machines for gpu in machine.gpus)
    for position, (machine, gpu) in enumerate(every_gpu):
        card = Card(gpu, machine.driver, machine.platform, shows_driver)
        hosts.setdefault(card, {}).setdefault(machine.name, position)
    return [
        replace(card, hosts=tuple((position, name) for name, position in names.items()))
        for card, names in hosts.items()
    ]


def gpus_of(fleet: Fleet) -> tuple[Gpu, ...]:
    return tuple(dict.fromkeys(card.gpu for card in fleet))


def without_drivers(fleet: Fleet) -> Fleet:
    return list(dict.fromkeys(replace(card, driver=None, hosts=()) for card in fleet))


def driver_title(driver: str | None, cuda: str | None) -> str:
    return f"{driver or 'unknown'} (up to CUDA {cuda})" if cuda else driver or ""


_CARDS_NAMED = 3


def names_of_cards(cards: Fleet) -> str:
    """Name cards in a sentence. Many are named by GPU and drivers alone, to keep it short."""
    if len(cards) <= _CARDS_NAMED:
        return listed(card.name for card in cards)
    drivers: dict[str, set[str]] = {}
    for card in cards:
        of_gpu = drivers.setdefault(card.gpu.name, set())
        if card.driver and card.shows_driver:
            of_gpu.add(card.driver.version)
    return listed(
        f"{gpu} (driver {', '.join(sorted(versions, key=numbers))})" if versions else gpu
        for gpu, versions in drivers.items()
    )
