"""Joins the work of several shards. It removes nothing, so a lost shard costs only its own work."""

from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.model.builds import Build, Selection
from archmatrix.model.records import Record
from archmatrix.runner.progress import warn
from archmatrix.store.formats import NewerFormatError
from archmatrix.store.records import Records
from archmatrix.store.selection import load_selections, merge_selections, save_selection
from archmatrix.store.workspace import Workspace


def merge_shards(workspace: Workspace, shards: list[Workspace]) -> int:
    """Returns the number of records taken from them."""
    original = load_selections(workspace, warn)
    selections = dict(original)
    for shard in shards:
        for name, selection in load_selections(shard, warn).items():
            news = _news(selection, original.get(name))
            selections[name] = merge_selections(selections.get(name), news)
    for selection in selections.values():
        save_selection(workspace, selection)
    builds = {build.key: build for each in selections.values() for build in each.builds}
    theirs = [Records.load(shard, warn) for shard in shards]
    return _merge_records(Records.load(workspace, warn), theirs, builds)


def shards_in(folder: Path) -> list[Workspace]:
    """A shard's data/, the folder above it, or a folder of either."""
    if folder.is_file():
        raise UsageError(f"{folder} is a file; give the data/ folder of a shard")
    for pattern in (
        "selection",
        "data/selection",
        "*/selection",
        "*/data/selection",
        "records",
        "data/records",
    ):
        if found := sorted(folder.glob(pattern)):
            return [Workspace(path.parent) for path in found]
    warn(f"{folder} holds no shard's data")
    return []


def _news(selection: Selection, original: Selection | None) -> Selection:
    """Every shard starts from a copy of the base, which must not undo another shard's news."""
    unchanged = set(original.builds) if original else set()
    return replace(
        selection, builds=tuple(build for build in selection.builds if build not in unchanged)
    )


def _merge_records(base: Records, shards: list[Records], builds: dict[str, Build]) -> int:
    def worth(record: Record) -> tuple[bool, tuple[int, int]]:
        return record.describes(builds.get(record.build.key, record.build)), record.strength

    records, failures = dict(base.records), dict(base.failures)
    taken = set()
    for shard in shards:
        for key, record in shard.records.items():
            is_news = record != records.get(key) and not isinstance(
                base.problem(record.build), NewerFormatError
            )
            if is_news and (key not in base.records or worth(record) >= worth(base.records[key])):
                base.save(record)
                taken.add(key)
    for shard in shards:
        for key, failure in shard.failures.items():
            if failure != failures.get(key) and key not in taken:
                base.save_failure(failure)
    return len(taken)
