"""The notes that go with a verdict, in plain words."""

from collections.abc import Iterator

from archmatrix.compatibility import drivers
from archmatrix.compatibility.drivers import Driver, Requirement
from archmatrix.compatibility.matching import best_target, needs_jit, serves
from archmatrix.compatibility.reference import facts
from archmatrix.compatibility.subject import Subject
from archmatrix.model.rows import Code, Part
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.text import listed
from archmatrix.model.versions import numbers, toolkit_title


def dropped_by(driver: Driver | None, arch: str) -> str:
    """A note if this driver no longer drives the card, which no build can mend."""
    gpu = parse_target(arch)
    end = drivers.end_of_support(gpu.number) if gpu.vendor == "nvidia" else None
    is_dropped = driver and end and driver[0] >= end[1]
    return f"this driver no longer drives the card; install R{end[0]}" if end and is_dropped else ""


def cudnn_pin(cudnn: str, arch: str) -> str:
    """The bound that keeps an installer from taking a cuDNN that has dropped this card."""
    limit = facts("nvidia")["cudnn"]
    is_open = cudnn.startswith(">=") and numbers(cudnn) < numbers(limit["from_version"])
    too_old = 0 < parse_target(arch).number < limit["needs_capability"]
    # Only the 9.x series reaches that version: cuDNN 8 is pinned below 9.
    same_series = numbers(cudnn)[:1] == numbers(limit["from_version"])[:1]
    return f"cudnn<{limit['from_version']}" if is_open and too_old and same_series else ""


def on_driver(
    subject: Subject, needed: Requirement, via: Target, end: tuple[int, int] | None
) -> str:
    cause = "its PTX" if needs_jit(via) else toolkit_title(subject.toolkit) or "its toolkit"
    if not needed.is_exact:
        return f"{cause} needs a driver newer than R{int(needed.version) - 1}"
    last = f", up to R{end[0]} for this card" if end else ""
    return f"{cause} needs driver {needed.version} or newer{last}"


def on_nvidia(
    subject: Subject, via: Target, gpu: Target, driver: Driver | None, needed: Requirement | None
) -> Iterator[str]:
    nvidia, toolkit = facts("nvidia"), numbers(subject.toolkit)
    if driver and not needed:
        yield "its CUDA version is not known, so the driver was not checked"
    first = nvidia["first_toolkit"].get(str(gpu.number))
    if first and toolkit and toolkit < numbers(first):
        yield (
            f"{toolkit_title(subject.toolkit)} predates this card, so run-time compilation "
            "(NVRTC, torch.compile) may fail"
        )
    tegra = nvidia["tegra"]
    oldest = drivers.first_driver(gpu.number, subject.platform)
    if (
        driver
        and oldest
        and not oldest.is_met_by(driver)
        and gpu.number not in tegra["capabilities"]
    ):
        yield f"this driver is older than the card, which came with R{oldest.version}"
    if gpu.number == tegra["orin"] != via.number and not needs_jit(via):
        promised = toolkit >= numbers(tegra["orin_promised_from"])
        basis = "" if promised else "; users report it, but PyTorch promises it only from CUDA 13.2"
        yield f"Orin runs {via.name} code only with a JetPack for CUDA 13{basis}"
    yield from on_novelty(subject, gpu, driver)


def on_amd(code: Code, via: Target, gpu: Target) -> Iterator[str]:
    for feature in via.features:
        opposite = f"{gpu.processor}:{feature[:-1]}{'-' if feature.endswith('+') else '+'}"
        if feature not in gpu.features and not any(
            serves(name, opposite, "") for name in code.built_for
        ):
            yield f"the code runs only while the GPU is set to {feature}"


def on_novelty(subject: Subject, gpu: Target, driver: Driver | None) -> Iterator[str]:
    new = []
    if gpu.vendor == "nvidia" and str(gpu.number) not in facts("nvidia")["first_toolkit"]:
        new.append(gpu.name)
    if gpu.vendor == "amd" and not any(
        gpu.processor in known for known in (facts("gpus"), *facts("amd")["generic"].values())
    ):
        new.append(gpu.name)
    if subject.toolkit.startswith("cuda") and not drivers.is_known_toolkit(subject.toolkit):
        new.append(toolkit_title(subject.toolkit))
    if driver and driver >= drivers.first_unknown():
        new.append("this driver")
    if new:
        verb = "is" if len(new) == 1 else "are"
        yield f"{listed(new)} {verb} newer than the reference data; this follows the general rules"


def on_gaps(subject: Subject, parts: list[Part], arch: str) -> Iterator[str]:
    vendor = parse_target(arch).vendor
    for role in "main", "secondary", "bundled":
        lacking = [
            part.file_name
            for part in parts
            if part.role == role
            and any(parse_target(name).vendor == vendor for name in part.targets)
            and not best_target(subject.narrowed_to(part).code.built_for, arch, subject.toolkit)
        ]
        if lacking:
            names = listed(
                lacking if len(lacking) < 5 else [*lacking[:3], f"{len(lacking) - 3} more"]
            )
            subject_words = f"library {names} is" if len(lacking) == 1 else f"libraries {names} are"
            yield (
                f"the {role} {subject_words} not built for this card; calls into that code may fail"
            )


def on_cudnn(cudnn: str, gpu: Target) -> tuple[tuple[str, ...], bool]:
    limit = facts("nvidia")["cudnn"]
    needs = f"needs sm_{limit['needs_capability']} or newer"
    if pin := cudnn_pin(cudnn, gpu.name):
        return (f"cuDNN {limit['from_version']} {needs}, so keep {pin}",), False
    if (
        numbers(cudnn) >= numbers(limit["from_version"])
        and 0 < gpu.number < limit["needs_capability"]
    ):
        return (f"its cuDNN {cudnn.removeprefix('>=')} {needs}, so convolutions will fail",), True
    return (), False
