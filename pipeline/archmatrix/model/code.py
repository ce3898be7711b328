"""The GPU code of a package, as the analysis of its libraries sums it up."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

from msgspec import Struct

from archmatrix.model.libraries import CodeSet, KernelDatabase, Kernels, KpackReference
from archmatrix.model.targets import architectures_of, parse_target, sort_targets
from archmatrix.model.toolkits import Toolkit, ToolkitFamily, toolkit_in

Role = Literal["main", "secondary", "alternative", "bundled", "kernel-files"]
_STORED_AS = {"family": "guest", "libraries": "parts", "kernel_groups": "shares"}
"""The keys that these fields have in summary.json."""


class KernelGroup(Struct, frozen=True, omit_defaults=True, cache_hash=True, rename=_STORED_AS):
    """The code in one library that has one author and one set of targets."""

    library: str
    targets: tuple[str, ...]
    fatbins: int
    stored_bytes: int
    """To two digits, so that builds that are alike are equal."""
    family: str = ""
    """The family of vendored kernels that it belongs to. Empty for the package's own code."""
    is_prebuilt: bool = False
    """A vendor compiled it, with kernels apart for each card and its own promise about drivers."""
    is_relocatable: bool = False
    ptx_version: str = ""
    zstd_targets: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    """A few of its kernels' names."""
    blank_targets: tuple[str, ...] = ()
    """It was compiled for these too, but an #if left nothing. They are not among `targets`."""

    is_kernel_file: bool = False
    """Each of its fatbins is a file for one card. Those for other cards are alternatives."""

    @property
    def compiled_for(self) -> tuple[str, ...]:
        return (
            sort_targets((*self.targets, *self.blank_targets))
            if self.blank_targets
            else self.targets
        )


