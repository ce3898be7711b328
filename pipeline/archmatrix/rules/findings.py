"""The findings about one package on one GPU: when each holds, and its words."""

from collections.abc import Iterator

from archmatrix.common.text import listed
from archmatrix.model.code import Code, Part
from archmatrix.model.distributions import Cudnn, Distribution
from archmatrix.model.machines import Driver
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Finding
from archmatrix.model.versions import numbers
from archmatrix.rules import drivers
from archmatrix.rules.drivers import Floor
from archmatrix.rules.matching import best_target, needs_jit, serves
from archmatrix.rules.reference import AMD, NVIDIA, EndOfSupport, gpu_names

VENDOR_TITLES = {"nvidia": "NVIDIA", "amd": "AMD"}
NO_GPU_CODE = Finding("cpu-only", "fails", "it has no GPU code of its own")
DRIVER_UNCHECKED = Finding(
    "driver-unchecked", "notes", "its CUDA version is not known, so the driver was not checked"
)
_MAX_NAMED = 4


def not_examined(reason: str) -> Finding:
    return Finding("not-examined", "warns", reason)


def no_code_for(package: Distribution, gpu: Target) -> Iterator[Finding]:
    code = package.code
    same_vendor = [name for name in code.built_for if parse_target(name).vendor == gpu.vendor]
    if few := best_target(code.targets, gpu.name, package.toolkit):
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


def missing_libraries(lacking: list[Part], *, fails: bool) -> Iterator[Finding]:
    for role in "main", "secondary", "bundled":
        names = [part.file_name for part in lacking if part.role == role]
        if not names:
            continue
        what = f"library {names[0]} is" if len(names) == 1 else f"libraries {some_of(names)} are"
        message = f"the {role} {what} not built for this card; calls into that code may fail"
        yield Finding("missing-kernels", "fails" if fails else "warns", message)


def some_of(names: list[str]) -> str:
    shown = names[: _MAX_NAMED - 1]
    return listed(
        names if len(names) <= _MAX_NAMED else [*shown, f"{len(names) - len(shown)} more"]
    )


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


def on_nvidia_card(
    package: Distribution, via: Target, gpu: Target, driver: Driver | None
) -> Iterator[Finding]:
    toolkit, first = package.toolkit, NVIDIA.first_toolkit.get(gpu.number)
    if first and toolkit.is_before(numbers(first)):
        message = f"{toolkit.title} predates this card, so run-time compilation (NVRTC) may fail"
        yield Finding("older-toolkit", "warns", message)
    oldest = drivers.card_floor(gpu.number, package.metadata.platform)
    if driver and oldest and not driver.is_at_least(oldest.version):
        message = f"this driver is older than the card, which came with R{oldest.version}"
        yield Finding("old-driver", "warns", message)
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
