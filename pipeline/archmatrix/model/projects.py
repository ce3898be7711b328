"""What a lock file, a requirements file or a spec would install."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from archmatrix.model.distributions import Installer
from archmatrix.model.findings import Finding

DEFAULT = "default"
"""The label of what is installed when nothing is chosen."""


Resolution = Literal["complete", "partial", "failed"]
"""`partial` if more packages may be installed than are listed, `failed` if a resolver gave up."""


class Pin(Struct, frozen=True):
    """One package, with as much as is known of its archive."""

    installer: Installer
    name: str
    version: str = ""
    filename: str = ""
    url: str = ""
    """As it was written, so it may hold credentials. It is never shown."""
    sha256: str = ""
    md5: str = ""
    size: int | None = None
    specifier: str = ""
    hashes: tuple[str, ...] = ()
    """These two narrow the search where no file is named."""
    build_string: str = ""
    places: tuple[str, ...] = ()
    """The indexes or channels to look in. For a wheel, none means the default index."""
    requires: tuple[str, ...] = ()
    """The names of its dependencies, where the file gives them."""
    obstacle: str = ""
    """Why there is no archive to examine."""
    is_unlisted: bool = False
    is_suspect: bool = False
    """Its archive is not the one that was promised, or there is none that could be installed."""
    is_chosen_here: bool = False
    """Its release was not resolved, and is only the newest that the data has."""
    is_for_any_python: bool = False
    """Its conda environment states no Python, so a solver would take one that it has."""
    lacks_wheel: bool = False
    """It has wheels, but none for this Python and platform."""
    fork: str = ""
    """Set where the file holds several builds of it, and does not say which is installed."""

    form: Literal["built", "sdist", "folder", "repository"] = "built"
    revision: str = ""
    subdirectory: str = ""
    """These two are for a repository. Without a revision, its default branch is meant."""
    extras: tuple[str, ...] = ()
    """Those that are asked of a package which is given by its address, or pinned by another."""

    def __repr__(self) -> str:
        return f"Pin({self.title})"

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}" if self.version else f"{self.name}{self.specifier}"


class IndexSettings(Struct, frozen=True):
    """Where the user's installer looks, beside what a file says."""

    index: str = ""
    """Empty for the default one."""
    extra_indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    uses_indexes: bool = True
    torch_backend: str = ""
    notes: tuple[str, ...] = ()
    """Which settings were followed, and which were not."""
    constraint_files: tuple[str, ...] = ()
    not_followed: tuple[str, ...] = ()
    """Those that can make the installer choose other releases."""


class Requirements(Struct, frozen=True):
    """Those that a resolver has yet to turn into pins."""

    lines: tuple[str, ...]
    constraints: tuple[str, ...] = ()
    index: str = ""
    """Empty for the default one."""
    extra_indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    uses_indexes: bool = True
    allows_prereleases: bool = False
    extra_indexes_for_uv: tuple[str, ...] = ()
    """Those before an --index-url, which makes pip forget them."""
    own_indexes: tuple[tuple[str, str], ...] = ()
    """Packages that come from one index alone, each with its address."""
    overrides: tuple[str, ...] = ()
    provided: tuple[str, ...] = ()
    """The names of packages that are installed in another way."""
    never_binary: tuple[str, ...] = ()
    not_followed: tuple[str, ...] = ()
    """The user's settings that the resolver is not told of."""
    is_for_uv: bool = False
    """The project has uv's settings, so pip is not what installs it."""
    torch_backend: str = ""

    @property
    def places(self) -> tuple[str, ...]:
        """Return its indexes in the order in which uv tries them."""
        indexes = (*self.extra_indexes, self.index) if self.uses_indexes else ()
        return *indexes, *self.find_links


class CondaSpecs(Struct, frozen=True):
    """Those that a solver has yet to turn into pins."""

    specs: tuple[str, ...]
    channels: tuple[str, ...]
    exact: tuple[Pin, ...]
    """Those that name their build, and so can be judged even without a solution."""
    python: str
    """Empty if they leave it open."""


class PinnedEnvironment(Struct, frozen=True):
    """One environment that a project can install."""

    label: str
    pins: tuple[Pin, ...]
    notes: tuple[str, ...] = ()
    loose: Requirements | None = None
    resolution: Resolution = "complete"
    loose_conda: CondaSpecs | None = None
    taken_back: tuple[str, ...] = ()
    """The packages of which a conflict made uv take an older release."""
    doubts: tuple[Finding, ...] = ()
    """Why other packages than these may be installed."""


class ProjectOptions(Struct, frozen=True):
    """How a project is to be checked."""

    python: str = ""
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    environments: tuple[str, ...] = ()
    mirror: str = ""
    offline: bool = False
    folder: str | None = None
    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()


class InstallTarget(Struct, frozen=True):
    platform: str
    python: str
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    only_default: bool = False
    """No other environment than the one without extras is asked for."""
    settings: IndexSettings = IndexSettings()
    cuda: str = ""
    """The newest that the machine's driver supports. Empty if the driver is not known."""
    capability: str = ""
    """That of the machine's card, such as 8.6, for conda's __cuda_arch."""
    glibc: int = 0
    """The minor version of the machine's. 0 stands for the newest."""


@dataclass(frozen=True, slots=True)
class Project:
    environments: Callable[[InstallTarget], list[PinnedEnvironment]]
    platforms: tuple[str, ...] = ()
    """Empty if it is not locked for particular ones."""
    requires_python: str = ""
    python: str = ""
    """The one that it was written for, where it says."""
    depends_on_driver: bool = False
    """What is installed may differ with the machine's driver, as conda's `__cuda` makes it."""


class Waiver(Struct, frozen=True):
    """A failure that a project has decided to live with."""

    package: str
    gpu: str
    """As it was typed."""
    arch: str
    reason: str
