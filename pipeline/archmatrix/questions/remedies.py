"""Turns the examination of an environment into problems, each with a way out."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

from archmatrix.compatibility.arch_lists import build_variable
from archmatrix.compatibility.rules import dropped_by, judge
from archmatrix.machine.trial import Step
from archmatrix.model.builds import COMPANIONS, TORCH_NAMES
from archmatrix.model.rows import Summary
from archmatrix.model.text import listed
from archmatrix.model.vendors import is_vendor_package
from archmatrix.model.verdicts import runs
from archmatrix.model.versions import Spec, parse_python, release_of, toolkit_title
from archmatrix.questions.check import joined_notes
from archmatrix.questions.doctor import TORCH_PACKAGES, Examination, Examined, toolkit_of
from archmatrix.questions.which import Wish, which
from archmatrix.rendering.install import quote


@dataclass(frozen=True, slots=True)
class Problem:
    problem: str
    details: tuple[str, ...] = ()
    way_out: tuple[str, ...] = ()
    """Sentences, and commands, which are indented."""


def find_problems(examination: Examination, summary: Summary, steps: list[Step]) -> list[Problem]:
    problems = []
    if examination.environment.trouble:
        problems.append(
            Problem(examination.environment.trouble, way_out=("Create the environment again.",))
        )
    if not examination.hardware.gpus:
        problems.append(
            Problem(
                examination.hardware.why_empty, way_out=("Name one with --gpu to get verdicts.",)
            )
        )
    if all(each.is_advisory for each in examination.packages):
        problems.append(
            Problem(
                "no package with GPU code was found, so nothing was checked",
                way_out=("If this is the wrong environment, name yours with --env.",),
            )
        )
    if examination.hardware.gpus:
        problems += _failures(examination, summary)
    problems += _mismatches(examination, summary)
    problems += [
        Problem(f"running torch failed at '{step.step}'", (step.detail,))
        for step in steps
        if not step.ok
    ]
    return problems


def _failures(examination: Examination, summary: Summary) -> Iterator[Problem]:
    failing = [
        each
        for each in examination.packages
        if not each.is_advisory and (not runs(each.answer) or any(v.blocked for v in each.verdicts))
    ]
    torch_fails = any(each.package.name in TORCH_PACKAGES for each in failing)
    # These are replaced along with torch, so they are one problem and not a dozen.
    following = [
        each.package.name
        for each in failing
        if torch_fails and (each.package.name in COMPANIONS or is_vendor_package(each.package.name))
    ]
    for each in failing:
        if each.package.name in following:
            continue
        bad = [
            (gpu, verdict)
            for gpu, verdict in zip(examination.hardware.distinct_gpus, each.verdicts, strict=True)
            if not runs(verdict.answer) or verdict.blocked
        ]
        title = f"{each.package.name} {each.package.version or '(no package owns it)'}"
        details = joined_notes([gpu for gpu, _ in bad], [verdict for _, verdict in bad])
        if not each.subject.code.exists:
            headline, details = (
                f"{title} is a CPU-only build, "
                f"and cannot use {listed(gpu.label for gpu, _ in bad)}",
                [],
            )
        elif each.answer == "unknown":
            headline = f"{title} could not be judged"
        else:
            headline = f"{title} will fail on {listed(gpu.label for gpu, _ in bad)}"
        if following and each.package.name in TORCH_PACKAGES:
            details.append(f"these come with torch and fail too: {listed(following)}")
        yield Problem(headline, tuple(details), _way_out(each, examination, summary))


def _way_out(each: Examined, examination: Examination, summary: Summary) -> tuple[str, ...]:
    package = each.package
    driver = ("Install the driver named above.",) if each.answer == "old-driver" else ()
    if each.answer == "unknown":
        return ("If the file is damaged, reinstall the package.",)
    hardware = examination.hardware
    if any(dropped_by(hardware.driver, gpu.target) for gpu in hardware.gpus):
        driver = ("Install the driver named above.",)
        if all(runs(judge(each.subject, gpu.target).answer) for gpu in hardware.gpus):
            return driver
        # What else is needed does not depend on the driver that has to go.
        after = replace(examination, hardware=replace(hardware, driver_text=""))
        return *driver, *_way_out(each, after, summary)
    any_toolkit = replace(each.subject, toolkit="")
    if any(part.role == "alternative" for part in each.subject.code.parts) and not driver:
        verdicts = [judge(any_toolkit, gpu.target) for gpu in hardware.gpus]
        if all(runs(verdict.answer) for verdict in verdicts):
            return (f"Install a torch with another toolkit: {verdicts[0].notes[0]}.",)
    if package.name in TORCH_PACKAGES and not package.editable:
        return (*driver, *_replacement(examination, summary, "Or install" if driver else "Install"))
    if driver:
        return driver
    if is_vendor_package(package.name):
        return ("Install a release of it for a toolkit that supports this GPU.",)
    variable, value = build_variable(gpu.target for gpu in examination.hardware.gpus)
    setting = f'{variable}="{value}"'
    if package.installer not in ("pip", "uv"):
        return (f"Install a build of it for this GPU, or rebuild it with {setting}.",)
    what = (
        ["-e", str(package.location)]
        if package.editable
        else ["--no-binary", package.name, f"{package.name}=={release_of(package.version)}"]
    )
    options = "--force-reinstall --no-deps --no-cache-dir --no-build-isolation"
    command = _aimed(
        f"pip install {options} {' '.join(map(quote, what))}", examination, package.installer
    )
    return "Rebuild it from source:", f"  {setting} {command}"


def _replacement(examination: Examination, summary: Summary, verb: str) -> tuple[str, ...]:
    """From `which`: for this Python and installer, and the same release where one fits."""
    environment = examination.environment
    torch = next((each for each in examination.installed if each.name in TORCH_PACKAGES), None)
    installer = torch.installer if torch and torch.installer else "pip"
    python = parse_python(environment.python) if environment.python else ""
    anything = Wish(
        Spec("torch"),
        environment.platform,
        python,
        installer="conda" if installer == "conda" else "pip",
    )
    wishes = [anything, replace(anything, installer="pip")]
    if torch and torch.version:
        wishes.insert(0, replace(anything, spec=Spec("torch", f"=={release_of(torch.version)}")))
    lines: list[str] = []
    for wish in wishes if examination.hardware.gpus else ():
        advice = which(summary, wish, examination.hardware)
        for candidate in advice.usable:
            is_declared = candidate.evidence == "declared"
            if not any(verdict.blocked for verdict in candidate.verdicts) and not (
                lines and is_declared
            ):
                remark = (
                    ", which PyTorch declares to run here (not measured)" if is_declared else ""
                )
                lines += [
                    f"{'Or, measured,' if lines else verb} {candidate.title}{remark}:",
                    f"  {_aimed(advice.install(candidate), examination, installer)}",
                ]
                lines += _stranded(examination, advice.install(candidate))
                if not is_declared:
                    return tuple(lines)
    if lines or not examination.hardware.gpus:
        return tuple(lines)
    variable, value = build_variable(gpu.target for gpu in examination.hardware.gpus)
    return (
        "No scanned build fits this GPU and Python (see `archmatrix which`); "
        f'build torch with {variable}="{value}".',
    )


def _stranded(examination: Examination, command: str) -> list[str]:
    installed = {each.name for each in examination.installed}
    names = [name for name in COMPANIONS if name in installed and f" {name}=" not in command]
    return [f"That leaves {listed(names)} to be matched to it by hand."] if names else []


def _aimed(command: str, examination: Examination, installer: str) -> str:
    """The command, made to act on this environment whichever one is active."""
    environment = examination.environment
    if command.startswith("conda"):
        return f"{command} --prefix {shlex.quote(str(environment.prefix))}"
    python = quote(str(environment.interpreter or "python"))
    return f"uv {command} --python {python}" if installer == "uv" else f"{python} -m {command}"


def _mismatches(examination: Examination, summary: Summary) -> Iterator[Problem]:
    packages = {each.name: each for each in reversed(examination.installed) if each.installer}
    torch = next((packages[name] for name in TORCH_NAMES if name in packages), None)
    ours = toolkit_of(torch, examination.environment) if torch else ""
    for name in COMPANIONS:
        theirs = toolkit_of(packages[name], examination.environment) if name in packages else ""
        if ours and name in packages and packages[name].version.endswith("+cpu"):
            way_out = (f"Install {name} from the same index as torch.",)
            yield Problem(f"{name} is a CPU-only build, so its GPU operators fail", way_out=way_out)
        if ours and theirs and ours != theirs:
            yield Problem(
                f"torch and {name} are from different {toolkit_title(ours).split()[0]} versions",
                (
                    f"torch is built with {toolkit_title(ours)} and {name} with "
                    f"{toolkit_title(theirs)}; {name} may refuse to load",
                ),
                (
                    f"Install {name} from the same index as torch.",
                    *_replacement(examination, summary, "Or install"),
                ),
            )
