"""What an image changes: the driver that it sees, whether it starts, and which backend loads."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.drivers import driver_branches, is_newer_than_known, newest_cuda
from archmatrix.hardware.gpu_names import is_for_data_centres
from archmatrix.hardware.reference import NVIDIA
from archmatrix.model.environments import BundledCompat, Container, ForcedLibcuda, PackageReport
from archmatrix.model.findings import (
    CompatRefusesCard,
    ContainerRefused,
    DriverLibraryForced,
    Finding,
    as_doubt,
    note,
)
from archmatrix.model.machines import Card, Driver, Fleet, Gpu
from archmatrix.model.versions import numbers

_CONDITION = re.compile(r"(cuda|driver|arch|brand)(>=|<=|!=|=|<|>)([\w.]{1,20})", re.ASCII)
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}


def with_bundled_compat(card: Card, container: Container | None) -> Card:
    """Return the card with the image's cuda-compat, if that is selected and works on it."""
    compat = _selected_compat(card, container)
    if compat and card.driver and _serves(compat, card.gpu):
        return replace(card, driver=Driver(card.driver.version, compat.version))
    return card


def _selected_compat(card: Card, container: Container | None) -> BundledCompat | None:
    """Return the cuda-compat that NVIDIA's toolkit would put first. It never looks at the card."""
    compat, driver = container and container.compat, card.driver
    if not (compat and driver and _works_with(compat, driver)):
        return None
    if compat.branches is None:
        return compat if numbers(compat.version)[0] > driver.user_mode.branch else None
    return None if driver.user_mode.is_at_least(compat.version) else compat


def _serves(compat: BundledCompat, gpu: Gpu) -> bool | None:
    """Tell whether a cuda-compat works on a card, or return None if its brand is not known."""
    if not (brands := _brands(gpu)):
        return None
    if compat.brands is None:
        return is_for_data_centres(gpu)
    return any(NVIDIA.cuda_compat.brands[brand] in compat.brands for brand in brands)


def _works_with(compat: BundledCompat, driver: Driver) -> bool:
    if compat.branches is None:
        return numbers(compat.version)[0] >= driver.branch
    return driver.branch in compat.branches


def container_findings(card: Card, container: Container | None) -> Iterator[Finding]:
    if container and card.gpu.vendor == "nvidia":
        yield from _on_requirements(card, container)
        if container.forced_libcuda:
            yield from _on_forced_libcuda(card, container.forced_libcuda)
        elif container.is_enforced:
            yield from _on_selected_compat(card, container)


def oldest_driver_for(card: Card, container: Container | None) -> str:
    """Return the branch from which on the image itself stands in no driver's way, if it has one."""

    def is_refused(branch: int) -> bool:
        findings = container_findings(replace(card, driver=Driver(str(branch))), container)
        return any(each.rules_out_a_pass for each in findings)

    branches = driver_branches("linux")
    last = max(filter(is_refused, branches), default=None)
    return "" if last is None else str(next((e for e in branches if e > last), last + 1))


def _on_selected_compat(card: Card, container: Container) -> Iterator[Finding]:
    compat = container.compat
    if not compat or _serves(compat, card.gpu):
        return
    is_known = _serves(compat, card.gpu) is not None
    if _selected_compat(card, container):
        refused = CompatRefusesCard(compat.version)
        yield refused if is_known else as_doubt(refused)
    elif not card.driver and is_known:
        risk = f"with a driver older than {compat.version}, the image's cuda-compat may be selected"
        yield note("container-driver", f"{risk}, and that does not work on this card")


def _on_forced_libcuda(card: Card, forced: ForcedLibcuda) -> Iterator[Finding]:
    driver, compat, is_certain = card.driver, forced.compat, forced.is_certain
    if compat is None:
        fault = DriverLibraryForced(forced.path, "stub")
    elif driver and driver.branch == numbers(compat.version)[0]:
        return  # it may be the very release that the machine has
    elif driver and not _works_with(compat, driver):
        fault = DriverLibraryForced(forced.path, "driver")
    elif not _serves(compat, card.gpu):
        fault = DriverLibraryForced(forced.path, "card")
        is_certain = is_certain and bool(driver and _brands(card.gpu))
    else:
        return
    yield fault if is_certain else as_doubt(fault)


