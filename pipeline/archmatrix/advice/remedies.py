"""The smallest changes that make an environment run. `check` and `doctor` both ask here.

Following a remedy must end its problem, so none names a build that is there already.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from archmatrix.advice.replacing import Replacer
from archmatrix.common.files import Where
from archmatrix.model.distributions import Distribution
from archmatrix.model.environments import Environment, Package, Report
from archmatrix.model.findings import (
    CannotBeImported,
    CompatRefusesCard,
    ContainerRefused,
    DriverLibraryForced,
    Finding,
    KpackRedirected,
    LibrariesOutOfReach,
    LostFiles,
    MissingLibraries,
    NoKpackArchive,
    NotExamined,
    NotWhatIsInstalled,
    PythonDoesNotStart,
    SdkMissing,
    WrongPlatform,
)
from archmatrix.model.remedies import (
    AddExtras,
    ExtendLibraryPath,
    GeneralAdvice,
    InstallLibraries,
    Lock,
    Problem,
    Reinstall,
    Remedy,
    UseBuild,
)
from archmatrix.model.verdicts import cards_by_finding
from archmatrix.profiles.built_with import describe
from archmatrix.profiles.packages import (
    finds_wheels,
    toolkit_extras_of,
    whole_of,
)
from archmatrix.profiles.vendors import VENDORS, is_vendor_package
from archmatrix.sources.kinds import metadata_of
from archmatrix.store.catalogue import Catalogue
from archmatrix.store.lookup import stored_catalogue
from archmatrix.verdict.problems import problems_in


def remedies(report: Report, catalogue: Callable[[], Catalogue]) -> list[Problem]:
    """The report's problems, each with its remedies. The catalogue is loaded only if needed."""
    solved: list[Problem] = []
    new_framework = None
    for problem in problems_in(report):  # the framework's comes first
        found = tuple(_remedies_for(problem, report, catalogue, new_framework))
        solved.append(replace(problem, remedies=found))
        builds = (each.install.build for each in found if isinstance(each, UseBuild))
        if problem.package and whole_of(problem.package.name).is_framework:
            new_framework = next((describe(metadata_of(build)) for build in builds), None)
    return solved


def _remedies_for(
    problem: Problem,
    report: Report,
    catalogue: Callable[[], Catalogue],
    new_framework: Distribution | None,
) -> Iterator[Remedy]:
    on_cards = cards_by_finding(problem.verdicts)
    kinds = {type(finding) for finding in (*problem.findings, *on_cards)}
    extras = {each.extra for each in on_cards if isinstance(each, NoKpackArchive)}
    if problem.package is None:
        yield from _for_the_whole(problem, kinds, report.environment)
    elif LostFiles in kinds:
        yield Reinstall()
    elif NotExamined in kinds:
        yield GeneralAdvice("reinstall-if-damaged")
    elif kinds == {KpackRedirected}:
        yield GeneralAdvice("unset-variable")
    elif CannotBeImported in kinds:
        yield GeneralAdvice("other-python")
    elif WrongPlatform in kinds:
        yield GeneralAdvice("other-platform")
    elif SdkMissing in kinds or (extras == {""} and is_vendor_package(problem.package.name)):
        yield GeneralAdvice("rocm-sdk")
    elif extras and all(extras):
        yield AddExtras(tuple(sorted(extras)))
    elif not problem.verdicts and kinds <= {MissingLibraries, LibrariesOutOfReach}:
        yield from _for_libraries(problem, problem.package)
    else:
        yield from Replacer(problem.package, report, catalogue(), new_framework).solve(problem)


def _for_the_whole(
    problem: Problem, kinds: set[type[Finding]], environment: Environment
) -> Iterator[Remedy]:
    """Yield the remedy for a problem that is no single package's."""
    if unsettled := [e for e in problem.findings if isinstance(e, NotWhatIsInstalled)]:
        yield Lock(unsettled[0].command)
    elif PythonDoesNotStart in kinds:
        yield GeneralAdvice("new-environment")
    elif DriverLibraryForced in kinds:
        yield GeneralAdvice("container-driver")
    elif CompatRefusesCard in kinds:
        yield GeneralAdvice("container-compat")
    elif ContainerRefused in kinds:
        yield GeneralAdvice("container-requirement")
    elif any(not card.gpu.is_identified for card in problem.verdicts):
        yield GeneralAdvice("name-the-gpu")
    elif environment.installation:
        yield GeneralAdvice("other-environment")


def _for_libraries(problem: Problem, package: Package) -> Iterator[Remedy]:
    said = package.distribution.metadata
    names = [n for f in problem.findings if isinstance(f, MissingLibraries) for n in f.names]
    wheels = tuple(dict.fromkeys(VENDORS.wheels.get(name, "") for name in names))
    if names and (extras := toolkit_extras_of(said)):
        with_extras = f"{said.name}[{','.join(extras)}]=={said.version}"
        yield InstallLibraries((with_extras,), are_found_there=True)
    elif names:
        has_wheels = all(wheels) and said.installer == "pip"
        yield InstallLibraries(wheels if has_wheels else (), finds_wheels(said))
    for finding in problem.findings:
        if isinstance(finding, LibrariesOutOfReach):
            yield ExtendLibraryPath(finding.folders)


def stored_remedies(report: Report, folder: Where | None) -> list[Problem]:
    names = [whole_of(each.name).name for each in report.packages]
    return remedies(report, cache(lambda: stored_catalogue(folder, names)))
