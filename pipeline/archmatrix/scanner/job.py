"""The work on one archive. It is self-contained, so that any process or machine can do it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from archmatrix.common.files import safe_name, short_digest
from archmatrix.measure.package import MeasuredLibraries
from archmatrix.model.builds import Build
from archmatrix.model.records import Record
from archmatrix.sources.http.client import Patience
from archmatrix.sources.http.locations import Location
from archmatrix.sources.source import Offer
from archmatrix.store.workspace import Workspace

Step = Literal["download", "extract", "inspect", "table"]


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
    step: Step
    offer: Offer
    """Without URLs where the source may not be contacted."""
    artifacts: Artifacts
    location: Location
    patience: Patience
    engine: str
    known: MeasuredLibraries
    in_parts: bool
    """Whether it may be read by Range."""

    @property
    def build(self) -> Build:
        return self.offer.build


@dataclass(frozen=True, slots=True)
class Outcome:
    key: str
    record: Record | None = None
    failure: str = ""
    crashed: bool = False
    unanswered: bool = False
    """The file did not come, so nothing is known to be wrong with it."""
    received: int = 0
    validators: dict[str, str] = field(default_factory=dict)


Work = Callable[[Job, Callable[[int], None] | None], Outcome]
"""Does a job, and never raises. The second argument is told of the bytes as they arrive."""
