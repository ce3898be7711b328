"""The reasons behind a verdict, as facts. `output/findings.py` has the sentence for each.

Programs rely on the ids, which docs/verdicts.md lists. Several types may share one id.
"""

from typing import ClassVar, Literal

from msgspec import Struct

from archmatrix.model.code import Amount, KernelGroup, Role
from archmatrix.model.distributions import Need
from archmatrix.model.machines import DriverFloor
from archmatrix.model.toolkits import Toolkit

Severity = Literal["fails", "warns", "notes"]


class Finding(Struct, frozen=True, kw_only=True):
    id: ClassVar[str]
    severity: Severity = "fails"
    subject: str = ""
    """The name and version of the package that it is about. Empty for a whole environment."""
    library: str = ""
    """Set if it is about one library of that package."""


class _Warning(Finding, frozen=True, kw_only=True):
    severity: Severity = "warns"


class _Note(Finding, frozen=True, kw_only=True):
    severity: Severity = "notes"


# The package as a whole


class NoGpuCode(Finding, frozen=True):
    id = "cpu-only"


class WrongPlatform(Finding, frozen=True):
    id = "wrong-platform"
    built_for: str
    machine: str


class NotExamined(_Warning, frozen=True):
    id = "not-examined"
    reason: str


class BuildsFromSource(_Warning, frozen=True):
    id = "builds-from-source"
    gpu_source: str


class OnlyBundledCode(_Warning, frozen=True):
    id = "unsettled"
    libraries: tuple[str, ...]


class Waived(_Note, frozen=True):
    id = "waived"
    reason: str


# Its kernels


class NoCode(Finding, frozen=True):
    id = "no-code"
    arch: str
    built_for: tuple[str, ...]
    """Only the targets of the card's own vendor."""


class FewKernels(Finding, frozen=True):
    id = "few-kernels"
    target: str


class OnlyVendoredKernels(Finding, frozen=True):
    id = "few-kernels"
    built_for: tuple[str, ...]
    families: tuple[str, ...]


class OwnCodeMissing(Finding, frozen=True):
    id = "missing-kernels"
    missing: tuple[KernelGroup, ...]
    whole: Amount


class MainCodeMissing(_Warning, frozen=True):
    id = "missing-kernels"
    built_for: tuple[str, ...]


class FamiliesMissing(_Warning, frozen=True):
    id = "missing-kernels"
    missing: tuple[KernelGroup, ...]


class LibrariesLackCode(_Warning, frozen=True):
    id = "missing-kernels"
    role: Role
    names: tuple[str, ...]


class SourceFilesMissing(_Note, frozen=True):
    id = "missing-kernels"
    missing: tuple[KernelGroup, ...]


class LibrariesForOtherCards(_Warning, frozen=True):
    id = "unsettled"
    fitting: tuple[str, ...]


class NeedsJit(_Warning, frozen=True):
    id = "needs-jit"
    target: str


class PartlyNeedsJit(_Warning, frozen=True):
    id = "needs-jit"
    groups: tuple[KernelGroup, ...]


class LoadsAlternative(_Note, frozen=True):
    id = "alternative"
    libraries: tuple[str, ...]
    toolkit: Toolkit | None = None
    """None if the toolkit is not known, so that it may load any of the libraries."""


class NoLibraryForToolkit(Finding, frozen=True):
    id = "missing-library"
    toolkit: Toolkit
    offered: tuple[Toolkit, ...]


# Kernels that are compiled at run time


class CompilesAtRunTime(_Warning, frozen=True):
    id = "runtime-compiler"
    kernels: str
    compiler: str


class CompilerPredatesCard(_Warning, frozen=True):
    id = "runtime-compiler"
    kernels: str
    compiler: str
    toolkit: Toolkit
    """That of its compiler, as far as it is known."""
    needed: Toolkit
    """The first that knows the card. Unknown for a card that is newer than the reference data."""


