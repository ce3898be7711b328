"""Runs a probe in the environment's own Python. A crash or a hang there is a result, too."""

import json
import signal
from pathlib import Path
from typing import NamedTuple

from archmatrix.common.text import printable
from archmatrix.inventory.environment import Layout
from archmatrix.inventory.programs import Ran, run_program

_MARK = "archmatrix "


class ProbeStep(NamedTuple):
    step: str
    ok: bool
    detail: str


def run_probe(probe: Path, environment: Layout, seconds: float) -> list[ProbeStep]:
    if not environment.interpreter:
        return [ProbeStep("start Python", False, "the environment has no working Python")]
    source = probe.read_text("utf-8")
    ran = run_program([str(environment.interpreter), "-B", "-c", source], seconds)
    steps, started = [], "start Python"
    for line in ran.output.splitlines():
        if line.startswith(_MARK + "{") and line.endswith("}"):
            event = json.loads(line.removeprefix(_MARK))
            started = "exit" if "ok" in event else event["step"]
            if "ok" in event:
                steps.append(ProbeStep(event["step"], event["ok"], printable(event["detail"])))
    if ran.status != 0 or started != "exit":
        steps.append(ProbeStep(started, False, _ending(ran, seconds)))
    return steps


def _ending(ran: Ran, seconds: float) -> str:
    if ran.status is None:
        return f"it hung, and timed out after {seconds:g} s"
    last_words = "".join(f": {line}" for line in ran.errors.strip().splitlines()[-1:])
    names = {-each.value: each.name for each in signal.Signals}
    return printable(
        f"it crashed ({names.get(ran.status) or f'exit status {ran.status}'}){last_words}"
    )[:300]
