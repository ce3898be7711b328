"""What every archive format, and every installed package, is turned into."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from archmatrix.common.errors import DamagedError
from archmatrix.common.text import printable
from archmatrix.measure.kernel_files import is_in_a_database
from archmatrix.model.distributions import Metadata, VersionFile
from archmatrix.model.libraries import Library
from archmatrix.model.versions import canonical_name
from archmatrix.profiles.vendors import own_libraries

_SHARED_LIBRARY = re.compile(r"\.(dll|pyd|so(\.[0-9][\w.+-]*)?)$", re.IGNORECASE)
_NOT_LIBRARIES = (".py", ".debug", ".sig", ".hmac", ".txt", ".json", ".pyc")
_GPU_CODE_FILE = re.compile(r"\.(cubin|fatbin|ptx|hsaco|co)$", re.IGNORECASE)
# C++ headers and these files have no extension either.
_TEXT = re.compile(
    r"(^|/)((include|licenses|share/(doc|man))/(.*/)?[^./]+"
    r"|(LICEN[CS]E|COPYING|NOTICE|README|AUTHORS|VERSION|PKG-INFO|Makefile)[^./]*)$"
)
_PROGRAM_OR_OBJECT = re.compile(r"(^|/)[^./]+$|\.(exe|a|lib|o|obj|bin)$", re.IGNORECASE)

Wanted = Callable[[str], bool]


@dataclass(frozen=True, slots=True)
class Member:
    """A file of a package."""

    path: str
    size: int
    chunks: Iterable[bytes]
    claimed_sha256: str = ""
    """From the archive's own manifest."""
    crc32: int | None = None
    independent: bool = False
    """Whether it can be read at any time. If not, only before the next member is asked for."""


class PackageFiles(Protocol):
    """The files of one package, in an archive or on disk."""

    def manifest(self, wanted: Wanted) -> list[Member] | None:
        """Its files, not to be read, if it can name them without unpacking."""

    def members(self, wanted: Wanted) -> Generator[Member, None, None]:
        """Its regular files, so a link is counted once, as its target."""

    def paths(self) -> Iterable[str]:
        """Return the paths of its files, once the members have been read."""

    def metadata(self) -> Metadata:
        """Return its metadata. That of a .tar.bz2 is empty until the members have been read."""


class Archive(PackageFiles, Protocol):
    size: int
    """In bytes, as it is downloaded."""

    def manifest_sha256(self) -> str:
        """A digest that changes whenever one of its files does. Empty if it has no manifest."""


def is_gpu_code_file(path: str) -> bool:
    return bool(_GPU_CODE_FILE.search(path))


def is_other_binary(path: str) -> bool:
    """Whether it could, by its name, be a program, a static library or an object file."""
    could = _PROGRAM_OR_OBJECT.search(path) and not _TEXT.search(path)
    return bool(could) and ".dist-info/" not in path and not is_in_a_database(path)


def is_shared_library(path: str) -> bool:
    return bool(_SHARED_LIBRARY.search(path)) and not path.endswith(_NOT_LIBRARIES)


def is_always_read(path: str) -> bool:
    """Tell whether a file is always read. Other binaries are only if no library has own code."""
    is_kernel_file = is_gpu_code_file(path) and not is_in_a_database(path)
    return is_shared_library(path) or is_kernel_file or path.endswith(".kpack")


def has_own_shared_code(libraries: Iterable[Library], package: str) -> bool:
    return bool(
        own_libraries([each for each in libraries if is_shared_library(each.path)], package)
    )


def may_hold_gpu_code(path: str) -> bool:
    return is_always_read(path) or is_other_binary(path) or is_in_a_database(path)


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


def version_file_path(package: str) -> str:
    return f"{canonical_name(package).replace('-', '_')}/version.py"


def parse_version_file(text: str) -> VersionFile | None:
    def literal(name: str) -> str:
        pattern = (
            rf"""^{name}\b[^=\n]*=\s*(?:['"]([\w.+-]{{1,80}})['"]|(True|False|[0-9.]{{1,9}}))"""
        )
        match = re.search(pattern, text, re.MULTILINE)
        return (match[1] or match[2]) if match else ""

    literals = [literal(name) for name in ("__version__", "cuda", "rocm", "hip", "debug")]
    return VersionFile(*literals) if any(literals) else None
