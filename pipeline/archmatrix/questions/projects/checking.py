"""From a lock file or spec to its environments, with the archive of each package examined."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.text import printable, some_of, suggestion
from archmatrix.inventory.fleets import waivers_in
from archmatrix.inventory.machines import usual_platform
from archmatrix.inventory.projects.places import IndexLocator
from archmatrix.inventory.projects.pythons import target_for
from archmatrix.inventory.projects.reading import folder_of, is_spec, read_project
from archmatrix.inventory.projects.releases import NOT_LISTED
from archmatrix.model.environments import Environment, Package
from archmatrix.model.findings import LockedForOtherPlatforms
from archmatrix.model.machines import Card, Fleet
from archmatrix.model.projects import (
    InstallTarget,
    Pin,
    PinnedEnvironment,
    Project,
    ProjectOptions,
    Waiver,
)
from archmatrix.model.versions import numbers
from archmatrix.packages.profiles import profile_of, related_names, whole_of
from archmatrix.questions.projects.archives import Archives
from archmatrix.questions.projects.known_builds import KnownBuilds
from archmatrix.questions.stored import stored_catalogue, stored_sources
from archmatrix.sources.http.locations import without_credentials


def project_environments(
    typed: str, fleet: Fleet, options: ProjectOptions
) -> list[tuple[Environment, Fleet]]:
    """Each environment, with the cards that are on its platform."""
    shown = printable(without_credentials(typed))
    try:
        project = read_project(typed)
        return [
            (replace(environment, path=shown), cards)
            for platform, cards in _by_platform(fleet, project).items()
            for environment in _on_platform(typed, project, platform, options)
        ]
    except UsageError as error:
        raise UsageError(f"{shown}: {error}") from error


def waivers_for(typed: str) -> tuple[Waiver, ...]:
    return tuple(waivers_in(folder_of(typed)) or waivers_in(Path()))


def _by_platform(fleet: Fleet, project: Project) -> dict[str, list[Card]]:
    """A machine that was named without a platform gets the usual one, or else the file's own."""
    usual = usual_platform()
    if project.platforms and usual not in project.platforms:
        usual = next((p for p in project.platforms if not p.startswith("osx")), usual)
    found: dict[str, list[Card]] = {}
    for card in fleet:
        platform = card.platform or usual
        found.setdefault(platform, []).append(replace(card, platform=platform))
    return found


def _on_platform(
    typed: str, project: Project, platform: str, options: ProjectOptions
) -> list[Environment]:
    if project.platforms and platform not in project.platforms:
        refusal = LockedForOtherPlatforms(project.platforms, platform)
        return [Environment((), "project", findings=(refusal,))]
    places = IndexLocator(stored_sources(options.folder), options.mirror, options.offline)
    asked = InstallTarget(platform, options.python, options.extras, options.groups)
    target, choices = target_for(project, asked, folder_of(typed))
    choices = _resolved(_named(choices, options.environments), target, places)
    names = related_names(pin.name for choice in choices for pin in choice.pins)
    archives = Archives(KnownBuilds(stored_catalogue(options.folder, names)), places, target)
    environments = [_environment(each, archives, target) for each in _examined(choices, archives)]
    if is_spec(typed):
        _refuse_if_unknown(environments[0].packages)
    return _with_cpus_marked(_with_like_ones_joined(environments))


def _named(choices: list[PinnedEnvironment], wanted: Sequence[str]) -> list[PinnedEnvironment]:
    """`gpu` also names "extra gpu", and `cuda` names "cuda, p1"."""

    def names(choice: PinnedEnvironment) -> set[str]:
        parts = choice.label.lower().split(", ")
        return {choice.label.lower(), *parts, *(part.split()[-1] for part in parts)}

    known = {name for choice in choices for name in names(choice)}
    for name in wanted:
        if name.lower() not in known:
            labels = (choice.label for choice in choices)
            raise UsageError(f"there is no environment {name!r}; {suggestion(name, labels)}")
    lowered = {name.lower() for name in wanted}
    return [choice for choice in choices if not wanted or lowered & names(choice)]


def _resolved(
    choices: list[PinnedEnvironment], target: InstallTarget, places: IndexLocator
) -> list[PinnedEnvironment]:
    if not any(choice.loose for choice in choices):
        return choices
    from archmatrix.inventory.projects.resolving import resolved

    return [each for choice in choices for each in resolved(choice, target, places)]


