"""Reads fleets and waivers: TOML of their own, pyproject.toml, or nvidia-smi's CSV."""

import csv
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from archmatrix.common import limits
from archmatrix.common.errors import UsageError, naming
from archmatrix.common.text import decode, printable, suggestion
from archmatrix.hardware.drivers import parse_driver
from archmatrix.hardware.gpu_lists import find_gpus, implied_by, split_names
from archmatrix.hardware.gpu_names import find_gpu
from archmatrix.hardware.schedulers import nodes_in
from archmatrix.model.machines import Driver, Gpu, Machine
from archmatrix.model.platforms import parse_platform
from archmatrix.model.projects import Waiver
from archmatrix.model.versions import canonical_name

PYPROJECT = Path("pyproject.toml")

_LARGEST = limits.PROJECT_OR_FLEET_BYTES
_EVERY_GPU = "linux-aarch64"  # the one platform that has them all
_Table = dict[str, Any]


def read_fleet(typed: str, platform: str) -> list[Machine]:
    """Read the machines of a fleet file. `platform` is that of a machine which names none."""
    with naming(typed):
        with Path(typed).expanduser().open("rb") as file:
            saved = file.read(_LARGEST + 1)
        if len(saved) > _LARGEST:
            raise UsageError(
                f"it is larger than the {_LARGEST >> 20} MiB that a fleet file may have"
            )
        text = decode(saved)
        if nodes := nodes_in(text, platform):
            return nodes
        if re.search(r"^\s*(\[\[?[\w.\"' ]+\]|machines? *=)", text, re.MULTILINE):
            table = _lowered(tomllib.loads(text))
            is_pyproject = "tool" in table and not table.keys() & {"machine", "machines", "driver"}
            settings = (
                _own_settings(table) if is_pyproject else _checked(table, optional=("machine",))
            )
            fleet = _machines(settings, platform)
        else:
            fleet = machines_in_csv(text, platform)
        if not fleet:
            raise UsageError("it names no machine; give [[machine]] tables or nvidia-smi's CSV")
    return fleet


def fleet_in_pyproject(path: Path, platform: str) -> list[Machine]:
    with naming(path):
        return _machines(_settings_in(path), platform)


def waivers_in(folder: Path) -> list[Waiver]:
    with naming(folder / PYPROJECT):
        tables = _tables(_settings_in(folder / PYPROJECT), "waiver")
        return [waiver for table in tables for waiver in _waivers(table)]


def archs_in(folder: Path) -> str:
    """Return the list that a project is meant to be built for, or "" if it names none."""
    with naming(folder / PYPROJECT):
        written = _settings_in(folder / PYPROJECT).get("archs", "")
    return " ".join(map(str, written)) if isinstance(written, list) else str(written)


def _settings_in(path: Path) -> _Table:
    """Read our table in a pyproject.toml. A broken file that has none is not our concern."""
    text = decode(path.read_bytes()) if path.is_file() else ""
    return _own_settings(tomllib.loads(text)) if "archmatrix" in text else {}


def _own_settings(table: _Table) -> _Table:
    tools = table.get("tool")
    settings = tools.get("archmatrix", {}) if isinstance(tools, dict) else {}
    return _checked(settings, optional=("machine", "waiver", "archs"))


def _lowered(table: _Table) -> _Table:
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise UsageError("a key is there twice, in different letter case")
    return lowered


def _checked(table: object, *required: str, optional: tuple[str, ...] = ()) -> _Table:
    if not isinstance(table, dict):
        raise UsageError(f"{table!r} must be a table")
    table, known = _lowered(table), (*required, *optional)
    for key in table.keys() - known:
        raise UsageError(f"unknown key {key!r}; {suggestion(key, known)}")
    for key in required:
        if not table.get(key) or not str(table[key]).strip():
            raise UsageError(f"an entry has no {key}; each needs {', '.join(required)}")
    return table


def _tables(settings: _Table, key: str) -> list[object]:
    value = settings.get(key, [])
    return value if isinstance(value, list) else [value]


def _gpus(value: object, platform: str) -> list[tuple[str, Gpu]]:
    typed = map(str, value if isinstance(value, list) else [value])
    return [(text, gpu) for text in typed for gpu in find_gpus(text, platform)]


def _machines(settings: _Table, platform: str) -> list[Machine]:
    return [_machine(each, platform) for each in _tables(settings, "machine")]


def _machine(written: object, usual: str) -> Machine:
    table = _checked(written, "gpu", optional=("driver", "name", "platform"))
    if isinstance(table.get("driver"), float):
        raise UsageError(f"put the driver {table['driver']} in quotes, or its zeros get lost")
    platform = parse_platform(str(table["platform"])) if table.get("platform") else ""
    gpus = tuple(gpu for _, gpu in _gpus(table["gpu"], platform or usual))
    driver = parse_driver(str(table["driver"])) if table.get("driver") else None
    return Machine(
        gpus, driver, platform or implied_by(gpus), name=printable(str(table.get("name", "")))
    )


def _waivers(written: object) -> Iterator[Waiver]:
    table = _checked(written, "package", "gpu", "reason")
    package, reason = canonical_name(str(table["package"])), printable(str(table["reason"]))
    return (
        Waiver(package, typed, gpu.arch, reason) for typed, gpu in _gpus(table["gpu"], _EVERY_GPU)
    )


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
    """Read machines from CSV. The heading may come again, and alike lines count once."""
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
                machines[_machine_in_row(columns or usual, cells, platform)] = None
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


def _machine_in_row(columns: list[str], cells: list[str], usual: str) -> Machine:
    row = dict(zip(columns, cells, strict=False))
    platform = parse_platform(row["platform"]) if row.get("platform") else ""
    is_one_gpu = len(split_names(row.get("gpu", ""))) == 1
    if row.get("capability") and is_one_gpu:
        # The driver knows it even for a card that is too new. A spreadsheet writes 12.0 as 12.
        target = find_gpu(re.sub(r"^(1?[0-9])$", r"\1.0", row["capability"])).target
        gpus: tuple[Gpu, ...] = (Gpu(printable(row.get("gpu") or target), target),)
    else:
        gpus = tuple(find_gpus(row.get("gpu", ""), platform or usual))
    if len(cells) > len(columns):
        raise UsageError("it has more cells than there are columns")
    if "driver" in columns and not row.get("driver"):
        raise UsageError("it has no driver version")
    driver = parse_driver(row["driver"]) if "driver" in row else None
    if driver and re.fullmatch(r"[0-9]+\.[0-9]", driver.version) and not implied_by(gpus):
        driver = Driver(f"{driver.version}0")  # and 525.60 as 525.6
    return Machine(gpus, driver, platform or implied_by(gpus), name=printable(row.get("host", "")))
