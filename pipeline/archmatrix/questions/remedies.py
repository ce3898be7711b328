"""The way out of a problem in an environment. A line that starts with spaces is a command."""

import dataclasses
from collections.abc import Iterator

from msgspec.structs import replace

from archmatrix.advice.catalogue import Catalogue
from archmatrix.advice.ranking import Advice, Candidate, Wish
from archmatrix.common.text import command_line, listed, quote
from archmatrix.inventory.installed import Installed
from archmatrix.model.machines import Fleet, gpus_of
from archmatrix.model.pythons import parse_python
from archmatrix.model.rows import Summary
from archmatrix.model.specs import Spec
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.versions import release_of
from archmatrix.packages.profiles import main_framework
from archmatrix.packages.pytorch.declared import DECLARER
from archmatrix.packages.vendors import is_vendor_package
from archmatrix.questions.doctor import Examination, Examined
from archmatrix.rules.arch_lists import build_variable
from archmatrix.rules.assess import assess

_NEW_DRIVER = "Install the driver named above."
_REBUILD = "pip install --force-reinstall --no-deps --no-cache-dir --no-build-isolation"


def way_out(each: Examined, examination: Examination, summary: Summary) -> tuple[str, ...]:
    assessment = each.assessment
    is_replaceable = each.is_framework and not each.package.editable
    ids = {finding.id for finding in assessment.findings}
    if "not-examined" in ids:
        return ("If the file is damaged, reinstall the package.",)
    if "wrong-platform" in ids:
        return ("Create the environment on the machine that has this GPU.",)
    if "runtime-compiler" in ids and assessment.answer in ("unknown", "no"):
        return ("Install a release of it whose compiler supports this GPU.",)
    if "dropped-by-driver" in ids:
        return _NEW_DRIVER, *_after_a_new_driver(each, examination, summary)
    if assessment.answer == "old-driver":
        other = another_framework(examination, summary, "Or install") if is_replaceable else ()
        return _NEW_DRIVER, *other
    if is_replaceable:
        return another_framework(examination, summary, "Install")
    if each.distribution.code.alternatives:
        with_any_toolkit = replace(each.distribution, toolkit=Toolkit())
        (at_best,) = assess([with_any_toolkit], *_on_any_driver(examination.fleet))
        if at_best.runs:
            reason = at_best.findings[0].message
            return (f"Install a {main_framework().name} with another toolkit: {reason}.",)
    if is_vendor_package(each.name):
        return ("Install a release of it for a toolkit that supports this GPU.",)
    return _rebuild(each.package, examination)


def _on_any_driver(fleet: Fleet) -> Fleet:
    return [replace(machine, driver=None) for machine in fleet]


def _after_a_new_driver(
    each: Examined, examination: Examination, summary: Summary
) -> tuple[str, ...]:
    """What else is needed does not depend on the driver that has to go."""
    fleet = _on_any_driver(examination.fleet)
    (assessment,) = assess([each.distribution], *fleet)
    if assessment.runs:
        return ()
    later = dataclasses.replace(each, assessment=assessment)
    return way_out(later, dataclasses.replace(examination, fleet=fleet), summary)


def _rebuild(package: Installed, examination: Examination) -> tuple[str, ...]:
    setting = _arch_setting(examination)
    if package.installed_by not in ("pip", "uv"):
        return (f"Install a build of it for this GPU, or rebuild it with {setting}.",)
    if package.editable:
        what = ["-e", str(package.location)]
    else:
        release = release_of(package.metadata.version)
        what = ["--no-binary", package.name, f"{package.name}=={release}"]
    command = _aimed(f"{_REBUILD} {command_line(what)}", examination, package.installed_by)
    return "Rebuild it from source:", f"  {setting} {command}"


def _arch_setting(examination: Examination) -> str:
    variable, value = build_variable(gpu.target for gpu in gpus_of(examination.fleet))
    return f'{variable}="{value}"'


def another_framework(examination: Examination, summary: Summary, verb: str) -> tuple[str, ...]:
    """The best build from `which`. If that is only declared, the best measured one follows it."""
    if not gpus_of(examination.fleet):
        return ()
    parts = (each.package for each in examination.installed if each.is_framework)
    current = next((package for package in parts if package.installed_by), None)
    lines: list[str] = []
    for advice, candidate in _fitting(current, examination, summary):
        is_declared = candidate.option.evidence == "declared"
        if lines and is_declared:
            continue
        command = advice.command(candidate)
        remark = f", which {DECLARER} declares to run here (not measured)" if is_declared else ""
        lines.append(f"{'Or, measured,' if lines else verb} {candidate.option.title}{remark}:")
        lines.append(
            f"  {_aimed(command, examination, current.installed_by if current else 'pip')}"
        )
        lines += _on_stranded_companions(command, examination)
        if not is_declared:
            break
    nothing = "No scanned build fits this GPU and Python (see `archmatrix which`)"
    build_it = f"build {main_framework().name} with {_arch_setting(examination)}"
    return tuple(lines or [f"{nothing}; {build_it}."])


def _on_stranded_companions(command: str, examination: Examination) -> list[str]:
    installed = {each.name for each in examination.installed}
    companions = [name for name in main_framework().companions if name in installed]
    stranded = [name for name in companions if f" {name}=" not in command]
    return [f"That leaves {listed(stranded)} to be matched to it by hand."] if stranded else []


def _fitting(
    current: Installed | None, examination: Examination, summary: Summary
) -> Iterator[tuple[Advice, Candidate]]:
    """For this Python: the same release first, then the same installer, then any wheel."""
    environment, name = examination.environment, main_framework().name
    python = parse_python(environment.python) if environment.python else ""
    choices = [(Spec(name), "pip")]
    if current:
        said = current.metadata
        same_release = Spec(name, f"=={release_of(said.version)}")
        choices[:0] = (same_release, said.installer), (Spec(name), said.installer)
    for spec, installer in choices:
        wish = Wish(spec, environment.platform, python, installer=installer)
        advice = Advice(Catalogue(summary), wish, examination.fleet)
        yield from ((advice, candidate) for candidate in advice.usable)


def _aimed(command: str, examination: Examination, installed_by: str) -> str:
    """The command, made to act on this environment whichever one is active."""
    environment = examination.environment
    if not command.startswith("pip"):
        return f"{command} --prefix {quote(str(environment.prefix))}"
    python = quote(str(environment.interpreter or "python"))
    return f"uv {command} --python {python}" if installed_by == "uv" else f"{python} -m {command}"
