"""The whole run, and each stage run alone from what the one before left."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from archmatrix.model.errors import DamagedError, UsageError
from archmatrix.model.rows import Summary
from archmatrix.sources.source import Offer
from archmatrix.stages.batch import Batch, Tally
from archmatrix.stages.fetch import fetch, left_by_fetch
from archmatrix.stages.job import Step
from archmatrix.stages.options import Options
from archmatrix.stages.plan import Plan
from archmatrix.stages.progress import say, warn
from archmatrix.stages.report import report
from archmatrix.stages.select import Selected, select
from archmatrix.stages.summarize import save_summary, summarize
from archmatrix.store import summary as summary_file
from archmatrix.store.records import Records
from archmatrix.store.selection import load_selections
from archmatrix.store.workspace import Workspace


@dataclass
class Result:
    faults: list[str] = field(default_factory=list)
    """Of sources and stored files. Those of archives are in the tally."""
    tally: Tally | None = None
    summary: Summary | None = None
    planned: list[tuple[Offer, int | None]] | None = None
    """Of a dry run: each archive that it would take, with the bytes to download."""

    @property
    def met_failure(self) -> bool:
        return bool(self.faults or (self.tally and self.tally.failed))


def table(options: Options) -> Result:
    with opened(options.workspace, fresh=options.names_its_sources):
        fetched = fetch(options)
        selected = select(options, fetched.answered, save=not options.dry_run)
        records = load_records(options.workspace)
        result = _run_batch("table", options, selected, records)
        if not options.dry_run:
            result.summary = summarize(options.workspace, selected.selections, records)
            save_summary(options.workspace, result.summary)
            report(options.workspace, result.summary)
    result.faults += fetched.faults
    return result


def stage(name: str, options: Options) -> Result:
    workspace = options.workspace
    with opened(workspace, fresh=options.names_its_sources):
        if name == "fetch":
            return Result(fetch(options).faults)
        if name == "report":
            return _report(options)
        if name in ("select", "download"):
            return _from_indexes(name, options)
        selected, records = Selected(load_selections(workspace, warn)), load_records(workspace)
        if not selected.selections and not records.records:
            raise UsageError("nothing has been selected; run `archmatrix select` first")
        if name != "summarize":
            return _run_batch(
                "extract" if name == "extract" else "inspect", options, selected, records
            )
        summary = summarize(workspace, selected.selections, records)
        if not options.dry_run:
            save_summary(workspace, summary)
        return Result(summary=summary)


def refresh_reports(workspace: Workspace) -> Summary:
    summary = summarize(workspace, load_selections(workspace, warn), load_records(workspace))
    save_summary(workspace, summary)
    report(workspace, summary)
    return summary


@contextmanager
def opened(workspace: Workspace, *, fresh: bool = False) -> Iterator[None]:
    if not fresh:
        workspace.start_from_bundle()
    with workspace.locked(say):
        yield


def load_records(workspace: Workspace) -> Records:
    records = Records.load(workspace)
    for path, error in records.unreadable.items():
        warn(f"{path} is not used: {error}")
    return records


def _from_indexes(name: str, options: Options) -> Result:
    indexes = left_by_fetch(options)
    if not indexes:
        raise UsageError(
            "no index has been fetched for these sources; run `archmatrix fetch` first"
        )
    if name == "select":
        return Result(select(options, indexes, save=not options.dry_run).faults)
    stored = load_selections(options.workspace, lambda message: None)
    selected = select(options, [] if options.offline else indexes, save=False)
    keys = {build.key: build for selection in stored.values() for build in selection.builds}
    if any(keys.get(offer.build.key) != offer.build for offer in selected.offers):
        raise UsageError(
            "the fetched index has builds that are not selected; run `archmatrix select` first"
        )
    return _run_batch("download", options, selected, load_records(options.workspace))


def _run_batch(step: Step, options: Options, selected: Selected, records: Records) -> Result:
    may_download = step in ("download", "table")
    plan = Plan(options, selected, records, may_download=may_download)
    if not may_download and plan.awaits_download and not plan.queue:
        raise UsageError("no archive has been downloaded; run `archmatrix download` first")
    if options.dry_run:
        return Result(selected.faults, Tally(pending=plan.pending), planned=plan.preview())
    return Result(selected.faults, Batch(step, plan).run())


def _report(options: Options) -> Result:
    path = options.workspace.data / summary_file.FILENAME
    try:
        summary = summary_file.parse_summary(path.read_bytes())
    except (FileNotFoundError, DamagedError) as error:
        raise UsageError(
            f"{path} is missing or damaged; run `archmatrix summarize` first"
        ) from error
    if not options.dry_run:
        report(options.workspace, summary)
    return Result(summary=summary)
