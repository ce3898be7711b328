"""The command `table`, and the seven stages."""

import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from archmatrix.commands import options as shared
from archmatrix.commands.options import EXIT_NO
from archmatrix.common.errors import NothingFitsError, UsageError
from archmatrix.common.text import count, format_size, parse_duration, parse_size
from archmatrix.text.terminal import aligned, show

if TYPE_CHECKING:
    from archmatrix.runner.options import Options
    from archmatrix.runner.state import Run

_HELP = {
    "table": "Run all seven stages, and write reports/.",
    "survey": "Read the indexes once, for several shards.",
    "fetch": "Stage 1: get each source's index.",
    "select": "Stage 2: choose the GPU builds from the indexes.",
    "download": "Stage 3: get verified archives, or the needed parts.",
    "extract": "Stage 4: unpack their libraries.",
    "inspect": "Stage 5: measure them, one record per archive.",
    "summarize": "Stage 6: derive one row per build.",
    "report": "Stage 7: write reports/.",
}
_DONE = {"download": "downloaded", "extract": "extracted"}
_MAX_LISTED = 20


_SOURCE = shared.repeatable("--source", "sources", "NAME", "Only this source.")
_WHAT_TO_LIST = [
    _SOURCE,
    shared.repeatable(
        "--package", "packages", "SPEC", "Scan this package instead, or '*' for all."
    ),
    shared.repeatable("--platform", "platforms", "SUBDIR", "Only this platform."),
    shared.repeatable(
        "--channel",
        "channels",
        "[NAME=]WHERE",
        "Scan this conda channel instead: a name, URL or path.",
    ),
    shared.repeatable("--index", "indexes", "[NAME=]WHERE", "Scan this wheel index instead."),
    click.option(
        "--mirror",
        default="",
        metavar="URL|PATH",
        help="Read each source from MIRROR/NAME, and nothing else.",
    ),
]
_HOW_TO_SCAN = [
    click.option(
        "--jobs",
        type=click.IntRange(min=1),
        metavar="N",
        help="Archives at a time. Default: one per core, from 2 to 8.",
    ),
    click.option("--rescan", is_flag=True, help="Reuse no measurement."),
    shared.engine,
    click.option(
        "--shard",
        default="1/1",
        metavar="I/N",
        help="Take only the I-th of N shares of the builds.",
    ),
    click.option(
        "--max-time",
        metavar="TIME",
        help="Stop after this long, such as 5h30m, with the work saved.",
    ),
]
_OFFLINE = click.option(
    "--offline", is_flag=True, help="Contact no source. A folder is still read."
)
_BUDGET = click.option(
    "--budget",
    default="5GB",
    show_default=True,
    metavar="SIZE|all",
    help="The most archive bytes to download.",
)
_DRY_RUN = click.option(
    "--dry-run", is_flag=True, help="Print what a run would do, and save nothing."
)
_STRICT = click.option("--strict", is_flag=True, help="Exit 1 if a source or an archive fails.")
_SCHEDULER = click.option(
    "--scheduler", default="", metavar="ADDRESS", help="Let this Dask scheduler's workers scan."
)
_SURVEY = click.option(
    "--survey", metavar="DIR", help="Use what `survey` handed over, and read no index."
)
_HAND_OVER = click.option(
    "--hand-over", metavar="DIR", help="Copy what changes to this new folder, for `merge`."
)
_OF_DOWNLOAD = [*_WHAT_TO_LIST, _OFFLINE, _BUDGET, *_HOW_TO_SCAN, _DRY_RUN, _STRICT]
_OPTIONS = {
    "table": [*_OF_DOWNLOAD, _SCHEDULER, _SURVEY, _HAND_OVER],
    "survey": [*_WHAT_TO_LIST, _OFFLINE, _STRICT, _HAND_OVER],
    "fetch": [*_WHAT_TO_LIST, _OFFLINE, _STRICT],
    "select": [*_WHAT_TO_LIST, _DRY_RUN, _STRICT],
    "download": _OF_DOWNLOAD,
    "extract": [_SOURCE, *_HOW_TO_SCAN, _DRY_RUN, _STRICT],
    "inspect": [_SOURCE, *_HOW_TO_SCAN, _DRY_RUN, _STRICT],
    "summarize": [_DRY_RUN],
    "report": [_DRY_RUN],
}


def _command(name: str) -> click.Command:
    def callback(strict: bool = False, **typed: Any) -> int:
        options = _options(**typed)
        from archmatrix.runner.state import started
        from archmatrix.stages import run as stages
        from archmatrix.stages.select import why_nothing_is_selected

        function = getattr(stages, name if name in ("table", "survey") else f"only_{name}")
        with started(options, is_survey=name == "survey") as run:
            function(run)
        if run.planned is not None:
            _show_plan(run)
        else:
            _show_result(name, options, run)
        if name == "table" and options.names_its_sources and not (run.offers or run.faults):
            raise NothingFitsError(f"nothing was selected: {why_nothing_is_selected(run)}")
        return EXIT_NO if strict and run.met_failure else 0

    for option in reversed([shared.work_dir, *_OPTIONS[name]]):
        option(callback)
    return click.command(name, help=_HELP[name])(callback)


