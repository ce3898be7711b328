"""Measures the archives of a project, through the pipeline's own download and readers."""

import os
import tempfile
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from archmatrix.common.errors import ArchmatrixError, DamagedError, NotFoundError
from archmatrix.common.text import count, format_size
from archmatrix.inventory.projects.hints import SMALL_BYTES
from archmatrix.inventory.projects.places import Address, Found
from archmatrix.measure.archives.members import is_other_binary, is_shared_library
from archmatrix.measure.archives.opening import can_be_read_in_parts
from archmatrix.model.builds import Build
from archmatrix.model.projects import Pin
from archmatrix.model.records import Contents
from archmatrix.runner.job import Artifacts, Job, Outcome
from archmatrix.runner.pools import LocalPool
from archmatrix.runner.progress import Progress, say
from archmatrix.sources.http.client import Client, PassingError, Patience, RefusedError
from archmatrix.sources.http.locations import is_local, local_path
from archmatrix.sources.http.ranges import NoRangesError, RemoteFile
from archmatrix.sources.http.transfer import probe
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.remote_archive import open_remote
from archmatrix.sources.source import Offer
from archmatrix.sources.wheels.walk import PARALLEL_REQUESTS
from archmatrix.stages.archive import run_job
from archmatrix.store import user_cache
from archmatrix.store.user_cache import Measurement

_MOST_JOBS = 8


@dataclass
class Demand:
    """One archive on its way to a measurement or a failure."""

    pin: Pin
    addresses: list[Address]
    """Those that are left to try."""
    is_likely: bool
    """To hold GPU code. Then only the whole file and its hash are believed."""
    listing_key: str
    """For what only a listing has shown, which the hash alone may not vouch for."""
    size: int | None = None
    measurement: Measurement | None = None
    failure: str = ""
    is_damaged: bool = False

    @classmethod
    def of(cls, found: Found, listing_key: str, *, is_likely: bool) -> "Demand":
        return cls(found.pin, list(found.addresses), is_likely, listing_key, found.pin.size)

    @property
    def is_open(self) -> bool:
        return self.measurement is None and bool(self.addresses)

    @property
    def cache_key(self) -> str:
        return self.pin.sha256 or self.pin.md5 or self.addresses[0].url

    def build(self, number: int = 0) -> Build:
        pin, said = self.pin, (self.pin.size, self.pin.sha256, self.pin.md5)
        return Build(str(number), "", pin.filename, pin.name, pin.version, "", "", *said)

    def fail_here(self, reason: str, *, is_damaged: bool = False) -> None:
        """A damaged file says more than one that is not there."""
        if is_damaged or not self.is_damaged:
            self.failure, self.is_damaged = reason, is_damaged
        self.addresses.pop(0)


