"""The reasons behind a verdict, each with its message.

Most are made where they are found, by `failure`, `warning` or `note`. A finding has a class of its
own only if code tests for it. Programs rely on the ids, which docs/verdicts.md lists.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common.text import count, listed, some_of
from archmatrix.model.code import KernelGroup, amount_of, own_groups
from archmatrix.model.distributions import Need
from archmatrix.model.machines import DriverFloor
from archmatrix.model.pythons import python_title
from archmatrix.model.targets import VENDOR_TITLES, parse_target
from archmatrix.model.toolkits import Toolkit

Severity = Literal["fails", "warns", "notes"]
_KERNELS_NAMED, _SYMBOL_SHOWN = 4, 120


class Finding(Struct, frozen=True, kw_only=True):
    severity: Severity = "fails"
    subject: str = ""
    """The name and version of the package that it is about. Empty for a whole environment."""
    library: str = ""
    """Set if it is about one library of that package."""
    is_doubt: bool = False
    """It only warns, but what it says could stop the package, so the verdict is `unknown`."""

    @property
    def rules_out_a_pass(self) -> bool:
        return self.severity == "fails" or self.is_doubt

    @property
    def id(self) -> str:
        raise NotImplementedError

    @property
    def message(self) -> str:
        raise NotImplementedError

    @property
    def sentence(self) -> str:
        """Return its message for a place where the package, which it calls "it", was named."""
        return f"{self.library}: {self.message}" if self.library else self.message

    @property
    def brief(self) -> str:
        """Return its sentence without the details that change no decision."""
        return self.sentence

    @property
    def with_subject(self) -> str:
        """Return its message for a place where the package was not named."""
        is_named = not self.subject or self.id == "version-mismatch"
        return self.sentence if is_named else f"{self.subject}: {self.sentence}"


AnyFinding = TypeVar("AnyFinding", bound=Finding)


class PlainFinding(Finding, frozen=True):
    id: str
    message: str


def failure(finding_id: str, message: str, subject: str = "") -> Finding:
    return PlainFinding(finding_id, message, subject=subject)


def warning(finding_id: str, message: str, subject: str = "") -> Finding:
    return PlainFinding(finding_id, message, subject=subject, severity="warns")


def note(finding_id: str, message: str, subject: str = "") -> Finding:
    return PlainFinding(finding_id, message, subject=subject, severity="notes")


class _Warning(Finding, frozen=True, kw_only=True):
    severity: Severity = "warns"


class _Note(Finding, frozen=True, kw_only=True):
    severity: Severity = "notes"


# The package as a whole


class NoGpuCode(Finding, frozen=True):
    id = "cpu-only"
    message = "it is a CPU-only build, with no GPU code of its own"


class WrongPlatform(Finding, frozen=True):
    id = "wrong-platform"
    built_for: str
    machine: str

    @property
    def message(self) -> str:
        return f"it is built for {self.built_for}, and this machine is {self.machine}"


class NotExamined(_Warning, frozen=True):
    id = "not-examined"
    message: str


class RequirementFails(Finding, frozen=True):
    """Another package of the environment, which has a verdict of its own, does not run."""

    id = "dependency"
    name: str
    effect: str
    cause: str

    @property
    def message(self) -> str:
        return f"{self.effect}: {self.cause}"

    @property
    def brief(self) -> str:
        return self.message if self.severity == "fails" else self.effect


# Its kernels


def no_code_for(arch: str, built_for: Sequence[str], subject: str = "") -> Finding:
    """Say that a card is not served. `built_for` has only the targets of the card's vendor."""
    if built_for:
        lacking = f"{arch}, being built for {', '.join(built_for)}"
    else:
        lacking = f"{VENDOR_TITLES[parse_target(arch).vendor]} GPUs"
    return failure("no-code", f"it has no code for {lacking}", subject)


class FamiliesMissing(_Warning, frozen=True):
    id = "missing-kernels"
    missing: tuple[KernelGroup, ...]

    @property
    def message(self) -> str:
        return f"{self.brief} (in {_libraries(self.missing)})"

    @property
    def brief(self) -> str:
        lost = listed(dict.fromkeys(group.family for group in self.missing))
        return f"its {lost} kernels have no code for this card"


