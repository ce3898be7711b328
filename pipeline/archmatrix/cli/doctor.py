"""The command `doctor`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from archmatrix.cli import options, output
from archmatrix.cli.detect import driver_line
from archmatrix.cli.output import aligned, show, show_findings, show_json, show_notes, show_verdict
from archmatrix.common.text import count, parse_duration

if TYPE_CHECKING:
    from archmatrix.questions.doctor.examination import Examination
    from archmatrix.questions.doctor.problems import Problem


@click.command()
@click.option(
    "--env",
    metavar="PYTHON|PREFIX",
    help="An interpreter, venv or conda prefix. Default: the active one.",
)
@options.gpu
@options.driver
@options.fleet
@click.option(
    "--run", "trial", is_flag=True, help="Also start torch and launch a kernel on each GPU."
)
@click.option(
    "--timeout", default="60s", metavar="TIME", show_default=True, help="How long --run may take."
)
@options.data_dir
@options.json
def doctor(
    env: str | None,
    gpus: tuple[str, ...],
    driver: str | None,
    fleet: str | None,
    trial: bool,
    timeout: str,
    folder: str | None,
    as_json: bool,
) -> int:
    """Find what in an environment will fail on your GPUs."""
    from archmatrix.inventory.environment import find_environment
    from archmatrix.inventory.machines import fleet_for
    from archmatrix.inventory.trial import run_probe
    from archmatrix.packages.pytorch.bug_report import PROBE
    from archmatrix.questions.doctor.bug_report import system_json
    from archmatrix.questions.doctor.examination import examine
    from archmatrix.questions.doctor.problems import find_problems

    seconds, environment = parse_duration(timeout), find_environment(env)
    examination = examine(environment, fleet_for(gpus, driver, file=fleet))
    steps = run_probe(PROBE, environment, seconds) if trial else []
    problems = find_problems(examination, folder, steps)
    system = system_json(examination)
    if as_json:
        show_json(
            {
                "system": system,
                "packages": examination.packages_json(),
                "problems": [asdict(problem) for problem in problems],
                "run": [step._asdict() for step in steps],
            }
        )
    else:
        show(f"Environment: {environment.prefix} (from {environment.chosen_by})")
        show_notes(system["notes"] if system["gpus"] else (), "")
        _show_problems(examination, problems)
        if examination.gpu_packages and system["gpus"]:
            _show_packages(examination)
        if steps:
            results = [(step.step, "ok" if step.ok else "FAILED", step.detail) for step in steps]
            _show_block("Running torch", results)
        _show_report(system)
    return output.EXIT_NO if problems else 0


def _show_problems(examination: "Examination", problems: "list[Problem]") -> None:
    show()
    gpus = ", ".join(gpu.label for machine in examination.fleet for gpu in machine.distinct_gpus)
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
    from archmatrix.model.verdicts import cards_of
    from archmatrix.packages.vendors import is_vendor_package

    packages = examination.gpu_packages
    show()
    show("GPU packages", bold=True)
    if len(cards_of(examination.fleet)) > 1:
        return _show_grid(examination)
    names = aligned([(each.name, each.distribution.version, "|") for each in packages])
    for name, each in zip(names, packages, strict=True):
        assessment, excuse, remarks = each.assessment, each.judged.excuse, ""
        if excuse and not assessment.runs:
            remarks = f", but {excuse}"
        elif any(verdict.is_blocked for verdict in assessment.verdicts.values()):
            remarks = ", but it will fail"
        show_verdict(f"  {name.removesuffix('|')}", assessment.answer, remarks)
        if assessment.runs and not excuse and not is_vendor_package(each.name):
            show_findings(assessment.findings, "    ")
    return None


def _show_grid(examination: "Examination") -> None:
    from archmatrix.model.verdicts import cards_of
    from archmatrix.packages.vendors import is_vendor_package
    from archmatrix.questions.grids import BRACKETS, cell_for, column_of, has_brackets

    cards, packages = cards_of(examination.fleet), examination.gpu_packages
    rows = [
        [f"{each.name} {each.distribution.version}", *(cell_for(each.judged, c) for c in cards)]
        for each in packages
    ]
    output.show_grid(list(map(column_of, cards)), rows)
    show_notes([BRACKETS] if has_brackets(rows) else [], "  ")
    for each in packages:
        if each.assessment.runs and not each.judged.excuse and not is_vendor_package(each.name):
            show_notes((f"{each.name}: {f.message}" for f in each.assessment.findings), "  ")


def _show_report(system: dict[str, Any]) -> None:
    facts = [
        ("platform", system["platform"]),
        (
            "Python",
            f"{system['python'] or 'unknown'} ({system['interpreter'] or 'does not start'})",
        ),
        *(("GPU", f"{gpu['name']} ({gpu['arch']})") for gpu in system["gpus"]),
        ("driver", driver_line(system["driver"], system["cuda"]) or "not known"),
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
