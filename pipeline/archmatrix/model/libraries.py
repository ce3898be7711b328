"""What is measured in one binary."""

from msgspec import Struct

from archmatrix.model.targets import parse_target, processors

EXECUTABLE_SECTION = ".nv_fatbin"
RELOCATABLE_SECTION = "__nv_relfatbin"
HIP_SECTION = ".hip_fatbin"
CODE_SECTIONS = frozenset({EXECUTABLE_SECTION, RELOCATABLE_SECTION, HIP_SECTION})
WHOLE_FILE = "(file)"
UNKNOWN_SECTION = "(unknown)"
CUOBJDUMP_SECTIONS = "(cuobjdump)"
KPACK_FILES = "kpack files"
"""As the `external` of a library."""
KPACK_ARCHIVE = "(kpack)"
_STANDARD = CODE_SECTIONS | {WHOLE_FILE, CUOBJDUMP_SECTIONS, KPACK_ARCHIVE}


class Kernels(Struct, frozen=True, omit_defaults=True):
    """The fatbins of a code set whose kernels have like names. These show whose code it is."""

    name: str
    """One of them, without its template arguments: cutlass::device_kernel."""
    fatbins: int
    stored_bytes: int
    mentions: tuple[str, ...] = ()
    """The other namespaces in its arguments."""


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
    """None of its entries holds a function."""
    kernels: tuple[Kernels, ...] = ()
    """From a sample of its fatbins. They may not add up to all of it."""
    compression: tuple[str, ...] = ()
    zstd_targets: tuple[str, ...] = ()
    """The targets whose entries are compressed with zstd, which old drivers cannot unpack."""
    cuda: str = ""
    """The newest toolkit that one of its cubins names as its compiler."""
    blank_targets: tuple[str, ...] = ()
    """The targets whose entries hold no function, although the others do."""
    target_bytes: dict[str, int] | None = None
    """As stored. Targets that are compressed together share their bytes by their unpacked sizes."""
    host: str = ""
    """In a kpack archive, the name of the library that this code was taken out of."""
    debug_bytes: int = 0
    uncompressed_bytes: int = 0
    """Only `audit` reads these two, which older records do not have."""

    def __hash__(self) -> int:
        return hash((self.section, self.stored_bytes, *self.entries))

    @property
    def is_standard(self) -> bool:
        return self.section in _STANDARD

    @property
    def is_relocatable(self) -> bool:
        return self.section == RELOCATABLE_SECTION

    @property
    def is_kernel_file(self) -> bool:
        """Tell whether the code is in files that are each for one card, and not in a library."""
        is_outside = self.section in (WHOLE_FILE, KPACK_ARCHIVE)
        return is_outside and len(processors(self.entries)) == 1

    @property
    def loadable(self) -> frozenset[str]:
        """The targets that a driver can use, which leaves out LTO-IR and its like."""
        return frozenset(name for name in self.entries if parse_target(name).kind != "other")

    @property
    def with_kernels(self) -> frozenset[str]:
        """The loadable targets that are not blank.

        An object that is yet to be linked loses none that way: the link only needs an entry.
        """
        if self.blank:
            return frozenset()
        return self.loadable.difference(() if self.is_relocatable else self.blank_targets)


class KpackReference(Struct, frozen=True):
    """What is left in a library whose AMD code has been moved to kpack archives."""

    kernel_name: str
    """The name under which the archives hold its code."""
    search_paths: tuple[str, ...]
    """Relative to its folder. @GFXARCH@ stands for a card's target."""
    fatbins: int


class KernelDatabase(Struct, frozen=True):
    """The files from which a ROCm library loads its kernels, one set for each card."""

    library: str
    """rocBLAS, hipBLASLt or aotriton."""
    targets: tuple[str, ...]
    """An x stands for any digit, as in gfx110x."""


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
    links_to: tuple[str, ...] = ()
    """The CUDA and ROCm libraries that the loader must find for it."""
    compiler_calls: tuple[str, ...] = ()
    """The functions of NVRTC and hipRTC that it names, to link them or to look them up."""
    kpack: KpackReference | None = None
    files: int = 0
    """Set if it stands for several files of one folder, as in kernels/*.cubin."""
    database: KernelDatabase | None = None
    """Set if those files are a kernel database. They are known by name, and are not read."""
    text_ptx: str = ""
    """The newest version of the PTX that it keeps as text, outside its fatbins."""
    platform: str = ""
    """That of an ELF file, by its header. Older records do not have it."""

    @property
    def has_gpu_code(self) -> bool:
        return any(not each.blank for each in self.code) or bool(self.external)


class Linkage(Struct, frozen=True, omit_defaults=True):
    """What the dynamic loader reads in an ELF file."""

    needed: tuple[str, ...] = ()
    run_paths: tuple[str, ...] = ()
    has_rpath: bool = False
    """Its run paths are a DT_RPATH, which outranks the library path and serves what it loads."""
    platform: str = ""
    imports: tuple[str, ...] = ()
    """The symbols of the main framework that it needs. A weak one is not needed."""
    names: bytes | None = None
    """Its dynamic string table, compressed. Only for the framework's libraries and their users."""
    compat_note: str = ""
    """The JSON in which a cuda-compat library says which drivers it works with."""
