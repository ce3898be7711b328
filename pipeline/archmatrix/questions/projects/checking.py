"""From a lock file or spec to its environments, their archives and their verdicts."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from archmatrix.advice.catalogue import Catalogue
from archmatrix.common.errors import UsageError
from archmatrix.common.text import listed, printable, suggestion
from archmatrix.inventory.fleets import waivers_in
from archmatrix.inventory.machines import usual_platform
from archmatrix.inventory.projects.places import Places
from archmatrix.inventory.projects.pythons import target_for
from archmatrix.inventory.projects.reading import folder_of, is_spec, read_project
from archmatrix.inventory.projects.releases import NOT_LISTED
from archmatrix.model.machines import Fleet, Machine
from archmatrix.model.projects import Choice, Pin, Project, Request, Target
from archmatrix.model.verdicts import Finding
from archmatrix.packages.profiles import profile_of, related_names
from archmatrix.questions.projects.archives import Archive, Archives
from archmatrix.questions.projects.known_builds import KnownBuilds
from archmatrix.questions.projects.verdicts import EnvironmentCheck, Rules, judge_choices
from archmatrix.questions.stored import stored_sources, stored_summary
from archmatrix.sources.http.locations import without_credentials


def check_project(typed: str, fleet: Fleet, request: Request) -> list[EnvironmentCheck]:
    shown = printable(without_credentials(typed))
    try:
        return list(_check(typed, shown, fleet, request))
    except UsageError as error:
        raise UsageError(f"{shown}: {error}") from error


def _check(typed: str, shown: str, fleet: Fleet, request: Request) -> Iterator[EnvironmentCheck]:
    project, folder = read_project(typed), folder_of(typed)
    places = Places(stored_sources(request.folder), request.mirror, request.offline)
    waivers = tuple(waivers_in(folder) or waivers_in(Path()))
    for platform, machines in _by_platform(fleet, project).items():
        if project.platforms and platform not in project.platforms:
            message = f"it is locked for {listed(project.platforms)}, and this is {platform}"
            yield EnvironmentCheck.refused(
                shown, machines, Finding("wrong-platform", "fails", message)
            )
            continue
        asked = Target(platform, request.python, request.extras, request.groups)
        target, choices = target_for(project, asked, folder)
        choices = _resolved(_named(choices, request.environments), target, places)
        names = related_names(pin.name for choice in choices for pin in choice.pins)
        catalogue = Catalogue(stored_summary(request.folder, names))
        archives = Archives(KnownBuilds(catalogue), places, target)
        examined = _examined(choices, archives)
        if is_spec(typed):
            _refuse_if_unknown(examined[0][1])
        rules = Rules(waivers, request.strict, request.every_library)
        yield from judge_choices(shown, examined, machines, target, catalogue, rules)


def _by_platform(fleet: Fleet, project: Project) -> dict[str, list[Machine]]:
    """A machine that was named without a platform gets the usual one, or else the file's own."""
    usual = usual_platform()
    if project.platforms and usual not in project.platforms:
        usual = next((p for p in project.platforms if not p.startswith("osx")), usual)
    found: dict[str, list[Machine]] = {}
    for machine in fleet:
        platform = machine.platform or usual
        found.setdefault(platform, []).append(replace(machine, platform=platform))
    return found


def _named(choices: list[Choice], wanted: Sequence[str]) -> list[Choice]:
    """`gpu` also names "extra gpu", and `cuda` names "cuda, p1"."""

    def names(choice: Choice) -> set[str]:
        parts = choice.label.lower().split(", ")
        return {choice.label.lower(), *parts, *(part.split()[-1] for part in parts)}

    known = {name for choice in choices for name in names(choice)}
    for name in wanted:
        if name.lower() not in known:
            labels = (choice.label for choice in choices)
            raise UsageError(f"there is no environment {name!r}; {suggestion(name, labels)}")
    lowered = {name.lower() for name in wanted}
    return [choice for choice in choices if not wanted or lowered & names(choice)]


def _resolved(choices: list[Choice], target: Target, places: Places) -> list[Choice]:
    if not any(choice.loose for choice in choices):
        return choices
    from archmatrix.inventory.projects.resolving import resolved

    return [each for choice in choices for each in resolved(choice, target, places)]


def _examined(choices: list[Choice], archives: Archives) -> list[tuple[Choice, list[Archive]]]:
    """With the GPU packages that their archives turn out to pin, and those that these pin."""
    while True:
        archives.examine(pin for choice in choices for pin in choice.pins)
        grown = [replace(c, pins=(*c.pins, *_also_pinned(c, archives))) for c in choices]
        if grown == choices:
            return [(choice, [archives[pin] for pin in choice.pins]) for choice in choices]
        choices = grown


def _also_pinned(choice: Choice, archives: Archives) -> Iterator[Pin]:
    present = {name for pin in choice.pins for name in profile_of(pin.name).names}
    for pin in (pin for pin in choice.pins if pin.installer == "pip"):
        for need in archives[pin].distribution.needs:
            wanted = Pin(
                "pip", need.name, need.lowest, specifier=need.constraint, places=pin.places
            )
            if need.name in present or not archives.is_likely(wanted):
                continue
            if need.is_exact and not choice.is_resolved:
                yield wanted
            elif need.is_exact or (profile_of(need.name).is_framework and not choice.is_resolved):
                why = "the file does not list it" if choice.is_resolved else "it was not resolved"
                unknown = replace(wanted, version=need.lowest if need.is_exact else "")
                yield replace(unknown, obstacle=f"{pin.title} requires it, and {why}")
            else:
                continue
            present.add(need.name)


def _refuse_if_unknown(archives: list[Archive]) -> None:
    if len(archives) == 1 and archives[0].why_not == NOT_LISTED:
        raise UsageError("there is no such file, and no index lists such a package")
