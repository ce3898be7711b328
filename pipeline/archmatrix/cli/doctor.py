"""The command `doctor`."""

import click

from archmatrix.cli import options
from archmatrix.cli.shared import EXIT_NO
from archmatrix.common.text import parse_duration
from archmatrix.output.terminal import show_json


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
    from archmatrix.questions.doctor import examine, show_examination

    examination = examine(env, gpus, driver, fleet, folder, parse_duration(timeout), trial=trial)
    if as_json:
        show_json(examination.as_json())
    else:
        show_examination(examination)
    return EXIT_NO if examination.problems else 0
