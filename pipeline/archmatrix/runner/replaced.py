"""Notices when a file without a hash in the index has been replaced, as nightly wheels are."""

import math
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec

from archmatrix.common.clock import today
from archmatrix.common.errors import DamagedError, SourceError
from archmatrix.common.files import read_cached, write_cached
from archmatrix.measure.archives.opening import open_archive
from archmatrix.model.builds import Build
from archmatrix.model.records import Record
from archmatrix.runner.state import Run
from archmatrix.sources.http.client import Client, Outages, PassingError
from archmatrix.sources.http.locations import is_local, local_path
from archmatrix.sources.http.ranges import NoRangesError, RemoteFile, open_remote
from archmatrix.sources.http.transfer import first_found, probe
from archmatrix.sources.source import Offer

_PARALLEL_CHECKS = 6
_UNREADABLE = "unreadable"
"""In place of a manifest's digest. It is that of no record."""
_DAILY_CHECKS = 120
"""Of remote files without a hash, over all shards. Where there are more, they take turns."""


class Replacements:
    def __init__(self, run: Run) -> None:
        self._run, self._options, self._records = run, run.options, run.data.records
        self._path = run.options.workspace.cache / "validators.json"
        self._validators = read_cached(dict[str, dict[str, str]], self._path) or {}
        self._outages = Outages()
        self._unchanged: list[Build] = []
        self._suspected: set[str] = set()

    def remember(self, key: str, validators: dict[str, str]) -> None:
        self._validators[key] = validators

    def save_validators(self) -> None:
        if self._validators:
            write_cached(self._path, self._validators)

    def among(self, offers: list[Offer]) -> list[Offer]:
        """Return those to scan again. One that has surely changed is marked, and loses its row."""
        due = self._due([offer for offer in offers if offer.urls])
        self._options.scratch.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(_PARALLEL_CHECKS) as threads:
            suspects = [offer for offer in threads.map(self._suspect, due) if offer]
        self._mark([offer.build for offer in suspects])
        self._suspected = {offer.build.key for offer in suspects}
        for build in self._unchanged:
            record = self._records.records[build.key]
            vouched = _with_manifest(build.bare, "") if build.hashes else record.build
            confirmed = self.settled(msgspec.structs.replace(record, build=vouched))
            if confirmed != record:
                self._records.save(confirmed)
        return suspects

    def check_lists(self, offers: list[Offer]) -> None:
        """Mark the builds whose file has changed since their list was read, so that it is void."""
        due = self._due([e for e in offers if e.urls and self._records.own_list(e.build)])
        with ThreadPoolExecutor(_PARALLEL_CHECKS) as threads:
            self._mark([offer.build for offer in threads.map(self._suspect, due) if offer])

    def _stored(self, build: Build) -> Record:
        return self._records.own_list(build) or self._records.records[build.key]

    def download_was_bad(self, build: Build) -> None:
        """Mark a build as replaced, if the failed download was to show that it is the same."""
        record = self._records.current(build)
        if record and build.key in self._suspected and not record.is_vouched_for(build):
            self._mark([_with_manifest(build, _UNREADABLE)])

    def _due(self, offers: list[Offer]) -> list[Offer]:
        """Return those to check today. A local file or a newly listed hash cannot wait."""
        due: list[Offer] = []
        in_turn: list[Offer] = []
        for offer in offers:
            if not self._stored(offer.build).is_vouched_for(offer.build):
                is_urgent = offer.build.hashes or is_local(offer.urls[0])
                (due if is_urgent else in_turn).append(offer)
        days = math.ceil(len(in_turn) * self._options.shard[1] / _DAILY_CHECKS)
        return due + in_turn[today().toordinal() % days :: days] if days else due

    def settled(self, record: Record) -> Record:
        """Return a record with its validators. Its file may have been replaced again meanwhile."""
        build = record.build
        validators = self._validators.get(build.key, {})
        portable = {name: value for name, value in validators.items() if name.startswith("If-")}
        if not record.describes(build) or (build.hashes and build.manifest_sha256):
            build = _with_manifest(build, "" if build.hashes else record.contents.manifest_sha256)
            self._mark([build])
        kept = None if build.hashes else portable or record.validators
        return msgspec.structs.replace(record, build=build, validators=kept)

    def _mark(self, builds: list[Build]) -> None:
        """Note in the selection which manifest the source's file has now."""
        manifests = {build.key: build.manifest_sha256 for build in builds}
        for name in {build.source for build in builds}:
            selection = self._run.data.selections[name]
            marked = tuple(
                _with_manifest(build, manifests.get(build.key, build.manifest_sha256))
                for build in selection.builds
            )
            self._run.data.update(msgspec.structs.replace(selection, builds=marked))

    def _suspect(self, offer: Offer) -> Offer | None:
        source = offer.build.source
        location = self._run.sources[source].location
        if self._outages.why_out(source):
            return None
        with closing(Client(location, self._options.timeouts)) as client:
            client.rest()
            try:
                suspect = first_found(offer.urls, lambda url: self._compare(client, url, offer))
            except (NoRangesError, DamagedError):
                return offer  # only a download can tell
            except (SourceError, OSError) as error:
                if isinstance(error, PassingError):
                    self._outages.failed(source, str(error))
                return None  # the record stands
        self._outages.answered(source)
        return suspect

    def _compare(self, client: Client, url: str, offer: Offer) -> Offer | None:
        build = offer.build
        record = self._stored(build)
        earlier = record.validators or self._validators.get(build.key, {})
        validators = probe(client, url, earlier)[1]
        if validators and validators == earlier:
            self.remember(build.key, validators)
            self._unchanged.append(build)
            return None
        if is_local(url):
            with local_path(url).open("rb") as file:
                manifest = open_archive(file).manifest_sha256()
        else:
            with (
                tempfile.TemporaryDirectory(dir=self._options.scratch) as folder,
                RemoteFile(client, url, Path(folder, "copy")) as remote,
            ):
                manifest = open_remote(remote).manifest_sha256()
        if manifest and manifest == record.contents.manifest_sha256:
            self.remember(build.key, validators)
            self._unchanged.append(build)
            return None
        return replace(offer, build=_with_manifest(build, manifest))


def _with_manifest(build: Build, sha256: str) -> Build:
    return msgspec.structs.replace(build, manifest_sha256=sha256)
