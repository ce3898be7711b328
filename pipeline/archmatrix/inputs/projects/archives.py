"""What is in the archives of a project: by the data, by the user's cache, or measured now."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from archmatrix.common.errors import ArchmatrixError
from archmatrix.inputs.projects import hints
from archmatrix.inputs.projects.indexes import IndexLocator, LocatedPin
from archmatrix.inputs.projects.source_code import (
    SourceListing,
    is_project_folder,
    known_listing,
    list_folder,
)
from archmatrix.inputs.projects.wheels import fitting_wheels
from archmatrix.measure.analysis.describe import describe_package
from archmatrix.model.code import NO_CODE, Code, Unmeasured
from archmatrix.model.distributions import Distribution, Metadata
from archmatrix.model.environments import Package
from archmatrix.model.needs import CondaNeed, read_needs
from archmatrix.model.platforms import NOARCH
from archmatrix.model.projects import InstallTarget, Pin
from archmatrix.model.rows import Row
from archmatrix.model.versions import canonical_name, numbers, release_of, satisfies, version_order
from archmatrix.profiles.built_with import describe
from archmatrix.profiles.packages import whole_of
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.sources.http.locations import is_local, local_path
from archmatrix.sources.wheels.kind import index_url
from archmatrix.store import user_cache
from archmatrix.store.candidates import Candidate
from archmatrix.store.catalogue import Catalogue
from archmatrix.store.user_cache import Measurement


class Known(NamedTuple):
    distribution: Distribution
    evidence: str
    filename: str
    sha256: str

    @property
    def is_borrowed(self) -> bool:
        return self.evidence != "scanned"


class KnownBuilds:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, summary = catalogue, catalogue.summary
        self._by_digest = {digest: row for row in summary.rows for digest in row.build.hashes}
        self.scanned_names = {name for each in summary.sources for name in each.packages or ()}

    def with_digest(self, digest: str) -> Known | None:
        row = self._by_digest.get(digest)
        if row is None or not row.is_waiting:
            return _as_known(row, "scanned") if row and _is_settled(row) else None
        candidates = self._catalogue.candidates(row.build.name)
        found = (
            _as_known(each.row, each.evidence) for each in candidates if each.build == row.build
        )
        return next(found, None)

    def listed_as(self, pin: Pin, target: InstallTarget) -> Known | None:
        """What the pin's own index or channel was seen to offer for it. The newest comes first."""
        candidates = [
            each for each in self._catalogue.candidates(pin.name) if each.evidence != "imported"
        ]
        without_code = (Candidate(row, "scanned") for row in self._catalogue.rows(pin.name))
        python = "" if pin.is_for_any_python else target.python
        for candidate in *candidates, *(each for each in without_code if _is_settled(each.row)):
            if candidate.fits_python(python) and self._is_it(candidate.row, pin, target):
                known = _as_known(candidate.row, candidate.evidence)
                # A loose spec stands for the other half of a split package too.
                is_loose = pin.installer == "conda" and not pin.build_string
                return (
                    known._replace(distribution=candidate.row.distribution) if is_loose else known
                )
        return None

    def _is_it(self, row: Row, pin: Pin, target: InstallTarget) -> bool:
        build, source = row.build, self._catalogue.summary.source(row.build.source)
        if build.installer != pin.installer or build.platform not in (target.platform, NOARCH):
            return False
        if pin.installer == "conda":
            is_in_its_channel = not pin.places or source.home in pin.places
            if not pin.build_string:
                return is_in_its_channel and _is_admitted(row, pin)
            return (
                is_in_its_channel
                and build.package == f"{pin.name}-{pin.version}-{pin.build_string}"
            )
        its_indexes = [place.rstrip("/") for place in pin.places or [""]]
        is_in_its_index = index_url(build, source) in its_indexes
        return is_in_its_index and satisfies(build.version, pin.specifier)


def _is_admitted(row: Row, pin: Pin) -> bool:
    """Tell whether a conda build meets a loose spec, and the toolkit that stands beside it."""
    said = row.distribution.metadata
    is_named = CondaNeed(pin.name, pin.specifier).admits(said.version, said.build_string)
    asked = [numbers(each.lowest) for each in read_needs(pin.requires) if each.is_bounded]
    own = row.toolkit.oldest if row.toolkit else ()
    return is_named and all(own[: len(each[:2])] == each[:2] for each in asked)


def _is_settled(row: Row) -> bool:
    return row.state in ("scanned", "no-gpu-code", "external", "cpu-only")


def _as_known(row: Row, evidence: str) -> Known:
    """Take a row as known, without the kernels of its other half, which is listed by itself."""
    said, build = row.distribution.metadata, row.build
    distribution = describe(said, NO_CODE) if build.code_in else row.distribution
    return Known(distribution, evidence, build.filename if build.hashes else "", build.sha256)


