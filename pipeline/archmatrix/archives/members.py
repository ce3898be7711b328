"""What every archive format is turned into."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from archmatrix.model.errors import DamagedError
from archmatrix.model.text import printable

_SHARED_LIBRARY = re.compile(r"\.(dll|pyd|so(\.[0-9][\w.+-]*)?)$", re.IGNORECASE)
_NOT_LIBRARIES = (".py", ".debug", ".sig", ".hmac", ".txt", ".json", ".pyc")

Wanted = Callable[[str], bool]


@dataclass(frozen=True, slots=True)
class Member:
    """A file in an archive."""

    path: str
    size: int
    chunks: Iterable[bytes]
    claimed_sha256: str = ""
    """From the archive's own manifest."""
    crc32: int | None = None
    independent: bool = False
    """Whether it can be read at any time. If not, only before the next member is asked for."""


@dataclass(frozen=True, slots=True)
class Description:
    """What an archive says about itself."""

    name: str = ""
    version: str = ""
    build: str = ""
    tags: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    toolkit: str = ""
    metadata_sha256: str = ""
    manifest_sha256: str = ""


class Archive(Protocol):
    def listed(self) -> list[Member] | None:
        """Its shared libraries, not to be read, if a manifest names them without unpacking."""

    def members(self, wanted: Wanted) -> Generator[Member, None, None]:
        """Its regular files, so a link is counted once, as its target."""

    def describe(self) -> Description:
        """For a .tar.bz2, this is empty until the members have been read."""


def is_shared_library(path: str) -> bool:
    return bool(_SHARED_LIBRARY.search(path)) and not path.endswith(_NOT_LIBRARIES)


def member_path(name: str) -> str:
    """A name to show. It is never used as a path on disk."""
    return printable(name.removeprefix("./"))


@contextmanager
def damage(what: str, *kinds: type[BaseException]) -> Iterator[None]:
    """Translate a library's complaints about bad data."""
    try:
        yield
    except DamagedError:
        raise
    except kinds as error:
        if isinstance(error, OSError) and error.errno not in (None, 22):  # 22: a negative offset
            raise
        raise DamagedError(f"{what} is corrupt or truncated ({error})") from error
