"""Measures the archives of a project that neither the data nor the cache knows."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.cores import default_jobs
from archmatrix.common.errors import ArchmatrixError, DamagedError, NotFoundError, SourceError
from archmatrix.common.progress import Progress, say
from archmatrix.common.text import count, format_size
from archmatrix.inputs.projects.hints import SMALL_BYTES
from archmatrix.inputs.projects.indexes import Address, LocatedPin
from archmatrix.measure.archives.members import may_hold_gpu_code
from archmatrix.measure.archives.opening import can_be_read_in_parts
from archmatrix.model.builds import Build
from archmatrix.model.projects import Pin
from archmatrix.model.records import Contents
from archmatrix.sources.archives import measure_address, reason_for
from archmatrix.sources.http.client import Client, Outages, RefusedError, Timeouts
from archmatrix.sources.http.locations import is_local, local_path
from archmatrix.sources.http.ranges import NoRangesError, RemoteFile, open_remote
from archmatrix.sources.http.transfer import probe
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.source import Offer
from archmatrix.sources.wheels.walk import PARALLEL_REQUESTS
from archmatrix.store import user_cache
from archmatrix.store.user_cache import Measurement


@dataclass
class WantedArchive:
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
    def of(cls, found: LocatedPin, listing_key: str, *, is_likely: bool) -> "WantedArchive":
        return cls(found.pin, list(found.addresses), is_likely, listing_key, found.pin.size)

    @property
    def is_open(self) -> bool:
        return self.measurement is None and bool(self.addresses)

    @property
    def cache_key(self) -> str:
        return self.pin.sha256 or self.pin.md5 or self.addresses[0].url

    @property
    def build(self) -> Build:
        pin = self.pin
        named = Build("", "", pin.filename, pin.name, pin.version)
        return replace(named, size=pin.size, sha256=pin.sha256, md5=pin.md5)

    def fail_here(self, reason: str, *, is_damaged: bool = False) -> None:
        """Give up its first address. That a file is damaged says more than that it is not there."""
        if is_damaged or not self.is_damaged:
            self.failure, self.is_damaged = reason, is_damaged
        self.addresses.pop(0)


def measure_all(archives: Sequence[WantedArchive]) -> None:
    """Give each archive its measurement or its failure. The largest are downloaded first."""
    with user_cache.download_folder() as folder:
        downloader = _Downloader(folder, Timeouts.from_environment())
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            list(threads.map(downloader.look_at, archives))
        waiting = [each for each in archives if each.is_open]
        if not waiting:
            return
        say(_forecast(waiting))
        waiting.sort(key=lambda each: each.size or 0, reverse=True)
        threads = ThreadPoolExecutor(default_jobs())
        with closing(Progress(len(waiting))) as progress:
            tasks = [threads.submit(downloader.measure, each, progress) for each in waiting]
            try:
                for task in as_completed(tasks):
                    progress.finished(task.result())
            finally:  # Ctrl-C must not wait for a download
                threads.shutdown(wait=False, cancel_futures=True)


class _Downloader:
    def __init__(self, folder: Path, timeouts: Timeouts) -> None:
        self._folder, self._timeouts, self._outages = folder, timeouts, Outages()

    def look_at(self, wanted: WantedArchive) -> None:
        """Find where it is and how large, and settle it if its list of files has no binary."""
        for address in self._addresses(wanted):
            try:
                with (
                    closing(Client(address.location, self._timeouts)) as client,
                    self._copy() as copy,
                ):
                    _look_with(client, wanted, copy)
                self._outages.answered(address.host)
                return
            except (NotFoundError, RefusedError) as error:
                # The address may be a guess, as in a mirror, so this says nothing of the host.
                wanted.fail_here(f"its file is not to be had: {error}")
            except ArchmatrixError as error:
                wanted.fail_here(f"its file does not come: {error}")
                self._outages.failed(address.host, wanted.failure)

    def measure(self, wanted: WantedArchive, progress: Progress) -> str:
        """Measure the whole file, as it is kept under its hash. Returns a line for the user."""
        filename = wanted.pin.filename
        for address in self._addresses(wanted):
            client = Client(address.location, self._timeouts, progress.received)
            try:
                with closing(client), self._copy() as copy:
                    measured = measure_address(client, Offer(wanted.build, (address.url,)), copy)
            except SourceError as error:
                wanted.fail_here(reason_for(error))
                self._outages.failed(address.host, reason_for(error))
            except Exception as error:  # it costs this archive alone
                wanted.fail_here(reason_for(error), is_damaged=True)
            else:
                self._outages.answered(address.host)
                wanted.measurement = Measurement(filename, *measured)
                user_cache.keep("archives", wanted.cache_key, wanted.measurement)
                return f"measured {filename}"
        return f"could not examine {filename}"

    def _addresses(self, wanted: WantedArchive) -> Iterator[Address]:
        """Yield its first address for as long as it has one whose host is not out."""
        while wanted.addresses:
            if reason := self._outages.why_out(wanted.addresses[0].host):
                wanted.fail_here(reason)
            else:
                yield wanted.addresses[0]

    @contextmanager
    def _copy(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            yield Path(folder, "archive")


def _look_with(client: Client, wanted: WantedArchive, copy: Path) -> None:
    url, pin = wanted.addresses[0].url, wanted.pin
    if is_local(url) and not local_path(url).is_file():
        raise NotFoundError("not found")
    is_hashed = bool(pin.sha256 or pin.md5)
    is_small = pin.size is not None and pin.size < SMALL_BYTES
    may_be_listed = is_hashed and can_be_read_in_parts(pin.filename) and not is_local(url)
    if may_be_listed and not (wanted.is_likely or is_small):
        with suppress(NoRangesError, DamagedError):  # the whole file then has the last word
            return _list(client, wanted, copy)
    earlier = None if is_hashed else user_cache.recall(Measurement, "archives", url)
    size, validators = probe(client, url, earlier.validators if earlier else {})
    wanted.size = wanted.size or size
    if earlier and validators and validators == earlier.validators:
        wanted.measurement = earlier
    return None


def _list(client: Client, wanted: WantedArchive, copy: Path) -> None:
    url, build = wanted.addresses[0].url, wanted.build
    with RemoteFile(client, url, copy) as remote:
        wanted.size = remote.size
        if remote.size < SMALL_BYTES or build.size not in (None, remote.size):
            return
        archive = open_remote(remote)
        kind_of(build.installer).verify(archive, Offer(build, (url,)), in_parts=True)
        if archive.manifest(may_hold_gpu_code) == []:
            wanted.measurement = Measurement(build.filename, Contents(archive.metadata()))
            user_cache.keep("listings", wanted.listing_key, wanted.measurement)


def _forecast(archives: list[WantedArchive]) -> str:
    remote = [wanted for wanted in archives if not is_local(wanted.addresses[0].url)]
    size = format_size(sum(wanted.size or 0 for wanted in remote))
    amount = size if all(wanted.size for wanted in remote) else f"at least {size}"
    downloading = f"downloading {amount}" if remote else "all of them on this machine"
    return f"{count(len(archives), 'archive')} to measure, {downloading}; the results are kept"
