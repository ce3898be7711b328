"""The GPU code of a package, once its libraries have been weighed."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from archmatrix.model.targets import architectures_of, sort_targets
from archmatrix.model.toolkits import Toolkit, toolkit_in

Role = Literal["main", "secondary", "alternative", "bundled"]


class Share(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """The code in one library that has one author and one set of targets."""

    library: str
    targets: tuple[str, ...]
    fatbins: int
    stored_bytes: int
    """To two digits, so that builds that are alike are equal."""
    guest: str = ""
    """The family of kernels that it belongs to. Empty for the package's own code."""
    is_prebuilt: bool = False
    """A vendor compiled it, with kernels apart for each card and its own promise about drivers."""
    is_relocatable: bool = False
    ptx_version: str = ""
    zstd_targets: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    """A few of its kernels' names."""


class Part(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """One library of a package."""

    path: str
    role: Role
    built_for: tuple[str, ...]
    targets: tuple[str, ...]
    """All that a driver can load from it."""
    entries: tuple[tuple[str, int], ...] = ()
    """Every target with its number of entries, loadable or not."""
    ptx_version: str = ""

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def toolkit(self) -> Toolkit:
        """An alternative has one of its own, in its file name."""
        return toolkit_in(self.file_name) if self.role == "alternative" else Toolkit()


class Code(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    built_for: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """Everything in its own libraries, with PTX as compute_NN."""
    ptx_version: str = ""
    parts: tuple[Part, ...] = ()
    unmeasured: str = ""
    """Why `built_for` is not known, though there is or may be code."""
    arch_flags: tuple[str, ...] = ()
    shares: tuple[Share, ...] = ()
    """Of all but its bundled libraries. Empty where only a list is known."""
    built_with: Toolkit | None = None
    """As its own code, or the libraries that it links to, show."""

    @property
    def architectures(self) -> tuple[str, ...]:
        return architectures_of(self.targets)

    @property
    def partial(self) -> tuple[str, ...]:
        bulk = architectures_of(self.built_for)
        return tuple(name for name in self.architectures if name not in bulk) if bulk else ()

    @property
    def exists(self) -> bool:
        return bool(self.targets or self.unmeasured)

    @property
    def guests(self) -> dict[str, tuple[str, ...]]:
        """The targets of each family of guest kernels."""
        return guests_in(self.shares)

    @property
    def alternatives(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.role == "alternative")


def guests_in(shares: Iterable[Share]) -> dict[str, tuple[str, ...]]:
    targets: dict[str, set[str]] = {}
    for share in shares:
        if share.guest:
            targets.setdefault(share.guest, set()).update(share.targets)
    return {name: sort_targets(targets[name]) for name in sorted(targets, key=str.lower)}


NO_CODE = Code()
