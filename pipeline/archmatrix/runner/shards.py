"""Runs in shards: one survey reads the indexes for all, and `merge` joins their work."""

from collections.abc import Collection
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.progress import say, warn
from archmatrix.model.builds import Build, Selection
from archmatrix.model.records import Record
from archmatrix.runner.state import Run
from archmatrix.sources.http.locations import Location
from archmatrix.sources.source import Offer
from archmatrix.store.data import NOTE, Data, note_for, read_note, write_note
from archmatrix.store.formats import NewerFormatError
from archmatrix.store.records import Records
from archmatrix.store.selection import changes_in, load_selections, merge_selections
from archmatrix.store.workspace import Workspace

_SIGNS = (NOTE, "selection", "records")


def shards_in(folder: Path) -> list[Workspace]:
    """Find a shard's data/ or hand-over in a folder, or in the folders below it."""
    if folder.is_file():
        raise UsageError(f"{folder} is a file; give the data/ folder of a shard")
    for place in "", "data/", "*/", "*/data/":
        if found := {path.parent for sign in _SIGNS for path in folder.glob(place + sign)}:
            return [Workspace(path) for path in sorted(found)]
    warn(f"{folder} holds no shard's data")
    return []


def merge_shards(run: Run, shards: list[Workspace]) -> int:
    """Add the shards' work to the run's data. Returns the number of records taken."""
    # What a shard found out about a build comes after what the survey listed.
    data = run.data
    shards = sorted(shards, key=lambda shard: not ((note := read_note(shard)) and note.addresses))
    outdated = [outdated_sources(shard, data) for shard in shards]
    selections = dict(data.selections)
    for shard, sources in zip(shards, outdated, strict=True):
        selections |= with_selections_of(shard, selections, data.original, sources)
    for selection in selections.values():
        data.update(selection)
    for shard, sources in zip(shards, outdated, strict=True):
        if (note := read_note(shard)) and note.is_unfinished_survey:
            for config in run.options.configs():
                if config.name not in sources:
                    data.note_outage(config, "the survey did not finish")
    merger = _RecordMerger(data.records, {build.key: build for build in data.builds()})
    for shard, sources in zip(shards, outdated, strict=True):
        merger.take(Records.load(shard, warn), sources)
    return len(merger.taken)


def outdated_sources(shard: Workspace, data: Data) -> set[str]:
    """Return the sources that have changed here since the shard started, if its note tells."""
    note = read_note(shard)
    names = {name for name, each in data.original.items() if note and note.is_behind(name, each)}
    if names:
        say(f"{shard.data.name} is older than the data here, so it only fills gaps")
    return names


def with_selections_of(
    shard: Workspace,
    selections: dict[str, Selection],
    original: dict[str, Selection],
    outdated: Collection[str],
) -> dict[str, Selection]:
    """Return the selections that the shard adds to, with its additions."""
    merged = {}
    for name, theirs in load_selections(shard, warn).items():
        ours, before = selections.get(name), original.get(name)
        # Every shard starts from a copy of the base, which must not undo another shard's news.
        news = changes_in(theirs, before)
        if ours and before and (name in outdated or news.outage == before.outage):
            news = replace(news, outage=ours.outage)
        if ours and name in outdated:
            known = {build.key for build in ours.builds}
            news = replace(news, builds=tuple(b for b in news.builds if b.key not in known))
        merged[name] = merge_selections(ours, news)
    return merged


class _RecordMerger:
    def __init__(self, base: Records, builds: dict[str, Build]) -> None:
        self._base, self._builds = base, builds
        self._records, self._failures = dict(base.records), dict(base.failures)
        """As they were before any shard."""
        self.taken: set[str] = set()

    def take(self, shard: Records, outdated: Collection[str]) -> None:
        for key, record in shard.records.items():
            if self._is_better(record, is_outdated=record.build.source in outdated):
                self._base.save(record)
                self.taken.add(key)
        for record in shard.lists.values():
            build = self._builds.get(record.build.key)
            is_needed = build and not (self._base.current(build) or self._base.own_list(build))
            if build and is_needed and record.describes(build):
                self._base.save_list(record)
        for key, failure in shard.failures.items():
            is_news = failure != self._failures.get(key) and key not in self.taken
            if is_news and failure.build.source not in outdated:
                self._base.save_failure(failure)

    def _is_better(self, record: Record, *, is_outdated: bool) -> bool:
        key = record.build.key
        if record == self._records.get(key):
            return False
        if isinstance(self._base.problem(record.build), NewerFormatError):
            return False
        if key not in self._base.records:
            return True
        theirs, ours = self._worth(record), self._worth(self._base.records[key])
        return theirs > ours if is_outdated else theirs >= ours

    def _worth(self, record: Record) -> tuple[bool, tuple[int, int]]:
        return record.describes(self._builds.get(record.build.key, record.build)), record.strength


def hand_over_survey(folder: Workspace, run: Run) -> None:
    addresses: dict[str, dict[str, tuple[str, ...]]] = {name: {} for name in run.sources}
    for offer in run.offers:
        location = run.sources[offer.build.source].location
        relative = tuple(_relative(url, location) for url in offer.urls)
        addresses[offer.build.source][offer.build.key] = relative
    write_note(folder, replace(note_for(run.data.original), addresses=addresses))


def _relative(url: str, location: Location) -> str:
    """Make a URL relative, as a mirror's address may be a secret."""
    if url.startswith(f"{location.url}/"):
        return "." + url.removeprefix(location.url)
    is_own = location.is_own_host(url)
    return urlsplit(url)._replace(scheme="", netloc="").geturl() if is_own else url


def take_survey(folder: Workspace, run: Run) -> None:
    """Give a run what `fetch` and `select` would, from a survey and without a request."""
    note, data = read_note(folder), run.data
    if note is None or note.addresses is None:
        raise UsageError(f"{folder.data} holds no survey; run `archmatrix survey` first")
    outdated = outdated_sources(folder, data)
    for selection in with_selections_of(folder, data.selections, data.original, outdated).values():
        data.start_from(selection)
    builds = {build.key: build for build in data.builds()}
    for source in run.options.resolved():
        if source.name in note.addresses and not run.options.offline:
            run.sources[source.name] = source
            root = f"{source.location.url}/"
            run.offers += [
                Offer(builds[key], tuple(urljoin(root, url) for url in urls))
                for key, urls in note.addresses[source.name].items()
                if key in builds
            ]
