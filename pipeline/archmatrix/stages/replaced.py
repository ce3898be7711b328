"""Notices when a file without a hash in the index has been replaced, as nightly wheels are."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from archmatrix.archives.opening import open_archive
from archmatrix.model.builds import Build, Record
from archmatrix.model.errors import DamagedError, SourceError
from archmatrix.model.files import write_text
from archmatrix.sources.http import Client, PassingError
from archmatrix.sources.locations import is_local, local_path
from archmatrix.sources.ranges import NoRangesError, RemoteFile
from archmatrix.sources.source import Offer
from archmatrix.sources.transfer import first_found, probe
from archmatrix.stages.download import open_remote
from archmatrix.stages.options import Options
from archmatrix.stages.select import Selected
from archmatrix.store.records import Records
from archmatrix.store.selection import save_selection
from archmatrix.store.workspace import read_cached

_PARALLEL_CHECKS = 6
_MAX_FAULTS = 6


class Replacements:
    def __init__(self, options: Options, selected: Selected, records: Records) -> None:
        self._options, self._selected, self._records = options, selected, records
        self._path = options.workspace.cache / "validators.json"
        self._validators = read_cached(dict[str, dict[str, str]], self._path) or {}
        self._faults = 0

    def remember(self, key: str, validators: dict[str, str]) -> None:
        self._validators[key] = validators

    def save(self) -> None:
        if self._validators:
            write_text(self._path, json.dumps(self._validators))

    def among(self, offers: list[Offer]) -> list[Offer]:
        """Those to scan again. One that has surely changed is marked, and loses its row."""
        hashless = [offer for offer in offers if not offer.build.hashes]
        self._options.scratch.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(_PARALLEL_CHECKS) as threads:
            suspects = [offer for offer in threads.map(self._suspect, hashless) if offer]
        self._select([offer.build for offer in suspects])
        return suspects

    def settled(self, record: Record) -> Record:
        """The file may have been replaced again since it was marked. The scan saw it last."""
        if record.describes(record.build):
            return record
        build = replace(record.build, manifest_sha256=record.contents.manifest_sha256)
        self._select([build])
        return replace(record, build=build)

    def _select(self, builds: list[Build]) -> None:
        changed = {build.key: build for build in builds}
        for name in {build.source for build in builds}:
            selection = self._selected.selections[name]
            updated = tuple(changed.get(build.key, build) for build in selection.builds)
            self._selected.selections[name] = replace(selection, builds=updated)
            if not self._options.dry_run:
                save_selection(self._options.workspace, self._selected.selections[name])

    def _suspect(self, offer: Offer) -> Offer | None:
        location = self._selected.sources[offer.build.source].location
        if self._faults >= _MAX_FAULTS:
            return None
        with closing(Client(location, self._options.patience)) as client:
            try:
                return first_found(offer.urls, lambda url: self._compare(client, url, offer))
            except (NoRangesError, DamagedError):
                return offer  # only a download can tell
            except (SourceError, OSError) as error:
                self._faults += isinstance(error, PassingError)
                return None  # the record stands

    def _compare(self, client: Client, url: str, offer: Offer) -> Offer | None:
        build = offer.build
        earlier = self._validators.get(build.key, {})
        validators = probe(client, url, earlier)[1]
        if validators and validators == earlier:
            return None
        if is_local(url):
            with local_path(url).open("rb") as file:
                manifest = open_archive(file).describe().manifest_sha256
        else:
            with (
                tempfile.TemporaryDirectory(dir=self._options.scratch) as folder,
                RemoteFile(client, url, Path(folder, "copy")) as remote,
            ):
                manifest = open_remote(remote, build.installer)[1].describe().manifest_sha256
        if manifest and manifest == self._records.records[build.key].contents.manifest_sha256:
            self.remember(build.key, validators)
            return None
        return replace(offer, build=replace(build, manifest_sha256=manifest))
