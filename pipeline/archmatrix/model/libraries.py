"""What is measured in one binary."""

from msgspec import Struct

from archmatrix.model.targets import parse_target

EXECUTABLE_SECTION = ".nv_fatbin"
RELOCATABLE_SECTION = "__nv_relfatbin"
HIP_SECTION = ".hip_fatbin"
CODE_SECTIONS = frozenset({EXECUTABLE_SECTION, RELOCATABLE_SECTION, HIP_SECTION})
WHOLE_FILE = "(file)"
UNKNOWN_SECTION = "(unknown)"
CUOBJDUMP_SECTIONS = "(cuobjdump)"
_STANDARD = CODE_SECTIONS | {WHOLE_FILE, CUOBJDUMP_SECTIONS}


class CodeSet(Struct, frozen=True, omit_defaults=True):
    """The fatbins of one section that hold the same set of targets."""

    section: str
    entries: dict[str, int]
    """Entries per target, over all these fatbins."""
    fatbins: int | None = None
    """None where the engine cannot tell fatbins apart; `entries` is then a plain total."""
    stored_bytes: int = 0
    ptx_version: str = ""
    blank: bool = False
    """None of its cubins holds a function."""

    def __hash__(self) -> int:
        return hash((self.section, self.stored_bytes, *self.entries))

    @property
    def is_standard(self) -> bool:
        return self.section in _STANDARD

    @property
    def loadable(self) -> frozenset[str]:
        """The targets that a driver can use: no IR, and no PTX that was only input to a link."""
        unusable = ("other", "ptx") if self.section == RELOCATABLE_SECTION else ("other",)
        return frozenset(name for name in self.entries if parse_target(name).kind not in unusable)


class Library(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """A shared library, or any other file that can hold GPU code."""

    path: str
    size: int = 0
    sha256: str = ""
    crc32: int | None = None
    """From a wheel's directory. It guards reuse against a RECORD that is out of date."""
    code: tuple[CodeSet, ...] = ()
    external: str = ""
    """Where its GPU code is kept, if that is somewhere the reader does not follow."""
    arch_flags: tuple[str, ...] = ()
    """The architecture list that it holds as text. Reports show it as `declared`."""

    @property
    def has_gpu_code(self) -> bool:
        return bool(self.code or self.external)
