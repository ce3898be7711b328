"""The GPU code of a package, once its libraries have been weighed."""

from typing import Literal

from msgspec import Struct

from archmatrix.model.targets import architectures_of
from archmatrix.model.toolkits import Toolkit, toolkit_in

Role = Literal["main", "secondary", "alternative", "bundled"]


class Part(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """One library's share of a package's GPU code."""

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
    def alternatives(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.role == "alternative")


NO_CODE = Code()
