"""The sentence for each finding. Nothing reads a sentence back."""

from collections.abc import Iterable, Sequence

from archmatrix.common.text import count, listed, some_of
from archmatrix.model import findings as found
from archmatrix.model.code import Amount, KernelGroup, amount_of, own_groups
from archmatrix.model.findings import Finding
from archmatrix.model.machines import Card, Fleet
from archmatrix.model.pythons import python_title
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Verdicts, cards_by_finding
from archmatrix.model.versions import numbers
from archmatrix.profiles.pytorch.declared import DECLARER

VENDOR_TITLES = {"nvidia": "NVIDIA", "amd": "AMD"}
_KERNELS_NAMED = 4
_FAULTS_OF_A_LIBCUDA = {
    "stub": "that is a stub, which finds no GPU",
    "card": "that cuda-compat is for data-centre cards only (error 804)",
    "driver": "that cuda-compat does not work with this driver (error 803)",
}
_CARDS_NAMED, _SYMBOL_SHOWN = 3, 120


def sentence(finding: Finding) -> str:
    """It calls the package "it", for a place where the package has been named."""
    return f"{finding.library}: {_words(finding)}" if finding.library else _words(finding)


def with_subject(finding: Finding) -> str:
    names_its_subject = isinstance(finding, found.VersionMismatch | found.ToolkitMismatch)
    if names_its_subject or not finding.subject:
        return sentence(finding)
    return f"{finding.subject}: {sentence(finding)}"


def sentences_on_cards(verdicts: Verdicts) -> list[tuple[Finding, str]]:
    """Each finding once. One that does not hold for every card names the cards that it does."""
    cards_by_sentence: dict[str, tuple[Finding, list[Card]]] = {}
    for finding, cards in cards_by_finding(verdicts).items():
        cards_by_sentence.setdefault(sentence(finding), (finding, []))[1].extend(cards)
    return [
        (finding, text if len(cards) == len(verdicts) else f"{names_of_cards(cards)}: {text}")
        for text, (finding, cards) in cards_by_sentence.items()
    ]


def names_of_cards(cards: Fleet) -> str:
    """Many cards are named by their GPU and drivers alone, so that the line stays short."""
    if len(cards) <= _CARDS_NAMED:
        return listed(card.name for card in cards)
    drivers: dict[str, set[str]] = {}
    for card in cards:
        of_gpu = drivers.setdefault(card.gpu.name, set())
        if card.driver and card.shows_driver:
            of_gpu.add(card.driver.version)
    return listed(
        f"{gpu} (driver {', '.join(sorted(versions, key=numbers))})" if versions else gpu
        for gpu, versions in drivers.items()
    )


def _words(finding: Finding) -> str:
    for words_for in (
        _on_kernels,
        _on_rocm,
        _on_toolkit,
        _on_driver,
        _on_packages,
        _on_environment,
        _on_advice,
        _on_a_paste,
    ):
        if words := words_for(finding):
            return words
    raise TypeError(f"{type(finding).__name__} has no sentence")


