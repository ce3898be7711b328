"""Files that are read into frozen types: the package's own facts, and notes in the cache."""

import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec

from archmatrix.common.files import write_text

T = TypeVar("T")


def read_facts(kind: type[T], path: Path) -> T:
    return msgspec.convert(tomllib.loads(path.read_text("utf-8")), kind, str_keys=True)


def read_cached(kind: type[T], path: Path) -> T | None:
    """The cache is safe to delete, so a damaged file in it is as good as none."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, NotADirectoryError, ValueError, msgspec.DecodeError):
        return None


def write_cached(path: Path, value: object) -> None:
    write_text(path, msgspec.json.encode(value).decode())
