"""Which NVIDIA driver a toolkit, a PTX version or a card needs."""

import re
from functools import cache

from archmatrix.common.errors import UsageError
from archmatrix.hardware.reference import NVIDIA, DriverPair, EndOfSupport, is_jetson
from archmatrix.model.machines import Driver, DriverFloor
from archmatrix.model.targets import Target
from archmatrix.model.toolkits import Toolkit, toolkit_from
from archmatrix.model.versions import numbers
from archmatrix.profiles.pastes import Paste

# Branches are five apart, and Windows numbers run on within one.
FIRST_UNKNOWN_BRANCH = NVIDIA.newest_branch + 5


# A framework's "driver is too old (found version 12070)" gives the driver's CUDA level.
_CUDA_LEVEL = re.compile(r"([89]|1[0-9])([0-9]{2})0")
# Windows' device manager writes 551.61 as 31.0.15.5161.
_ON_WINDOWS = re.compile(r"[0-9]{2}\.[0-9]+\.1([0-9])\.([0-9]{2})([0-9]{2})")
_VERSION = re.compile(r"[rv]?([0-9]{3}(?:[.,][0-9]{1,9}){0,2})(?:\.x+)?")


def parse_driver(typed: str) -> Driver:
    text = typed.strip().strip("'\"").lower()
    if " " in text or ":" in text:
        text = Paste(text).driver or text
    level = _CUDA_LEVEL.fullmatch(text)
    if level and (paired := driver_for_cuda(f"{level[1]}.{int(level[2])}")):
        return paired
    if windows := _ON_WINDOWS.fullmatch(text):
        text = f"{windows[1]}{windows[2]}.{windows[3]}"
    match = _VERSION.fullmatch(text)
    if not match:
        raise UsageError(
            f"{typed!r} is not a driver version; give the one that nvidia-smi shows, "
            "such as 580 or 570.124.06, not the CUDA version"
        )
    return Driver(match[1].replace(",", "."))


@cache
def is_known_toolkit(toolkit: Toolkit) -> bool:
    return toolkit.oldest <= max(map(numbers, NVIDIA.toolkits))


def _floor_on(platform: str, pair: DriverPair) -> DriverFloor:
    linux, windows = pair
    return DriverFloor(windows if platform.startswith("win") else linux)


@cache
def toolkit_floor(toolkit: Toolkit, platform: str) -> DriverFloor | None:
    """Return the oldest driver for this toolkit's machine code."""
    if not toolkit.is_cuda:
        return None
    if toolkit.major > max(map(numbers, NVIDIA.floors))[0]:
        return DriverFloor(str(NVIDIA.newest_branch + 1), is_exact=False)
    shared_by_major = [pair for since, pair in NVIDIA.floors.items() if _reached(toolkit, since)]
    own = [each.driver for name, each in NVIDIA.toolkits.items() if _reached(toolkit, name)]
    pairs = shared_by_major or own
    return _floor_on(platform, pairs[-1]) if pairs else None


def _reached(toolkit: Toolkit, release: str) -> bool:
    return toolkit.oldest >= numbers(release)


def min_driver(toolkit: Toolkit, platform: str) -> str:
    floor = toolkit_floor(toolkit, platform)
    return floor.version if floor and floor.is_exact else ""


@cache
def ptx_floor(ptx_version: str, toolkit: Toolkit, platform: str) -> DriverFloor | None:
    """Return the oldest driver that compiles this PTX, or without a version this toolkit's."""
    if not ptx_version and not toolkit.is_cuda:
        return None
    if not ptx_version and is_known_toolkit(toolkit):
        release = NVIDIA.toolkits.get("{}.{}".format(*toolkit.oldest))
        if release is None:
            return None
        ptx_version = release.ptx
    if first := toolkit_of_ptx(ptx_version):
        return _floor_on(platform, NVIDIA.toolkits[first.version].driver)
    newest = _floor_on("linux", list(NVIDIA.toolkits.values())[-1].driver)
    return DriverFloor(str(newest.branch + 1), is_exact=False)