def _on_kernels(finding: Finding) -> str | None:
    match finding:
        case found.NoGpuCode():
            return "it is a CPU-only build, with no GPU code of its own"
        case found.OnlyBundledCode(libraries):
            bundled = f"it has no GPU code of its own, and only bundles {some_of(libraries)}"
            return f"{bundled}, so whether it uses the GPU is not known"
        case found.WrongPlatform(built_for, machine):
            return f"it is built for {built_for}, and this machine is {machine}"
        case found.NoCode(arch, ()):
            return f"it has no code for {VENDOR_TITLES[parse_target(arch).vendor]} GPUs"
        case found.NoCode(arch, built_for):
            return f"it has no code for {arch}, being built for {', '.join(built_for)}"
        case found.FewKernels(target):
            return f"only a few kernels exist for this card ({target}); most operations will fail"
        case found.OnlyVendoredKernels(built_for, families):
            own = f"its own kernels are built for {', '.join(built_for)}"
            return f"{own}; only its {listed(families)} kernels have code for this card"
        case found.OwnCodeMissing(missing, whole):
            return _own_code_missing(missing, whole)
        case found.MainCodeMissing(built_for):
            most = f"most of its own code, which is built for {', '.join(built_for)}"
            return f"{most}, does not load on this card"
        case found.FamiliesMissing(missing):
            lost = listed(dict.fromkeys(group.family for group in missing))
            return f"its {lost} kernels have no code for this card (in {_libraries(missing)})"
        case found.LibrariesLackCode(role, names):
            what = (
                f"library {names[0]} is" if len(names) == 1 else f"libraries {some_of(names)} are"
            )
            return f"the {role} {what} not built for this card; calls into that code may fail"
        case found.SourceFilesMissing(missing):
            files = count(amount_of(missing).fatbins, "source file has", "source files have")
            return f"{files} no code for this card{_such_as(missing)}"
        case found.LibrariesForOtherCards(fitting):
            names = tuple(path.rpartition("/")[2] for path in fitting)
            only = f"only {some_of(names)} {'is' if len(names) == 1 else 'are'}"
            apart = f"its libraries are built for different cards, and {only}"
            return f"{apart} for this one; whether that is enough depends on the use"
        case found.NeedsJit(target):
            return f"the driver has to compile {target} for it, so the first start is slow"
        case found.PartlyNeedsJit(groups):
            return f"the driver has to compile {_kernels_in(groups)}, so their first use is slow"
        case found.NeedsGfxFeature(feature):
            return f"the code runs only while the GPU is set to {feature}"
        case found.GfxOverrideIsRisky():
            risk = "forcing another target with HSA_OVERRIDE_GFX_VERSION is a risk"
            return f"{risk}: it can hang the machine"
        case found.JetsonNeedsOwnCode():
            return "a Jetson does not run the code of desktop cards of its generation"
        case found.OrinNeedsCuda13(target, promised_from):
            doubt = f"; users report it, but it is promised only from CUDA {promised_from}"
            needs = f"Orin runs {target} code only with a JetPack for CUDA 13"
            return needs + (doubt if promised_from else "")
    return None


def _own_code_missing(missing: Sequence[KernelGroup], whole: Amount) -> str:
    part = amount_of(missing)
    files = f"{part.fatbins:,} of its {whole.fatbins:,} kernel files"
    of_bytes = part.stored_bytes / max(whole.stored_bytes, 1)
    if of_bytes > part.fatbins / max(whole.fatbins, 1):
        files += f", with {of_bytes:.0%} of its GPU code,"
    have = "has" if part.fatbins == 1 else "have"
    targets = ", ".join(sort_targets(name for group in missing for name in group.targets))
    return (
        f"many of its operations will fail: {files} {have} no code for this card, "
        f"only for {targets}{_such_as(missing)}"
    )


def _kernels_in(groups: Sequence[KernelGroup]) -> str:
    """As in "its Marlin kernels and 3 of its own source files (in _C.so)"."""
    families = sorted({group.family for group in groups} - {""}, key=str.lower)
    names = [f"its {listed(families)} kernels"] if families else []
    if own := own_groups(groups):
        names.append(f"{amount_of(own).fatbins:,} of its own source files")
    return f"{' and '.join(names)} (in {_libraries(groups)})"


def _libraries(groups: Iterable[KernelGroup]) -> str:
    heaviest_first = sorted(groups, key=lambda group: group.stored_bytes, reverse=True)
    return some_of(list(dict.fromkeys(g.library.rpartition("/")[2] for g in heaviest_first)))


def _such_as(groups: Iterable[KernelGroup]) -> str:
    """The package's own kernels are named first."""
    ordered = sorted(groups, key=lambda group: (bool(group.family), -group.stored_bytes))
    names = list(dict.fromkeys(name for group in ordered for name in group.kernels))
    return f", with kernels such as {listed(names[:_KERNELS_NAMED])}" if names else ""


