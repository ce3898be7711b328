"""The folder that holds data/ and reports/."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from archmatrix.common.files import TEMPORARY, safe_name
from archmatrix.common.text import decode

_NAMES_A_SOURCE = re.compile(r"sources\b.*\b(channel|index)\s*=", re.IGNORECASE | re.DOTALL)
_PACKAGE = Path(__file__).parents[1]
# Inside the package when installed from a wheel, and beside it in a checkout.
_BUNDLED = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1] / "data"


def bundled_data() -> Path:
    return _BUNDLED


def _unpack_bundle(data: Path) -> None:
    """Unpack the archive in which a wheel has its stored files. hatch_build.py makes it."""
    bundle = data / "stored.tar.zst"
    if not bundle.exists():
        return
    from archmatrix.common.streams import chunks_of
    from archmatrix.measure.archives.tars import tar_members, unzstd

    with bundle.open("rb") as file:
        for member in tar_members(unzstd(chunks_of(file)), lambda path: True):
            (data / member.path).parent.mkdir(parents=True, exist_ok=True)
            (data / member.path).write_bytes(b"".join(member.chunks))
    bundle.unlink()


def _has_a_format(path: Path) -> bool:
    """Tell whether this is a stored file of ours. Each begins with the number of its format."""
    try:
        with path.open("rb") as file:
            return re.match(rb'\{\s*"format": *[0-9]+,\s*"source', file.read(64)) is not None
    except OSError:
        return False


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
        """Return the file that exists while summary.json may be behind the records."""
        return self.cache / "unsummarized"

    @property
    def sources_file(self) -> Path:
        own = self.data / "sources.toml"
        return own if own.exists() else bundled_data() / "sources.toml"

    @property
    def is_ours(self) -> bool:
        """Tell our data/ from that of the many other projects that have such a folder."""
        sources = self.data / "sources.toml"
        if sources.is_file() and _NAMES_A_SOURCE.search(decode(sources.read_bytes())):
            return True
        stored = [self.data / "summary.json", *self.data.glob("selection/*.json")]
        return self.unsummarized.exists() or any(map(_has_a_format, stored))

    def index_folder(self, source: str) -> Path:
        return self.cache / "indexes" / safe_name(source)

    def start_from_bundle(self) -> None:
        if self.data.exists():
            return
        copy = self.root / f".data-{os.getpid()}.tmp"
        shutil.rmtree(copy, ignore_errors=True)
        try:
            # Not copy2: an installed package may be read-only.
            skipped = shutil.ignore_patterns("cache")
            shutil.copytree(bundled_data(), copy, ignore=skipped, copy_function=shutil.copyfile)
            _unpack_bundle(copy)
            copy.rename(self.data)
        except OSError:
            shutil.rmtree(copy, ignore_errors=True)
            if not self.data.exists():  # else another run was first
                raise

    @contextmanager
    def locked(self, on_wait: Callable[[str], None]) -> Iterator[None]:
        """Admit one run at a time. The system releases the lock however the process ends."""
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
        for temporary in [*self.data.rglob(TEMPORARY), *self.reports.rglob(TEMPORARY)]:
            if temporary.is_dir():
                shutil.rmtree(temporary, ignore_errors=True)
            else:
                temporary.unlink(missing_ok=True)


def workspace_in(folder: str | os.PathLike[str]) -> Workspace:
    return Workspace(Path(folder).expanduser() / "data")
