"""Problems, and the installs and other changes that end them. `text/remedies.py` has the words."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from archmatrix.model.builds import Build
from archmatrix.model.distributions import Need
from archmatrix.model.environments import Package
from archmatrix.model.findings import Finding, FrameworkAbi
from archmatrix.model.machines import Card, Gpu
from archmatrix.model.rows import SourceStatus
from archmatrix.model.verdicts import Verdicts


class Install(Struct, frozen=True):
    builds: tuple[Build, ...]
    """The one that was advised, and then those that have to match it."""
    source: SourceStatus
    bounds: tuple[str, ...] = ()
    """On other packages, of which not every release will do, such as numpy<2."""
    needs_default_index: bool = False
    """Its own index lacks something that it requires."""
    driver_cuda: str = ""
    """The CUDA version that its installer wants to find in a driver, if it looks for one."""
    extras: tuple[str, ...] = ()
    """Of the advised build."""

    def name_of(self, build: Build) -> str:
        extras = self.extras if build == self.build else ()
        return f"{build.name}[{','.join(extras)}]" if extras else build.name

    @property
    def build(self) -> Build:
        return self.builds[0]


def is_page_of_links(url: str) -> bool:
    return url.endswith((".html", ".htm"))


def index_options(url: str, *, beside_pypi: bool = False) -> tuple[str, ...]:
    """What pip is told, to look there."""
    if not url:
        return ()
    if is_page_of_links(url):
        return "--find-links", url
    return "--extra-index-url" if beside_pypi else "--index-url", url


class Remedy(Struct, frozen=True, kw_only=True):
    cards: tuple[Card, ...] = ()
    """Set if it is for only some of the cards."""
    is_alternative: bool = False
    """It can be taken instead of the remedy before it."""


class ChangeDriver(Remedy, frozen=True):
    branch: int
    is_newer: bool


class UseBuild(Remedy, frozen=True):
    install: Install
    evidence: str
    driver: ChangeDriver | None = None
    """Set if the driver has to change as well."""
    unscanned_framework: Need | None = None
    """Set if it brings another release of its framework, of which nothing is known."""
    unmatched: tuple[Package, ...] = ()
    """Packages of the environment that will not fit the new build."""
    remove_first: tuple[Package, ...] = ()
    """Overwritten packages, which pip would otherwise take for installed and skip."""


class Rebuild(Remedy, frozen=True):
    """From source, against the installed framework."""

    archs: tuple[str, ...]


class UseMatchingWheel(Remedy, frozen=True):
    framework: FrameworkAbi


class Reinstall(Remedy, frozen=True):
    pass


class Lock(Remedy, frozen=True):
    command: str


class RemoveCompanion(Remedy, frozen=True):
    framework: str


class InstallLibraries(Remedy, frozen=True):
    wheels: tuple[str, ...]
    """Empty if no wheel is known to have them all."""
    are_found_there: bool = False
    """The package looks into those wheels by itself."""


class ExtendLibraryPath(Remedy, frozen=True):
    folders: tuple[str, ...]


class AddExtras(Remedy, frozen=True):
    """Those that bring the package's kernels for these cards."""

    extras: tuple[str, ...]


class ChangeToolkit(Remedy, frozen=True):
    """Of the framework, so that the package loads another of its libraries."""

    libraries: tuple[str, ...]


class GeneralAdvice(Remedy, frozen=True):
    kind: Literal[
        "other-platform",
        "other-python",
        "newer-compiler",
        "other-toolkit",
        "matching-release",
        "build-for-your-cuda",
        "reinstall-if-damaged",
        "rocm-sdk",
        "unset-variable",
        "new-environment",
        "other-environment",
        "container-requirement",
        "container-driver",
        "container-compat",
        "own-files",
        "name-the-gpu",
        "hide-integrated",
    ]


class UnsupportedCard(Remedy, frozen=True):
    """The package's source code does not support the card, so no build can."""

    name: str
    min_capability: int


class NoKnownBuild(Remedy, frozen=True):
    name: str
    gpus: tuple[Gpu, ...]
    scanned: tuple[str, ...]
    """The releases that are known."""
    is_complete: bool
    """Whether those are all that its sources offer."""


# Only for a query that no build meets


class ChangeQuery(Remedy, frozen=True):
    then_runs: str
    """The title of a build."""
    driver: ChangeDriver | None = None
    python: str = ""
    source: str = ""
    any_release: bool = False


class ChangeSeveral(Remedy, frozen=True):
    then_runs: str


class SplitFleet(Remedy, frozen=True):
    name: str


class UseOtherPatch(Remedy, frozen=True):
    wanted: str
    then_runs: str


class AskForFramework(Remedy, frozen=True):
    name: str
    framework: str


class LookElsewhere(Remedy, frozen=True):
    name: str
    gpus: tuple[Gpu, ...]
    where: str


class OnlyOtherPlatforms(Remedy, frozen=True):
    name: str
    platform: str
    others: tuple[str, ...]


class UnknownPackage(Remedy, frozen=True):
    name: str
    known: frozenset[str]


@dataclass(frozen=True, slots=True)
class Problem:
    """One reason why an environment does not run."""

    package: Package | None
    """None if it is about the environment as a whole."""
    verdicts: Verdicts
    """On the cards where it fails. Empty for a problem that holds on any GPU."""
    findings: tuple[Finding, ...] = ()
    """Those that hold on any GPU."""
    followers: tuple[str, ...] = ()
    """Packages that come with it, fail too, and are replaced with it."""
    remedies: tuple[Remedy, ...] = ()
