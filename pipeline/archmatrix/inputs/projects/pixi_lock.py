"""pixi.lock, as rattler reads it."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from rattler import LockFile

from archmatrix.common.errors import UsageError
from archmatrix.inputs.projects.pins import (
    conda_pin,
    is_a_lock_alone,
    refuse_extras_and_groups,
    too_new,
    wheel_pin,
)
from archmatrix.model.projects import DEFAULT, InstallTarget, Pin, PinnedEnvironment, Project
from archmatrix.model.versions import name_in, numbers
from archmatrix.sources.http.locations import without_credentials

_NEWEST = 7


def read_pixi_lock(text: str, folder: Path) -> Project:
    version = re.search(r"^version: *([0-9]+)", text, re.MULTILINE)
    if version and int(version[1]) > _NEWEST:
        raise too_new("pixi.lock", version[1])
    locked = sorted(_parsed(text).environments(), key=lambda e: (e[0] != DEFAULT, e[0]))

    def environments(target: InstallTarget) -> list[PinnedEnvironment]:
        refuse_extras_and_groups(target)
        found = []
        for name, environment in locked:
            # From version 7 on, one system may be locked twice: with and without a GPU.
            fitting = [p for p in environment.platforms() if str(p.subdir) == target.platform]
            for platform in _for_the_machine(sorted(fitting, key=lambda e: e.name), target):
                label = name if platform.name == target.platform else f"{name}, {platform.name}"
                pins = _pins(environment.packages(platform) or (), folder)
                found.append(PinnedEnvironment(label, tuple(pins)))
        return found

    platforms = {str(p.subdir) for _, environment in locked for p in environment.platforms()}
    return Project(environments, tuple(sorted(platforms)), depends_on_driver=True)


def _for_the_machine(platforms: list[Any], target: InstallTarget) -> list[Any]:
    """Choose the platform as pixi does: the first whose CUDA the driver has.

    The lock does not keep their order, so each that it could take is judged.
    """

    def is_met(platform: Any) -> bool:
        stated = (each for each in platform.virtual_packages if each.startswith("__cuda="))
        return all(numbers(each.split("=")[1]) <= numbers(target.cuda) for each in stated)

    met = [platform for platform in platforms if not target.cuda or is_met(platform)]
    return met or platforms


def _parsed(text: str) -> LockFile:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "pixi.lock")  # rattler takes only a path, and only UTF-8
        copy.write_text(text, "utf-8")
        try:
            return LockFile.from_path(copy)
        except Exception as error:  # rattler's own errors have no common base
            cause = without_credentials(str(error)).splitlines()[0]
            raise UsageError(f"it is cut short or is not a valid pixi.lock: {cause}") from None


def _pins(packages: Iterable[Any], folder: Path) -> Iterator[Pin]:
    for package in packages:
        location = str(package.location)
        if hasattr(package, "repo_data_record"):
            record = package.package_record
            pin = replace(conda_pin(location, folder), size=record.size)
            requires = record.depends
        elif not is_a_lock_alone(location, folder):
            pin = wheel_pin(package.name, str(package.version or ""), location, folder)
            lines = getattr(package, "requires_dist", ())
            requires = [line for line in lines if "extra" not in line]
        else:
            continue
        yield replace(pin, requires=tuple(map(name_in, requires)), **_hashes(package))


def _hashes(package: Any) -> dict[str, str]:
    with suppress(AttributeError):  # as rattler has it for a package without any
        found = {"sha256": package.hashes.sha256, "md5": package.hashes.md5}
        return {kind: digest.hex() for kind, digest in found.items() if digest}
    return {}
