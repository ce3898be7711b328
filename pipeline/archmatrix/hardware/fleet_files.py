"""Fleets and waivers as they are written down: in a file of their own, or in pyproject.toml."""

import csv
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode, printable, suggestion
from archmatrix.hardware.drivers import parse_driver
from archmatrix.hardware.gpu_names import find_gpu, is_only_on_arm
from archmatrix.model.machines import Gpu, Machine
from archmatrix.model.platforms import parse_platform
from archmatrix.model.projects import Waiver
from archmatrix.model.versions import canonical_name

PYPROJECT = Path("pyproject.toml")
_Table = dict[str, Any]
_HOST = re.compile(r"([\w.\[\],-]+): +(?=\S)")  # as pdsh and clush put it before each line


@contextmanager
def _naming(place: object) -> Iterator[None]:
    try:
        yield
    except (UsageError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{place}: {error}") from error
    except OSError as error:
        raise UsageError(f"{place}: {error.strerror}") from error


def read_fleet(typed: str) -> list[Machine]:
    with _naming(typed):
        text = decode(Path(typed).expanduser().read_bytes())
        if re.search(r"^\s*(\[\[?[\w.\"' ]+\]|machine *=)", text, re.MULTILINE):
            table = _lowered(tomllib.loads(text))
            fleet = _machines(table if "machine" in table else _own_settings(table))
        else:
            fleet = _from_nvidia_smi(text)
        if not fleet:
            raise UsageError("it names no machine; give [[machine]] tables or nvidia-smi's CSV")
    return fleet


def fleet_in_pyproject() -> list[Machine]:
    with _naming(PYPROJECT):
        return _machines(_settings_in(PYPROJECT))


def waivers_in(folder: Path) -> list[Waiver]:
    with _naming(folder / PYPROJECT):
        tables = _tables(_settings_in(folder / PYPROJECT), "waiver")
        return [waiver for table in tables for waiver in _waivers(table)]


def _settings_in(path: Path) -> _Table:
    """Somebody else's broken pyproject.toml is none of our business."""
    text = decode(path.read_bytes()) if path.is_file() else ""
    return _own_settings(tomllib.loads(text)) if "archmatrix" in text else {}


def _own_settings(table: _Table) -> _Table:
    tools = table.get("tool")
    settings = tools.get("archmatrix", {}) if isinstance(tools, dict) else {}
    return _checked(settings, optional=("machine", "waiver"))


def _lowered(table: _Table) -> _Table:
    return {key.lower(): value for key, value in table.items()}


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


def _gpus(value: object) -> list[tuple[str, Gpu]]:
    return [
        (str(each), find_gpu(str(each))) for each in (value if isinstance(value, list) else [value])
    ]


def _machines(settings: _Table) -> list[Machine]:
    return list(map(_machine, _tables(settings, "machine")))


def _machine(written: object) -> Machine:
    table = _checked(written, "gpu", optional=("driver", "name", "platform"))
    if isinstance(table.get("driver"), float):
        raise UsageError(f"put the driver {table['driver']} in quotes, or its zeros get lost")
    gpus = tuple(gpu for _, gpu in _gpus(table["gpu"]))
    driver = parse_driver(str(table["driver"])) if table.get("driver") else None
    platform = parse_platform(str(table["platform"])) if table.get("platform") else implied_by(gpus)
    return Machine(gpus, driver, platform, name=printable(str(table.get("name", ""))))


def implied_by(gpus: tuple[Gpu, ...]) -> str:
    return "linux-aarch64" if any(map(is_only_on_arm, gpus)) else ""


def _waivers(written: object) -> Iterator[Waiver]:
    table = _checked(written, "package", "gpu", "reason")
    package, reason = canonical_name(str(table["package"])), printable(str(table["reason"]))
    return (Waiver(package, typed, gpu.arch, reason) for typed, gpu in _gpus(table["gpu"]))


def _from_nvidia_smi(text: str) -> list[Machine]:
    """Collected from many machines, so its heading may come again. Alike lines count once."""
    machines: dict[Machine, None] = {}
    columns = ["name", "driver_version"]
    for number, line in enumerate(text.splitlines(), 1):
        line = line.strip()
        line = line[host.end() :] if (host := _HOST.match(line)) else line
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=max(",;\t", key=line.count)))
        ]
        if not any(cells) or line.startswith("#"):
            continue
        if "name" in map(str.lower, cells) or "driver_version" in cells:
            columns = ["driver_version" if "driver" in c.lower() else c.lower() for c in cells]
            continue
        row = dict(zip(columns, cells, strict=False))
        with _naming(f"line {number}"):
            gpus = (find_gpu(row.get("name", "")),)
            if "driver_version" in columns and not row.get("driver_version"):
                raise UsageError("it has no driver version")
            driver = parse_driver(row["driver_version"]) if "driver_version" in row else None
        machines[Machine(gpus, driver, implied_by(gpus))] = None
    return list(machines)