class CompilerRefusesCard(Finding, frozen=True):
    id = "runtime-compiler"
    kernels: str
    compiler: str
    min_capability: int


class CompilerIsForOtherVendor(Finding, frozen=True):
    id = "runtime-compiler"
    compiler: str
    arch: str


class ToolkitPredatesCard(_Warning, frozen=True):
    id = "older-toolkit"
    toolkit: Toolkit


# The driver and the card


class DriverRequirement(Struct, frozen=True):
    cause: Literal["card", "toolkit", "ptx", "zstd", "nvrtc"]
    floor: DriverFloor
    toolkit: Toolkit = Toolkit()
    groups: tuple[KernelGroup, ...] = ()
    """Set where only these kernels come through PTX."""


class OldDriver(Finding, frozen=True):
    id = "old-driver"
    requirement: DriverRequirement
    last_branch: int | None = None
    """The last driver branch for the card, if it has one."""


class DriverNeeded(_Note, frozen=True):
    id = "driver-needed"
    requirement: DriverRequirement
    last_branch: int | None = None


class DriverUnchecked(_Note, frozen=True):
    id = "driver-unchecked"


class DroppedByDriver(Finding, frozen=True):
    id = "dropped-by-driver"
    last_branch: int


class NoDriverFits(Finding, frozen=True):
    id = "no-driver"
    last_branch: int


class CudaCompatMayHelp(_Note, frozen=True):
    id = "cuda-compat"


class JetsonNeedsOwnCode(_Note, frozen=True):
    id = "jetson"


class JetsonDriverComesWithJetpack(_Note, frozen=True):
    id = "jetson"


class OrinNeedsCuda13(_Note, frozen=True):
    id = "jetson"
    target: str
    promised_from: str
    """Empty if the package's toolkit is that new."""


class NeedsGfxFeature(_Warning, frozen=True):
    id = "gfx-feature"
    feature: str


class GfxOverrideIsRisky(_Note, frozen=True):
    id = "gfx-override"


class BeyondReference(_Note, frozen=True):
    id = "beyond-reference"
    arch: str
    toolkit: Toolkit | None
    driver: bool
    """Each of the three is empty if the reference data knows it."""


# What it requires


class RequirementFails(Finding, frozen=True):
    """Another package of the environment, which has a verdict of its own, does not run."""

    id = "dependency"
    name: str
    version: str
    effect: Literal["may-fail", "some-features", "convolutions", "everything"]
    cause: Finding


class CudnnDropsCard(Finding, frozen=True):
    id = "dependency"
    version: str
    min_capability: int
    bound: str = ""
    """Set if this requirement can keep an installer from taking that version."""


class StaticLibraryLacksCard(Finding, frozen=True):
    id = "dependency"
    family: str
    use: str


class StaticLibraryPredatesCard(_Warning, frozen=True):
    id = "unsettled"
    family: str
    use: str


# ROCm's files


class DatabaseLacksCard(Finding, frozen=True):
    id = "missing-kernels"
    database: str
    use: str
    arch: str
    targets: tuple[str, ...]


class DatabaseNotExamined(_Warning, frozen=True):
    id = "not-examined"
    database: str
    use: str
    dropped_in: str = ""
    """Set if AMD's own builds lack the card from this release of ROCm on."""


class NoKpackArchive(Finding, frozen=True):
    id = "no-code"
    arch: str
    extra: str
    """The one that would install it, if there is one."""
    is_settled: bool
    """False if the archive could be in a package that was not seen."""


class KpackIncomplete(Finding, frozen=True):
    id = "missing-kernels"
    target: str
    found: int
    wanted: int
    hides: str = ""
    """The target of a fuller archive that the loader may never reach."""


# Conflicts, which hold on any GPU


class Conflict(Finding, frozen=True):
    pass


class VersionMismatch(Conflict, frozen=True):
    id = "version-mismatch"
    need: Need
    installed: str


class ToolkitMismatch(Conflict, frozen=True):
    id = "version-mismatch"
    framework: str
    framework_toolkit: Toolkit
    companion: str
    companion_toolkit: Toolkit


