"""Starts the environment's torch in a child process. A crash or a hang there is a finding."""

import json
import signal
from pathlib import Path
from typing import NamedTuple

from archmatrix.machine.environment import Environment
from archmatrix.machine.tools import Ran, run
from archmatrix.model.text import printable

_MARK = "archmatrix "


class Step(NamedTuple):
    step: str
    ok: bool
    detail: str


def try_torch(environment: Environment, seconds: float) -> list[Step]:
    if not environment.interpreter:
        return [Step("start Python", False, "the environment has no working Python")]
    source = Path(__file__).with_name("torch_probe.py").read_text("utf-8")
    ran = run([str(environment.interpreter), "-B", "-c", source], seconds)
    steps, started = [], "start Python"
    for line in ran.output.splitlines():
        if line.startswith(_MARK + "{") and line.endswith("}"):
            event = json.loads(line.removeprefix(_MARK))
            started = "exit" if "ok" in event else event["step"]
            if "ok" in event:
                steps.append(Step(event["step"], event["ok"], printable(event["detail"])))
    if ran.status != 0 or started != "exit":
        steps.append(Step(started, False, _ending(ran, seconds)))
    return steps


def _ending(ran: Ran, seconds: float) -> str:
    if ran.status is None:
        return f"it hung, and timed out after {seconds:g} s"
    last_words = "".join(f": {line}" for line in ran.errors.strip().splitlines()[-1:])
    names = {-each.value: each.name for each in signal.Signals}
    return printable(
        f"it crashed ({names.get(ran.status) or f'exit status {ran.status}'}){last_words}"
    )[:300]