class SourceFilesMissing(_Note, frozen=True):
    id = "missing-kernels"
    missing: tuple[KernelGroup, ...]

    @property
    def message(self) -> str:
        return self.brief + such_as(self.missing)

    @property
    def brief(self) -> str:
        files = count(amount_of(self.missing).fatbins, "source file has", "source files have")
        return f"{files} no code for this card"


class LoadsAlternative(_Note, frozen=True):
    id = "alternative"
    libraries: tuple[str, ...]
    toolkit: Toolkit | None = None
    """None if the toolkit is not known, so that it may load any of the libraries."""

    @property
    def message(self) -> str:
        if self.toolkit is not None:
            return f"with {self.toolkit.title} it loads {self.libraries[0]}"
        libraries = listed(self.libraries)
        return f"it loads one library, by the toolkit in use; this holds for {libraries}"


class CompilerPredatesCard(_Warning, frozen=True):
    id = "runtime-compiler"
    message: str


def kernels_in(groups: Sequence[KernelGroup]) -> str:
    """Name kernels, as in "its Marlin kernels and 3 of its own source files (in _C.so)"."""
    families = sorted({group.family for group in groups} - {""}, key=str.lower)
    names = [f"its {listed(families)} kernels"] if families else []
    if own := own_groups(groups):
        names.append(f"{amount_of(own).fatbins:,} of its own source files")
    return f"{' and '.join(names)} (in {_libraries(groups)})"


def _libraries(groups: Iterable[KernelGroup]) -> str:
    heaviest_first = sorted(groups, key=lambda group: group.stored_bytes, reverse=True)
    return some_of(list(dict.fromkeys(g.library.rpartition("/")[2] for g in heaviest_first)))


def such_as(groups: Iterable[KernelGroup]) -> str:
    """Return the end of a message that names a few kernels, the package's own first."""
    ordered = sorted(groups, key=lambda group: (bool(group.family), -group.stored_bytes))
    names = list(dict.fromkeys(name for group in ordered for name in group.kernels))
    return f", with kernels such as {listed(names[:_KERNELS_NAMED])}" if names else ""


# The driver


class DriverRequirement(Struct, frozen=True):
    cause: Literal["card", "toolkit", "ptx", "zstd", "nvrtc"]
    floor: DriverFloor
    toolkit: Toolkit = Toolkit()
    groups: tuple[KernelGroup, ...] = ()
    """Set where only these kernels come through PTX."""

    def in_words(self, last_branch: int | None) -> str:
        cause = {
            "card": "the card",
            "toolkit": self.toolkit.title or "its toolkit",
            "ptx": f"the PTX of {kernels_in(self.groups)}" if self.groups else "its PTX",
            "zstd": "its compression (zstd)",
            "nvrtc": f"the PTX that NVRTC {self.toolkit.version} makes for it",
        }[self.cause]
        if not self.floor.is_exact:
            return f"{cause} needs a driver newer than R{self.floor.branch - 1}"
        up_to = f", up to R{last_branch} for this card" if last_branch else ""
        return f"{cause} needs driver {self.floor.version} or newer{up_to}"


class OldDriver(Finding, frozen=True):
    id = "old-driver"
    requirement: DriverRequirement
    last_branch: int | None = None
    """The last driver branch for the card, if it has one."""

    @property
    def message(self) -> str:
        if self.requirement.cause == "card":
            first = self.requirement.floor.version
            return f"this driver is older than the card, which came with R{first}"
        return self.requirement.in_words(self.last_branch)


class DriverNeeded(_Note, frozen=True):
    id = "driver-needed"
    requirement: DriverRequirement
    last_branch: int | None = None

    @property
    def message(self) -> str:
        return self.requirement.in_words(self.last_branch)


# ROCm's files


class DatabaseLacksCard(Finding, frozen=True):
    id = "missing-kernels"
    database: str
    message: str


