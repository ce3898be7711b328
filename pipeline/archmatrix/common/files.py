"""Files that appear whole or not at all, under safe names, and files that are read into types."""

import hashlib
import os
import secrets
import tomllib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar
from urllib.parse import quote

import msgspec

Where = str | os.PathLike[str]

TEMPORARY = ".*.tmp"
_MAX_NAME = 180


def safe_name(text: str) -> str:
    """One path component for any text, distinct for distinct texts."""
    name = quote(text, safe="+", errors="backslashreplace")
    name = "%2E" + name[1:] if name.startswith(".") else name
    if len(name) > _MAX_NAME:
        return f"{name[: _MAX_NAME - 17]}-{short_digest(name)}"
    return name


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def digest_of(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:24]


def digest_of_values(*values: object) -> str:
    return digest_of([msgspec.msgpack.encode(values)])


def json_files_in(folder: Path) -> list[str]:
    """List the JSON files at any depth, in order. `glob` would skip an unreadable folder."""

    def unless_absent(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError) or Path(error.filename).is_symlink():
            raise error

    return sorted(
        f"{parent}{os.sep}{name}"
        for parent, _, names in os.walk(folder, onerror=unless_absent)
        for name in names
        if name.endswith(".json")
    )


def stamp_of(path: Where) -> str:
    return stamp_from(os.stat(path))  # noqa: PTH116 (a Path for each of 20,000 files is slow)


def stamp_from(status: os.stat_result) -> str:
    """Return a stamp that changes whenever the file does, even if its date is put back."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that appears whole or not at all. Of several writers, the last one wins."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(6)}.tmp")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    """Write a file whole, and leave it untouched if it is unchanged."""
    if not path.is_file() or path.read_bytes() != data:
        with replacing(path) as file:
            file.write(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def remove_all_but(folder: Path, kept: Collection[Path], pattern: str = "*.json") -> None:
    for path in folder.glob(pattern):
        if path not in kept:
            path.unlink()


T = TypeVar("T")


def read_facts(kind: type[T], path: Path) -> T:
    return msgspec.convert(tomllib.loads(path.read_text("utf-8")), kind, str_keys=True)


def read_cached(kind: type[T], path: Path) -> T | None:
    """Read a file of the cache. A damaged one is as good as none."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, NotADirectoryError, ValueError, msgspec.DecodeError):
        return None


def write_cached(path: Path, value: object) -> None:
    write_text(path, msgspec.json.encode(value).decode())


def in_parts(name: str, pieces: Iterable[str], limit: int) -> Iterator[tuple[str, list[str]]]:
    """Divide a file that would pass `limit` between its pieces: NAME.csv, NAME-2.csv and so on."""
    stem, _, extension = name.rpartition(".")
    part: list[str] = []
    size, number = 0, 1
    for piece in pieces:
        if part and size + len(piece) > limit:
            yield name, part
            part, size, number = [], 0, number + 1
            name = f"{stem}-{number}.{extension}"
        part.append(piece)
        size += len(piece)
    yield name, part
