"""From a lock file or spec to its environments, with the archive of each package examined."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode, listed, printable, quote, some_of, suggestion
from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.drivers import newest_cuda
from archmatrix.hardware.fleet_files import waivers_in
from archmatrix.hardware.machines import usual_platform
from archmatrix.inputs.projects.archives import Archives, KnownBuilds
from archmatrix.inputs.projects.indexes import IndexLocator
from archmatrix.inputs.projects.pins import NeedsItsLockError
from archmatrix.inputs.projects.reading import folder_of, is_spec, project_files_in, read_project
from archmatrix.inputs.projects.settings import index_settings, joined, on_the_command_line
from archmatrix.model.distributions import Distribution, Need
from archmatrix.model.environments import Environment, Package
from archmatrix.model.findings import Finding, LockedForOtherPlatforms, NotWhatIsInstalled
from archmatrix.model.machines import Card, Fleet
from archmatrix.model.needs import applying_needs
from archmatrix.model.projects import (
    DEFAULT,
    InstallTarget,
    Pin,
    PinnedEnvironment,
    Project,
    ProjectOptions,
    Waiver,
)
from archmatrix.model.pythons import RELEASED_PYTHONS, parse_python, python_fits, python_title
from archmatrix.model.versions import numbers, satisfies
from archmatrix.profiles.packages import profile_of, related_names, whole_of
from archmatrix.sources.http.locations import without_credentials
from archmatrix.store.lookup import stored_catalogue, stored_sources
from archmatrix.verdict.roles import bears_on_gpus

_FOR_GPUS = re.compile(r"(?<![a-z])(?<!no-)(?<!no_)(gpu|cuda|cu[0-9]|rocm)|\b(pip|uv)\b")
"""In a label. What pip or uv would install is no choice of the project's, and so counts too."""


def project_environments(
    typed: str, fleet: Fleet, options: ProjectOptions
) -> list[tuple[Environment, Fleet]]:
    """Each environment, with the cards that are on its platform."""
    typed, notes = _chosen_file(typed)
    shown = printable(without_credentials(typed))
    try:
        try:
            project = read_project(typed)
        except NeedsItsLockError as error:
            if not (lock := folder_of(typed) / error.lock).is_file():
                raise
            typed, notes = str(lock), (*notes, f"the {error.lock} beside it was checked")
            project = read_project(typed)
        cards_by_environment: dict[Environment, list[Card]] = {}
        for target, cards in _by_target(fleet, project).items():
            for each in _on_platform(typed, project, target, options):
                named = replace(each, path=shown, notes=(*notes, *each.notes))
                cards_by_environment.setdefault(named, []).extend(cards)
        return list(cards_by_environment.items())
    except UsageError as error:
        raise UsageError(f"{shown}: {printable(str(error))}") from error


def _chosen_file(typed: str) -> tuple[str, tuple[str, ...]]:
    if not (files := project_files_in(typed)):
        return typed, ()
    locked_by_it = ("pyproject.toml", "pixi.toml") if files[0].suffix == ".lock" else ()
    others = [path.name for path in files[1:] if path.name not in locked_by_it]
    beside = f", and not {listed(others)}" if others else ""
    return str(files[0]), (f"of the files in the folder, {files[0].name} was checked{beside}",)


def settings_folder(typed: str) -> Path:
    """Where its waivers and its machines are looked for first."""
    return folder_of(_chosen_file(typed)[0])


def waivers_for(typed: str) -> tuple[Waiver, ...]:
    return tuple(waivers_in(settings_folder(typed)) or waivers_in(Path()))


def _by_target(fleet: Fleet, project: Project) -> dict[InstallTarget, list[Card]]:
    """Group cards by what is installed for them. The platform is the usual one, or the file's."""
    usual = usual_platform()
    if project.platforms and usual not in project.platforms:
        usual = next((p for p in project.platforms if not p.startswith("osx")), usual)
    found: dict[InstallTarget, list[Card]] = {}
    for card in fleet:
        platform = card.platform or usual
        target = InstallTarget(platform, "")
        if project.depends_on_driver:
            cuda = newest_cuda(card.driver, platform) if card.driver else ""
            own = capability(card.gpu.arch) if card.gpu.vendor == "nvidia" else ""
            target = replace(target, cuda=cuda, capability=own)
        found.setdefault(target, []).append(replace(card, platform=platform))
    return found


