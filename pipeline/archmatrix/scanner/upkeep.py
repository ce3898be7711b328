"""`import`, `merge` and `publish`: each works on data/, with stages 6 and 7 run again."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.common.errors import DamagedError, UsageError
from archmatrix.common.progress import warn
from archmatrix.model.rows import Row
from archmatrix.output.markdown import lacking_beside_siblings
from archmatrix.output.publishing import Publication, check_repository, commit_reports
from archmatrix.scanner.options import Options
from archmatrix.scanner.retired import clear_retired
from archmatrix.scanner.run import opened, report_unless_current
from archmatrix.scanner.selected import Selected
from archmatrix.scanner.shards import merge_shards, shards_in
from archmatrix.store.records import Records
from archmatrix.store.selection import load_selections
from archmatrix.store.summary import StoredSummary, summary_in
from archmatrix.store.workspace import Workspace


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
    with opened(workspace):
        records = Records.load(workspace, warn)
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
        summary = _refresh_reports(*_load(workspace)).select()
        result.doubtful = lacking_beside_siblings(summary.table)
    return result


def merge_data(workspace: Workspace, folders: Iterable[Path]) -> tuple[int, int]:
    """Returns the number of shards found, and of records taken from them."""
    shards = [shard for folder in folders for shard in shards_in(folder)]
    with opened(workspace, fresh=True):
        selected, records = _load(workspace)
        taken = merge_shards(Options(workspace), selected, records, shards)
        _refresh_reports(selected, records)
    return len(shards), taken


def publish_data(
    workspace: Workspace, *, push: bool, dry_run: bool, allow_lost_rows: bool
) -> Publication:
    check_repository(workspace.root)
    with opened(workspace, fresh=True):
        summary = _refresh_reports(*_load(workspace)).select()
        return commit_reports(
            workspace.root, summary, push=push, dry_run=dry_run, allow_lost_rows=allow_lost_rows
        )


def _load(workspace: Workspace) -> tuple[Selected, Records]:
    return Selected(load_selections(workspace, warn)), Records.load(workspace, warn, repack=True)


def _refresh_reports(selected: Selected, records: Records) -> StoredSummary:
    clear_retired(Options(records.workspace), selected, records)
    report_unless_current(selected, records)
    return summary_in(records.workspace.data)
