"""The work on one archive. It is self-contained, so that any process or machine can do it."""

import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from archmatrix.common.errors import DamagedError, SourceError
from archmatrix.common.files import safe_name, short_digest
from archmatrix.measure.package import MeasuredLibraries
from archmatrix.model.builds import Build
from archmatrix.model.records import Record
from archmatrix.sources.archives import reason_for
from archmatrix.sources.http.client import Client, Timeouts
from archmatrix.sources.http.locations import Location
from archmatrix.sources.source import Offer
from archmatrix.store.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Artifacts:
    """What the stages leave for one build. No name from a package is used as a path."""

    folder: Path
    filename: str

    @classmethod
    def of(cls, workspace: Workspace, build: Build) -> "Artifacts":
        identity = f"{build.key} {build.sha256 or build.md5} {build.manifest_sha256}"
        return cls(workspace.cache / "archives" / short_digest(identity), build.filename)

    @property
    def whole(self) -> Path:
        return self.folder / safe_name(self.filename)

    @property
    def parts(self) -> Path:
        """A sparse copy that holds only the directory, the metadata and the new libraries."""
        return self.folder / "parts.zip"

    @property
    def extracted(self) -> Path:
        return self.folder / "extracted.json"

    @property
    def downloaded(self) -> bool:
        return self.whole.exists() or self.parts.exists()

    @property
    def exist(self) -> bool:
        return self.downloaded or self.extracted.exists()

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(frozen=True, slots=True)
class Job:
    offer: Offer
    """Without URLs where the source may not be contacted."""
    artifacts: Artifacts
    location: Location
    timeouts: Timeouts
    engine: str
    known: MeasuredLibraries
    in_parts: bool
    """Whether it may be read by Range."""

    @property
    def build(self) -> Build:
        return self.offer.build


@dataclass(frozen=True, slots=True)
class Outcome:
    record: Record | None = None
    validators: dict[str, str] = field(default_factory=dict)
    """The headers that will show whether the file has changed."""
    key: str = ""
    received: int = 0
    failure: str = ""
    crashed: bool = False
    unanswered: bool = False
    """The file did not come, so nothing is known to be wrong with it."""


Stages = Callable[[Job, Client], Outcome]
"""The stages that one archive goes through."""
Work = Callable[[Job, Callable[[int], None] | None], Outcome]
"""Does a job, and never raises. The second argument is told of the bytes as they arrive."""


def run_job(stages: Stages, job: Job, on_bytes: Callable[[int], None] | None) -> Outcome:
    """Take an archive through its stages. A failure is an outcome, and costs no other archive."""
    with closing(Client(job.location, job.timeouts, on_bytes)) as client:
        try:
            outcome = _until_undamaged(stages, job, client)
        except SourceError as error:  # what has come is kept, to be resumed
            outcome = Outcome(failure=reason_for(error), unanswered=True)
        except Exception as error:
            job.artifacts.discard()
            outcome = Outcome(failure=reason_for(error))
        return replace(outcome, key=job.build.key, received=client.received)


def _until_undamaged(stages: Stages, job: Job, client: Client) -> Outcome:
    """Run the stages. After damage, fall back on the archive, the source, and the whole file."""
    artifacts = job.artifacts
    while True:
        was_on_disk, was_extracted = artifacts.exist, artifacts.extracted.exists()
        try:
            return stages(job, client)
        except DamagedError:
            if was_extracted and artifacts.downloaded:
                artifacts.extracted.unlink()
            elif was_on_disk and job.offer.urls:
                artifacts.discard()
            elif artifacts.parts.exists() and job.offer.urls:
                # A range may have lied, or RECORD may be wrong. The whole file settles it.
                artifacts.discard()
                job = replace(job, in_parts=False)
            else:
                raise
