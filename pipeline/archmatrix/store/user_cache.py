"""What `check` and `doctor` have measured, in the user's own cache folder. Safe to delete."""

import atexit
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from archmatrix.common.files import read_cached, replacing, short_digest
from archmatrix.model.records import READER_VERSION, Contents

T = TypeVar("T")

_REVISION = 2
"""Raise this when more is noted of a file, and the published records need no new scan."""


class Measurement(Struct, frozen=True):
    filename: str
    contents: Contents
    validators: dict[str, str] = {}
    """The server's ETag and date, for an archive that is known only by its address."""


def cache_folder() -> Path:
    if chosen := os.environ.get("ARCHMATRIX_CACHE"):
        return Path(chosen).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("archmatrix", appauthor=False)


def writable_folder() -> Path:
    """Return a folder for downloads. The temporary one is the last resort, as it may be small."""
    with suppress(OSError):
        (folder := cache_folder()).mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return _stand_in()


def index_folder() -> Path:
    """Return the folder for the indexes that a project's check reads."""
    return writable_folder() / "indexes"


@cache
def _stand_in() -> Path:
    folder = tempfile.mkdtemp(prefix="archmatrix-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _path(section: str, key: str) -> Path:
    """Return the path of an entry. A better reader has others, and no key becomes a path."""
    name = key if key.isalnum() and key.isascii() and len(key) <= 64 else short_digest(key)
    return cache_folder() / f"reader-{READER_VERSION}.{_REVISION}" / section / f"{name}.json"


def recall(kind: type[T], section: str, key: str) -> T | None:
    with suppress(OSError):
        return read_cached(kind, _path(section, key))
    return None


def keep(section: str, key: str, value: object) -> None:
    """Cache a value if that is possible. A command without a writable cache still answers."""
    with suppress(OSError), replacing(_path(section, key)) as file:
        file.write(msgspec.json.encode(value))


@contextmanager
def download_folder() -> Iterator[Path]:
    """Make a folder that is locked while in use, so that a killed run's can be cleared."""
    from filelock import FileLock

    cache = writable_folder()
    for left in (path for path in cache.glob("downloads-*") if path.is_dir()):
        with suppress(OSError), FileLock(left.with_suffix(".lock"), blocking=False):
            _remove(left)
    folder = cache / f"downloads-{uuid.uuid4().hex}"
    with FileLock(folder.with_suffix(".lock")):
        folder.mkdir()
        try:
            yield folder
        finally:
            _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # Windows keeps a file that is open
        folder.with_suffix(".lock").unlink()
