"""The whole run, and each stage run alone from what the one before left."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from archmatrix.common.errors import DamagedError, NothingFitsError, UsageError
from archmatrix.model.rows import Summary
from archmatrix.scanner import inspect
from archmatrix.scanner.batch import Batch, BudgetedQueue, Tally
from archmatrix.scanner.fetch import fetch, left_by_fetch
from archmatrix.scanner.job import Step
from archmatrix.scanner.options import Options
from archmatrix.scanner.plan import make_plan, split_by_need
from archmatrix.scanner.progress import say, warn
from archmatrix.scanner.replaced import Replacements
from archmatrix.scanner.report import report
from archmatrix.scanner.retired import clear_retired
from archmatrix.scanner.select import select
from archmatrix.scanner.selected import Selected
from archmatrix.scanner.shards import hand_over_survey, selected_by_survey
from archmatrix.scanner.summarize import summarize
from archmatrix.sources.source import Offer, Source
from archmatrix.store.hand_over import note_for, write_note
from archmatrix.store.progress_notes import inputs_stamp, note_reported, states_if_reported
from archmatrix.store.records import Records
from archmatrix.store.selection import load_selections
from archmatrix.store.summary import FILENAME, parse_summary, save_summary
from archmatrix.store.workspace import Workspace

_METADATA_OF_BOUNDED_RUN = 60
"""For each source. A run with a budget scans few archives, and later runs ask for the rest."""


@dataclass
class Result:
    faults: list[str] = field(default_factory=list)
    """Of sources and stored files. Those of archives are in the tally."""
    tally: Tally | None = None
    states: dict[str, int] | None = None
    """The number of builds in each state, where a summary was made."""
    planned: list[tuple[Offer, int | None]] | None = None
    """Of a dry run: each archive that it would take, with the bytes to download."""

    @property
    def met_failure(self) -> bool:
        return bool(self.faults or (self.tally and self.tally.failed))


def table(options: Options) -> Result:
    workspace = options.workspace
    with opened(workspace, fresh=options.names_its_sources):
        _start_hand_over(options, is_survey=False)
        selected = _listed(options, None if options.budget is None else _METADATA_OF_BOUNDED_RUN)
        records = Records.load(workspace, warn, repack=True)
        records.hand_over = options.hand_over
        clear_retired(options, selected, records)
        result = _through_archives("table", options, selected, records)
        if not options.dry_run and not options.hand_over:
            result.states = _report_unless_current(workspace, selected, records)
    return result


def survey(options: Options, folder: Workspace) -> Result:
    """Stages 1 and 2, once for all the shards."""
    with opened(options.workspace, fresh=options.names_its_sources):
        _start_hand_over(options, is_survey=True)
        selected = _listed(options, None)
        hand_over_survey(folder, selected)
    if not selected.sources:
        raise NothingFitsError("no source answered")
    return Result(selected.faults)


def _start_hand_over(options: Options, *, is_survey: bool) -> None:
    if options.hand_over and not options.dry_run:
        note = note_for(load_selections(options.workspace, warn))
        write_note(options.hand_over, replace(note, is_unfinished_survey=is_survey))


def _listed(options: Options, allowance: int | None) -> Selected:
    if options.survey:
        return selected_by_survey(options.survey, options)
    fetched = fetch(options, allowance)
    selected = select(options, fetched.answered, save=True, troubles=fetched.troubles)
    selected.faults += fetched.faults
    return selected


def _report_unless_current(
    workspace: Workspace, selected: Selected, records: Records
) -> dict[str, int]:
    inputs = inputs_stamp(workspace)
    states = states_if_reported(workspace, inputs)
    if states is None:
        summary = summarize(workspace, selected.selections, records)
        save_summary(workspace, summary)
        report(workspace, summary)
        states = _states(summary)
        note_reported(workspace, inputs, states)
    return states


def _states(summary: Summary) -> dict[str, int]:
    return dict(Counter(row.state for row in summary.rows))


def stage(name: str, options: Options) -> Result:
    with opened(options.workspace, fresh=options.names_its_sources):
        match name:
            case "fetch":
                return Result(fetch(options).faults)
            case "select":
                return Result(select(options, _fetched(options), save=not options.dry_run).faults)
            case "download":
                return _download(options)
            case "extract" | "inspect":
                step: Step = "extract" if name == "extract" else "inspect"
                return _through_archives(step, options, *_stored(options.workspace))
            case "summarize":
                return _summarize(options)
        return _report(options)


@contextmanager
def opened(workspace: Workspace, *, fresh: bool = False) -> Iterator[None]:
    if not fresh:
        workspace.start_from_bundle()
    with workspace.locked(say):
        yield


def _through_archives(step: Step, options: Options, selected: Selected, records: Records) -> Result:
    """Stages 3 to 5, or one of them."""
    replacements = Replacements(options, selected, records)
    _, recorded = split_by_need(options, selected, records)
    plan = make_plan(options, selected, records, suspects=replacements.among(recorded))
    awaits_download = not plan.queue and not all(map(records.failure, plan.out_of_reach))
    if awaits_download and step in ("extract", "inspect"):
        raise UsageError("no archive has been downloaded; run `archmatrix download` first")
    if options.dry_run:
        planned = BudgetedQueue(plan, options, selected).preview()
        return Result(selected.faults, Tally(pending=plan.pending), planned=planned)
    batch = Batch(step, plan, options, selected, records, replacements)
    return Result(selected.faults, batch.run(inspect.run_job))


def _fetched(options: Options) -> list[Source]:
    sources = left_by_fetch(options)
    if not sources:
        raise UsageError(
            "no index has been fetched for these sources; run `archmatrix fetch` first"
        )
    return sources


def _stored(workspace: Workspace) -> tuple[Selected, Records]:
    selected, records = Selected(load_selections(workspace, warn)), Records.load(workspace, warn)
    if not selected.selections and not records.records:
        raise UsageError("nothing has been selected; run `archmatrix select` first")
    return selected, records


def _download(options: Options) -> Result:
    sources = _fetched(options)
    stored = Selected(load_selections(options.workspace, lambda message: None))
    selected = select(options, [] if options.offline else sources, save=False)
    if not {offer.build for offer in selected.offers} <= set(stored.builds()):
        raise UsageError(
            "the fetched index has builds that are not selected; run `archmatrix select` first"
        )
    return _through_archives("download", options, selected, Records.load(options.workspace, warn))


def _summarize(options: Options) -> Result:
    selected, records = _stored(options.workspace)
    summary = summarize(options.workspace, selected.selections, records)
    if not options.dry_run:
        save_summary(options.workspace, summary)
    return Result(states=_states(summary))


def _report(options: Options) -> Result:
    path = options.workspace.data / FILENAME
    try:
        summary = parse_summary(path.read_bytes())
    except (FileNotFoundError, DamagedError) as error:
        raise UsageError(
            f"{path} is missing or damaged; run `archmatrix summarize` first"
        ) from error
    if not options.dry_run:
        report(options.workspace, summary)
    return Result(states=_states(summary))
