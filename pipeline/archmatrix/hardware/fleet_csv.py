"""A fleet as a table: nvidia-smi's CSV from many machines, or a spreadsheet of them."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress

from archmatrix.common.errors import UsageError
from archmatrix.common.text import printable
from archmatrix.hardware.drivers import parse_driver
from archmatrix.hardware.gpu_lists import find_gpus, implied_by, split_names
from archmatrix.hardware.gpu_names import find_gpu
from archmatrix.model.machines import Gpu, Machine
from archmatrix.model.platforms import parse_platform

_HOST = re.compile(r"([\w.\[\],-]+): +(?=\S)")  # as pdsh and clush put it before each line
_COLUMNS = {
    "gpu": r"gpus?( (name|model|type))?|(product )?name|model",
    "driver": r"(nvidia |gpu )?driver( version)?",
    "host": r"(host|node|machine|server) ?(name)?",
    "capability": r"compute cap(ability)?",
    "platform": r"platform",
    # nvidia-smi's other fields, none of which changes what runs.
    "": r"index|(gpu )?(uuid|serial|count|bus id)|timestamp|vbios version|pstate|\w+ mode"
    r"|(memory|pcie?|power|temperature|utilization|clocks|ecc|fan|mig)\b.*",
}
_WITHOUT_A_HEADING = {1: ["gpu", "driver"], 2: ["gpu", "driver"], 3: ["host", "gpu", "driver"]}


def machines_in_csv(text: str, platform: str) -> list[Machine]:
    """Its heading may come again. Alike lines count once."""
    machines: dict[Machine, None] = {}
    columns: list[str] = []
    rows = list(_rows(text))
    if len(rows) > 1 and _is_heading(rows[1][1]) and _is_title(rows[0][1]):
        del rows[0]
    for number, cells in rows:
        try:
            if _is_heading(cells):
                columns = _columns(cells)
            else:
                usual = _WITHOUT_A_HEADING.get(len(cells), ["gpu", "driver"])
                machines[_machine(columns or usual, cells, platform)] = None
        except UsageError as error:
            raise UsageError(f"line {number}: {error}") from error
    return list(machines)


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    stated = ""
    for number, line in enumerate(text.splitlines(), 1):
        if excels := re.fullmatch(r'"?sep=(.)"?', line, re.IGNORECASE):
            stated = excels[1]
            continue
        line = line.strip(" ")
        line = line[host.end() :] if (host := _HOST.match(line)) else line
        delimiter = stated or max(",;\t", key=line.count)
        cells = [
            c.strip() for c in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not line.startswith("#"):
            yield number, cells


def _meaning(heading: str) -> str | None:
    words = re.sub(r"\[.*\]|[_. -]+", " ", heading.lower()).strip()
    return next((name for name, form in _COLUMNS.items() if re.fullmatch(form, words)), None)


def _is_heading(cells: list[str]) -> bool:
    return any(_meaning(cell) in ("gpu", "driver", "capability") for cell in cells)


def _is_title(cells: list[str]) -> bool:
    with suppress(UsageError):
        return not find_gpus(cells[0], "")
    return len(cells) == 1 and not _is_heading(cells)


def _columns(headings: list[str]) -> list[str]:
    columns = []
    for heading in headings:
        if (meaning := _meaning(heading)) is None:
            raise UsageError(f"unknown column {heading!r}; use gpu, driver, host and platform")
        is_the_hosts = heading.lower() == "name" and sum(_meaning(h) == "gpu" for h in headings) > 1
        columns.append("host" if is_the_hosts else meaning)
    for twice in (name for name in columns if name and columns.count(name) > 1):
        raise UsageError(f"it has two columns for the {twice}")
    return columns


def _machine(columns: list[str], cells: list[str], usual: str) -> Machine:
    row = dict(zip(columns, cells, strict=False))
    platform = parse_platform(row["platform"]) if row.get("platform") else ""
    is_one_gpu = len(split_names(row.get("gpu", ""))) == 1
    if (
        row.get("capability") and is_one_gpu
    ):  # the driver knows it even for a card that is too new to be listed
        target = find_gpu(row["capability"]).target
        gpus: tuple[Gpu, ...] = (Gpu(printable(row.get("gpu") or target), target),)
    else:
        gpus = tuple(find_gpus(row.get("gpu", ""), platform or usual))
    if len(cells) > len(columns):
        raise UsageError("it has more cells than there are columns")
    if "driver" in columns and not row.get("driver"):
        raise UsageError("it has no driver version")
    driver = parse_driver(row["driver"]) if "driver" in row else None
    return Machine(gpus, driver, platform or implied_by(gpus), name=printable(row.get("host", "")))
