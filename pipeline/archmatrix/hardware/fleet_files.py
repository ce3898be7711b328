"""Fleets and waivers as they are written down: in a file of their own, or in pyproject.toml."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from archmatrix.common.errors import UsageError, naming
from archmatrix.common.text import decode, printable, suggestion
from archmatrix.hardware.drivers import parse_driver
from archmatrix.hardware.fleet_csv import machines_in_csv
from archmatrix.hardware.gpu_lists import find_gpus, implied_by
from archmatrix.model.machines import Gpu, Machine
from archmatrix.model.platforms import parse_platform
from archmatrix.model.projects import Waiver
from archmatrix.model.versions import canonical_name

PYPROJECT = Path("pyproject.toml")
_EVERY_GPU = "linux-aarch64"  # the one platform that has them all
_Table = dict[str, Any]


def read_fleet(typed: str, platform: str) -> list[Machine]:
    """`platform` is that of a machine which names none."""
    with naming(typed):
        text = decode(Path(typed).expanduser().read_bytes())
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


def _settings_in(path: Path) -> _Table:
    """Somebody else's broken pyproject.toml is none of our business."""
    text = decode(path.read_bytes()) if path.is_file() else ""
    return _own_settings(tomllib.loads(text)) if "archmatrix" in text else {}


def _own_settings(table: _Table) -> _Table:
    tools = table.get("tool")
    settings = tools.get("archmatrix", {}) if isinstance(tools, dict) else {}
    return _checked(settings, optional=("machine", "waiver"))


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
