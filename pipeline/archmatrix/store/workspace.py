"""The folder that holds data/ and reports/."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from archmatrix.model.errors import ArchmatrixError, DamagedError
from archmatrix.model.files import TEMPORARY
from archmatrix.model.plain import from_plain
from archmatrix.model.text import decode

T = TypeVar("T")

FORMAT = 1
"""Of every file under data/. Raise it only together with a migration from the one before."""


class NewerFormatError(ArchmatrixError):
    """A file that a later release wrote. It is neither read nor overwritten."""


def bundled_data() -> Path:
    """Inside the package when installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "data" if (package / "data").is_dir() else package.parents[1] / "data"


def parse_stored(data: bytes) -> dict[str, Any]:
    try:
        document = json.loads(decode(data))
        written_in = int(document["format"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedError("truncated or not valid JSON") from error
    if written_in > FORMAT:
        raise NewerFormatError(f"written in format {written_in} by a newer archmatrix; upgrade")
    return dict(document)


def read_cached(kind: type[T], path: Path) -> T | None:
    """The cache is safe to delete, so a damaged file in it is as good as none."""
    try:
        return from_plain(kind, json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


@dataclass(frozen=True, slots=True)
class Workspace:
    data: Path

    @property
    def root(self) -> Path:
        return self.data.parent

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def cache(self) -> Path:
        return self.data / "cache"

    @property
    def unsummarized(self) -> Path:
        """Exists while summary.json may be behind the records."""
        return self.cache / "unsummarized"

    @property
    def sources_file(self) -> Path:
        own = self.data / "sources.toml"
        return own if own.exists() else bundled_data() / "sources.toml"

    def start_from_bundle(self) -> None:
        if self.data.exists():
            return
        copy = self.root / f".data-{os.getpid()}.tmp"
        shutil.rmtree(copy, ignore_errors=True)
        try:
            # Not copy2: an installed package may be read-only.
            skipped = shutil.ignore_patterns("cache")
            shutil.copytree(bundled_data(), copy, ignore=skipped, copy_function=shutil.copyfile)
            copy.rename(self.data)
        except OSError:
            shutil.rmtree(copy, ignore_errors=True)
            if not self.data.exists():  # else another run was first
                raise

    @contextmanager
    def locked(self, on_wait: Callable[[str], None]) -> Iterator[None]:
        """One run at a time. The system releases the lock however the process ends."""
        from filelock import FileLock, Timeout

        self.cache.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.cache / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait(f"waiting for another run in {self.root} to finish")
            lock.acquire()
        try:
            self._sweep()
            yield
        finally:
            lock.release()

    def _sweep(self) -> None:
        """Remove what a killed run was still writing."""
        for copy in self.root.glob(".data-*.tmp"):
            shutil.rmtree(copy, ignore_errors=True)
        shutil.rmtree(self.cache / "scratch", ignore_errors=True)
        for temporary in [*self.data.rglob(TEMPORARY), *self.reports.glob(TEMPORARY)]:
            temporary.unlink(missing_ok=True)


def workspace_in(folder: str | os.PathLike[str]) -> Workspace:
    return Workspace(Path(folder).expanduser() / "data")