def _on_platform(
    typed: str, project: Project, machine: InstallTarget, options: ProjectOptions
) -> list[Environment]:
    platform = machine.platform
    if project.platforms and platform not in project.platforms:
        refusal = LockedForOtherPlatforms(project.platforms, platform)
        return [Environment((), "project", findings=(refusal,))]
    locator = IndexLocator(stored_sources(options.folder), options.mirror, options.offline)
    settings = index_settings(folder_of(typed), has_mirror=locator.mirrors_default_index)
    if options.offline:  # no index is asked, so there is nothing to say of them
        settings = replace(settings, notes=())
    asked = replace(
        machine,
        python=options.python,
        extras=options.extras,
        groups=options.groups,
        only_default=options.environments == (DEFAULT,),
        settings=joined(on_the_command_line(options), settings),
    )
    target, pinned = target_for(project, asked, folder_of(typed))
    pinned = _named(pinned, options.environments)
    if pinned and pinned[0].loose_conda:
        target, pinned = _solved(project, pinned[0], target, locator)
    solutions = [(each, _resolved(each, target, locator)) for each in pinned]
    names = related_names(pin.name for _, found in solutions for e in found for pin in e.pins)
    archives = Archives(KnownBuilds(stored_catalogue(options.folder, names)), locator, target)
    archives.examine(
        pin for _, found in solutions for each in found if not each.loose for pin in each.pins
    )
    pinned = [
        e for loose, found in solutions for e in _as_pip_chooses(loose, found, archives, locator)
    ]
    environments = [_environment(each, archives, typed) for each in _examined(pinned, archives)]
    if is_spec(typed):
        _refuse_if_unknown(environments[0].packages)
    return _with_cpus_marked(_with_like_ones_joined(environments))


def _named(environments: list[PinnedEnvironment], wanted: Sequence[str]) -> list[PinnedEnvironment]:
    """Return the environments that a name means: `gpu` also means "extra gpu"."""

    def names(pinned: PinnedEnvironment) -> set[str]:
        parts = pinned.label.lower().split(", ")
        if any(pin.fork == pinned.label for pin in pinned.pins):  # one way of the default
            parts.append(DEFAULT)
        return {pinned.label.lower(), *parts, *(part.split()[-1] for part in parts)}

    known = {name for pinned in environments for name in names(pinned)}
    for name in wanted:
        if name.lower() not in known:
            labels = (pinned.label for pinned in environments)
            raise UsageError(f"there is no environment {name!r}; {suggestion(name, labels)}")
    lowered = {name.lower() for name in wanted}
    return [pinned for pinned in environments if not wanted or lowered & names(pinned)]


def _solved(
    project: Project, loose: PinnedEnvironment, target: InstallTarget, locator: IndexLocator
) -> tuple[InstallTarget, list[PinnedEnvironment]]:
    """Resolve what is loose, conda first, as its Python decides what pip installs."""
    from archmatrix.inputs.projects.solving import solved

    by_conda = solved(replace(loose, pins=(), notes=()), target, locator)
    target = replace(target, python=_own_python(by_conda) or target.python)
    (by_pip,) = project.environments(target)
    both = replace(
        by_pip, pins=(*by_conda.pins, *by_pip.pins), notes=(*by_conda.notes, *by_pip.notes)
    )
    if by_conda.resolution == "failed":
        return target, [replace(both, loose=None, resolution="failed")]
    return target, [both if by_pip.pins else replace(both, loose=None, resolution="complete")]


def _resolved(
    pinned: PinnedEnvironment, target: InstallTarget, locator: IndexLocator
) -> list[PinnedEnvironment]:
    if not pinned.loose:
        return [pinned]
    from archmatrix.inputs.projects.resolving import resolved

    return resolved(pinned, target, locator)


