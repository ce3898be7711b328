"""What a pasted error or report says, as it is written there, and the explanation of it."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from archmatrix.model.environments import Environment, Package
from archmatrix.model.findings import Conflict, Finding
from archmatrix.model.machines import Card, Driver, Gpu
from archmatrix.model.remedies import Remedy
from archmatrix.model.toolkits import Toolkit

MissingFact = Literal["gpu", "driver", "version", "archs"]


class MessageKind(Struct, frozen=True, forbid_unknown_fields=True):
    causes: tuple[str, ...]
    """The ids of the findings that can lead to such a message."""
    singles_out_a_card: bool = False
    """Only a card with that fault can raise it, so it does not matter that other cards work."""
    is_vague: bool = False
    """It also follows from other errors, and so is the error only if the text has no other."""
    remark: str = ""
    """What to say of an error that no build causes."""


class StatedCause(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    says: str
    remedy: str = ""


class Symptom(Struct, frozen=True):
    """A known message, where a paste has it."""

    kind: MessageKind
    end: int
    is_warning: bool
    program: str
    """Set where only this program words it so."""
    vendor: str
    stated: StatedCause | None
    """Set if the message states its own cause."""
    facts: dict[str, str]
    """What the message names, such as a library."""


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
    is_failed_in_a_guess: bool
    """The error has a traceback, and no frame of that package is in it."""
    modules: tuple[str, ...]
    """Those of the error's traceback, innermost first. They may be private, and are never shown."""
    symptoms: tuple[Symptom, ...]
    """The error, or else a warning, and after it the other messages that can have its cause."""
    text: str
    """In lower case. It is searched, and never shown."""

    def may_be_caused_by(self, finding: Finding) -> bool:
        """Tell whether a finding is of the error's kind. A report without an error takes any."""
        if not self.symptoms:
            return not isinstance(finding, Conflict)
        error = self.symptoms[0]
        return finding.id in error.kind.causes and error.facts.get("library", "") in finding.message

    @property
    def singles_out_a_card(self) -> bool:
        return bool(self.symptoms) and self.symptoms[0].kind.singles_out_a_card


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
    advice: str = ""
    """The remedy in words, where no build is advised."""
    environment: Environment | None = None
    """Set if the cause was found in an installed environment, and not in the text."""
    conditions: tuple[Finding, ...] = ()
    """What the first build that they advise needs of the machine."""
    platform: str = ""
    """The one that they are for, which is assumed if the text does not tell it."""
    missing: tuple[MissingFact, ...] = ()
    suspect: str = ""
    """The package whose version or architectures are missing."""
