"""Reads the list that a build states of itself, by Range, long before its turn for a scan comes.

The file that holds it is a fiftieth of a wheel, so one budget covers hundreds of builds.
"""

import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from archmatrix.common import limits
from archmatrix.common.progress import Progress
from archmatrix.measure.kernel_files import databases_among
from archmatrix.measure.package import Method, measure_files
from archmatrix.model.builds import Build
from archmatrix.model.records import READER_VERSION, Contents, Record
from archmatrix.profiles.packages import profile_of
from archmatrix.runner.order import listed_sibling_key, states_its_list
from archmatrix.runner.state import Run, Tally
from archmatrix.sources.archives import SMALL_ARCHIVE_BYTES, reason_for
from archmatrix.sources.http.client import Client, Outages
from archmatrix.sources.http.locations import is_local
from archmatrix.sources.http.ranges import RemoteFile, open_remote
from archmatrix.sources.http.transfer import first_found
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.source import Offer

USUAL_BYTES = 10 * limits.MIB
_AT_A_TIME = 4


def lists_to_read(run: Run, queue: list[Offer]) -> list[Offer]:
    """Return one wheel of each release, toolkit and platform that has neither list nor scan."""
    records = run.data.records
    wheels = [
        offer
        for offer in queue
        if offer.urls and not is_local(offer.urls[0]) and not offer.build.withdrawn
        if offer.build.installer == "pip" and states_its_list(offer.build)
        if not (records.failure(offer.build) or offer.build.label)
    ]
    if not wheels:
        return []
    known = (each for each in run.data.builds() if records.current(each) or records.own_list(each))
    settled = set(map(_family, known))
    first_of_each: dict[tuple[object, ...], Offer] = {}
    for offer in wheels:
        first_of_each.setdefault(_family(offer.build), offer)
    return [offer for family, offer in first_of_each.items() if family not in settled]


def _family(build: Build) -> tuple[object, ...]:
    """Return what the builds with one list share. A rebuilt or variant wheel has its own."""
    return listed_sibling_key(build), build.build_tag, build.label


class ListReader:
    def __init__(self, run: Run, offers: list[Offer]) -> None:
        self._run, self._offers = run, offers
        self._outages, self._lock = Outages(), threading.Lock()
        self._reserved, self._is_budget_spent = 0, False
        self._tally = Tally()

    def read_all(self) -> Tally:
        """Read as many as the budget and the time allow. A build whose list fails just waits."""
        self._run.options.scratch.mkdir(parents=True, exist_ok=True)
        threads = ThreadPoolExecutor(_AT_A_TIME)
        with closing(Progress(len(self._offers))) as progress:
            try:
                for record in filter(None, threads.map(self._read, self._offers)):
                    self._run.data.records.save_list(record)
                    self._tally.lists += 1
                    what = "read the list of" if record.arch_flags else "found no list in"
                    progress.finished(f"{what} {record.build.filename} ({record.build.source})")
            except BaseException:  # Ctrl-C must not wait for a download
                threads.shutdown(wait=False, cancel_futures=True)
                raise
        threads.shutdown()  # workers are forked next, and a fork should have no other threads
        return self._tally

    def _read(self, offer: Offer) -> Record | None:
        options, source = self._run.options, offer.build.source
        is_late = options.deadline is not None and time.monotonic() > options.deadline
        if is_late or self._is_budget_spent or self._outages.why_out(source):
            return None
        with (
            closing(Client(self._run.sources[source].location, options.timeouts)) as client,
            tempfile.TemporaryDirectory(dir=options.scratch) as folder,
        ):
            client.rest()
            copy = Path(folder, "parts.zip")
            try:
                record = first_found(
                    offer.urls, lambda url: self._by_range(client, url, offer, copy)
                )
                self._outages.answered(source)
            except Exception as error:  # its scan will say what is wrong with it
                self._outages.failed(source, reason_for(error))
                record = None
            with self._lock:
                self._tally.received += client.received
        return record

    def _by_range(self, client: Client, url: str, offer: Offer, copy: Path) -> Record | None:
        build = offer.build

        def holds_the_list(path: str) -> bool:
            return path.endswith(profile_of(build.name).arch_flags_in)

        with RemoteFile(client, url, copy) as remote:
            if remote.size <= SMALL_ARCHIVE_BYTES or build.size not in (None, remote.size):
                return None
            archive = open_remote(remote)
            kind_of(build.installer).verify(archive, offer, in_parts=True)
            spans = archive.spans_of({each.path for each in archive.manifest(holds_the_list) or ()})
            if spans is None or not self._reserve(client.received + sum(e - s for s, e in spans)):
                return None
            remote.fetch(spans)
            method = Method(takes_hashes=True, checks_claims=True, trusts_manifest=True)
            libraries = (
                *measure_files(archive, holds_the_list, method),
                *databases_among(archive.paths()),
            )
            contents = Contents(
                archive.metadata(), archive.manifest_sha256(), libraries, remote.size
            )
        return Record(build.bare, "list", READER_VERSION, contents)

    def _reserve(self, size: int) -> bool:
        """Take bytes from the budget. After the first list that does not fit, none is begun."""
        budget = self._run.options.budget
        with self._lock:
            fits = budget is None or self._reserved + size <= budget
            self._reserved += size if fits else 0
            self._is_budget_spent |= not fits
            return fits
