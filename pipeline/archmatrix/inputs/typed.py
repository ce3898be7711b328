"""From anything that `check` and `diff` take to its environments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.text import printable
from archmatrix.hardware.fleet_files import waivers_in
from archmatrix.hardware.machines import usual_platform
from archmatrix.inputs.images.recognising import image_input
from archmatrix.inputs.installations import Found, installations_in, is_an_installation, is_spack
from archmatrix.inputs.projects.reading import holds_binaries, is_project, project_files_in
from archmatrix.model.distributions import unpackaged
from archmatrix.model.environments import Environment, Package
from archmatrix.model.findings import wrong_python
from archmatrix.model.machines import Card, Fleet
from archmatrix.model.modules import extension_module
from archmatrix.model.projects import ProjectOptions, Waiver
from archmatrix.model.pythons import python_fits
from archmatrix.profiles.built_with import describe
from archmatrix.verdict.roles import is_for_gpus

if TYPE_CHECKING:
    from archmatrix.inputs.files import Measured


@dataclass(frozen=True, slots=True)
class ToJudge:
    environment: Environment
    fleet: Fleet
    """The cards that are on its platform."""
    waivers: tuple[Waiver, ...] = ()


def environments_in(
    typed: str,
    fleet_for: Callable[[Path], Fleet],
    options: ProjectOptions,
    beside: Sequence[str] = (),
) -> list[ToJudge]:
    """Return the environments of an input.

    `fleet_for` gives a project's machines, and `beside` has the other inputs of the command.
    """
    if image := image_input(typed):
        from archmatrix.inputs.images.environments import image_environments

        in_image = image_environments(typed, image, fleet_for(Path()), options)
        return [ToJudge(*each, tuple(waivers_in(Path()))) for each in in_image]
    top = Path(typed).expanduser()
    if is_an_installation(top) or is_spack(top) or not is_project(typed):
        if top.is_dir() and (inside := installations_in(top)):
            return _of_tree(typed, inside, fleet_for(Path()), options)
        if is_an_installation(top):
            return [ToJudge(_installed(typed), fleet_for(Path()))]
        return _of_files(typed, fleet_for(Path()), options, beside)
    found = list(_of_project(typed, fleet_for, options))
    if not (project_files_in(typed) and holds_binaries(top)):
        return found
    # Beside wheels, a project's file need not install anything for GPUs.
    for_gpus = (
        e for e in found if e.environment.resolution == "failed" or is_for_gpus(e.environment)
    )
    return [*_of_files(typed, fleet_for(Path()), options), *for_gpus]


def _of_tree(
    typed: str, inside: list[Found], fleet: Fleet, options: ProjectOptions
) -> list[ToJudge]:
    from archmatrix.inputs.software_tree import tree_environments

    def read_alone(path: Path) -> list[tuple[Environment, Fleet]]:
        alone = environments_in(str(path), lambda _: fleet, replace(options, environments=()))
        return [(each.environment, each.fleet) for each in alone]

    top, waivers = Path(typed).expanduser(), tuple(waivers_in(Path()))
    found = [
        ToJudge(replace(environment, path=printable(typed)), cards, waivers)
        for environment, cards in tree_environments(top, inside, fleet, read_alone)
    ]
    if all(each.environment.is_for_cpus for each in found):  # finding nothing is no pass
        return [ToJudge(replace(e.environment, is_for_cpus=False), e.fleet) for e in found]
    return found


def _of_files(
    typed: str, fleet: Fleet, options: ProjectOptions, beside: Sequence[str] = ()
) -> list[ToJudge]:
    from archmatrix.inputs.files import measure_path, with_their_holders

    found: list[ToJudge] = []
    waivers = tuple(waivers_in(Path()))
    for measured in with_their_holders(measure_path(typed), beside):
        # A file for any platform may have libraries for several.
        cards_by_view: dict[Environment, list[Card]] = {}
        view_on = cache(partial(_of_file, measured, options.python))
        for card in fleet:
            cards_by_view.setdefault(view_on(card.platform or usual_platform()), []).append(card)
        found += (ToJudge(view, cards, waivers) for view, cards in cards_by_view.items())
    return found


def _of_file(measured: "Measured", python: str, platform: str) -> Environment:
    """Make the environment of a file, as a machine and perhaps a named Python would see it."""
    from archmatrix.measure.analysis.describe import describe_package

    distribution, said = measured.distribution, measured.distribution.metadata
    conflicts = []
    if python and not said.fits_python(python):
        fits_its_tags = python_fits(said.tags, said.python, "", python)
        built_for = said.requires_python if fits_its_tags else said.python
        conflicts.append(wrong_python("it", built_for, python))
    elif not distribution.code.unmeasured:
        said = replace(said, python=python or said.python)
        distribution = describe_package(said, measured.libraries, platform)
        for library in distribution.code.libraries:
            module = extension_module(library.file_name)
            if python and library.role == "main" and module and not module.fits_python(python):
                conflicts.append(wrong_python(library.file_name, module.python or "py3", python))
    package = Package(distribution, "asked", conflicts=tuple(conflicts))
    return Environment((package,), path=measured.path)


def _installed(typed: str) -> Environment:
    """Read an installed environment. Unlike `doctor`, this does not start its Python."""
    from archmatrix.inputs.installed.environment import installed_environment
    from archmatrix.inputs.installed.layout import read_layout
    from archmatrix.inputs.installed.packages import installed_packages
    from archmatrix.measure.trees import ThisMachine

    layout = read_layout(ThisMachine(), Path(typed).expanduser().absolute())
    if layout is None:
        raise UsageError(f"{typed}: it is a venv without a folder for packages")
    environment = installed_environment(layout, installed_packages(layout))
    return replace(environment, path=printable(typed))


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


def scans_of(typed: str, engine: str) -> "list[Measured]":
    """What `scan` lists."""
    from archmatrix.inputs.files import Measured, measure_path

    if not (image := image_input(typed)):
        return measure_path(typed, engine)
    from archmatrix.inputs.images.environments import image_packages

    if engine != "native":
        raise UsageError("an image is read only by the native engine")
    found = [Measured(name, *each) for name, each in image_packages(typed, image)]
    return found or [Measured(printable(typed), describe(unpackaged()), ())]
