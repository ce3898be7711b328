"""Packages that are installed together, and the report on how they run.

Every input becomes an `Environment`: a wheel, a lock file, a venv, or a build to advise.
"""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Literal

from msgspec import Struct

from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import Conflict, Finding
from archmatrix.model.machines import Card
from archmatrix.model.projects import Pin, Resolution, Waiver
from archmatrix.model.verdicts import Verdicts

SIGNS_OF_AN_ENVIRONMENT = frozenset({"pyvenv.cfg", "conda-meta"})
"""One of these is in the top folder of every venv and every conda environment."""


class OnDisk(Struct, frozen=True):
    """How a package was installed, which a command that changes it has to know."""

    installed_by: str
    """pip, uv or conda. Empty for files that no package owns."""
    location: PurePath
    editable: bool = False
    has_lost_files: bool = False
    may_be_unused: bool = False
    """It lies in a project's folder, where nothing shows that it is ever loaded."""


class Package(Struct, frozen=True):
    """One package of an environment."""

    distribution: Distribution
    use: Literal["asked", "required", "optional", "unused"] = "required"
    """`asked` is the package that the question is about, such as the one wheel to check."""
    evidence: str = "scanned"
    """Empty if it was not looked into, as it could not be or did not have to be."""
    not_examined: str = ""
    """Why it could not be looked into."""
    gpu_source: str = ""
    """If it comes as source code for a GPU, the file that shows it."""
    conflicts: tuple[Conflict, ...] = ()
    """What is wrong with its files."""
    pin: Pin | None = None
    """Set if it comes from a project."""
    on_disk: OnDisk | None = None
    """Set if it is installed."""

    @property
    def name(self) -> str:
        return self.distribution.name

    @property
    def title(self) -> str:
        said = self.distribution.metadata
        by_place = self.on_disk.location.name if self.on_disk else ""
        return self.pin.title if self.pin else f"{said.name} {said.version}".strip() or by_place


class Installation(Struct, frozen=True):
    """Where an installed environment is, so that a command can be aimed at it."""

    prefix: PurePath
    interpreter: PurePath | None


class BundledCompat(Struct, frozen=True):
    """A newer libcuda that an image brings, to stand in for that of the machine."""

    version: str
    branches: tuple[int, ...] | None
    """Of the drivers that it works with, by its own note. None if it has none."""
    brands: tuple[int, ...] | None = None
    """Of the cards that it works with, by the same note."""


class ForcedLibcuda(Struct, frozen=True):
    """The first libcuda on an image's own library path."""

    path: str
    compat: BundledCompat | None
    """None for the toolkit's stub."""
    is_certain: bool
    """False if a folder before it is absent, as the machine's driver may get mounted there."""


class Container(Struct, frozen=True):
    """What an image says about the machine that it is started on."""

    requirements: tuple[tuple[str, str], ...] = ()
    """Each NVIDIA_REQUIRE_* variable, with its value."""
    is_enforced: bool = True
    """False for Apptainer, which ignores them by default."""
    compat: BundledCompat | None = None
    forced_libcuda: ForcedLibcuda | None = None


class Environment(Struct, frozen=True):
    packages: tuple[Package, ...]
    kind: Literal["file", "project", "installed", "advised", "pasted"] = "file"
    path: str | None = None
    """As it is shown. None for a list of architectures."""
    label: str = ""
    """Tells the environments of one project apart."""
    alike: tuple[str, ...] = ()
    """The labels of the project's other environments that have the same GPU packages."""
    platform: str = ""
    python: str = ""
    resolution: Resolution = "complete"
    findings: tuple[Finding, ...] = ()
    """What is wrong with it as a whole."""
    notes: tuple[str, ...] = ()
    """What had to be assumed in reading it."""
    is_for_cpus: bool = False
    """It is a project's environment for machines without a GPU, and so fails no check."""
    is_in_a_tree: bool = False
    """It is one of the installations below a folder, and its label is its path there."""
    installation: Installation | None = None
    container: Container | None = None

    @property
    def is_a_single_file(self) -> bool:
        """Tell whether it is a file that was named by itself, and not found in a tree."""
        return self.kind == "file" and not self.is_in_a_tree


def environment_of(distribution: Distribution, path: str | None = None) -> Environment:
    """Make the environment of a single build."""
    return Environment((Package(distribution, "asked"),), path=path)


class Policy(Struct, frozen=True):
    """How strictly an environment is judged."""

    waivers: tuple[Waiver, ...] = ()
    strict: bool = False
    every_library: bool = False
    required: tuple[str, ...] = ()
    """The choices of --require, which a waiver excuses too."""


PackageRole = Literal["decides", "supports", "optional", "unused", "no-gpu-code"]
"""What a package's verdict means for its environment. One that `supports` is a toolkit library."""


class PackageReport(Struct, frozen=True):
    package: Package
    as_installed: Distribution
    """With the toolkit and the cuDNN that it finds in its environment."""
    role: PackageRole
    conflicts: tuple[Conflict, ...]
    """They hold on any GPU, and are in each verdict too."""
    verdicts: Verdicts
    waivers: Mapping[Card, Waiver] = {}
    """For the cards on which it fails and is waived."""
    passed_over: frozenset[Card] = frozenset()
    """The cards on which a program takes another of its backends."""

    @property
    def name(self) -> str:
        return self.package.name

    @property
    def is_gpu_package(self) -> bool:
        return self.role != "no-gpu-code"

    @property
    def is_advisory(self) -> bool:
        """Tell whether its verdict is only shown, and fails nothing."""
        return self.role in ("optional", "unused")

    def counts_on(self, card: Card) -> bool:
        has_a_say = self.is_gpu_package or bool(self.conflicts)
        is_spared = self.is_advisory or card in self.waivers or card in self.passed_over
        return has_a_say and not is_spared


class Report(Struct, frozen=True):
    environment: Environment
    packages: list[PackageReport]
    """Those with GPU code or a conflict, and those that were not examined."""
    verdicts: Verdicts
    """For the environment as a whole."""
    waived: frozenset[Card] = frozenset()
    """The cards on which every GPU package is waived, and nothing else is wrong."""

    @property
    def gpu_packages(self) -> list[PackageReport]:
        return [each for each in self.packages if each.is_gpu_package]

    @property
    def asked(self) -> PackageReport:
        return next(each for each in self.packages if each.package.use == "asked")

    def counts_on(self, card: Card) -> bool:
        """Tell whether a card counts. It does not without a GPU, or with every package waived."""
        return not (self.environment.is_for_cpus or card in self.waived)

    def passes(self, required: Sequence[str] = ()) -> bool:
        """Tell whether it runs on every card that counts, and meets the choices of --require."""
        counted = (each for card, each in self.verdicts.items() if self.counts_on(card))
        return all(verdict.runs and not verdict.unmet(required) for verdict in counted)