class DatabaseNotExamined(_Warning, frozen=True):
    id = "not-examined"
    database: str
    use: str
    dropped_in: str = ""
    """Set if AMD's own builds lack the card from this release of ROCm on."""

    @property
    def message(self) -> str:
        if not self.dropped_in:
            return f"its {self.use} need the system's {self.database} to have files for this card"
        return (
            f"AMD's {self.database} has no kernel files for this card from ROCm {self.dropped_in} "
            f"on, so {self.use} abort unless the system has another build of it"
        )


class NoKpackArchive(Finding, frozen=True):
    id = "no-code"
    arch: str
    extra: str
    """The one that would install it, if there is one."""
    is_settled: bool
    """False if the archive could be in a package that was not seen."""

    @property
    def message(self) -> str:
        where = "none is installed" if self.is_settled else "those are in another package"
        how = f"; install it with the extra [{self.extra}]" if self.extra else ""
        return f"its kernels for {self.arch} have to come from kpack archives, and {where}{how}"


class SdkMissing(Finding, frozen=True):
    id = "missing-library"
    library: str
    need: Need

    @property
    def message(self) -> str:
        need = self.need
        brings = f"{need.name}[{','.join(need.extras)}]" if need.extras else need.name
        return f"it requires {brings}, and no package here has the kernel files of {self.library}"


# Conflicts, which hold on any GPU


class Conflict(Finding, frozen=True):
    pass


class PlainConflict(Conflict, frozen=True):
    id: str
    message: str


class VersionMismatch(Conflict, frozen=True):
    id = "version-mismatch"
    need: Need
    installed: str

    @property
    def message(self) -> str:
        gap = "" if self.need.constraint[:1] in "<>=!~" else " "
        required = f"{self.need.name}{gap}{self.need.constraint}"
        return f"{self.subject} requires {required}, and {self.installed} is installed"


class FrameworkAbi(Struct, frozen=True):
    """What an extension has to be built for."""

    name: str
    release: str
    toolkit: Toolkit
    is_cxx11: bool | None
    python: str

    def in_words(self) -> str:
        series = ".".join(self.release.split(".")[:2])
        parts = [
            f"{self.name} {series}" if series else f"this {self.name}",
            self.toolkit.title,
            CXX_ABI_TITLES[self.is_cxx11] if self.is_cxx11 is not None else "",
            f"Python {python_title(self.python)}" if self.python else "",
        ]
        return listed(filter(None, parts))


CXX_ABI_TITLES = {True: "the C++11 ABI (cxx11abiTRUE)", False: "the old C++ ABI (cxx11abiFALSE)"}


class SymbolsMissing(Conflict, frozen=True):
    id = "abi-mismatch"
    file_name: str
    symbols: tuple[str, ...]
    framework: FrameworkAbi

    @property
    def message(self) -> str:
        needs = f"its {self.file_name} needs {count(len(self.symbols), 'symbol')}"
        framework = f"{self.framework.name} {self.framework.release}".strip()
        first = self.symbols[0][:_SYMBOL_SHOWN]
        return f"{needs} that {framework} lacks, and so will not load: {first}"


class Placeholder(Conflict, frozen=True):
    id = "placeholder"
    message = "it is an empty placeholder; the real package is on the index of the ROCm build"


class LostFiles(Conflict, frozen=True):
    id = "missing-library"
    names: tuple[str, ...]

    @property
    def message(self) -> str:
        cause = "as when a package that shared them is installed or removed"
        return f"its {some_of(self.names)} went missing or was replaced, {cause}"


class MissingLibraries(Conflict, frozen=True):
    id = "missing-library"
    names: tuple[str, ...]
    may_come_later: bool = False
    """The machine may still supply them, which nothing does for an image."""

    @property
    def message(self) -> str:
        needs = f"it needs {listed(self.names)}, which neither the environment nor the system has"
        later = "; if a cluster's module provides that, load the module first"
        return needs + later if self.may_come_later else needs


