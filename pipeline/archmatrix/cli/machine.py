"""The commands `detect`, `doctor` and `container`."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from archmatrix.cli import output
from archmatrix.cli.output import aligned, mention, show, show_json, show_notes, show_verdict
from archmatrix.model.errors import NothingFitsError, UsageError
from archmatrix.model.text import count, decode

if TYPE_CHECKING:
    from archmatrix.questions.doctor import Examination
    from archmatrix.questions.problems import Problem


@click.command()
@click.option(
    "--arch-list",
    is_flag=True,
    help="Print the value for TORCH_CUDA_ARCH_LIST or PYTORCH_ROCM_ARCH.",
)
@click.option("--gencode", is_flag=True, help="Print the flags for nvcc or hipcc.")
@output.json_option
def detect(arch_list: bool, gencode: bool, as_json: bool) -> int:
    """Show this machine's GPUs and driver."""
    from archmatrix.compatibility.arch_lists import build_variable, compiler_flags
    from archmatrix.questions.detect import detect

    hardware = detect()
    archs = [gpu.arch for gpu in hardware.gpus]
    if as_json:
        show_json(hardware.as_json())
    if not hardware.gpus:
        raise NothingFitsError(f"{hardware.why_empty}\nARCHMATRIX_GPU can name one instead")
    for note in hardware.notes:
        mention(note)
    if as_json:
        return 0
    if arch_list:
        show(build_variable(archs)[1])
    if gencode:
        show(compiler_flags(archs))
    if not arch_list and not gencode:
        for line in aligned(
            [(f"GPU {at}", gpu.name, gpu.arch) for at, gpu in enumerate(hardware.gpus)]
        ):
            show(line)
        if driver := _driver_line(hardware.as_json()):
            show(f"Driver {driver}")
    return 0


def _driver_line(facts: dict[str, Any]) -> str:
    cuda = f"(up to CUDA {facts['cuda']})" if facts["cuda"] else ""
    return f"{facts['driver'] or ('unknown' if cuda else '')} {cuda}".strip()


@click.command()
@click.option(
    "--env",
    metavar="PYTHON|PREFIX",
    help="An interpreter, venv or conda prefix. Default: the active one.",
)
@output.gpu_option
@output.driver_option
@click.option(
    "--run", "trial", is_flag=True, help="Also start torch and launch a kernel on each GPU."
)
@click.option(
    "--timeout", default="60s", metavar="TIME", show_default=True, help="How long --run may take."
)
@output.data_dir_option
@output.json_option
def doctor(
    env: str | None,
    gpus: tuple[str, ...],
    driver: str | None,
    trial: bool,
    timeout: str,
    folder: str | None,
    as_json: bool,
) -> int:
    """Find what in an environment will fail on your GPUs."""
    from archmatrix.machine.environment import find_environment
    from archmatrix.machine.trial import try_torch
    from archmatrix.model.text import parse_duration
    from archmatrix.questions.detect import hardware_for
    from archmatrix.questions.doctor import examine
    from archmatrix.questions.problems import find_problems
    from archmatrix.questions.stored import stored_summary

    seconds, environment = parse_duration(timeout), find_environment(env)
    examination = examine(environment, hardware_for(gpus, driver))
    steps = try_torch(environment, seconds) if trial else []
    problems = find_problems(examination, stored_summary(folder), steps)
    if as_json:
        show_json(
            {
                "system": examination.system(),
                "packages": examination.packages_json(),
                "problems": [asdict(problem) for problem in problems],
                "run": [step._asdict() for step in steps],
            }
        )
    else:
        show(f"Environment: {environment.prefix} (from {environment.chosen_by})")
        show_notes(examination.hardware.notes if examination.hardware.gpus else (), "")
        _show_problems(examination, problems)
        _show_packages(examination)
        if steps:
            _show_block(
                "Running torch", [(s.step, "ok" if s.ok else "FAILED", s.detail) for s in steps]
            )
        _show_report(examination.system())
    return output.EXIT_NO if problems else 0


def _show_problems(examination: "Examination", problems: "list[Problem]") -> None:
    show()
    gpus = ", ".join(gpu.label for gpu in examination.hardware.distinct_gpus)
    show(
        count(len(problems), "problem") if problems else f"No problems found for {gpus}.", bold=True
    )
    for number, problem in enumerate(problems, 1):
        show()
        show(f"{number}. {problem.problem}", bold=True)
        show_notes(problem.details, "   ")
        for line in problem.way_out:
            show(f"   {line}")


