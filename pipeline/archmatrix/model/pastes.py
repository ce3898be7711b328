"""What a pasted error or report says, as it is written there, and the explanation of it."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from archmatrix.model.environments import Package
from archmatrix.model.findings import Finding
from archmatrix.model.machines import Card, Driver, Gpu
from archmatrix.model.remedies import Remedy
from archmatrix.model.toolkits import Toolkit

SymptomKind = Literal[
    "no-kernel",
    "library-error",
    "old-driver",
    "needs-jit",
    "cpu-only",
    "warning",
    "out-of-memory",
    "other-error",
]
"""`no-kernel` does not say whose code lacks the card, and a `library-error` has other causes too.
A `warning` about the card may be false. Any exception is an `other-error` as well."""
MissingFact = Literal["gpu", "driver", "version", "archs"]


class Symptom(Struct, frozen=True, forbid_unknown_fields=True):
    kind: SymptomKind
    pattern: str
    package: str = ""
    """Set where only this package words it so."""
    vendor: str = "nvidia"


class PastedGpu(Struct, frozen=True):
    names: tuple[str, ...]
    """What its name may be, the longest first."""
    arch: str


class PastedPackage(Struct, frozen=True):
    version: str = ""
    conda_build: str = ""
    toolkit: Toolkit = Toolkit()
    is_cpu_only: bool = False
    archs: str = ""
    """The list of its architectures, as it is written."""
    lowest: str = ""
    highest: str = ""
    """The capabilities that it says it supports."""


@dataclass(frozen=True, slots=True)
class Situation:
    """The machine and the packages of a paste, as far as they are understood."""

    gpus: tuple[Gpu, ...]
    has_unknown_gpu: bool
    driver: Driver | None
    python: str
    platform: str
    packages: dict[str, PastedPackage]
    """Only GPU packages, and only those that archmatrix knows by name."""
    failed_in: str
    """The package that the wording or the traceback points to."""
    symptoms: tuple[Symptom, ...]
    text: str
    """In lower case. It is searched, and never shown."""

    def shows(self, kind: SymptomKind) -> bool:
        return any(each.kind == kind for each in self.symptoms)


@dataclass(frozen=True, slots=True)
class Explanation:
    situation: Situation
    builds: dict[str, Package]
    """What each package is taken to be, by its name in the paste."""
    cause: Finding | None = None
    cards: tuple[Card, ...] = ()
    """Those that the cause holds for."""
    findings: tuple[Finding, ...] = ()
    """The further ones."""
    remedies: tuple[tuple[Remedy, Package | None], ...] = ()
    """Each with the package that it is for."""
    conditions: tuple[Finding, ...] = ()
    """What the first build that they advise needs of the machine."""
    platform: str = ""
    """The one that they are for, which is assumed if the text does not tell it."""
    missing: tuple[MissingFact, ...] = ()
    suspect: str = ""
    """The package whose version or architectures are missing."""
