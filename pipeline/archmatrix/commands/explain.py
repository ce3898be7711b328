"""The command `explain`: why did my run die?"""

import sys
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import click

from archmatrix.advice import explaining
from archmatrix.advice.remedies import stored_remedies
from archmatrix.commands import options
from archmatrix.commands.options import EXIT_NO
from archmatrix.common import limits
from archmatrix.common.errors import UsageError
from archmatrix.common.files import Where
from archmatrix.common.text import decode, mention
from archmatrix.hardware.machines import machines_for
from archmatrix.inputs.pasted import situation_in
from archmatrix.model.environments import Report
from archmatrix.model.machines import Machine, fleet_of
from archmatrix.model.pastes import Explanation, Situation
from archmatrix.model.remedies import Problem
from archmatrix.profiles.packages import main_framework, related_names
from archmatrix.store.catalogue import Catalogue
from archmatrix.store.lookup import stored_names, stored_summary
from archmatrix.text.explanations import explanation_json, show_explanation
from archmatrix.text.terminal import show_json
from archmatrix.verdict.assess import assess

_TOO_LONG = f"the text is over {limits.PASTE_BYTES >> 20} MiB; give only the lines around the error"


def explain_text(
    text: str,
    gpus: Sequence[str],
    driver: str | None,
    python: str | None,
    platform: str | None,
    folder: Where | None,
    env: str | None,
) -> Explanation:
    """Explain a pasted text, with the options as the user typed them."""
    if len(text) > limits.PASTE_BYTES:
        raise UsageError(_TOO_LONG)
    if not text.strip():
        raise UsageError("the text is empty; paste the error, or name a file that has it")
    situation = situation_in(
        text,
        known_names=stored_names(folder),
        gpus=gpus,
        driver=driver,
        python=python,
        platform=platform,
    )
    summary = stored_summary(folder, related_names([main_framework().name, *situation.packages]))
    return explaining.explain(
        situation,
        cache(lambda name: Catalogue(summary, name)),
        partial(_examine, env, situation, folder),
        looks_first=env is not None,
    )


def _examine(
    env: str | None, situation: Situation, folder: Where | None
) -> tuple[Report, list[Problem]] | None:
    """Examine an environment as `doctor` does, for the text's cards or else this machine's."""
    from archmatrix.inputs.installed.environment import installed_environment
    from archmatrix.inputs.installed.interpreter import find_layout
    from archmatrix.inputs.installed.packages import installed_packages

    try:
        layout, _ = find_layout(env)
    except UsageError:
        if env is None:  # no environment is active
            return None
        raise
    if situation.platform not in ("", layout.platform):  # the text is from another machine
        return None
    driver = situation.driver
    if situation.gpus:
        machines = [Machine(situation.gpus, driver)]
    else:
        machines = machines_for((), driver.version if driver else None)
    report = assess(installed_environment(layout, installed_packages(layout)), fleet_of(machines))
    return report, stored_remedies(report, folder)


def _read(file: str) -> str:
    if file == "-" and sys.stdin.isatty():
        mention("Paste the error, and then press Ctrl-D on a line of its own (on Windows, Ctrl-Z).")
    try:
        with click.open_file(file if file == "-" else Path(file).expanduser(), "rb") as opened:
            saved = opened.read(limits.PASTE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"the file cannot be read: {error.strerror}") from error
    if len(saved) > limits.PASTE_BYTES:
        raise UsageError(_TOO_LONG)
    return decode(saved)


@click.command()
@click.argument("file", default="-")
@options.env
@options.gpu
@options.driver
@options.single_option("--python", metavar="VERSION", help="Such as 3.12.")
@options.platform
@options.data_dir
@options.json
def explain(
    file: str,
    env: str | None,
    gpus: tuple[str, ...],
    driver: str | None,
    python: str | None,
    platform: str | None,
    folder: str | None,
    as_json: bool,
) -> int:
    """Find the cause of a pasted error, from FILE or standard input."""
    explanation = explain_text(_read(file), gpus, driver, python, platform, folder, env)
    if as_json:
        show_json(explanation_json(explanation))
    else:
        show_explanation(explanation)
    return 0 if explanation.cause else EXIT_NO


COMMANDS = [explain]