def _examined(choices: list[PinnedEnvironment], archives: Archives) -> list[PinnedEnvironment]:
    """With the GPU packages that their archives turn out to pin, and those that these pin."""
    while True:
        archives.examine(pin for choice in choices for pin in choice.pins)
        grown = [replace(c, pins=(*c.pins, *_also_pinned(c, archives))) for c in choices]
        if grown == choices:
            return choices
        choices = grown


def _also_pinned(choice: PinnedEnvironment, archives: Archives) -> Iterator[Pin]:
    is_resolved = choice.resolution == "complete"
    present = {name for pin in choice.pins for name in profile_of(pin.name).names}
    for pin in (pin for pin in choice.pins if pin.installer == "pip"):
        for need in archives[pin].distribution.needs:
            wanted = Pin(
                "pip", need.name, need.lowest, specifier=need.constraint, places=pin.places
            )
            if need.name in present or not archives.is_likely(wanted):
                continue
            if need.is_exact and not is_resolved:
                yield wanted
            elif need.is_exact or (profile_of(need.name).is_framework and not is_resolved):
                why = "the file does not list it" if is_resolved else "it was not resolved"
                unknown = replace(wanted, version=need.lowest if need.is_exact else "")
                yield replace(unknown, obstacle=f"{pin.title} requires it, and {why}")
            else:
                continue
            present.add(need.name)


def _refuse_if_unknown(packages: Sequence[Package]) -> None:
    if len(packages) == 1 and packages[0].not_examined == NOT_LISTED:
        raise UsageError("there is no such file, and no index lists such a package")


def _environment(
    pinned: PinnedEnvironment, archives: Archives, target: InstallTarget
) -> Environment:
    packages = tuple(dict.fromkeys(archives[pin] for pin in pinned.pins))
    notes = [*pinned.notes, *filter(None, map(archives.notes.get, pinned.pins))]
    measured = (e.pin for e in packages if e.evidence == "scanned" and e.distribution.code.exists)
    if hashless := [pin.name for pin in measured if pin and not (pin.sha256 or pin.md5)]:
        notes.append(f"without a hash, the address alone identifies {some_of(hashless)}")
    return Environment(
        packages,
        "project",
        label=pinned.label,
        platform=target.platform,
        python=_own_python(pinned) or target.python,
        resolution=pinned.resolution,
        notes=tuple(dict.fromkeys(notes)),
    )


def _own_python(pinned: PinnedEnvironment) -> str:
    """A conda environment brings its own."""
    for pin in pinned.pins:
        if (pin.installer, pin.name) == ("conda", "python") and len(numbers(pin.version)) > 1:
            return "py{}{}".format(*numbers(pin.version))
    return ""


def _with_like_ones_joined(environments: list[Environment]) -> list[Environment]:
    """Those with the same GPU packages are judged once, with all that any leaves unexamined."""
    alike: dict[frozenset[Package], list[Environment]] = {}
    for environment in environments:
        with_gpus = frozenset(filter(_bears_on_gpus, environment.packages))
        alike.setdefault(with_gpus, []).append(environment)
    joined = []
    for first, *others in alike.values():
        unexamined = (each for other in others for each in other.packages if each.not_examined)
        packages = tuple(dict.fromkeys([*first.packages, *unexamined]))
        joined.append(replace(first, packages=packages, alike=tuple(e.label for e in others)))
    return joined


def _bears_on_gpus(package: Package) -> bool:
    return package.distribution.code.exists or whole_of(package.name).is_framework


def _with_cpus_marked(environments: list[Environment]) -> list[Environment]:
    """One that is made for CPUs does not count, if those for GPUs have all its GPU code too."""
    for_gpus = [each for each in environments if not _is_made_for_cpus(each)]
    judged = {title for each in for_gpus for title in _with_gpu_code(each)}
    return [
        replace(each, is_for_cpus=True)
        if for_gpus and _is_made_for_cpus(each) and _with_gpu_code(each) <= judged
        else each
        for each in environments
    ]


def _with_gpu_code(environment: Environment) -> set[str]:
    return {each.title for each in environment.packages if each.distribution.code.exists}


def _is_made_for_cpus(environment: Environment) -> bool:
    frameworks = [each for each in environment.packages if whole_of(each.name).is_framework]
    return not any(each.distribution.code.exists for each in frameworks or environment.packages)
