"""The way out of a problem in an environment. A line that starts with spaces is a command."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from archmatrix.compatibility.arch_lists import build_variable
from archmatrix.compatibility.remarks import dropped_by
from archmatrix.compatibility.rules import judge
from archmatrix.machine.packages import Package
from archmatrix.model.builds import COMPANIONS
from archmatrix.model.rows import Summary
from archmatrix.model.text import listed
from archmatrix.model.vendors import is_vendor_package
from archmatrix.model.verdicts import runs
from archmatrix.model.versions import Spec, parse_python, release_of
from archmatrix.questions.doctor import TORCH_PACKAGES, Examination, Examined
from archmatrix.questions.which import Advice, Candidate, Wish, which
from archmatrix.rendering.install import quote

_NEW_DRIVER = "Install the driver named above."


def way_out(each: Examined, examination: Examination, summary: Summary) -> tuple[str, ...]:
    package, hardware = each.package, examination.hardware
    is_torch = package.name in TORCH_PACKAGES and not package.editable
    if each.answer == "unknown":
        return ("If the file is damaged, reinstall the package.",)
    if any(dropped_by(hardware.driver, gpu.target) for gpu in hardware.gpus):
        if all(runs(judge(each.subject, gpu.target).answer) for gpu in hardware.gpus):
            return (_NEW_DRIVER,)
        # What else is needed does not depend on the driver that has to go.
        after = replace(examination, hardware=replace(hardware, driver_text=""))
        return _NEW_DRIVER, *way_out(each, after, summary)
    if each.answer == "old-driver":
        return _NEW_DRIVER, *(another_torch(examination, summary, "Or install") if is_torch else ())
    if is_torch:
        return another_torch(examination, summary, "Install")
    if any(part.role == "alternative" for part in each.subject.code.parts):
        verdicts = [judge(replace(each.subject, toolkit=""), gpu.target) for gpu in hardware.gpus]
        if all(runs(verdict.answer) for verdict in verdicts):
            return (f"Install a torch with another toolkit: {verdicts[0].notes[0]}.",)
    if is_vendor_package(package.name):
        return ("Install a release of it for a toolkit that supports this GPU.",)
    return _rebuild(package, examination)


def _rebuild(package: Package, examination: Examination) -> tuple[str, ...]:
    setting = _arch_setting(examination)
    if package.installer not in ("pip", "uv"):
        return (f"Install a build of it for this GPU, or rebuild it with {setting}.",)
    release = ["--no-binary", package.name, f"{package.name}=={release_of(package.version)}"]
    what = " ".join(map(quote, ["-e", str(package.location)] if package.editable else release))
    command = f"pip install --force-reinstall --no-deps --no-cache-dir --no-build-isolation {what}"
    return (
        "Rebuild it from source:",
        f"  {setting} {_aimed(command, examination, package.installer)}",
    )


def _arch_setting(examination: Examination) -> str:
    variable, value = build_variable(gpu.target for gpu in examination.hardware.gpus)
    return f'{variable}="{value}"'


def another_torch(examination: Examination, summary: Summary, verb: str) -> tuple[str, ...]:
    """The best build from `which`. If that is only declared, the best measured one follows it."""
    if not examination.hardware.gpus:
        return ()
    torch = next(
        (p for p in examination.installed if p.name in TORCH_PACKAGES and p.installer), None
    )
    installed = {package.name for package in examination.installed}
    lines: list[str] = []
    for advice, candidate in _fitting(torch, examination, summary):
        is_declared = candidate.evidence == "declared"
        if lines and is_declared:
            continue
        command = advice.install(candidate)
        remark = ", which PyTorch declares to run here (not measured)" if is_declared else ""
        lines.append(f"{'Or, measured,' if lines else verb} {candidate.title}{remark}:")
        lines.append(f"  {_aimed(command, examination, torch.installer if torch else 'pip')}")
        if stranded := [
            name for name in COMPANIONS if name in installed and f" {name}=" not in command
        ]:
            lines.append(f"That leaves {listed(stranded)} to be matched to it by hand.")
        if not is_declared:
            break
    nothing = "No scanned build fits this GPU and Python (see `archmatrix which`)"
    return tuple(lines or [f"{nothing}; build torch with {_arch_setting(examination)}."])


def _fitting(
    torch: Package | None, examination: Examination, summary: Summary
) -> Iterator[tuple[Advice, Candidate]]:
    """For this Python: the same release first, then the same installer, then any wheel."""
    environment = examination.environment
    python = parse_python(environment.python) if environment.python else ""
    wishes = [Wish(Spec("torch"), environment.platform, python, installer="pip")]
    if torch:
        alike = replace(wishes[0], installer="conda" if torch.installer == "conda" else "pip")
        wishes[:0] = replace(alike, spec=Spec("torch", f"=={release_of(torch.version)}")), alike
    for wish in wishes:
        advice = which(summary, wish, examination.hardware)
        for candidate in advice.usable:
            if not any(verdict.blocked for verdict in candidate.verdicts):
                yield advice, candidate


def _aimed(command: str, examination: Examination, installer: str) -> str:
    """The command, made to act on this environment whichever one is active."""
    environment = examination.environment
    if command.startswith("conda"):
        return f"{command} --prefix {shlex.quote(str(environment.prefix))}"
    python = quote(str(environment.interpreter or "python"))
    return f"uv {command} --python {python}" if installer == "uv" else f"{python} -m {command}"
