"""Examines an environment: what is installed, its verdicts, and the files that it lacks."""

from dataclasses import dataclass, replace
from pathlib import Path

from archmatrix.inventory import lacks
from archmatrix.inventory.environment import Environment
from archmatrix.inventory.installed import Installed, installed_packages
from archmatrix.inventory.loader import Loader
from archmatrix.inventory.measuring import Inspected, measure_installed
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Fleet
from archmatrix.model.specs import name_in
from archmatrix.model.verdicts import Assessment
from archmatrix.packages.profiles import profile_of
from archmatrix.packages.vendors import is_runtime_package
from archmatrix.questions.as_json import Json, assessment_json
from archmatrix.rules.environments import (
    Judged,
    assess_libraries,
    judge_environment,
    with_conflicts,
)


@dataclass(frozen=True, slots=True)
class Examined:
    package: Installed
    judged: Judged
    has_lost_files: bool = False
    missing_libraries: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.package.name

    @property
    def assessment(self) -> Assessment:
        return self.judged.assessment

    @property
    def distribution(self) -> Distribution:
        return self.judged.distribution

    @property
    def is_gpu_package(self) -> bool:
        """Files that no package owns count only by their code, and never by their name."""
        code = self.distribution.code
        is_real = bool(self.package.installed_by or code.exists or code.parts)
        return self.has_lost_files or (self.judged.is_gpu_package and is_real)


@dataclass(frozen=True, slots=True)
class Examination:
    environment: Environment
    fleet: Fleet
    installed: list[Examined]

    @property
    def gpu_packages(self) -> list[Examined]:
        """Those with GPU code, and a framework with or without."""
        found = (each for each in self.installed if each.is_gpu_package)
        return sorted(found, key=lambda each: each.judged.place_in_a_list)

    @property
    def framework(self) -> Examined | None:
        owned = (each for each in self.installed if each.package.installed_by)
        return next((each for each in owned if profile_of(each.name).is_framework), None)

    def packages_json(self) -> list[Json]:
        return list(map(self._package_json, self.gpu_packages))

    def _package_json(self, each: Examined) -> Json:
        others = [other.distribution for other in self.installed]
        libraries = assess_libraries(each.distribution, others, self.fleet)
        return {
            "name": each.name,
            "version": each.package.metadata.version,
            **assessment_json(each.assessment),
            "advisory": bool(each.judged.excuse),
            "built_for": list(each.distribution.code.built_for),
            "libraries": [
                {"path": path, **assessment_json(one)} for path, one in libraries.items()
            ],
        }


def examine(environment: Environment, fleet: Fleet) -> Examination:
    packages = installed_packages(environment)
    inspected = measure_installed(packages, environment.prefix)
    leftovers = _leftovers(packages)
    judged = judge_environment([each.distribution for each in inspected], fleet, leftovers)
    loader = Loader(environment, packages)
    packages = _without_fair_losses(packages, leftovers)
    in_use = [package for package in packages if package.name not in leftovers]
    lost = {path.name for package in in_use for path in package.lost}
    installed = [
        Examined(package, verdict)
        if package.name in leftovers
        else _with_its_files(package, measured, verdict, loader, lost)
        for package, measured, verdict in zip(packages, inspected, judged, strict=True)
    ]
    return Examination(environment, fleet, installed)


def _without_fair_losses(packages: list[Installed], leftovers: set[str]) -> list[Installed]:
    """Two packages in use may own one file. Only one can have it, and the framework's comes first.

    Mending the other would undo that one again.
    """
    frameworks = (each for each in packages if profile_of(each.name).is_framework)
    first = {name_in(line) for each in frameworks for line in each.metadata.requires or ()}
    owners = {path: each.name for each in packages for path in each.files}

    def is_unfair(package: Installed, path: Path) -> bool:
        owner = owners.get(path)
        if package.name in leftovers:
            return True
        return owner is None or owner in leftovers or (package.name in first and owner not in first)

    return [replace(p, lost=tuple(path for path in p.lost if is_unfair(p, path))) for p in packages]


def _with_its_files(
    package: Installed, inspected: Inspected, judged: Judged, loader: Loader, lost: set[str]
) -> Examined:
    """A library that is among the `lost` is the problem of the package that lost it."""
    has_lost_files = lacks.has_lost_gpu_files(package, inspected)
    missing = [name for name in lacks.missing_libraries(inspected, loader) if name not in lost]
    findings = [
        *([lacks.on_lost_files(package)] if has_lost_files else ()),
        *([lacks.on_missing_libraries(missing)] if missing else ()),
        *lacks.on_libraries_out_of_sight(inspected, loader),
    ]
    return Examined(package, with_conflicts(judged, findings), has_lost_files, tuple(missing))


def _leftovers(installed: list[Installed]) -> set[str]:
    """Pieces of a toolkit that nothing needs. pip leaves them when a framework changes toolkit."""
    by_pip = [package for package in installed if package.installed_by in ("pip", "uv")]
    requires = {each.name: set(map(name_in, each.metadata.requires or ())) for each in by_pip}
    frameworks = [name for name in requires if profile_of(name).is_framework]
    if not any(is_runtime_package(need) for name in frameworks for need in requires[name]):
        return set()
    waiting = [p.name for p in by_pip if p.is_requested or not is_runtime_package(p.name)]
    needed = set()
    while waiting:
        needed.add(name := waiting.pop())
        waiting += requires.get(name, set()) - needed
    return requires.keys() - needed
