"""From anything that `check` and `diff` take to its environments."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.text import printable
from archmatrix.inputs.projects.reading import is_project, project_files_in
from archmatrix.model.environments import Environment, environment_of
from archmatrix.model.machines import Fleet
from archmatrix.model.projects import ProjectOptions, Waiver
from archmatrix.output.terminal import mention


@dataclass(frozen=True, slots=True)
class ToJudge:
    environment: Environment
    fleet: Fleet
    """The cards that are on its platform."""
    waivers: tuple[Waiver, ...] = ()


def environments_in(
    typed: str, fleet_for: Callable[[Path], Fleet], options: ProjectOptions
) -> list[ToJudge]:
    """`fleet_for` gives the machines for a project in a folder."""
    if _is_an_installation(Path(typed).expanduser()):
        return [ToJudge(_installed(typed), fleet_for(Path()))]
    if is_project(typed):
        return list(_of_project(typed, fleet_for, options))
    from archmatrix.inputs.files import measure_path

    for file in project_files_in(typed)[:1]:
        mention(f"only the binaries in {typed} are checked; name {file} to check the project")
    fleet = fleet_for(Path())
    return [ToJudge(environment_of(e.distribution, e.path), fleet) for e in measure_path(typed)]


def _is_an_installation(path: Path) -> bool:
    return os.path.isfile(path / "pyvenv.cfg") or os.path.isdir(path / "conda-meta")  # noqa: PTH112, PTH113 (a long spec is no error)


def _installed(typed: str) -> Environment:
    """Unlike `doctor`, it does not start the environment's Python."""
    from archmatrix.inputs.installed.environment import installed_environment
    from archmatrix.inputs.installed.layout import read_layout
    from archmatrix.inputs.installed.packages import installed_packages
    from archmatrix.measure.trees import ThisMachine

    layout = read_layout(ThisMachine(), Path(typed).expanduser().absolute())
    if layout is None:
        raise UsageError(f"{typed}: it is a venv without a folder for packages")
    return replace(installed_environment(layout, installed_packages(layout)), path=printable(typed))


def _of_project(
    typed: str, fleet_for: Callable[[Path], Fleet], options: ProjectOptions
) -> Iterator[ToJudge]:
    from archmatrix.inputs.projects.environments import (
        project_environments,
        settings_folder,
        waivers_for,
    )

    waivers, machines = waivers_for(typed), fleet_for(settings_folder(typed))
    for environment, fleet in project_environments(typed, machines, options):
        yield ToJudge(environment, fleet, waivers)