class LibraryCode(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """The GPU code of one library of a package."""

    path: str
    role: Role
    built_for: tuple[str, ...]
    targets: tuple[str, ...]
    """All that a driver can load from it."""
    entries: tuple[tuple[str, int], ...] = ()
    """Every target with its number of entries, loadable or not."""
    ptx_version: str = ""
    target_bytes: tuple[int, ...] = ()
    """As stored, in the order of `entries`. Empty where the record does not have them."""
    blank_entries: tuple[tuple[str, int], ...] = ()
    """Those of `entries` that hold no function."""

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_an_alternative(self) -> bool:
        """Tell whether another is loaded in its place, with another toolkit or on another card."""
        return self.role in ("alternative", "kernel-files")

    @property
    def toolkit(self) -> Toolkit:
        """Return the toolkit in the file name of an alternative library."""
        return toolkit_in(self.file_name) if self.role == "alternative" else Toolkit()


class RuntimeCompiler(Struct, frozen=True, omit_defaults=True):
    """NVRTC or hipRTC, with which a package compiles kernels on the user's machine."""

    family: ToolkitFamily
    version: Toolkit | None = None
    """By the name of the library that is linked. It is exact only where that is at hand."""
    makes_only_ptx: bool = False
    """The package asks it for PTX, which the driver then has to understand."""

    @property
    def name(self) -> str:
        return "NVRTC" if self.family == "cuda" else "hipRTC"

    @property
    def vendor(self) -> str:
        return "nvidia" if self.family == "cuda" else "amd"


class KpackHost(Struct, frozen=True):
    path: str
    reference: KpackReference


class KpackCode(Struct, frozen=True):
    """What one kpack archive has for one library and target."""

    path: str
    kernel_name: str
    target: str
    fatbins: int


class RocmFiles(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """The parts of a ROCm build that only work together, and may be in several packages."""

    hosts: tuple[KpackHost, ...] = ()
    kpacks: tuple[KpackCode, ...] = ()
    databases: tuple[KernelDatabase, ...] = ()
    uses: tuple[str, ...] = ()
    """The libraries with a kernel database that it links to, or holds."""


class Unmeasured(Struct, frozen=True, omit_defaults=True):
    """Why it is not known what a package is built for, though it has or may have GPU code."""

    cause: Literal[
        "no-fatbins",
        "in-kpack",
        "external",
        "in-holder",
        "imported",
        "not-in-table",
        "not-examined",
    ]
    detail: str = ""
    """The file or the package that has the code, or what kept it from being examined."""

    @property
    def message(self) -> str:
        return {
            "no-fatbins": "cuobjdump does not show which targets most of the code has",
            "in-kpack": "its GPU code is in kpack files, which are not in this package",
            "external": f"its GPU code is in {self.detail}, which could not be read",
            "in-holder": f"its kernels are in {self.detail}; check that package",
            "imported": (
                "it was imported as a bare list, "
                "which does not show what most of the code is built for"
            ),
            "not-in-table": "the table does not say what it is built for",
            "not-examined": self.detail,
        }[self.cause]


NO_FATBINS, IN_KPACK_FILES = Unmeasured("no-fatbins"), Unmeasured("in-kpack")


class Code(Struct, frozen=True, omit_defaults=True, cache_hash=True, rename=_STORED_AS):
    built_for: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """Everything in its own libraries, with PTX as compute_NN."""
    ptx_version: str = ""
    libraries: tuple[LibraryCode, ...] = ()
    unmeasured: Unmeasured | None = None
    arch_flags: tuple[str, ...] = ()
    kernel_groups: tuple[KernelGroup, ...] = ()
    """Of all but its bundled libraries. Empty where only a list is known."""
    built_with: Toolkit | None = None
    """As its own code, or the libraries that it links to, show."""
    compilers: tuple[RuntimeCompiler, ...] = ()
    rocm: RocmFiles | None = None
    text_ptx: str = ""
    """The version of the PTX that its own libraries keep as text, for the driver to compile."""
    built_in_compiler: str = ""
    """The compiler with which it makes most of its kernels at run time, if its code shows one."""

    @property
    def architectures(self) -> tuple[str, ...]:
        return architectures_of(self.targets)

    @property
    def partial(self) -> tuple[str, ...]:
        main = architectures_of(self.built_for)
        return tuple(name for name in self.architectures if name not in main) if main else ()

    @property
    def vendors(self) -> list[str]:
        """Return whose cards it is for. A compiler that does not say is taken for NVIDIA's."""
        found = _vendors_of(self.targets) or {each.vendor for each in self.compilers}
        return sorted(found or {"nvidia"}, reverse=True)

    @property
    def exists(self) -> bool:
        return bool(self.targets or self.unmeasured)

    @property
    def uses_a_gpu(self) -> bool:
        """Tell whether it has kernels, bundles a vendor's, or compiles some at run time."""
        return bool(self.exists or self.libraries or self.compilers or self.rocm)

    @property
    def alternatives(self) -> tuple[LibraryCode, ...]:
        return tuple(each for each in self.libraries if each.role == "alternative")


NO_CODE = Code()


@cache
def _vendors_of(targets: tuple[str, ...]) -> set[str]:
    return {parse_target(name).vendor for name in targets}


class Amount(NamedTuple):
    stored_bytes: int
    fatbins: int


def amount_of(code: Iterable[KernelGroup | CodeSet | Kernels]) -> Amount:
    pieces = list(code)
    return Amount(sum(e.stored_bytes for e in pieces), sum(e.fatbins or 0 for e in pieces))


def own_groups(groups: Iterable[KernelGroup]) -> list[KernelGroup]:
    return [group for group in groups if not group.family]


def by_library(groups: Iterable[KernelGroup]) -> dict[str, list[KernelGroup]]:
    found = defaultdict(list)
    for group in groups:
        found[group.library].append(group)
    return found


def families_in(groups: Iterable[KernelGroup]) -> dict[str, tuple[str, ...]]:
    """The targets of each family of vendored kernels."""
    targets: dict[str, set[str]] = {}
    for group in groups:
        if group.family:
            targets.setdefault(group.family, set()).update(group.targets)
    return {name: sort_targets(targets[name]) for name in sorted(targets, key=str.lower)}