def _show_packages(examination: "Examination") -> None:
    from archmatrix.model.vendors import is_vendor_package
    from archmatrix.model.verdicts import runs
    from archmatrix.questions.check import joined_notes

    packages, gpus = examination.packages, examination.hardware.distinct_gpus
    if not packages or not gpus:
        return
    show()
    show("GPU packages", bold=True)
    names = aligned([(each.package.name, each.package.version, "|") for each in packages])
    for name, each in zip(names, packages, strict=True):
        by_gpu = ", ".join(
            f"{g.name}: {v.answer}" for g, v in zip(gpus, each.verdicts, strict=True)
        )
        remarks = f" ({by_gpu})" if len({verdict.answer for verdict in each.verdicts}) > 1 else ""
        remarks += f", but {each.excuse}" if each.is_advisory and not runs(each.answer) else ""
        show_verdict(f"  {name[:-1]}", each.answer, remarks)
        if runs(each.answer) and not each.is_advisory and not is_vendor_package(each.package.name):
            show_notes(joined_notes(gpus, each.verdicts), "    ")


def _show_report(system: dict[str, Any]) -> None:
    facts = [
        ("platform", system["platform"]),
        (
            "Python",
            f"{system['python'] or 'unknown'} ({system['interpreter'] or 'does not start'})",
        ),
        *(("GPU", f"{gpu['name']} ({gpu['arch']})") for gpu in system["gpus"]),
        ("driver", _driver_line(system) or "not known"),
        *system["toolchain"].items(),
    ]
    if torch := system["torch"]:
        words = {True: "yes", False: "no", None: "unknown"}
        debug, abi = words[torch["debug"]], words[torch["cxx11_abi"]]
        build = f"{torch['toolkit'] or 'CPU only'}, debug: {debug}, C++11 ABI: {abi}"
        facts.append(("torch build", f"{torch['version']}, {build}"))
    facts += [
        (p["name"], f"{p['version']} ({p['installer'] or 'unowned'}, {p['location']})")
        for p in system["versions"]
    ]
    _show_block("For a bug report", facts)


def _show_block(title: str, rows: list[Any]) -> None:
    show()
    show(title, bold=True)
    for line in aligned(rows):
        show(f"  {line}")


@click.command()
@click.argument("torch", default="all")
@click.argument("cuda", default="all")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(),
    metavar="DIR",
    help="Where to write. Default: here.",
)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["apptainer", "docker"], case_sensitive=False),
    default="apptainer",
    help="The kind of file.",
)
@click.option(
    "--template",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Fill this string.Template file instead.",
)
@output.gpu_option
@output.driver_option
@click.option(
    "--python", metavar="VERSION", help="Default: the newest that has all three packages."
)
@click.option(
    "--platform", metavar="SUBDIR", help="linux-64 or linux-aarch64. Default: this machine's."
)
@click.option(
    "--base-image", default="", metavar="IMAGE", help="An image with that Python and pip."
)
@click.option("--index-url", default="", metavar="URL", help="Install from this index instead.")
@output.data_dir_option
def container(
    torch: str,
    cuda: str,
    out: Path,
    file_format: str,
    template: Path | None,
    gpus: tuple[str, ...],
    driver: str | None,
    python: str | None,
    platform: str | None,
    base_image: str,
    index_url: str,
    folder: str | None,
) -> None:
    """Write Apptainer or Docker files for torch and CUDA versions."""
    from archmatrix.model.files import write_text
    from archmatrix.model.platforms import local_platform, parse_platform
    from archmatrix.model.versions import parse_python
    from archmatrix.questions.container import Request, plan_containers
    from archmatrix.questions.detect import hardware_for
    from archmatrix.questions.stored import stored_summary
    from archmatrix.rendering.containers import fill_template, render

    if driver and not gpus:
        raise UsageError("--driver needs --gpu")
    if not re.fullmatch(r"[\w./:@-]*", base_image):
        raise UsageError(f"{base_image!r} is not the name of an image")
    hardware = hardware_for(gpus, driver) if gpus else None
    is_arm = (hardware.platform if hardware else local_platform()).endswith(("aarch64", "arm64"))
    linux = "linux-aarch64" if is_arm else "linux-64"
    request = Request(
        torch.lower().removeprefix("v"),
        cuda.lower(),
        parse_platform(platform) if platform else linux,
        parse_python(python) if python else "",
        hardware,
        base_image.removeprefix("docker://"),
        _public(index_url),
    )
    plan = plan_containers(stored_summary(folder), request)
    text = decode(template.read_bytes()) if template else None
    extension = "Dockerfile" if file_format == "docker" else "def"
    for name, recipe in plan.recipes.items():
        path = out / f"{name}.{extension}"
        write_text(
            path, render(recipe, file_format) if text is None else fill_template(text, recipe)
        )
        show(str(path))
    for note in dict.fromkeys(plan.notes):
        mention(f"note: {note}")


def _public(index_url: str) -> str:
    from archmatrix.sources.locations import locate

    if not index_url:
        return ""
    if re.search(r"[\s{}]", index_url) or not ("://" in index_url or Path(index_url).is_dir()):
        raise UsageError("--index-url must be a whole URL, without spaces or braces")
    location = locate(index_url)
    if location.login or location.query or location.private_root[0]:
        mention("note: the credentials in --index-url are left out of the file; give pip a netrc")
    return location.url + "/" * index_url.endswith("/")


COMMANDS = [detect, doctor, container]
