"""The whole run, and each stage run alone from what the one before left."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from archmatrix.common.errors import DamagedError, NothingFitsError, UsageError
from archmatrix.common.files import digest_of_values, write_text
from archmatrix.common.progress import say, warn
from archmatrix.common.text import listed
from archmatrix.scanner import inspect
from archmatrix.scanner.batch import Batch, BudgetedQueue, Tally
from archmatrix.scanner.fetch import fetch, left_by_fetch
from archmatrix.scanner.job import Step
from archmatrix.scanner.options import Options
from archmatrix.scanner.pins import Pins, pinned_wheels
from archmatrix.scanner.plan import make_plan, split_by_need
from archmatrix.scanner.replaced import Replacements
from archmatrix.scanner.report import report
from archmatrix.scanner.retired import clear_retired
from archmatrix.scanner.select import select
from archmatrix.scanner.selected import Selected
from archmatrix.scanner.shards import hand_over_survey, selected_by_survey
from archmatrix.scanner.summarize import summarize
from archmatrix.sources.source import Offer, Source
from archmatrix.store.hand_over import note_for, write_note
from archmatrix.store.progress_notes import note_reported, program_stamp, states_if_reported
from archmatrix.store.records import Records
from archmatrix.store.selection import load_selections
from archmatrix.store.summary import summary_in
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

    why_empty: str = ""
    """Set if the sources that were named on the command line gave no build at all."""

    @property
    def met_failure(self) -> bool:
        return bool(self.faults or (self.tally and self.tally.failed))


def table(options: Options) -> Result:
    workspace = options.workspace
    with opened(workspace, fresh=options.names_its_sources):
        _start_hand_over(options, is_survey=False)
        records = Records.load(workspace, warn, repack=True)
        records.hand_over = options.hand_over
        selected, result = _scan_with_what_is_pinned(options, records)
        if not options.dry_run and not options.hand_over:
            result.states = report_unless_current(selected, records)
        if options.names_its_sources and not (selected.offers or selected.faults):
            result.why_empty = _why_nothing_is_selected(options, selected)
    return result


def _scan_with_what_is_pinned(options: Options, records: Records) -> tuple[Selected, Result]:
    """Stages 1 to 5. With `follow_pins` they are repeated while new records pin new wheels."""
    pins = pinned_wheels(records.records.values())
    selected, result = _scan(options, records, pins)
    while (
        not options.hand_over and (tally := result.tally) and tally.done and not tally.over_budget
    ):
        followed, pins = pins, pinned_wheels(records.records.values())
        following = (name for name, each in selected.sources.items() if each.follow_pins)
        if options.packages or all(pins.get(name) == followed.get(name) for name in following):
            break
        left = None if options.budget is None else max(options.budget - tally.received, 0)
        further = dataclasses.replace(options, budget=left, rescan=False)
        selected, result = _scan(further, records, pins)
        result.tally = (result.tally or Tally()).after(tally)
    return selected, result


def _why_nothing_is_selected(options: Options, selected: Selected) -> str:
    if not selected.sources:
        return "--offline reads only a source that is a folder on this machine"
    source = next(iter(selected.sources.values()))
    platforms = f"for {listed(source.platforms)}"
    if source.is_census:
        return f"{source.name} has no GPU build {platforms}; --platform names another platform"
    others = "name your packages with --package, or take all with --package '*'"
    return f"{source.name} has no GPU build of {listed(source.packages)} {platforms}; {others}"


def _scan(options: Options, records: Records, pins: Pins) -> tuple[Selected, Result]:
    selected = _listed(options, None if options.budget is None else _METADATA_OF_BOUNDED_RUN, pins)
    clear_retired(options, selected, records)
    return selected, _through_archives("table", options, selected, records)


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


def _listed(options: Options, allowance: int | None, pins: Pins | None = None) -> Selected:
    if options.survey:
        return selected_by_survey(options.survey, options)
    fetched = fetch(options, allowance, pins)
    selected = select(options, fetched.answered, save=True, troubles=fetched.troubles)
    selected.faults += fetched.faults
    return selected


def report_unless_current(selected: Selected, records: Records) -> dict[str, int]:
    """Stages 6 and 7. Returns the number of builds in each state."""
    workspace = records.workspace
    # By what this run has read, and not by the files, which a `git pull` may have changed.
    selections = sorted(selected.selections.items())
    read = workspace.sources_file.read_bytes(), selections, sorted(records.stamps.items())
    inputs = digest_of_values(program_stamp(), read)
    states = states_if_reported(workspace, inputs)
    if states is None:
        summary, states = summarize(workspace, selected.selections, records, save=True)
        report(workspace, summary)
        note_reported(workspace, inputs, states)
        if not records.is_as_on_disk():
            write_text(workspace.unsummarized, "")
            warn("data/ changed during the run; run it again to bring the reports up to date")
    return states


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
    _, states = summarize(options.workspace, selected.selections, records, save=not options.dry_run)
    return Result(states=states)


def _report(options: Options) -> Result:
    data = options.workspace.data
    try:
        summary = summary_in(data)
        states = Counter(row.state for name in summary.packages for row in summary.rows_of(name))
    except (FileNotFoundError, DamagedError) as error:
        raise UsageError(
            f"the summary in {data} is missing or damaged; run `archmatrix summarize` first"
        ) from error
    if not options.dry_run:
        report(options.workspace, summary)
    return Result(states={str(state): number for state, number in states.items()})
