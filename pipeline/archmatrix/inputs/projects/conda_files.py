"""conda-lock.yml, @EXPLICIT lists, and what `conda env export` and `conda list` print."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.inputs.projects.pins import (
    conda_pin,
    refuse_extras_and_groups,
    selections,
    too_new,
    truncated,
    wheel_pin,
)
from archmatrix.inputs.projects.requirements import read_requirements
from archmatrix.model.platforms import platform_of
from archmatrix.model.projects import (
    DEFAULT,
    CondaSpecs,
    InstallTarget,
    Pin,
    PinnedEnvironment,
    Project,
)
from archmatrix.model.pythons import parse_python

EXPORTED = re.compile(r"(?:(\S+)::)?([\w.-]+)==?([^=\s<>,*]+)=([^=\s]+)")
"""CHANNEL::name=version=build"""
_FROM_PIP = "pypi_0"


def read_conda_lock(table: dict[str, Any], folder: Path) -> Project:
    if table.get("version", 1) != 1:
        raise too_new("conda-lock.yml", table["version"])
    packages = table["package"] or []
    _check_closed(packages, table["metadata"].get("platforms", ()))

    def environments(target: InstallTarget) -> list[PinnedEnvironment]:
        here = [each for each in packages if each["platform"] == target.platform]
        categories = {each.get("category", "main") for each in here} - {"main"}
        found = []
        for selection in selections(target, categories, categories):
            wanted = {"main", *selection.extras, *selection.groups}
            pins = (
                _locked(each, folder) for each in here if each.get("category", "main") in wanted
            )
            found.append(PinnedEnvironment(selection.label, tuple(dict.fromkeys(pins))))
        return found

    return Project(environments, tuple(sorted({each["platform"] for each in packages})))


def _check_closed(packages: list[dict[str, Any]], platforms: Sequence[str]) -> None:
    """Raise if the file seems cut. YAML has no end mark, so that shows by what is missing."""
    listed = {(each["platform"], each["name"]) for each in packages}
    for package in (each for each in packages if each["manager"] == "conda"):
        for name in package.get("dependencies") or ():
            is_implied = name.startswith("__") or name == "pip"
            if (package["platform"], name) not in listed and not is_implied:
                raise truncated(f"{package['name']} requires {name}, which is not listed")
    if missing := set(platforms) - {platform for platform, _ in listed}:
        raise truncated(f"it lists nothing for {min(missing)}")


def _locked(package: dict[str, Any], folder: Path) -> Pin:
    if package["manager"] == "conda":
        pin = conda_pin(package["url"], folder)
    else:
        pin = wheel_pin(package["name"], str(package["version"]), package["url"], folder)
    hashes = {kind: str(package["hash"].get(kind) or "").lower() for kind in ("sha256", "md5")}
    return replace(pin, requires=tuple(package.get("dependencies") or ()), **hashes)


def read_explicit(text: str, folder: Path) -> Project:
    pins = []
    for line in map(str.strip, text.splitlines()):
        if wheel := re.fullmatch(r"# pip (\S+) @ (\S+)", line):  # as conda-lock writes them
            pins.append(wheel_pin(wheel[1], "", wheel[2], folder))
        elif re.match(r"\w+://|[./]", line):
            pins.append(conda_pin(line, folder))
    subdirs = (pin.url.split("/")[-2] for pin in pins if pin.installer == "conda")
    platforms = tuple(sorted(set(map(platform_of, subdirs)) - {""}))
    return Project(lambda target: _only_environment(target, pins), platforms)


def _only_environment(target: InstallTarget, pins: Sequence[Pin]) -> list[PinnedEnvironment]:
    refuse_extras_and_groups(target)
    return [PinnedEnvironment(DEFAULT, tuple(pins))]


def read_environment(table: dict[str, Any], folder: Path) -> Project:
    entries = table["dependencies"] or []
    specs = [str(entry) for entry in entries if not isinstance(entry, dict)]
    for key in {key for each in entries if isinstance(each, dict) for key in each} - {"pip"}:
        raise UsageError(f"its dependencies have the entry {key!r}, which is not understood here")
    for_pip = [line for each in entries if isinstance(each, dict) for line in each.get("pip") or ()]
    channels = [str(name) for name in table.get("channels") or () if name != "nodefaults"]
    matches = [EXPORTED.fullmatch(spec.strip()) for spec in specs]
    if not all(matches):
        channels = channels or ["defaults"]
        exact = tuple(_exact(match, channels) for match in matches if match)
        stated = re.search(r"(?m)^python[ =]+(3\.[0-9]+)", "\n".join(specs))
        python = parse_python(stated[1]) if stated else ""
        return _loose(CondaSpecs(tuple(specs), tuple(channels), exact, python), for_pip, folder)
    return _exported(specs, channels, for_pip, folder)


def _exact(match: re.Match[str], channels: list[str]) -> Pin:
    places = (match[1],) if match[1] else tuple(channels)
    return Pin("conda", match[2], match[3], build_string=match[4], places=places)


def _loose(specs: CondaSpecs, for_pip: list[str], folder: Path) -> Project:
    wheels = read_requirements("\n".join(for_pip), folder)

    def environments(target: InstallTarget) -> list[PinnedEnvironment]:
        return [replace(each, loose_conda=specs) for each in wheels.environments(target)]

    return Project(environments, python=specs.python, depends_on_driver=True)


def read_package_list(text: str, folder: Path) -> Project:
    """Read the output of `conda list`, with or without --export."""
    specs = []
    for words in (line.split() for line in text.splitlines() if not line.startswith("#")):
        if len(words) == 1 and "=" in words[0]:
            specs.append(words[0])
        elif len(words) in (3, 4) and re.search("[0-9]", words[1]):
            specs.append("".join([f"{words[3]}::" if words[3:] else "", "=".join(words[:3])]))
    project = _exported(specs, [], [], folder)
    stated = re.search(r"^# platform: *(\S+)", text, re.MULTILINE)
    return Project(project.environments, (stated[1],) if stated else (), python=project.python)


def _exported(specs: list[str], channels: list[str], for_pip: list[str], folder: Path) -> Project:
    matches = [EXPORTED.fullmatch(spec.strip()) for spec in specs]
    if 2 * sum(map(bool, matches)) <= len(specs) and specs:
        raise UsageError("it names no exact builds; check `conda list --explicit --sha256`")
    pins, installed = [], []
    for spec, match in zip(specs, matches, strict=True):
        if match is None:
            name = re.split(r"[^\w.-]", spec)[0]
            pins.append(Pin("conda", name, obstacle="the file does not name its build"))
        elif match[4] == _FROM_PIP:
            installed.append(f"{match[2]}=={match[3]}")
        else:
            pins.append(_exact(match, channels))
    # conda hands a `pip:` list to pip, which adds whatever those packages require.
    wheels = read_requirements("\n".join([*for_pip, *installed]), folder, is_complete=not for_pip)
    python = next((parse_python(p.version) for p in pins if p.name == "python" and p.version), "")

    def environments(target: InstallTarget) -> list[PinnedEnvironment]:
        return [replace(each, pins=(*pins, *each.pins)) for each in wheels.environments(target)]

    return Project(environments, python=python)