class OnDemand:
    def __init__(self, patience: Patience) -> None:
        self._patience = patience
        self._hosts_out: dict[str, str] = {}

    def measure(self, demands: Sequence[Demand]) -> None:
        """Leaves each with its measurement or its failure."""
        with tempfile.TemporaryDirectory(
            prefix="downloads-", dir=user_cache.writable_folder()
        ) as folder:
            copies = (Path(folder, f"{number}.parts") for number in range(len(demands)))
            with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
                list(threads.map(self._look_at, demands, copies))
            if wanted := [demand for demand in demands if demand.is_open]:
                say(_forecast(wanted))
                self._download(wanted, Path(folder))

    def _look_at(self, demand: Demand, copy: Path) -> None:
        """Finds where it is and how large, and settles it if a listing shows no binary."""
        while self._has_a_live_address(demand):
            address = demand.addresses[0]
            try:
                with closing(Client(address.location, self._patience)) as client:
                    return _look_with(client, demand, copy)
            except (NotFoundError, RefusedError) as error:
                demand.fail_here(f"its file is not to be had: {error}")
            except ArchmatrixError as error:
                demand.fail_here(f"its file does not come: {error}")
                if isinstance(error, PassingError) and not error.status:
                    self._hosts_out[urlsplit(address.url).netloc] = demand.failure
        return None

    def _has_a_live_address(self, demand: Demand) -> bool:
        while demand.addresses:
            if not (why := self._hosts_out.get(urlsplit(demand.addresses[0].url).netloc)):
                return True
            demand.fail_here(why)
        return False

    def _download(self, demands: list[Demand], folder: Path) -> None:
        waiting = deque(sorted(enumerate(demands), key=lambda pair: -(pair[1].size or 0)))
        running: dict[str, tuple[int, Job]] = {}
        jobs = min(max(os.cpu_count() or 1, 2), _MOST_JOBS)
        with (
            closing(Progress(len(demands))) as progress,
            closing(LocalPool(run_job, jobs, progress.received)) as pool,
        ):
            while waiting or running:
                while waiting and len(running) < jobs:
                    number, demand = waiting.popleft()
                    job = self._job(demand, number, folder)
                    running[job.build.key] = number, job
                    pool.submit(job)
                for outcome in pool.wait(0.5):
                    number, job = running.pop(outcome.key)
                    job.artifacts.discard()
                    demand = demands[number]
                    _conclude(demand, outcome)
                    if demand.is_open:
                        waiting.append((number, demand))
                    else:
                        verb = "measured" if demand.measurement else "could not examine"
                        progress.finished(f"{verb} {demand.pin.filename}")
                progress.tick()

    def _job(self, demand: Demand, number: int, folder: Path) -> Job:
        build, (url, location) = demand.build(number), demand.addresses[0]
        artifacts = Artifacts(folder / str(number), build.filename)
        offer = Offer(build, (url,))
        # Whole, since it is then kept under a hash that only the whole file can prove.
        return Job("table", offer, artifacts, location, self._patience, "native", {}, False, False)


def _look_with(client: Client, demand: Demand, copy: Path) -> None:
    url, pin = demand.addresses[0].url, demand.pin
    if is_local(url) and not local_path(url).is_file():
        raise NotFoundError("not found")
    is_hashed = bool(pin.sha256 or pin.md5)
    is_small = pin.size is not None and pin.size < SMALL_BYTES
    may_be_listed = is_hashed and can_be_read_in_parts(pin.filename) and not is_local(url)
    if may_be_listed and not (demand.is_likely or is_small):
        with suppress(NoRangesError, DamagedError):  # the whole file then has the last word
            return _list(client, demand, copy)
    earlier = None if is_hashed else user_cache.recall(Measurement, "archives", url)
    size, validators = probe(client, url, earlier.validators if earlier else {})
    demand.size = demand.size or size
    if earlier and validators and validators == earlier.validators:
        demand.measurement = earlier
    return None


def _list(client: Client, demand: Demand, copy: Path) -> None:
    url, build = demand.addresses[0].url, demand.build()
    try:
        with RemoteFile(client, url, copy) as remote:
            demand.size = remote.size
            if remote.size < SMALL_BYTES or build.size not in (None, remote.size):
                return
            archive = open_remote(remote)
            kind_of(build.installer).verify(archive, Offer(build, (url,)), in_parts=True)
            if archive.manifest(lambda p: is_shared_library(p) or is_other_binary(p)) == []:
                demand.measurement = Measurement(build.filename, Contents(archive.metadata()))
                user_cache.keep("listings", demand.listing_key, demand.measurement)
    finally:
        copy.unlink(missing_ok=True)


def _conclude(demand: Demand, outcome: Outcome) -> None:
    if outcome.record:
        contents = outcome.record.contents
        demand.measurement = Measurement(demand.pin.filename, contents, outcome.validators)
        user_cache.keep("archives", demand.cache_key, demand.measurement)
    else:
        demand.fail_here(outcome.failure, is_damaged=not outcome.unanswered)


def _forecast(demands: list[Demand]) -> str:
    remote = [demand for demand in demands if not is_local(demand.addresses[0].url)]
    size = format_size(sum(demand.size or 0 for demand in remote))
    amount = size if all(demand.size for demand in remote) else f"at least {size}"
    downloading = f"downloading {amount}" if remote else "all of them on this machine"
    return f"{count(len(demands), 'archive')} to measure, {downloading}; the results are kept"
