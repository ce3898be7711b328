"""The work of `import`, `merge`, `publish` and `health`, which look after data/ between scans."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from archmatrix.common.clock import today
from archmatrix.common.errors import DamagedError, UsageError
from archmatrix.common.progress import warn
from archmatrix.common.text import count
from archmatrix.model.rows import Row
from archmatrix.reports.markdown import lacking_beside_siblings
from archmatrix.runner.options import Options
from archmatrix.runner.publishing import Publication, check_repository, commit_reports
from archmatrix.runner.retired import clear_retired
from archmatrix.runner.shards import merge_shards, shards_in
from archmatrix.runner.state import Run, started
from archmatrix.stages.run import summarize_and_report
from archmatrix.store.records import Records
from archmatrix.store.summary import summary_in
from archmatrix.store.workspace import Workspace

_DAYS_UNTIL_ALARM = 2


@dataclass
class Imported:
    taken: int = 0
    already_scanned: int = 0
    unreadable: int = 0
    doubtful: list[tuple[Row, str]] = field(default_factory=list)


def import_summaries(workspace: Workspace, folder: Path, source: str, platform: str) -> Imported:
    from archmatrix.store.old_formats.old_script import imported_record

    paths = sorted(path for path in folder.rglob("*") if path.name.lower() == "summary.json")
    if not paths:
        raise UsageError(
            f"{folder} has no summary.json; give the old script's cache folder, unpacked"
        )
    result = Imported()
    with started(Options(workspace)) as run:
        records = run.data.records
        for path in paths:
            try:
                record = imported_record(path, source, platform)
            except (DamagedError, OSError) as error:
                warn(f"{path} is skipped: {error}")
                result.unreadable += 1
                continue
            earlier = records.records.get(record.build.key)
            if (earlier and not earlier.is_imported) or records.problem(record.build):
                result.already_scanned += 1
            else:
                records.save(record)
                result.taken += 1
        _refresh_reports(run)
        result.doubtful = lacking_beside_siblings(summary_in(workspace.data).select().table)
    return result


def merge_data(workspace: Workspace, folders: Iterable[Path]) -> tuple[int, int]:
    """Merge shards. Returns the number of shards found, and of records taken from them."""
    shards = [shard for folder in folders for shard in shards_in(folder)]
    with started(Options(workspace, starts_from_bundle=False)) as run:
        taken = merge_shards(run, shards)
        _refresh_reports(run)
    return len(shards), taken


def publish_data(
    workspace: Workspace, *, push: bool, dry_run: bool, allow_lost_rows: bool
) -> Publication:
    check_repository(workspace.root)
    with started(Options(workspace, starts_from_bundle=False)) as run:
        _refresh_reports(run)
        summary = summary_in(workspace.data).select()
        return commit_reports(
            workspace.root, summary, push=push, dry_run=dry_run, allow_lost_rows=allow_lost_rows
        )


def alarms(workspace: Workspace, folders: Iterable[Path]) -> list[str]:
    """Say what the owner of a daily run has to be told of. One bad day of a source is not."""
    try:
        sources = summary_in(workspace.data).sources
    except FileNotFoundError:
        raise UsageError(f"{workspace.data} has no summary; run `archmatrix table` first") from None
    long_ago = (today() - timedelta(_DAYS_UNTIL_ALARM)).isoformat()
    failing = (e for e in sources if e.outage and not e.is_retired and e.outage.since <= long_ago)
    found = [f"{source.name}: {source.sentence}" for source in failing]
    shards = [Records.load(shard, warn) for folder in folders for shard in shards_in(folder)]
    failures = (each for shard in shards for each in shard.failures.values())
    # A file that is damaged again, or has long been missing, is no news.
    failed = [
        each
        for each in failures
        if each.unanswered or (each.since >= long_ago and not each.retry_on)
    ]
    if failed and not any(shard.records for shard in shards):
        archives = count(len(failed), "archive")
        found.append(f"nothing could be scanned: {archives} failed ({failed[0].reason})")
    return found


def _refresh_reports(run: Run) -> None:
    clear_retired(run)
    summarize_and_report(run)
