"""What in this environment will fail on my GPU?"""

from dataclasses import dataclass

from archmatrix.inventory.environment import Environment
from archmatrix.inventory.installed import Installed, installed_packages
from archmatrix.inventory.measuring import measure_installed
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Fleet
from archmatrix.model.specs import name_in
from archmatrix.model.verdicts import Assessment
from archmatrix.packages.profiles import profile_of, whole_of
from archmatrix.packages.vendors import is_runtime_package, is_special_purpose, is_vendor_package
from archmatrix.questions.as_json import Json, assessment_json
from archmatrix.rules.assess import assess
from archmatrix.rules.dependencies import is_only_a_compiler
from archmatrix.rules.essence import one_library_of
from archmatrix.rules.together import as_installed_with


@dataclass(frozen=True, slots=True)
class Examined:
    package: Installed
    assessment: Assessment
    libraries: dict[str, Assessment]
    excuse: str = ""
    """Why a bad verdict on it fails no environment, if that is so."""

    @property
    def name(self) -> str:
        return self.package.name

    @property
    def distribution(self) -> Distribution:
        return self.assessment.distribution

    @property
    def is_framework(self) -> bool:
        return whole_of(self.name).is_framework

    def as_json(self) -> Json:
        return {
            "name": self.name,
            "version": self.package.metadata.version,
            **assessment_json(self.assessment),
            "advisory": bool(self.excuse),
            "built_for": list(self.distribution.code.built_for),
            "libraries": [
                {"path": path, **assessment_json(each)} for path, each in self.libraries.items()
            ],
        }


@dataclass(frozen=True, slots=True)
class Examination:
    environment: Environment
    fleet: Fleet
    installed: list[Examined]
    gpu_packages: list[Examined]
    """Those with GPU code, and a framework with or without."""

    @property
    def framework(self) -> Examined | None:
        owned = (each for each in self.installed if each.package.installed_by)
        return next((each for each in owned if profile_of(each.name).is_framework), None)


def examine(environment: Environment, fleet: Fleet) -> Examination:
    packages = installed_packages(environment)
    distributions = measure_installed(packages)
    leftovers = _leftovers(packages)
    in_use = [each for each in distributions if each.name not in leftovers]
    together = iter(assess(in_use, *fleet))
    installed = []
    for package, distribution in zip(packages, distributions, strict=True):
        is_leftover = distribution.name in leftovers
        assessment = assess([distribution], *fleet)[0] if is_leftover else next(together)
        as_installed = as_installed_with(distribution, in_use)
        libraries = {
            part.path: assess([one_library_of(as_installed, part)], *fleet)[0]
            for part in distribution.code.parts
        }
        excuse = _excuse(distribution, in_use, is_leftover=is_leftover)
        if _only_bundles(distribution):
            assessment = _by_worst_library(assessment, list(libraries.values()))
        installed.append(Examined(package, assessment, libraries, excuse))
    return Examination(environment, fleet, installed, _gpu_packages(installed))


def _only_bundles(distribution: Distribution) -> bool:
    has_a_use = distribution.code.exists or is_only_a_compiler(distribution)
    is_framework = profile_of(distribution.name).is_framework
    return bool(distribution.code.parts) and not has_a_use and not is_framework


def _excuse(distribution: Distribution, in_use: list[Distribution], *, is_leftover: bool) -> str:
    frameworks = (each for each in in_use if whole_of(each.name).is_framework)
    is_brought = any(need.name == distribution.name for each in frameworks for need in each.needs)
    is_optional = is_only_a_compiler(distribution) and is_brought
    if is_optional or _only_bundles(distribution) or is_special_purpose(distribution.name):
        return "only special features use it"
    return "no installed package requires it" if is_leftover else ""


def _by_worst_library(whole: Assessment, libraries: list[Assessment]) -> Assessment:
    verdicts = {
        card: max((each.verdicts[card] for each in libraries), key=lambda verdict: verdict.rank)
        for card in whole.verdicts
    }
    return Assessment(whole.distribution, verdicts, whole.conflicts)


def _gpu_packages(installed: list[Examined]) -> list[Examined]:
    """The framework first, and the vendors' packages last."""
    has_kernels = any(each.distribution.code.exists for each in installed if each.is_framework)

    def is_shown(each: Examined) -> bool:
        # Half of a split framework has no code. One that has none in either half is the patient.
        is_patient = profile_of(each.name).is_framework and not has_kernels
        has_code = each.distribution.code.exists or bool(each.libraries)
        is_expected = is_patient or is_only_a_compiler(each.distribution)
        return has_code or (is_expected and bool(each.package.installed_by))

    return sorted(
        filter(is_shown, installed),
        key=lambda each: (not each.is_framework, is_vendor_package(each.name), each.name),
    )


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
