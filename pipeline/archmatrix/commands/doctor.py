"""The command `doctor`: what in this environment will fail, and what do I change?"""

from collections.abc import Sequence
from dataclasses import dataclass

import click

from archmatrix.advice.remedies import stored_remedies
from archmatrix.commands import options
from archmatrix.commands.options import EXIT_NO
from archmatrix.common.text import mention, parse_duration
from archmatrix.hardware.machines import machines_for, why_no_gpu
from archmatrix.inputs.installed.environment import installed_environment
from archmatrix.inputs.installed.interpreter import ProbeStep, find_layout, run_probe
from archmatrix.inputs.installed.packages import installed_packages
from archmatrix.model.environments import Report
from archmatrix.model.machines import fleet_of
from archmatrix.model.verdicts import refuse_if_namesakes_differ
from archmatrix.profiles.packages import main_framework
from archmatrix.profiles.pytorch.bug_report import PROBE
from archmatrix.text.as_json import Json, installed_json
from archmatrix.text.bug_report import show_block, show_bug_report, system_facts
from archmatrix.text.checks import ProblemText, problem_text, show_report
from archmatrix.text.terminal import TextStyle, show_json
from archmatrix.verdict.assess import assess


@dataclass(frozen=True, slots=True)
class Examination:
    report: Report
    problems: list[ProblemText]
    steps: list[ProbeStep]
    system: Json

    def as_json(self) -> Json:
        return {
            "system": self.system,
            "packages": list(map(installed_json, self.report.gpu_packages)),
            "problems": [problem._asdict() for problem in self.problems],
            "run": [step._asdict() for step in self.steps],
        }


def examine(
    env: str | None,
    gpus: Sequence[str],
    driver: str | None,
    fleet_file: str | None,
    folder: str | None,
    seconds: float,
    *,
    trial: bool,
) -> Examination:
    layout, chosen_by = find_layout(env)
    machines = machines_for(gpus, driver, file=fleet_file)
    installed = installed_packages(layout)
    report = assess(installed_environment(layout, installed), fleet_of(machines))
    refuse_if_namesakes_differ(report.verdicts)
    problems = [problem_text(each, report.environment) for each in stored_remedies(report, folder)]
    if not report.verdicts:
        way_out = ["Name one with --gpu to get verdicts."]
        problems.insert(0, ProblemText(why_no_gpu(machines[0]), way_out=way_out))
    steps = run_probe(PROBE, layout, seconds) if trial else []
    for step in (step for step in steps if not step.ok):
        headline = f"running {main_framework().name} failed at '{step.step}'"
        problems.append(ProblemText(headline, [step.detail]))
    system = {**system_facts(layout, installed, report, machines), "chosen_by": chosen_by}
    return Examination(report, problems, steps, system)


def show_examination(examination: Examination) -> None:
    system = examination.system
    if system["gpus"]:
        for note in system["notes"]:
            mention(note)
    title = f"Environment: {system['environment']} (from {system['chosen_by']})"
    show_report(title, examination.report, examination.problems, TextStyle())
    if examination.steps:
        results = [(e.step, "ok" if e.ok else "FAILED", e.detail) for e in examination.steps]
        show_block(f"Running {main_framework().name}", results)
    show_bug_report(system)


@click.command()
@options.env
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

    examination = examine(
        env,
        gpus,
        driver,
        fleet_file=fleet,
        folder=folder,
        seconds=parse_duration(timeout),
        trial=trial,
    )
    if as_json:
        show_json(examination.as_json())
    else:
        show_examination(examination)
    return EXIT_NO if examination.problems else 0


COMMANDS = [doctor]