_PAGES_AT_A_TIME = 6
_OFFLINE = "it is not known by its hash, and nothing is fetched offline"


def _package(pin: Pin, distribution: Distribution, evidence: str = "") -> Package:
    return Package(distribution, evidence=evidence, pin=pin)


def _is_release(pin: Pin, said: Metadata) -> bool:
    """Tell whether an archive is the pin's release. Some indexes have labels only in names."""
    if pin.installer == "conda" or not said.name:
        return said.name in ("", pin.name) and (not said.version or said.version == pin.version)
    wanted, found = (version_order(release_of(each)) for each in (pin.version, said.version))
    return canonical_name(said.name) == pin.name and (not pin.version or wanted == found)


def _has_changed_on_disk(pin: Pin) -> bool:
    """Tell whether a wheel of the project's own was built again since it was locked."""
    if not (is_local(pin.url) and pin.sha256 and not pin.places):
        return False
    with suppress(OSError), local_path(pin.url).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() != pin.sha256
    return True


class Archives:
    def __init__(self, known: KnownBuilds, locator: IndexLocator, target: InstallTarget) -> None:
        self._known, self._locator, self.target = known, locator, target
        self._done: dict[Pin, Package] = {}
        self.notes: dict[Pin, str] = {}
        """On how an index was read for a pin."""

    def __getitem__(self, pin: Pin) -> Package:
        return self._done[pin]

    def is_likely(self, pin: Pin) -> bool:
        return hints.suggests_gpu_code(pin, self._known.scanned_names)

    def examine(self, pins: Iterable[Pin]) -> None:
        """Examine the pins in one go, so that the user is told once how much will be downloaded."""
        unknown = []
        for pin in dict.fromkeys(pin for pin in pins if pin not in self._done):
            if archive := self._without_network(pin):
                self._done[pin] = archive
            elif self._locator.offline and self._locator.is_out_of_reach(pin.url):
                self._done[pin] = self._by_name(pin) or self._without_an_index(pin, _OFFLINE)
            else:
                unknown.append(pin)
        if unknown:
            self._done |= self._from_sources(unknown)

    def _without_network(self, pin: Pin) -> Package | None:
        is_cpu_build = hints.is_labelled_cpu(pin) and pin.form == "built"
        if is_cpu_build and not pin.obstacle:
            return _package(pin, describe(hints.metadata_by_name(pin)))
        if pin.obstacle:
            return self._unexamined(pin, pin.obstacle)
        if pin.form == "folder":
            return self._in_folder(pin)
        if pin.form == "repository":
            return self._in_repository(pin)
        if pin.form == "sdist":
            listing = known_listing(pin)
            return self._as_source(pin, listing) if listing else None
        if not (digest := pin.sha256 or pin.md5) or _has_changed_on_disk(pin):
            return None
        if archive := self._by_digest(pin, digest):
            return archive
        measurement = user_cache.recall(Measurement, "listings", self._listing_key(pin))
        return self._measured(pin, measurement) if measurement else None

    def _in_folder(self, pin: Pin) -> Package:
        if not is_project_folder(folder := local_path(pin.url)):
            return self._unexamined(pin, "its folder holds no project")
        return self._as_source(pin, list_folder(folder))

    def _in_repository(self, pin: Pin) -> Package:
        """List a repository. git itself keeps to this machine if it has to."""
        from archmatrix.inputs.projects.repositories import list_repository

        try:
            return self._as_source(pin, list_repository(pin, is_confined=self._locator.is_confined))
        except ArchmatrixError as error:
            return self._unexamined(pin, f"its repository was not read: {error}")

    def _as_source(self, pin: Pin, listing: SourceListing) -> Package:
        if listing.gpu_source:
            why = f"it comes as source code for a GPU ({listing.gpu_source}), which is not built"
            unexamined = self._unexamined(replace(pin, is_suspect=True), why)
            return replace(unexamined, gpu_source=listing.gpu_source)
        if listing.binary:
            why = f"it comes as source code that holds the library {listing.binary}"
            return self._unexamined(replace(pin, is_suspect=True), why)
        if listing.unseen:
            return self._unexamined(
                pin, f"the files of its submodule {listing.unseen} are not there"
            )
        if pin.form == "sdist" and (is_vendor_package(pin.name) or whole_of(pin.name).is_framework):
            return self._unexamined(pin, "its sdist is only a placeholder for its wheels")
        return _package(pin, describe(hints.metadata_by_name(pin)))

    def _listing_key(self, pin: Pin) -> str:
        return repr((pin.sha256 or pin.md5, self._locator.mirror or (pin.url, pin.places)))

    def _without_an_index(self, pin: Pin, why: str) -> Package:
        """As a last resort, find a pin by any of its hashes, though only the index can choose."""
        known = (self._by_digest(replace(pin, sha256=each), each) for each in pin.hashes)
        by_pin = {package.pin: package for package in known if package and package.pin}
        fitting = fitting_wheels(by_pin, self.target)
        return by_pin[fitting[0]] if fitting else self._unexamined(pin, why)

    def _by_digest(self, pin: Pin, digest: str) -> Package | None:
        """Find a pin by its hash. One that belongs to another release is no evidence."""
        row = self._known.with_digest(digest)
        if row and not _is_release(pin, row.distribution.metadata):
            return None
        if row and not row.is_borrowed:
            return _package(replace(pin, filename=row.filename), row.distribution, row.evidence)
        measurement = user_cache.recall(Measurement, "archives", digest)
        if measurement and _is_release(pin, measurement.contents.metadata):
            return self._measured(replace(pin, filename=measurement.filename), measurement)
        if row and self._locator.offline:
            return _package(replace(pin, filename=row.filename), row.distribution, row.evidence)
        return None

    def _by_name(self, pin: Pin) -> Package | None:
        """Find a pin by its name in the data, which offline stands in for the index."""
        if pin.filename or pin.form != "built":
            return None
        row = self._known.listed_as(pin, self.target)
        if row is None or (pin.hashes and row.sha256 not in ("", *pin.hashes)):
            return None
        named = replace(pin, version=row.distribution.version, sha256=row.sha256)
        is_left_open = not pin.version if pin.installer == "pip" else not pin.build_string
        named = replace(named, is_chosen_here=is_left_open)
        return _package(replace(named, filename=row.filename), row.distribution, row.evidence)

    def _measured(self, pin: Pin, measurement: Measurement) -> Package:
        if not _is_release(pin, measurement.contents.metadata):
            return self._unexamined(pin, "its archive holds another package or version")
        said = replace(measurement.contents.metadata, python=self.target.python)
        return _package(
            pin,
            describe_package(said, measurement.contents.libraries, self.target.platform),
            "scanned",
        )

    def _unexamined(self, pin: Pin, why: str) -> Package:
        code = Code(unmeasured=Unmeasured("not-examined", why))
        distribution = describe(hints.metadata_by_name(pin), code)
        return Package(distribution, evidence="", not_examined=why, pin=pin)

    def _from_sources(self, pins: list[Pin]) -> dict[Pin, Package]:
        from archmatrix.inputs.projects.downloading import WantedArchive, measure_all

        archives, asked_for = {}, {}
        wanted: dict[str, WantedArchive] = {}  # several pins may come to one file
        for pin, found in self._find(pins):
            self.notes[pin] = found.note
            if found.pin.obstacle and not found.pin.is_suspect:
                archives[pin] = self._without_an_index(found.pin, found.pin.obstacle)
            elif archive := self._without_network(found.pin):
                archives[pin] = archive
            elif found.pin.form == "sdist":
                archives[pin] = self._listed(found)
            else:
                key = found.pin.sha256 or found.addresses[0].url
                listing_key, is_likely = self._listing_key(found.pin), self.is_likely(found.pin)
                wanted.setdefault(key, WantedArchive.of(found, listing_key, is_likely=is_likely))
                asked_for[pin] = wanted[key]
        measure_all(list(wanted.values()))
        for pin, archive_file in asked_for.items():
            if archive_file.measurement:
                archives[pin] = self._measured(archive_file.pin, archive_file.measurement)
            else:
                failed = replace(archive_file.pin, is_suspect=archive_file.is_damaged)
                archives[pin] = self._unexamined(failed, archive_file.failure)
        return archives

    def _listed(self, found: LocatedPin) -> Package:
        from archmatrix.inputs.projects.sdists import listing_of

        try:
            return self._as_source(found.pin, listing_of(found))
        except ArchmatrixError as error:
            return self._unexamined(found.pin, f"its sdist could not be read: {error}")

    def _find(self, pins: Sequence[Pin]) -> Iterator[tuple[Pin, LocatedPin]]:
        if wheels := [pin for pin in pins if pin.installer == "pip"]:
            from archmatrix.inputs.projects.finding_wheels import WheelFinder

            finder = WheelFinder(self._locator, self.target)
            with ThreadPoolExecutor(_PAGES_AT_A_TIME) as threads:
                yield from zip(wheels, threads.map(finder.find, wheels), strict=True)
        if packages := [pin for pin in pins if pin.installer == "conda"]:
            from archmatrix.inputs.projects.finding_conda import CondaFinder

            channels = CondaFinder(self._locator, self.target.platform)
            yield from zip(packages, channels.find_all(packages), strict=True)
