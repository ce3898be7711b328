"""A program in an image may bring a backend for each vendor or toolkit, and loads one of them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from archmatrix.model.environments import PackageReport
from archmatrix.model.machines import Card, Fleet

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
    """Where the same folder has code for the card's own vendor."""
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
    """Of folders side by side, such as cuda_v12, cuda_v13 and rocm. If none runs, all count."""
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