def _on_requirements(card: Card, container: Container) -> Iterator[Finding]:
    """Judge the NVIDIA_REQUIRE_* variables. In one, a space means "or" and a comma "and"."""
    for variable, value in container.requirements:
        outcomes = [_all_hold(each.split(","), card) for each in value.split()]
        if not outcomes or True in outcomes:
            continue
        condition = value.split()[0][:80]
        if None not in outcomes and container.is_enforced:
            yield ContainerRefused(variable, condition)
        elif card.driver and container.is_enforced:
            yield as_doubt(ContainerRefused(variable, condition))
        elif card.driver or None not in outcomes:
            yield ContainerRefused(variable, condition, severity="warns")
        else:
            yield note("container-requirement", f"the image's {variable} asks for {condition}")


def _all_hold(conditions: list[str], card: Card) -> bool | None:
    """Tell whether all the conditions hold, or return None where that is not known."""
    outcomes = [_holds(each, card) for each in conditions if each]
    return False if False in outcomes else None if None in outcomes else True


def _holds(condition: str, card: Card) -> bool | None:
    if not (match := _CONDITION.fullmatch(condition.lower())):
        return None
    key, sign, wanted = match.groups()
    if key == "brand":
        brands = _brands(card.gpu)
        return (wanted in brands) == (sign == "=") if brands else None
    own = {
        "arch": capability(card.gpu.arch),
        "driver": card.driver.version if card.driver else "",
        "cuda": newest_cuda(card.driver, "linux-64") if card.driver else "",
    }[key]
    if not own:
        return None
    is_open_ended = key == "cuda" and card.driver and is_newer_than_known(card.driver)
    if is_open_ended and numbers(wanted) > numbers(own):
        return None
    # A bare branch stands for its newest release.
    digits = min(len(numbers(own)), len(numbers(wanted)))
    return bool(_COMPARISONS[sign](numbers(own)[:digits], numbers(wanted)[:digits]))


def _brands(gpu: Gpu) -> tuple[str, ...]:
    """Those that the driver may report for it. Empty where only its architecture is known."""
    if not gpu.has_a_name:
        return ()
    if is_for_data_centres(gpu):
        return "tesla", "nvidia"
    if "geforce" in gpu.name.lower():
        return "geforce", "geforcertx"
    return (
        ("titan", "titanrtx")
        if "titan" in gpu.name.lower()
        else ("quadro", "quadrortx", "nvidiartx")
    )


_BACKEND_FOLDER = re.compile(r"(cuda|cu|rocm|hip)([-_]?v?[0-9].*|[-_].+)?", re.IGNORECASE)


def with_backends_chosen(reports: Sequence[PackageReport], fleet: Fleet) -> list[PackageReport]:
    unowned = [
        (each.package.on_disk.location, each)
        for each in reports
        if each.is_gpu_package and each.package.on_disk and not each.package.on_disk.installed_by
    ]
    passed_over = defaultdict(set)
    for card in fleet:
        for report in *_for_another_vendor(unowned, card), *_in_a_worse_folder(unowned, card):
            passed_over[report.package].add(card)
    return [replace(each, passed_over=frozenset(passed_over[each.package])) for each in reports]


def _for_another_vendor(
    unowned: list[tuple[PurePath, PackageReport]], card: Card
) -> Iterator[PackageReport]:
    """Return the backends for another vendor, where their folder has one for the card's own."""
    vendor = card.gpu.vendor
    served = {folder for folder, each in unowned if vendor in _vendors(each)}
    for folder, each in unowned:
        if folder in served and _vendors(each) and vendor not in _vendors(each):
            yield each


def _vendors(report: PackageReport) -> Sequence[str]:
    code = report.package.distribution.code
    return code.vendors if code.targets else ()


def _in_a_worse_folder(
    unowned: list[tuple[PurePath, PackageReport]], card: Card
) -> Iterator[PackageReport]:
    """Return the backends beside a better folder, as of cuda_v12, cuda_v13 and rocm."""
    by_folder = defaultdict(list)
    for folder, each in unowned:
        if _BACKEND_FOLDER.fullmatch(folder.name):
            by_folder[folder].append(each)
    ranks = {
        folder: max(each.verdicts[card].rank for each in reports)
        for folder, reports in by_folder.items()
        if all(each.verdicts[card].runs or each.is_advisory for each in reports)
    }
    for folder, reports in by_folder.items():
        running = [each for each in ranks if each.parent == folder.parent]
        if running and folder != min(running, key=ranks.__getitem__):
            yield from reports
