"""Whether an NVIDIA driver suits a package and a card."""

from collections.abc import Iterator
from functools import lru_cache

from archmatrix.hardware.drivers import (
    FIRST_UNKNOWN_BRANCH,
    card_floor,
    end_of_support,
    jetson_driver_steps,
    on_desktop_scale,
    ptx_floor,
    toolkit_floor,
    toolkit_of_ptx,
    zstd_floor,
)
from archmatrix.hardware.matching import best_target, needs_jit
from archmatrix.hardware.reference import is_jetson
from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import (
    DriverNeeded,
    DriverRequirement,
    Finding,
    OldDriver,
    failure,
    note,
)
from archmatrix.model.machines import Card, Driver
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.verdicts import Verdict
from archmatrix.model.versions import numbers
from archmatrix.verdict.coverage import kernel_coverage

_UNCHECKED = note(
    "driver-unchecked", "its CUDA version is not known, so the driver was not checked"
)
_ON_JETSON = note(
    "jetson", "that is a desktop's number; a Jetson needs a JetPack with as new a CUDA"
)


def with_driver(
    verdict: Verdict, package: Distribution, gpu: Target, driver: Driver | None
) -> Verdict:
    """Add the driver to a verdict whose kernels fit. The highest requirement wins."""
    end, platform = end_of_support(gpu.number), package.metadata.platform
    last_branch = end.last_branch if end else None
    of_code = _highest_requirement(package, gpu)
    if of_code and end and of_code.floor.branch >= end.dropped_in:
        needs = f"it needs a driver after R{end.last_branch}, the last for this card"
        return Verdict("no", findings=(failure("no-driver", needs),))
    of_card = _requirement_of_card(gpu, platform)
    if driver is None:
        needed = _highest(of_code, of_card) if of_code else None
        return verdict.with_last(DriverNeeded(needed, last_branch)) if needed else verdict

    driver = on_desktop_scale(driver, gpu)
    # cuda-compat renews the half of a driver that loads code, but not the half that drives cards.
    unmet = _highest(
        of_code if of_code and not driver.user_mode.is_at_least(of_code.floor.version) else None,
        of_card if of_card and not driver.is_at_least(of_card.floor.version) else None,
    )
    if unmet:
        on_jetson = (_ON_JETSON,) if is_jetson(gpu) else ()
        return Verdict("old-driver", verdict.via, (OldDriver(unmet, last_branch), *on_jetson))
    return verdict if of_code else verdict.with_last(_UNCHECKED)


def older_than_card(gpu: Target, driver: Driver | None, platform: str) -> OldDriver | None:
    needed = _requirement_of_card(gpu, platform)
    if driver and needed and not driver.is_at_least(needed.floor.version):
        return OldDriver(needed)
    return None


def dropped_by_driver(gpu: Target, driver: Driver | None) -> Finding | None:
    end = end_of_support(gpu.number)
    if driver and end and driver.branch >= end.dropped_in:
        dropped = f"this driver no longer drives the card; install R{end.last_branch}"
        return failure("dropped-by-driver", dropped)
    return None


def is_driven(card: Card, platform: str) -> bool:
    """Whether its driver knows the card at all."""
    gpu = parse_target(card.gpu.target)
    return not (older_than_card(gpu, card.driver, platform) or dropped_by_driver(gpu, card.driver))


def driver_steps(package: Distribution, gpu: Target) -> set[Driver]:
    """The drivers at which the verdict on this code can change, so that a page can look it up."""
    if gpu.vendor != "nvidia":
        return set()
    end, of_card = end_of_support(gpu.number), _requirement_of_card(gpu, package.metadata.platform)
    steps = {str(end.dropped_in)} if end else set()
    if of_card:
        steps.add(of_card.floor.version)
    if not package.code.targets or best_target(package.code.built_for, gpu.name, package.toolkit):
        steps |= {"0", str(FIRST_UNKNOWN_BRANCH)}
        if of_code := _highest_requirement(package, gpu):
            steps.add(of_code.floor.version)
    if is_jetson(gpu) and "0" in steps:
        steps = {str(numbers(step)[0]) for step in steps} | jetson_driver_steps()
    return set(map(Driver, steps))


def _highest(*requirements: DriverRequirement | None) -> DriverRequirement | None:
    return max(filter(None, requirements), key=lambda e: numbers(e.floor.version), default=None)


def _requirement_of_card(gpu: Target, platform: str) -> DriverRequirement | None:
    floor = card_floor(gpu.number, platform)
    return DriverRequirement("card", floor) if floor else None


@lru_cache(maxsize=4096)  # a card is judged with one driver after another
def _highest_requirement(package: Distribution, gpu: Target) -> DriverRequirement | None:
    code, platform = package.code, package.metadata.platform
    coverage = kernel_coverage(package, gpu)
    via = best_target(code.built_for, gpu.name, package.toolkit)
    # Without a toolkit, the PTX version shows how new the compiler was at least.
    toolkit = package.toolkit or toolkit_of_ptx(code.ptx_version)
    found = [] if code.targets else list(_requirements_of_nvrtc(package))

    is_exempt = coverage.is_all_prebuilt and _was_made_for(code.targets, gpu)
    if via and needs_jit(via) and not is_exempt:
        floor = ptx_floor(code.ptx_version, toolkit, platform)
        found += [DriverRequirement("ptx", floor)] if floor else []
    if coverage.own_by_jit.is_significant or coverage.all_by_jit.is_significant:
        version = max((group.ptx_version for group in coverage.by_jit), key=numbers)
        floor = ptx_floor(version, toolkit, platform) if version else None
        found += [DriverRequirement("ptx", floor, groups=coverage.by_jit)] if floor else []
    if code.text_ptx and (floor := ptx_floor(code.text_ptx, toolkit, platform)):
        found.append(DriverRequirement("ptx", floor))
    if floor := toolkit_floor(toolkit, platform):
        found.append(DriverRequirement("toolkit", floor, package.toolkit))
    if coverage.own_in_zstd.is_significant or coverage.all_in_zstd.is_significant:
        found.append(DriverRequirement("zstd", zstd_floor(platform)))
    return _highest(*found)


def _requirements_of_nvrtc(package: Distribution) -> Iterator[DriverRequirement]:
    """Yield what NVRTC asks of the driver, for a package that has no other kernels."""
    platform = package.metadata.platform
    for compiler in package.code.compilers:
        toolkit = package.toolkit_of(compiler)
        if floor := toolkit_floor(toolkit, platform):
            yield DriverRequirement("toolkit", floor, toolkit)
        if (
            compiler.makes_only_ptx
            and toolkit.is_exact
            and (floor := ptx_floor("", toolkit, platform))
        ):
            yield DriverRequirement("nvrtc", floor, toolkit)


def _was_made_for(targets: tuple[str, ...], gpu: Target) -> bool:
    """Tell whether a vendor's library has machine code for this card or a newer one.

    NVIDIA promises that its libraries run on any driver of their major, PTX or not.

    That can only hold for the cards that they were made for.
    """
    return any(t.kind == "sass" and t.number >= gpu.number for t in map(parse_target, targets))