class FrameworkAbi(Struct, frozen=True):
    """What an extension has to be built for."""

    name: str
    release: str
    toolkit: Toolkit
    is_cxx11: bool | None
    python: str


class SymbolsMissing(Conflict, frozen=True):
    id = "abi-mismatch"
    file_name: str
    symbols: tuple[str, ...]
    framework: FrameworkAbi


class SymbolsNotCompared(Conflict, frozen=True):
    id = "abi-mismatch"
    file_name: str
    framework: str


class LabelledForAnother(Conflict, frozen=True):
    id = "abi-mismatch"
    release: str
    is_cxx11: bool | None
    """As its label says. The release is empty if that is the right one."""
    framework: FrameworkAbi


class CpuOnlyCompanion(Conflict, frozen=True):
    id = "cpu-only"
    name: str


class SdkMissing(Finding, frozen=True):
    id = "missing-library"
    library: str
    need: Need


class Placeholder(Conflict, frozen=True):
    id = "placeholder"


class LostFiles(Conflict, frozen=True):
    id = "missing-library"
    names: tuple[str, ...]


class MissingLibraries(Conflict, frozen=True):
    id = "missing-library"
    names: tuple[str, ...]


class LibraryOffThePath(Conflict, frozen=True):
    id = "missing-library"
    name: str
    folder: str


# A whole environment


class NoGpuPackage(Finding, frozen=True):
    id = "cpu-only"


class NoGpuPackageSeen(_Warning, frozen=True):
    id = "not-examined"


class PackagesNotExamined(_Warning, frozen=True):
    id = "not-examined"
    titles: tuple[str, ...]


class NotResolved(_Warning, frozen=True):
    id = "not-examined"


class PythonDoesNotStart(Finding, frozen=True):
    id = "not-examined"


class ContainerRefused(Finding, frozen=True):
    """It only warns where the outcome, or whether the runtime enforces it, is in doubt."""

    id = "container-requirement"
    variable: str
    condition: str
    """The first of its alternatives."""


class DriverLibraryForced(Finding, frozen=True):
    """The image puts a libcuda of its own ahead of the machine's, and that one cannot work."""

    id = "container-driver"
    path: str
    fault: Literal["stub", "card", "driver"]


class ContainerNeeds(_Note, frozen=True):
    id = "container-requirement"
    variable: str
    condition: str


class RunsThroughCudaCompat(_Warning, frozen=True):
    id = "cuda-compat"
    version: str


class LockedForOtherPlatforms(Finding, frozen=True):
    id = "wrong-platform"
    locked_for: tuple[str, ...]
    machine: str


# A build that is advised


class OnlyDeclared(_Warning, frozen=True):
    id = "not-measured"


class OnlySiblingMeasured(_Note, frozen=True):
    id = "not-measured"


class NotOffered(_Warning, frozen=True):
    id = "withdrawn"
    reason: str


class CompanionLeftOut(_Warning, frozen=True):
    id = "companion"
    name: str
    release: str


class CompanionsUnknown(_Note, frozen=True):
    id = "companion"
    names: tuple[str, ...]


class ReplacesFramework(_Note, frozen=True):
    id = "companion"
    framework: str
    companions: tuple[str, ...]


class DoesNotLoadToday(_Warning, frozen=True):
    id = "old-build"
    title: str
    warning: str


class FrameworkNotJudged(_Note, frozen=True):
    id = "dependency"
    need: Need


# What a pasted message says of itself


class OutsideStatedRange(Finding, frozen=True):
    id = "no-code"
    arch: str
    lowest: str
    highest: str
    """Either may be empty."""


class SaysDriverIsOld(Finding, frozen=True):
    id = "old-driver"


class SaysItNeedsJit(_Warning, frozen=True):
    id = "needs-jit"


class FalseWarning(_Note, frozen=True):
    id = "false-warning"
    arch: str
    via: str