def _as_pip_chooses(
    loose: PinnedEnvironment,
    solutions: list[PinnedEnvironment],
    archives: Archives,
    locator: IndexLocator,
) -> list[PinnedEnvironment]:
    """Hold the first solution, which stands for pip, to what pip would really do."""
    first, *others = solutions
    if not loose.loose or first.resolution != "complete" or loose.loose.torch_backend:
        return solutions
    from archmatrix.inputs.projects.pip_choices import PipChoices

    return [PipChoices(loose, archives, locator).instead_of(first), *others]


def _with_its_command(doubt: Finding, typed: str) -> Finding:
    """Add the command that locks a file, where the doubt has none."""
    if not isinstance(doubt, NotWhatIsInstalled) or doubt.command:
        return doubt
    is_a_file = Path(typed).suffix in (".txt", ".in", ".toml") and not is_spec(typed)
    name = quote(printable(typed)) if is_a_file else "requirements.txt"
    return replace(doubt, command=f"uv pip compile {name} -o pylock.toml")


def _with_what_is_pinned(pinned: PinnedEnvironment, archives: Archives) -> PinnedEnvironment:
    added = list(_also_pinned(pinned, archives))
    names = {pin.name for pin in added}
    kept = (pin for pin in pinned.pins if pin.installer != "pip" or pin.name not in names)
    return replace(pinned, pins=(*kept, *added))


def _examined(environments: list[PinnedEnvironment], archives: Archives) -> list[PinnedEnvironment]:
    """Examine the pins, the GPU packages that their archives pin, and so on."""
    while True:
        archives.examine(pin for pinned in environments for pin in pinned.pins)
        grown = [_with_what_is_pinned(each, archives) for each in environments]
        if grown == environments:
            return environments
        environments = grown


def _also_pinned(pinned: PinnedEnvironment, archives: Archives) -> Iterator[Pin]:
    is_resolved = pinned.resolution == "complete"
    present = {name for pin in pinned.pins for name in profile_of(pin.name).names}
    wheels = [pin for pin in pinned.pins if pin.installer == "pip"]
    left_open = {
        pin.name: pin for pin in wheels if (own := archives[pin].pin) and own.is_chosen_here
    }
    settled = set()
    # What the file has pinned comes first, as its own pins settle what the file left open.
    for pin in sorted(wheels, key=lambda pin: pin.name in left_open):
        if pin.name in settled:
            continue
        for need in _needs_with_extras(archives[pin].distribution, pin, archives.target):
            wanted = Pin(
                "pip",
                need.name,
                need.lowest,
                specifier=need.constraint,
                places=pin.places,
                extras=need.extras,
            )
            if need.names_a_release and need.name in left_open:
                if satisfies(need.lowest, left_open.pop(need.name).specifier):
                    settled.add(need.name)
                    yield wanted
            elif need.name in present or not archives.is_likely(wanted):
                continue
            elif need.names_a_release and not is_resolved:
                yield wanted
            elif need.is_exact or (profile_of(need.name).is_framework and not is_resolved):
                why = "the file does not list it" if is_resolved else "it was not resolved"
                unknown = replace(wanted, version=need.lowest if need.is_exact else "")
                yield replace(unknown, obstacle=f"{pin.title} requires it, and {why}")
            else:
                continue
            present.add(need.name)


def _needs_with_extras(package: Distribution, pin: Pin, target: InstallTarget) -> Sequence[Need]:
    if not pin.extras:
        return package.needs
    requires = package.metadata.requires or ()
    return applying_needs(requires, target.platform, target.python, pin.extras)


def _refuse_if_unknown(packages: Sequence[Package]) -> None:
    if len(packages) == 1 and packages[0].pin and packages[0].pin.is_unlisted:
        raise UsageError("there is no such file, and no index lists such a package")