@cache
def toolkit_of_ptx(ptx_version: str) -> Toolkit:
    """The first that knows this PTX version. Unknown if it is newer than the data."""
    for name, release in NVIDIA.toolkits.items():
        if ptx_version and numbers(release.ptx) >= numbers(ptx_version):
            return toolkit_from("cuda", name)
    return Toolkit()


@cache
def card_floor(capability: int, platform: str) -> DriverFloor | None:
    """The branch that came with the first toolkit for this card."""
    release = NVIDIA.toolkits.get(NVIDIA.first_toolkit.get(capability, ""))
    if release is None or capability in NVIDIA.tegra.capabilities:
        return None
    return DriverFloor(str(_floor_on(platform, release.driver).branch))


def zstd_floor(platform: str) -> DriverFloor:
    """Return the oldest driver for code that was compressed with zstd."""
    return _floor_on(platform, NVIDIA.toolkits[NVIDIA.zstd_from].driver)


def driver_for_cuda(version: str, platform: str = "linux") -> Driver | None:
    """The branch that this CUDA version came with."""
    release = NVIDIA.toolkits.get(version)
    return Driver(str(_floor_on(platform, release.driver).branch)) if release else None


@cache
def driver_branches(platform: str) -> list[int]:
    """Return each branch that came with a toolkit, the oldest first."""
    return sorted({_floor_on(platform, each.driver).branch for each in NVIDIA.toolkits.values()})


def driver_choices(platform: str) -> set[int]:
    """Return the branches between which a verdict can differ, for a menu."""
    floors = {_floor_on(platform, pair).branch for pair in NVIDIA.floors.values()}
    of_jetsons = map(numbers, NVIDIA.tegra.cuda_of_driver if "aarch64" in platform else ())
    return {*driver_branches(platform), *floors, *(version[0] for version in of_jetsons)}


@cache
def end_of_support(capability: int) -> EndOfSupport | None:
    if not capability or capability in NVIDIA.tegra.capabilities:  # Jetsons are numbered apart
        return None
    return next((end for end in NVIDIA.end_of_support if capability <= end.up_to), None)


def last_driver_for(capability: int, platform: str) -> str:
    """Return the first number of a card's last driver. On Windows it runs on within a branch."""
    end = end_of_support(capability)
    if end is None:
        return ""
    return str(end.dropped_in - 1 if platform.startswith("win") else end.last_branch)


def newest_cuda(driver: Driver, platform: str) -> str:
    """The newest toolkit that this driver was paired with."""
    paired = [
        name
        for name, release in NVIDIA.toolkits.items()
        if driver.is_at_least(_floor_on(platform, release.driver).version)
    ]
    return paired[-1] if paired else ""


def on_desktop_scale(driver: Driver, gpu: Target) -> Driver:
    """The driver that a Jetson's own is as good as. JetPack 6 shows 540.4.0, and has CUDA 12.6."""
    if not is_jetson(gpu):
        return driver
    for version, cuda in NVIDIA.tegra.cuda_of_driver.items():
        if driver.branch == numbers(version)[0] and driver.is_at_least(version):
            return driver_for_cuda(cuda) or driver
    return Driver(str(driver.branch))


def jetson_driver_steps() -> set[str]:
    """The versions at which `on_desktop_scale` jumps."""
    versions = NVIDIA.tegra.cuda_of_driver
    return {*versions, *(str(numbers(version)[0] + 1) for version in versions)}


def has_cuda_compat(driver: Driver, needed: DriverFloor) -> bool:
    """Tell whether NVIDIA makes a cuda-compat that brings this driver up to that one."""
    compat = NVIDIA.cuda_compat
    if needed.branch < compat.for_branches_from:
        return True
    if driver.branch < compat.every_branch_from and driver.branch not in compat.long_term_branches:
        return False
    nearest = min((e for e in compat.notes if e >= needed.branch), default=max(compat.notes))
    return driver.branch in compat.notes[nearest] or driver.branch > nearest


def is_newer_than_known(driver: Driver) -> bool:
    """Tell whether a driver may support a later toolkit than any in the reference data."""
    return driver.branch > driver_branches("linux")[-1]