def _on_rocm(finding: Finding) -> str | None:
    match finding:
        case found.DatabaseLacksCard(database, use, arch, targets):
            only = f", only for {', '.join(targets)}" if targets else ""
            if finding.severity == "fails":
                return f"{database} has no kernel files for {arch}{only}, so {use} abort"
            return f"{database} has no kernel files for {arch}, so it has to do without {use}"
        case found.DatabaseNotExamined(database, use, ""):
            return f"its {use} need the system's {database} to have files for this card"
        case found.DatabaseNotExamined(database, use, dropped_in):
            lacks = f"AMD's {database} has no kernel files for this card from ROCm {dropped_in} on"
            return f"{lacks}, so {use} abort unless the system has another build of it"
        case found.NoKpackArchive(arch, extra, is_settled):
            where = "none is installed" if is_settled else "those are in another package"
            how = f"; install it with the extra [{extra}]" if extra else ""
            return f"its kernels for {arch} have to come from kpack archives, and {where}{how}"
        case found.KpackIncomplete(target, number, wanted, hides):
            has = f"the kpack archives for {target} have {number:,} of its {wanted:,} kernel files"
            return has + (
                f", and ROCm 7.14 takes them in place of those for {hides}" if hides else ""
            )
        case found.SdkMissing(library, need):
            brings = f"{need.name}[{','.join(need.extras)}]" if need.extras else need.name
            return f"it requires {brings}, and no package here has the kernel files of {library}"
        case found.Placeholder():
            return "it is an empty placeholder; the real package is on the index of the ROCm build"
    return None


def _on_toolkit(finding: Finding) -> str | None:
    match finding:
        case found.LoadsAlternative(libraries, None):
            return (
                f"it loads one library, by the toolkit in use; this holds for {listed(libraries)}"
            )
        case found.LoadsAlternative(libraries, Toolkit() as toolkit):
            return f"with {toolkit.title} it loads {libraries[0]}"
        case found.NoLibraryForToolkit(toolkit, offered):
            versions = [each.version for each in offered if each.family == toolkit.family]
            but = f", only for {listed(versions)}" if versions else ""
            return f"it has no library for {toolkit.title}{but}, so it cannot use the GPU"
        case found.CompilesAtRunTime(kernels, compiler):
            risk = "that fails if the compiler is older than this card"
            return f"{_compiles(kernels, compiler)}; {risk}"
        case found.CompilerPredatesCard(kernels, compiler, toolkit, needed):
            return f"{_compiles(kernels, compiler)}; {_doubt_on_compiler(toolkit, needed)}"
        case found.CompilerRefusesCard(kernels, compiler, lowest):
            return f"{_compiles(kernels, compiler)}, which is not possible below sm_{lowest}"
        case found.CompilerIsForOtherVendor(compiler, arch):
            vendor = VENDOR_TITLES[parse_target(arch).vendor]
            return f"{_compiles('its kernels', compiler)}, which makes no code for {vendor} GPUs"
        case found.ToolkitPredatesCard(toolkit):
            return f"{toolkit.title} predates this card, so run-time compilation (NVRTC) may fail"
        case found.BeyondReference(arch, new_toolkit, is_new_driver):
            new = [arch, new_toolkit.title if new_toolkit else "", "this driver" * is_new_driver]
            new = list(filter(None, new))
            what = f"{listed(new)} {'is' if len(new) == 1 else 'are'}"
            return f"{what} newer than the reference data; this follows the general rules"
    return None


def _compiles(kernels: str, compiler: str) -> str:
    return f"at run time it compiles {kernels}" + (f" with {compiler}" if compiler else "")


def _doubt_on_compiler(toolkit: Toolkit, needed: Toolkit) -> str:
    if not needed:
        return "it is not known which compiler supports this card"
    if toolkit.is_before(needed.oldest):
        made_for = f"it was made for {toolkit.title}, which predates this card"
        return f"{made_for}, so it may need the compiler of {needed.title} or newer"
    return f"this card needs that of {needed.title} or newer, and the one that is installed decides"


