"""Which NVIDIA driver a toolkit, a PTX version or a card needs."""

import re
from functools import cache
from typing import NamedTuple

from archmatrix.compatibility.reference import facts
from archmatrix.model.errors import UsageError
from archmatrix.model.versions import numbers

Driver = tuple[int, ...]


class Requirement(NamedTuple):
    version: str
    is_exact: bool = True
    """False beyond the reference data, where `version` is only the least that it can be."""

    def is_met_by(self, driver: Driver) -> bool:
        """A bare branch such as 525 stands for its newest release."""
        return driver >= numbers(self.version)[: len(driver)]


def parse_driver(typed: str) -> Driver:
    text = typed.strip().lower()
    # Windows' device manager writes 551.61 as 31.0.15.5161.
    if windows := re.fullmatch(r"[0-9]{2}\.[0-9]+\.1([0-9])\.([0-9]{2})([0-9]{2})", text):
        text = f"{windows[1]}{windows[2]}.{windows[3]}"
    match = re.fullmatch(r"[rv]?([0-9]{3,4}(?:[.,][0-9]+){0,2})(?:\.x+)?", text)
    if not match:
        raise UsageError(
            f"{typed!r} is not a driver version; give the one that nvidia-smi shows, "
            "such as 580 or 570.124.06, not the CUDA version"
        )
    return numbers(match[1])


def _newest_branch() -> int:
    return int(facts("nvidia")["newest_branch"])


def first_unknown() -> Driver:
    """Branches are five apart, and Windows numbers run on within one."""
    return (_newest_branch() + 5,)


def is_known_toolkit(toolkit: str) -> bool:
    return numbers(toolkit) <= max(map(numbers, facts("nvidia")["toolkits"]))


def _column(pair: list[str], platform: str) -> str:
    return pair[1] if platform.startswith("win") else pair[0]


@cache
def floor(toolkit: str, platform: str) -> Requirement | None:
    """The oldest driver that runs this toolkit's SASS."""
    if not toolkit.startswith("cuda"):
        return None
    version, nvidia = numbers(toolkit), facts("nvidia")
    floors = [(numbers(since), pair) for since, pair in nvidia["floors"].items()]
    if version[0] > floors[-1][0][0]:
        return Requirement(str(_newest_branch() + 1), is_exact=False)
    paired = [(numbers(name), entry["driver"]) for name, entry in nvidia["toolkits"].items()]
    applying = [
        pair for since, pair in (floors if version >= floors[0][0] else paired) if since <= version
    ]
    return Requirement(_column(applying[-1], platform)) if applying else None


def min_driver(toolkit: str, platform: str) -> str:
    needed = floor(toolkit, platform)
    return needed.version if needed and needed.is_exact else ""


@cache
def ptx_floor(ptx_version: str, toolkit: str, platform: str) -> Requirement | None:
    """The oldest driver that compiles this PTX, or without a version, this toolkit's PTX."""
    toolkits = facts("nvidia")["toolkits"]
    if not ptx_version and toolkit.startswith("cuda") and is_known_toolkit(toolkit):
        ptx_version = toolkits.get(toolkit.removeprefix("cuda"), {}).get("ptx", "")
    if ptx_version and (first := toolkit_of_ptx(ptx_version)):
        return Requirement(_column(toolkits[first.removeprefix("cuda")]["driver"], platform))
    if ptx_version or (toolkit.startswith("cuda") and not is_known_toolkit(toolkit)):
        newest = numbers(list(toolkits.values())[-1]["driver"][0])[0]
        return Requirement(str(newest + 1), is_exact=False)
    return None


@cache
def toolkit_of_ptx(ptx_version: str) -> str:
    """The first toolkit that knows this PTX version. Empty if it is newer than the data."""
    toolkits = facts("nvidia")["toolkits"].items()
    knowing = (name for name, entry in toolkits if numbers(entry["ptx"]) >= numbers(ptx_version))
    return next((f"cuda{name}" for name in knowing), "")


@cache
def first_driver(capability: int, platform: str) -> Requirement | None:
    """The branch that came with the first toolkit for this card."""
    nvidia = facts("nvidia")
    paired = nvidia["toolkits"].get(nvidia["first_toolkit"].get(str(capability)))
    return Requirement(_column(paired["driver"], platform).partition(".")[0]) if paired else None


def end_of_support(capability: int) -> tuple[int, int] | None:
    """The last branch that drives this card, and the first driver number that does not."""
    nvidia = facts("nvidia")
    if capability in nvidia["tegra"]["capabilities"]:  # Jetson drivers are numbered apart
        return None
    ends = (end for end in nvidia["end_of_support"] if capability <= end["up_to"])
    return next(((end["last_branch"], end["dropped_in"]) for end in ends), None)


def newest_cuda(driver: Driver, platform: str) -> str:
    """The newest toolkit that this driver was paired with."""
    toolkits = facts("nvidia")["toolkits"].items()
    met = [n for n, e in toolkits if Requirement(_column(e["driver"], platform)).is_met_by(driver)]
    return met[-1] if met else ""