def _options(
    folder: str,
    sources: tuple[str, ...] = (),
    platforms: tuple[str, ...] = (),
    budget: str = "all",
    jobs: int | None = None,
    shard: str = "1/1",
    max_time: str | None = None,
    survey: str | None = None,
    hand_over: str | None = None,
    **plain: Any,
) -> "Options":
    deadline = time.monotonic() + parse_duration(max_time) if max_time else None
    from archmatrix.common.cores import default_jobs
    from archmatrix.model.platforms import parse_source_platform
    from archmatrix.runner.options import Options
    from archmatrix.store.workspace import Workspace, workspace_in

    numbered = re.fullmatch(r"([0-9]+)/([0-9]+)", shard.strip())
    if not numbered or not 1 <= int(numbered[1]) <= int(numbered[2]):
        raise UsageError(f"{shard!r} is not a shard; write I/N with I from 1 to N, such as 2/8")
    if hand_over and Path(hand_over).exists() and any(Path(hand_over).iterdir()):
        raise UsageError(f"{hand_over} is not empty; give --hand-over a new folder")
    return Options(
        workspace_in(folder),
        sources=tuple(name.lower() for name in sources),
        platforms=tuple(dict.fromkeys(map(parse_source_platform, platforms))),
        budget=None if budget.strip().lower() == "all" else parse_size(budget),
        shard=(int(numbered[1]), int(numbered[2])),
        deadline=deadline,
        jobs=jobs or default_jobs(),
        survey=Workspace(Path(survey)) if survey else None,
        hand_over=Workspace(Path(hand_over)) if hand_over else None,
        **plain,
    )


def _show_plan(run: "Run") -> None:
    planned = run.planned or []
    rows = [
        (
            offer.build.source,
            offer.build.platform,
            offer.build.filename,
            "size unknown" if size is None else format_size(size) if size else "on disk",
        )
        for offer, size in planned
    ]
    for line in aligned(rows):
        show(line)
    total = format_size(sum(size or 0 for _, size in planned))
    if run.tally and run.tally.lists:
        lists = f"{count(run.tally.lists, 'build')}, in about {format_size(run.tally.received)}"
        show(f"A run would first read the lists of {lists}.")
    show(f"A run would scan {count(len(planned), 'build')} and download at most {total}.")
    if run.tally and (rest := run.tally.pending - len(planned)):
        show(f"{rest:,} more would be pending.")


def _show_result(name: str, options: "Options", run: "Run") -> None:
    if tally := run.tally:
        received = f"; {format_size(tally.received)} downloaded" if tally.received else ""
        done = f"{len(tally.done):,} {_DONE.get(name, 'scanned')}"
        show(
            f"{done}, {tally.reused:,} reused, {tally.pending:,} pending, "
            f"{len(tally.failed):,} failed{received}.",
            bold=True,
        )
        if tally.lists:
            show(f"  read as far as their own list: {count(tally.lists, 'build')}")
        for failure in tally.failed[:_MAX_LISTED]:
            show(f"  failed: {failure.build.filename} ({failure.build.source}): {failure.reason}")
        if tally.waiting:
            waiting = count(tally.waiting, "archive that keeps", "archives that keep")
            show(f"  not tried today: {waiting} failing (--rescan tries now)")
        for fault in run.faults[:_MAX_LISTED]:
            show(f"  not refreshed: {fault}")
    if run.states is not None:
        _show_states(name, options, dict(run.states))
    if tally and name in ("table", "download") and (tally.pending or tally.failed):
        if tally.bytes_left:
            show(f"The pending archives have at least {format_size(tally.bytes_left)}.")
        show(f"To get the rest, {_way_on(options, run)}.")


def _show_states(name: str, options: "Options", states: dict[str, int]) -> None:
    in_table = count(states.pop("scanned", 0) + states.pop("imported", 0), "build")
    states.pop("cpu-only", None)
    if name == "summarize":
        show(f"{options.workspace.data / 'summary.json'} has {in_table}.")
        return
    reports = options.workspace.reports
    show(f"{reports / 'table.md'} has {in_table}.")
    if states:
        reasons = ", ".join(f"{number:,} {state}" for state, number in sorted(states.items()))
        show(f"{reports / 'unscanned.csv'} has the builds without a row: {reasons}.")


def _way_on(options: "Options", run: "Run") -> str:
    if options.offline:
        return "run `archmatrix table --budget all` (`make table BUDGET=all`) online"
    if run.tally and run.tally.over_budget:
        return "run it again with `--budget all` added (`make table BUDGET=all`)"
    return "run the same command again"


COMMANDS = [_command(name) for name in _HELP]