def _on_driver(finding: Finding) -> str | None:
    match finding:
        case found.OldDriver(found.DriverRequirement("card", floor)):
            return f"this driver is older than the card, which came with R{floor.version}"
        case found.OldDriver(requirement, last) | found.DriverNeeded(requirement, last):
            cause, floor = _cause_of(requirement), requirement.floor
            if not floor.is_exact:
                return f"{cause} needs a driver newer than R{floor.branch - 1}"
            up_to = f", up to R{last} for this card" if last else ""
            return f"{cause} needs driver {floor.version} or newer{up_to}"
        case found.DriverUnchecked():
            return "its CUDA version is not known, so the driver was not checked"
        case found.DroppedByDriver(last_branch):
            return f"this driver no longer drives the card; install R{last_branch}"
        case found.NoDriverFits(last_branch):
            return f"it needs a driver after R{last_branch}, the last for this card"
        case found.JetsonDriverComesWithJetpack():
            return "that is a desktop's number; a Jetson needs a JetPack with as new a CUDA"
        case found.CudaCompatMayHelp():
            helps = "NVIDIA's cuda-compat package can stand in for a newer driver"
            return f"on a data-centre card, {helps}"
    return None


def _cause_of(requirement: found.DriverRequirement) -> str:
    groups = requirement.groups
    return {
        "card": "the card",
        "toolkit": requirement.toolkit.title or "its toolkit",
        "ptx": f"the PTX of {_kernels_in(groups)}" if groups else "its PTX",
        "zstd": "its compression (zstd)",
        "nvrtc": f"the PTX that NVRTC {requirement.toolkit.version} makes for it",
    }[requirement.cause]


def _on_packages(finding: Finding) -> str | None:
    match finding:
        case found.RequirementFails(name, version, effect, cause):
            consequence = {
                "may-fail": f"it requires {name} {version}, which may not run",
                "some-features": f"the features that use its {name} {version} will fail here",
                "convolutions": f"its cuDNN {version} does not run here, so convolutions will fail",
                "everything": f"it requires {name} {version}, which fails here",
            }[effect]
            return f"{consequence}: {sentence(cause)}"
        case found.CudnnDropsCard(version, lowest, ""):
            return f"its cuDNN {version} needs sm_{lowest} or newer, so convolutions will fail"
        case found.CudnnDropsCard(version, lowest, bound):
            return f"cuDNN {version} needs sm_{lowest} or newer, so keep {bound}"
        case found.StaticLibraryLacksCard(family, use):
            return f"its built-in {family} has no code for this card, so {use} will fail"
        case found.StaticLibraryPredatesCard(family, use):
            only = (
                f"only the general kernels of its built-in {family} can be compiled for this card"
            )
            return f"{only}, and not those for particular cards, so {use} may fail"
        case found.VersionMismatch(need, installed):
            gap = "" if need.constraint[:1] in "<>=!~" else " "
            required = f"{need.name}{gap}{need.constraint}"
            return f"{finding.subject} requires {required}, and {installed} is installed"
        case found.ToolkitMismatch(framework, its_toolkit, companion, other_toolkit):
            return (
                f"{framework} is built with {its_toolkit.title} and {companion} with "
                f"{other_toolkit.title}; it may refuse to load"
            )
        case found.SymbolsMissing(file_name, symbols, framework):
            needs = f"its {file_name} needs {count(len(symbols), 'symbol')}"
            lacks = " ".join(filter(None, ["that", framework.name, framework.release, "lacks"]))
            return f"{needs} {lacks}, and so will not load: {symbols[0][:_SYMBOL_SHOWN]}"
        case found.SymbolsNotCompared(file_name, framework):
            return f"its {file_name} needs {framework}, which was not found, so it may not load"
        case found.LabelledForAnother(release, is_cxx11, framework):
            labelled = f"{framework.name} {release}" if release else _cxx_abi(is_cxx11)
            way_out = f"take its build for {abi_in_words(framework)}"
            return f"its label names {labelled}, so it may not load; {way_out}"
        case found.CpuOnlyCompanion(name):
            return f"{name} is a CPU-only build, so its GPU operators fail"
        case found.LostFiles(names):
            cause_of_loss = "as when a package that shared them is installed or removed"
            return f"its {some_of(names)} went missing or was replaced, {cause_of_loss}"
        case found.MissingLibraries(names):
            return f"it needs {listed(names)}, which neither the environment nor the system has"
        case found.LibraryOffThePath(name, folder):
            way_out = f"put {folder} on the library path, unless another package loads it first"
            return f"it opens {name} by name; {way_out}"
    return None


