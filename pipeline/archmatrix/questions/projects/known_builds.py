"""Looks up the archives of a project in the published data."""

from typing import NamedTuple

from archmatrix.advice.catalogue import Catalogue
from archmatrix.advice.options import Candidate, is_waiting
from archmatrix.model.code import NO_CODE
from archmatrix.model.distributions import Distribution
from archmatrix.model.platforms import NOARCH
from archmatrix.model.projects import InstallTarget, Pin
from archmatrix.model.rows import Row
from archmatrix.model.versions import satisfies
from archmatrix.sources.kinds import describe
from archmatrix.sources.wheels.install import index_url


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
        if row is None or not is_waiting(row):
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
        for candidate in *candidates, *(each for each in without_code if _is_settled(each.row)):
            if candidate.fits_python(target.python) and self._is_it(candidate.row, pin, target):
                return _as_known(candidate.row, candidate.evidence)
        return None

    def _is_it(self, row: Row, pin: Pin, target: InstallTarget) -> bool:
        build, source = row.build, self._catalogue.summary.source(row.build.source)
        if build.installer != pin.installer or build.platform not in (target.platform, NOARCH):
            return False
        if pin.installer == "conda":
            is_in_its_channel = not pin.places or source.home in pin.places
            return (
                is_in_its_channel
                and build.package == f"{pin.name}-{pin.version}-{pin.build_string}"
            )
        its_indexes = [place.rstrip("/") for place in pin.places or [""]]
        is_in_its_index = index_url(build, source) in its_indexes
        return is_in_its_index and satisfies(build.version, pin.specifier)


def _is_settled(row: Row) -> bool:
    return row.state in ("scanned", "no-gpu-code", "external", "cpu-only")


def _as_known(row: Row, evidence: str) -> Known:
    """A row has the kernels of a split package's other half, which a project lists by itself."""
    said, build = row.distribution.metadata, row.build
    distribution = describe(said, NO_CODE) if build.code_in else row.distribution
    return Known(distribution, evidence, build.filename if build.hashes else "", build.sha256)