def _environment(pinned: PinnedEnvironment, archives: Archives, typed: str) -> Environment:
    target = archives.target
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
        findings=tuple(_with_its_command(each, typed) for each in pinned.doubts),
        notes=tuple(dict.fromkeys(notes)),
    )


def _own_python(pinned: PinnedEnvironment) -> str:
    """Return the Python that a conda environment brings."""
    for pin in pinned.pins:
        if (pin.installer, pin.name) == ("conda", "python") and len(numbers(pin.version)) > 1:
            return "py{}{}".format(*numbers(pin.version))
    return ""


def _with_like_ones_joined(environments: list[Environment]) -> list[Environment]:
    """Join the environments that have the same GPU packages, so that they are judged once."""
    alike: dict[object, list[Environment]] = {}
    for environment in environments:
        with_gpus = frozenset(map(_identity, filter(bears_on_gpus, environment.packages)))
        alike.setdefault((with_gpus, environment.resolution, environment.findings), []).append(
            environment
        )
    return [
        replace(first, alike=tuple(e.label for e in others)) for first, *others in alike.values()
    ]


def _identity(package: Package) -> object:
    return package.distribution, package.not_examined


def _with_cpus_marked(environments: list[Environment]) -> list[Environment]:
    """Mark those that are made for CPUs, if the others have all their GPU code too."""
    for_gpus = [each for each in environments if not _is_made_for_cpus(each)]
    judged = {title for each in for_gpus for title in _with_gpu_code(each)}
    frameworks = {name for each in for_gpus for name in _frameworks(each)}

    def is_excused(environment: Environment) -> bool:
        labels = " ".join([environment.label, *environment.alike]).lower()
        has_a_gpu_twin = _frameworks(environment) <= frameworks or "cpu" in labels
        return (
            bool(for_gpus)
            and _is_made_for_cpus(environment)
            and _with_gpu_code(environment) <= judged
            and has_a_gpu_twin
            and not _FOR_GPUS.search(labels)
        )

    return [replace(each, is_for_cpus=is_excused(each)) for each in environments]


def _frameworks(environment: Environment) -> set[str]:
    wholes = (whole_of(each.name) for each in environment.packages)
    return {each.name for each in wholes if each.is_framework}


def _with_gpu_code(environment: Environment) -> set[str]:
    return {each.title for each in environment.packages if each.distribution.code.exists}


def _is_made_for_cpus(environment: Environment) -> bool:
    frameworks = [each for each in environment.packages if whole_of(each.name).is_framework]
    return not any(each.distribution.code.exists for each in frameworks or environment.packages)


def target_for(
    project: Project, asked: InstallTarget, folder: Path
) -> tuple[InstallTarget, list[PinnedEnvironment]]:
    """The Python that was asked for or is stated, or else the first for which the lock works."""

    def is_allowed(python: str) -> bool:
        return python_fits((), "", project.requires_python, python)

    if asked.python and not is_allowed(asked.python):
        wanted = python_title(asked.python)
        raise UsageError(f"it requires Python {project.requires_python}, and not {wanted}")
    running = f"py{sys.version_info.major}{sys.version_info.minor}"
    stated = [asked.python, project.python, _pinned_beside(folder)]
    pythons = [each for each in stated if each and is_allowed(each)][:1]
    pythons = pythons or list(filter(is_allowed, (running, *RELEASED_PYTHONS))) or [running]
    tried = []
    for python in dict.fromkeys(pythons):
        target = replace(asked, python=python)
        tried.append((target, project.environments(target)))
        if not _gaps(tried[-1][1]):
            break
    return min(tried, key=lambda each: _gaps(each[1]))


def _pinned_beside(folder: Path) -> str:
    with suppress(OSError, UsageError, IndexError):
        return parse_python(decode((folder / ".python-version").read_bytes()).split()[0])
    return ""


def _gaps(environments: list[PinnedEnvironment]) -> int:
    """The packages that lack a wheel. A lock whose markers leave nothing lacks them all."""
    pins = environments[0].pins if environments else ()
    return sum(pin.lacks_wheel for pin in pins) if pins else sys.maxsize
