"""Measures the archives of a project, through the pipeline's own download and readers."""

from collections import deque
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.errors import ArchmatrixError, DamagedError, NotFoundError
from archmatrix.common.text import count, format_size
from archmatrix.inputs.projects.hints import SMALL_BYTES
from archmatrix.inputs.projects.indexes import Address, LocatedPin
from archmatrix.measure.archives.members import may_hold_gpu_code
from archmatrix.measure.archives.opening import can_be_read_in_parts
from archmatrix.model.builds import Build
from archmatrix.model.projects import Pin
from archmatrix.model.records import Contents
from archmatrix.scanner.inspect import run_job
from archmatrix.scanner.job import Artifacts, Job, Outcome
from archmatrix.scanner.pools import LocalPool, default_jobs, run_jobs
from archmatrix.scanner.progress import Progress, say
from archmatrix.sources.http.client import Client, Outages, Patience, RefusedError
from archmatrix.sources.http.locations import is_local, local_path
from archmatrix.sources.http.ranges import NoRangesError, RemoteFile, open_remote
from archmatrix.sources.http.transfer import probe
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.source import Offer
from archmatrix.sources.wheels.walk import PARALLEL_REQUESTS
from archmatrix.store import user_cache
from archmatrix.store.user_cache import Measurement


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
    def of(cls, found: LocatedPin, listing_key: str, *, is_likely: bool) -> "Demand":
        return cls(found.pin, list(found.addresses), is_likely, listing_key, found.pin.size)

    @property
    def is_open(self) -> bool:
        return self.measurement is None and bool(self.addresses)

    @property
    def cache_key(self) -> str:
        return self.pin.sha256 or self.pin.md5 or self.addresses[0].url

    def build(self, position: int = 0) -> Build:
        """Its position stands in for a source, as two pins may have files of one name."""
        pin = self.pin
        place = Build(str(position), "", pin.filename, pin.name, pin.version)
        return replace(place, size=pin.size, sha256=pin.sha256, md5=pin.md5)

    def fail_here(self, reason: str, *, is_damaged: bool = False) -> None:
        """A damaged file says more than one that is not there."""
        if is_damaged or not self.is_damaged:
            self.failure, self.is_damaged = reason, is_damaged
        self.addresses.pop(0)


def measure_on_demand(demands: Sequence[Demand], patience: Patience) -> None:
    """Leaves each with its measurement or its failure."""
    with user_cache.download_folder() as folder:
        queue = _Demands(demands, folder, patience)
        if not (wanted := queue.look_at_all()):
            return
        say(_forecast(wanted))
        with (
            closing(Progress(len(wanted))) as progress,
            closing(LocalPool(run_job, default_jobs(), progress.received)) as pool,
        ):
            run_jobs(queue, pool, progress)


class _Demands:
    def __init__(self, demands: Sequence[Demand], folder: Path, patience: Patience) -> None:
        self._demands, self._folder, self._patience = demands, folder, patience
        self._outages = Outages()
        self._waiting: deque[int] = deque()
        """Positions in `demands`."""

    def look_at_all(self) -> list[Demand]:
        """Returns those that have to be downloaded. The largest will go first."""
        positions = range(len(self._demands))
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            list(threads.map(self._look_at, positions))
        unsettled = (at for at in positions if self._demands[at].is_open)
        self._waiting += sorted(unsettled, key=lambda at: -(self._demands[at].size or 0))
        return [self._demands[at] for at in self._waiting]

    def _look_at(self, position: int) -> None:
        """Finds where it is and how large, and settles it if a listing shows no binary."""
        demand = self._demands[position]
        while self._has_a_live_address(demand):
            address = demand.addresses[0]
            try:
                with closing(Client(address.location, self._patience)) as client:
                    _look_with(client, demand, self._folder / f"{position}.parts")
                self._outages.answered(address.host)
                return
            except (NotFoundError, RefusedError) as error:
                # The address may be a guess, as in a mirror, so this says nothing of the host.
                demand.fail_here(f"its file is not to be had: {error}")
            except ArchmatrixError as error:
                demand.fail_here(f"its file does not come: {error}")
                self._outages.failed(address.host, demand.failure)

    def _has_a_live_address(self, demand: Demand) -> bool:
        while demand.addresses and (reason := self._outages.why_out(demand.addresses[0].host)):
            demand.fail_here(reason)
        return bool(demand.addresses)

    def take(self, running: Collection[Job]) -> Job | None:
        while self._waiting:
            position = self._waiting.popleft()
            if self._has_a_live_address(demand := self._demands[position]):
                build, address = demand.build(position), demand.addresses[0]
                return Job(
                    step="table",
                    offer=Offer(build, (address.url,)),
                    artifacts=Artifacts(self._folder / str(position), build.filename),
                    location=address.location,
                    patience=self._patience,
                    engine="native",
                    known={},
                    in_parts=False,  # it is kept under a hash that only the whole file can prove
                    hashes_libraries=False,
                )
        return None

    def finish(self, job: Job, outcome: Outcome) -> str:
        job.artifacts.discard()
        position = int(job.build.source)
        demand = self._demands[position]
        if outcome.unanswered:
            self._outages.failed(demand.addresses[0].host, outcome.failure)
        else:
            self._outages.answered(demand.addresses[0].host)
        _conclude(demand, outcome)
        if demand.is_open:
            self._waiting.append(position)
            return ""
        return f"{'measured' if demand.measurement else 'could not examine'} {demand.pin.filename}"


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
            if archive.manifest(may_hold_gpu_code) == []:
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
