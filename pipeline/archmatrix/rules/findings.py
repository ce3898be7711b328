"""The findings about one package on one GPU: when each holds, and its words."""

from collections.abc import Iterator

from archmatrix.common.text import listed
from archmatrix.model.code import Code
from archmatrix.model.distributions import Cudnn, Distribution
from archmatrix.model.machines import Driver
from archmatrix.model.platforms import system_and_processor
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Finding
from archmatrix.model.versions import numbers
from archmatrix.rules import drivers
from archmatrix.rules.drivers import Floor
from archmatrix.rules.matching import best_target, needs_jit, serves
from archmatrix.rules.reference import AMD, NVIDIA, EndOfSupport, gpu_names

VENDOR_TITLES = {"nvidia": "NVIDIA", "amd": "AMD"}
NO_GPU_CODE = Finding("cpu-only", "fails", "it is a CPU-only build, with no GPU code of its own")
DRIVER_UNCHECKED = Finding(
    "driver-unchecked", "notes", "its CUDA version is not known, so the driver was not checked"
)


BUILT_IN_CUDNN_LACKS_IT = Finding(
    "dependency", "fails", "its built-in cuDNN has no code for this card, so convolutions will fail"
)


def not_examined(reason: str) -> Finding:
    return Finding("not-examined", "warns", reason)


def on_platform(built_for: str, machine: str) -> Iterator[Finding]:
    """Either may be unknown. Whether a machine has musl is often unknown too, so it may."""
    differs = system_and_processor(built_for) != system_and_processor(machine)
    if built_for and machine and (differs or ("musl" in built_for and "musl" not in machine)):
        message = f"it is built for {built_for}, and this machine is {machine}"
        yield Finding("wrong-platform", "fails", message)


def no_code_for(package: Distribution, gpu: Target, guests: list[str]) -> Iterator[Finding]:
    """`guests` are the families that do have code for it."""
    code = package.code
    same_vendor = [name for name in code.built_for if parse_target(name).vendor == gpu.vendor]
    with_kernels = [name for share in code.shares for name in share.targets] or code.targets
    if guests:
        message = f"its own kernels are built for {', '.join(code.built_for)}"
        only = f"only its {listed(guests)} kernels have code for this card"
        yield Finding("few-kernels", "fails", f"{message}; {only}")
    elif few := best_target(tuple(with_kernels), gpu.name, package.toolkit):
        message = f"only a few kernels exist for this card ({few.name}); most operations will fail"
        yield Finding("few-kernels", "fails", message)
    elif same_vendor:
        message = f"it has no code for {gpu.name}, being built for {', '.join(same_vendor)}"
        yield Finding("no-code", "fails", message)
    else:
        yield Finding("no-code", "fails", f"it has no code for {VENDOR_TITLES[gpu.vendor]} GPUs")
    if same_vendor and gpu.vendor == "amd":
        risk = "forcing another target with HSA_OVERRIDE_GFX_VERSION is a risk"
        yield Finding("gfx-override", "notes", f"{risk}: it can hang the machine")
    if same_vendor and gpu.number in NVIDIA.tegra.capabilities:
        message = "a Jetson does not run the code of desktop cards of its generation"
        yield Finding("jetson", "notes", message)
    yield from newer_than_reference(package.toolkit, gpu, None)


def compiled_at_first_use(via: Target) -> Finding:
    message = f"the driver has to compile {via.name} for it, so the first start is slow"
    return Finding("needs-jit", "warns", message)


def no_library_for(toolkit: Toolkit, offered: list[Toolkit]) -> Finding:
    versions = [each.version for each in offered if each.family == toolkit.family]
    but = f", only for {listed(versions)}" if versions else ""
    message = f"it has no library for {toolkit.title}{but}, so it cannot use the GPU"
    return Finding("missing-library", "fails", message)


def loads(toolkit: Toolkit, library: str) -> Finding:
    return Finding("alternative", "notes", f"with {toolkit.title} it loads {library}")


def loads_one_of(libraries: str) -> Finding:
    message = f"it loads one library, by the toolkit in use; this holds for {libraries}"
    return Finding("alternative", "notes", message)


def old_driver(cause: str, floor: Floor, end: EndOfSupport | None) -> Finding:
    return Finding("old-driver", "fails", _needs_driver(cause, floor, end))


def driver_needed(cause: str, floor: Floor, end: EndOfSupport | None) -> Finding:
    return Finding("driver-needed", "notes", _needs_driver(cause, floor, end))


def _needs_driver(cause: str, floor: Floor, end: EndOfSupport | None) -> str:
    if not floor.is_exact:
        return f"{cause} needs a driver newer than R{floor.branch - 1}"
    last = f", up to R{end.last_branch} for this card" if end else ""
    return f"{cause} needs driver {floor.version} or newer{last}"


