"""The pipeline, whole and one stage at a time:

    fetch → select → for each archive: download → extract → inspect → summarize → report

Each stage is a module of this folder, and goes on from what the one before left on disk.
"""

from collections import Counter

from archmatrix.common.errors import DamagedError, NothingFitsError, UsageError
from archmatrix.common.files import write_text
from archmatrix.common.progress import warn
from archmatrix.runner.batch import for_each_archive
from archmatrix.runner.job import Job, Outcome
from archmatrix.runner.order import make_plan
from archmatrix.runner.pins import rounds
from archmatrix.runner.retired import clear_retired
from archmatrix.runner.shards import hand_over_survey, take_survey
from archmatrix.runner.state import Run
from archmatrix.sources.http.client import Client
from archmatrix.stages.download import download
from archmatrix.stages.extract import extract, extract_to_disk
from archmatrix.stages.fetch import fetch, left_by_fetch
from archmatrix.stages.inspect import inspect
from archmatrix.stages.report import report
from archmatrix.stages.select import select
from archmatrix.stages.summarize import summarize
from archmatrix.store.data import Data
from archmatrix.store.progress_notes import note_reported, stamp_of_inputs, states_if_reported
from archmatrix.store.summary import summary_in


def table(run: Run) -> None:
    """Run all seven stages."""
    for pins in rounds(run):
        if run.options.survey:
            take_survey(run.options.survey, run)
        else:
            fetched = fetch(run, pins)
            select(run, fetched.answered, fetched.first_faults)
        clear_retired(run)
        for_each_archive(run, scan_archive, "scanned", lists_first=True)
    if run.options.writes_reports:
        summarize_and_report(run)


def scan_archive(job: Job, client: Client) -> Outcome:
    """Take one archive through stages 3 to 5. This runs in a worker."""
    validators = download(job, client)
    with extract(job) as (files, method):
        return Outcome(inspect(job, files, method), validators)


def summarize_and_report(run: Run) -> None:
    """Run stages 6 and 7, unless nothing has changed since they last ran."""
    workspace, inputs = run.data.workspace, stamp_of_inputs(run.data)
    run.states = states_if_reported(workspace, inputs)
    if run.states is None:
        summary, run.states = summarize(run.data)
        report(workspace, summary)
        note_reported(workspace, inputs, run.states)
        if not run.data.records.is_as_on_disk():
            write_text(workspace.unsummarized, "")
            warn("data/ changed during the run; run it again to bring the reports up to date")


# The commands that run a part of it


def survey(run: Run) -> None:
    """Run stages 1 and 2, once for all the shards."""
    if not run.options.hand_over:
        raise UsageError("survey needs --hand-over DIR")
    fetched = fetch(run)
    select(run, fetched.answered, fetched.first_faults)
    hand_over_survey(run.options.hand_over, run)
    if not run.sources:
        raise NothingFitsError("no source answered")


def only_fetch(run: Run) -> None:
    fetch(run)


def only_select(run: Run) -> None:
    select(run, left_by_fetch(run.options))


def only_download(run: Run) -> None:
    sources = left_by_fetch(run.options)
    # No address is stored, so the index is read again, with nothing saved.
    listed = Run(run.options, Data(run.data.workspace, lambda message: None, dry_run=True))
    select(listed, [] if run.options.offline else sources)
    if not {offer.build for offer in listed.offers} <= set(run.data.builds()):
        raise UsageError(
            "the fetched index has builds that are not selected; run `archmatrix select` first"
        )
    run.sources, run.offers, run.faults = listed.sources, listed.offers, listed.faults
    for_each_archive(run, _download_archive, "downloaded")


def only_extract(run: Run) -> None:
    _require_downloads(run)
    for_each_archive(run, _extract_archive, "extracted")


def only_inspect(run: Run) -> None:
    _require_downloads(run)
    for_each_archive(run, scan_archive, "scanned")


def only_summarize(run: Run) -> None:
    _require_selection(run)
    _, run.states = summarize(run.data)


def only_report(run: Run) -> None:
    workspace = run.data.workspace
    try:
        summary = summary_in(workspace.data)
        rows = (row for name in summary.packages for row in summary.rows_of(name))
        run.states = Counter(row.state for row in rows)
    except (FileNotFoundError, DamagedError) as error:
        missing = f"the summary in {workspace.data} is missing or damaged"
        raise UsageError(f"{missing}; run `archmatrix summarize` first") from error
    if run.options.writes_reports:
        report(workspace, summary)


def _download_archive(job: Job, client: Client) -> Outcome:
    return Outcome(validators=download(job, client))


def _extract_archive(job: Job, client: Client) -> Outcome:
    download(job, client)  # it has no address here, so this only verifies what is on disk
    extract_to_disk(job)
    return Outcome()


def _require_selection(run: Run) -> None:
    if not run.data.selections and not run.data.records.records:
        raise UsageError("nothing has been selected; run `archmatrix select` first")


def _require_downloads(run: Run) -> None:
    _require_selection(run)
    plan = make_plan(run)
    if not plan.queue and not all(map(run.data.records.failure, plan.out_of_reach)):
        raise UsageError("no archive has been downloaded; run `archmatrix download` first")