def abi_in_words(framework: found.FrameworkAbi) -> str:
    series = ".".join(framework.release.split(".")[:2])
    parts = [
        f"{framework.name} {series}" if series else f"this {framework.name}",
        framework.toolkit.title,
        _cxx_abi(framework.is_cxx11) if framework.is_cxx11 is not None else "",
        f"Python {python_title(framework.python)}" if framework.python else "",
    ]
    return listed(filter(None, parts))


def _cxx_abi(is_cxx11: bool | None) -> str:
    return "the C++11 ABI (cxx11abiTRUE)" if is_cxx11 else "the old C++ ABI (cxx11abiFALSE)"


def _on_environment(finding: Finding) -> str | None:
    match finding:
        case found.NotExamined(reason):
            return reason
        case found.BuildsFromSource(gpu_source):
            return f"it comes as source code for a GPU ({gpu_source}), so the build decides"
        case found.Waived(reason):
            return f"waived: {reason}"
        case found.NoGpuPackage():
            return "none of its packages has GPU code"
        case found.NoGpuPackageSeen():
            return "no GPU code was found, but not all that it installs was seen"
        case found.PackagesNotExamined(titles):
            packages = count(len(titles), "package was", "packages were")
            return f"{packages} not examined: {some_of(titles)}"
        case found.NotResolved():
            return "its requirements were not resolved, so more may be installed"
        case found.PythonDoesNotStart():
            return "its Python does not start, so only its own folders were read"
        case found.ContainerRefused(variable, condition):
            refuses = "refuses" if finding.severity == "fails" else "may refuse"
            enforced = f"a container runtime that enforces that {refuses} this machine"
            return f"the image's {variable} asks for {condition}; {enforced}"
        case found.DriverLibraryForced(path, fault):
            first = f"the image's LD_LIBRARY_PATH puts {path} ahead of the machine's driver"
            return f"{first}, and {_FAULTS_OF_A_LIBCUDA[fault]}"
        case found.ContainerNeeds(variable, condition):
            return f"the image's {variable} asks for {condition}"
        case found.RunsThroughCudaCompat(version):
            return (
                f"it runs only if the container runtime selects the image's cuda-compat {version}"
            )
        case found.LockedForOtherPlatforms(locked_for, machine):
            return f"it is locked for {listed(locked_for)}, and this is {machine}"
    return None


def _on_advice(finding: Finding) -> str | None:
    match finding:
        case found.OnlyDeclared():
            return f"not measured: this goes by the list that {DECLARER} declares for the build"
        case found.OnlySiblingMeasured():
            return "this goes by the same build for another Python, which was measured"
        case found.NotOffered(reason):
            return reason
        case found.CompanionLeftOut(name, release):
            return f"its {name} {release} does not run here, so the command leaves it out"
        case found.CompanionsUnknown(names):
            return (
                f"no matching {' or '.join(names)} is known, so the command names none; "
                "uninstall one that you have, or it may no longer import"
            )
        case found.ReplacesFramework(framework, companions):
            yours = f"a {' or '.join(companions)} that you have"
            return f"it replaces your {framework}; {yours} must be of the matching release"
        case found.DoesNotLoadToday(title, warning):
            return f"{title} {warning}"
        case found.FrameworkNotJudged(need) if need.keeps_to_a_series:
            return f"it requires {need.name}{need.constraint}, which has not been scanned"
        case found.FrameworkNotJudged(need):
            return f"it takes any {need.name}{need.constraint}; first install one that runs here"
    return None


def _on_a_paste(finding: Finding) -> str | None:
    match finding:
        case found.OutsideStatedRange(arch, lowest, highest):
            bounds = [f"from {lowest}" if lowest else "", f"up to {highest}" if highest else ""]
            supported = " ".join(filter(None, bounds))
            return f"it has kernels for the cards {supported}, and this one is {arch}"
        case found.SaysDriverIsOld():
            return "the driver is too old for the CUDA version that some of its code was built with"
        case found.SaysItNeedsJit():
            return "it has no machine code for this card, so the driver has to compile its PTX"
        case found.FalseWarning(arch, via):
            return f"its warning is false, because an {arch} card runs its {via} code"
    return None