def no_driver_suits_both(end: EndOfSupport) -> Finding:
    message = f"it needs a driver after R{end.last_branch}, the last for this card"
    return Finding("no-driver", "fails", message)


def dropped_by_driver(gpu: Target, driver: Driver | None) -> Finding | None:
    """No build can mend this."""
    end = drivers.end_of_support(gpu.number)
    if not (driver and end and driver.branch >= end.dropped_in):
        return None
    message = f"this driver no longer drives the card; install R{end.last_branch}"
    return Finding("dropped-by-driver", "fails", message)


def older_than_card(gpu: Target, driver: Driver | None, platform: str) -> Iterator[Finding]:
    oldest = drivers.card_floor(gpu.number, platform)
    if driver and oldest and not driver.is_at_least(oldest.version):
        message = f"this driver is older than the card, which came with R{oldest.version}"
        yield Finding("old-driver", "fails", message)


def predates(toolkit: Toolkit, gpu: Target) -> bool:
    first = NVIDIA.first_toolkit.get(gpu.number)
    return bool(first and toolkit.is_cuda and toolkit.is_before(numbers(first)))


def on_older_toolkit(toolkit: Toolkit, gpu: Target) -> Iterator[Finding]:
    if predates(toolkit, gpu):
        message = f"{toolkit.title} predates this card, so run-time compilation (NVRTC) may fail"
        yield Finding("older-toolkit", "warns", message)


def on_nvidia_card(package: Distribution, via: Target, gpu: Target) -> Iterator[Finding]:
    toolkit = package.toolkit
    if gpu.number == NVIDIA.tegra.orin != via.number and not needs_jit(via):
        message = f"Orin runs {via.name} code only with a JetPack for CUDA 13"
        if toolkit.oldest < numbers(promised := NVIDIA.tegra.orin_promised_from):
            message += f"; users report it, but it is promised only from CUDA {promised}"
        yield Finding("jetson", "notes", message)


def on_amd_features(code: Code, via: Target, gpu: Target) -> Iterator[Finding]:
    for feature in via.features:
        opposite = f"{gpu.processor}:{feature[:-1]}{'-' if feature.endswith('+') else '+'}"
        has_both = any(serves(name, opposite, Toolkit()) for name in code.built_for)
        if feature not in gpu.features and not has_both:
            message = f"the code runs only while the GPU is set to {feature}"
            yield Finding("gfx-feature", "warns", message)


def newer_than_reference(toolkit: Toolkit, gpu: Target, driver: Driver | None) -> Iterator[Finding]:
    new = [] if _is_known_gpu(gpu) else [gpu.name]
    if toolkit.is_cuda and not drivers.is_known_toolkit(toolkit):
        new.append(toolkit.title)
    if driver and driver.branch >= drivers.FIRST_UNKNOWN_BRANCH:
        new.append("this driver")
    if new:
        what = f"{listed(new)} {'is' if len(new) == 1 else 'are'}"
        message = f"{what} newer than the reference data; this follows the general rules"
        yield Finding("beyond-reference", "notes", message)


def _is_known_gpu(gpu: Target) -> bool:
    if gpu.vendor == "nvidia":
        return gpu.number in NVIDIA.first_toolkit
    return any(gpu.processor in known for known in (gpu_names(), *AMD.generic.values()))


def on_cudnn(cudnn: Cudnn | None, gpu: Target) -> Iterator[Finding]:
    limit = NVIDIA.cudnn
    if not cudnn or not 0 < gpu.number < limit.needs_capability:
        return
    needs = f"needs sm_{limit.needs_capability} or newer"
    if pin := cudnn_pin(cudnn, gpu.name):
        yield Finding("dependency", "warns", f"cuDNN {limit.from_version} {needs}, so keep {pin}")
    elif numbers(cudnn.version) >= numbers(limit.from_version):
        message = f"its cuDNN {cudnn.version} {needs}, so convolutions will fail"
        yield Finding("dependency", "fails", message)


def cudnn_pin(cudnn: Cudnn | None, arch: str) -> str:
    """The bound that keeps an installer from taking a cuDNN that has dropped this card."""
    limit = NVIDIA.cudnn
    if not cudnn or not cudnn.need or not 0 < parse_target(arch).number < limit.needs_capability:
        return ""
    can_be_older = numbers(cudnn.version) < numbers(limit.from_version)
    if can_be_older and cudnn.need.admits(limit.from_version):
        return f"{cudnn.need.name}<{limit.from_version}"
    return ""