class LibrariesOutOfReach(Conflict, frozen=True, kw_only=True):
    id = "missing-library"
    names: tuple[str, ...]
    folders: tuple[str, ...]
    severity: Severity = "warns"
    is_doubt: bool = True

    @property
    def message(self) -> str:
        unseen = f"the loader does not look in {listed(self.folders)}"
        unless = "it works only if another package has loaded that first"
        return f"it needs {listed(self.names)}, and {unseen}; {unless}"


class KpackRedirected(Conflict, frozen=True, kw_only=True):
    """A variable tells ROCm to look for kpack archives elsewhere, or not at all."""

    id = "not-examined"
    variable: str
    severity: Severity = "warns"
    is_doubt: bool = True

    @property
    def message(self) -> str:
        return f"{self.variable} is set, so ROCm may not load the kernels that were examined"


class CannotBeImported(Conflict, frozen=True):
    """A wheel or a module is for another Python, or a module for another processor."""

    id: Literal["wrong-python", "wrong-platform"]
    what: str
    built_for: str
    wanted: str

    @property
    def message(self) -> str:
        return f"{self.what} is built for {self.built_for}, and not for {self.wanted}"


def wrong_python(what: str, built_for: str, wanted: str) -> CannotBeImported:
    titles = (f"Python {python_title(label)}" for label in (built_for, wanted))
    return CannotBeImported("wrong-python", what, *titles)


def as_doubt(finding: AnyFinding) -> AnyFinding:
    return replace(finding, severity="warns", is_doubt=True)


# A whole environment


class NoGpuPackage(Finding, frozen=True):
    id = "cpu-only"
    message = "none of its packages has GPU code"


class PythonDoesNotStart(Finding, frozen=True):
    id = "not-examined"
    message = "its Python does not start, so only its own folders were read"


class NotWhatIsInstalled(_Warning, frozen=True, kw_only=True):
    """The installer may take other packages than those that were judged."""

    id: Literal["stale-lock", "not-locked"]
    message: str
    command: str = ""
    """The one that would settle it."""
    is_doubt: bool = True


class LockedForOtherPlatforms(Finding, frozen=True):
    id = "wrong-platform"
    locked_for: tuple[str, ...]
    machine: str

    @property
    def message(self) -> str:
        return f"it is locked for {listed(self.locked_for)}, and this is {self.machine}"


class ContainerRefused(Finding, frozen=True):
    """It only warns where the outcome, or whether the runtime enforces it, is in doubt."""

    id = "container-requirement"
    variable: str
    condition: str
    """The first of its alternatives."""

    @property
    def message(self) -> str:
        refuses = "refuses" if self.severity == "fails" else "may refuse"
        enforced = f"a container runtime that enforces that {refuses} this machine"
        return f"the image's {self.variable} asks for {self.condition}; {enforced}"


class DriverLibraryForced(Finding, frozen=True):
    """The image puts a libcuda of its own ahead of the machine's, and that one cannot work."""

    id = "container-driver"
    path: str
    fault: Literal["stub", "card", "driver"]

    @property
    def message(self) -> str:
        first = f"the image's LD_LIBRARY_PATH puts {self.path} ahead of the machine's driver"
        fault = {
            "stub": "that is a stub, which finds no GPU",
            "card": "that cuda-compat does not serve every kind of card (error 804)",
            "driver": "that cuda-compat does not work with this driver (error 803)",
        }[self.fault]
        return f"{first}, and {fault}"


class CompatRefusesCard(Finding, frozen=True):
    id = "container-driver"
    version: str

    @property
    def message(self) -> str:
        selected = f"NVIDIA's container toolkit selects the image's cuda-compat {self.version}"
        return f"with this driver {selected}, which fails on GeForce and TITAN cards (error 804)"


class RunsThroughCudaCompat(_Warning, frozen=True):
    id = "cuda-compat"
    version: str

    @property
    def message(self) -> str:
        compat = f"the image's cuda-compat {self.version}"
        return f"it runs only if the container runtime selects {compat}"


class CompanionLeftOut(_Warning, frozen=True):
    id = "companion"
    name: str
    release: str

    @property
    def message(self) -> str:
        return f"its {self.name} {self.release} does not run here, so the command leaves it out"
