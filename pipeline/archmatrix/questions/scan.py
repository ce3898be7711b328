"""What GPU code is in this library, archive or folder?"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from archmatrix.archives import opening
from archmatrix.archives.members import Description, Member, is_shared_library
from archmatrix.binaries.reader import is_binary
from archmatrix.binaries.sections import HEAD_BYTES
from archmatrix.compatibility.coverage import weigh
from archmatrix.compatibility.subject import Subject
from archmatrix.model.errors import ArchmatrixError, DamagedError, UsageError
from archmatrix.model.libraries import CodeSet, Library
from archmatrix.model.platforms import platform_of
from archmatrix.model.rows import Code
from archmatrix.model.streams import Cursor, chunks_of
from archmatrix.model.targets import sort_targets
from archmatrix.model.text import printable
from archmatrix.model.toolkits import conda_needs, holder_names, split_dependency, wheel_needs
from archmatrix.model.vendors import is_vendor_library
from archmatrix.stages.measuring import Engine, engine_named, for_each, read_member

_OTHER_BINARY = re.compile(
    r"(^|/)[^./]+$|\.(exe|a|lib|o|obj|cubin|fatbin|ptx|hsaco|co|bin)$", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Scan:
    path: str
    libraries: tuple[Library, ...]
    code: Code
    description: Description = field(default_factory=Description)

    @property
    def declared(self) -> tuple[str, ...]:
        return max((library.declared for library in self.libraries), key=len, default=())

    @property
    def with_code(self) -> list[Library]:
        return [library for library in self.libraries if library.has_gpu_code]

    def subject(self, toolkit: str = "", platform: str = "") -> Subject:
        """With the toolkit and platform that the file shows, unless they are given."""
        said = self.description
        is_windows = any(
            each.path.lower().endswith((".dll", ".pyd", ".exe")) for each in self.libraries
        )
        tagged = platform_of(said.tags[0].rpartition("-")[2]) if said.tags else ""
        platform = platform or tagged or ("win-64" if is_windows else "linux-64")
        needs = (
            conda_needs(said.requires, said.build)
            if said.build
            else wheel_needs(said.requires, platform, "")
        )
        code, holders = self.code, holder_names(said.name)
        holder = next((line for line in said.requires if split_dependency(line)[0] in holders), "")
        if said.toolkit and said.build and holder and not code.exists:
            code = Code(unmeasured=f"its kernels are in {holder}; check that package")
        return Subject(code, toolkit or needs.toolkit or said.toolkit, platform, needs.cudnn)

    def as_json(self) -> dict[str, Any]:
        parts = {part.path: part for part in self.code.parts}
        return {
            "path": self.path,
            "built_for": list(self.code.built_for),
            "partial": list(self.code.partial),
            "architectures": list(self.code.architectures),
            "declared": list(self.declared),
            "unmeasured": self.code.unmeasured or None,
            "libraries": [
                {
                    "path": library.path,
                    "built_for": list(
                        parts[library.path].built_for if library.path in parts else ()
                    ),
                    "targets": entries(each for each in library.code if each.is_standard),
                    "embedded": entries(each for each in library.code if not each.is_standard),
                    "role": parts[library.path].role if library.path in parts else None,
                    "external": library.external or None,
                }
                for library in self.with_code
            ],
        }


def entries(code_sets: Iterable[CodeSet]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for code_set in code_sets:
        total.update(code_set.entries)
    return {name: total[name] for name in sort_targets(total)}


def scan_path(path: str | os.PathLike[str], engine_name: str = "native") -> list[Scan]:
    """One result, except that each archive in a folder gets its own."""
    engine, top = engine_named(engine_name), Path(path).expanduser()
    if not top.is_dir():
        return [_scan_file(top, printable(os.fspath(path)), engine)]
    archives, libraries = [], []
    for file_path in _files_under(top):
        if file_path.name.lower().endswith(opening.EXTENSIONS):
            archives.append(_scan_file(file_path, printable(str(file_path)), engine))
        elif library := read_file(file_path, file_path.relative_to(top).as_posix(), engine):
            libraries.append(library)
    loose = Scan(printable(os.fspath(path)), tuple(libraries), weigh(libraries, None))
    return [*archives, *([loose] if libraries or not archives else [])]


def read_file(path: Path, name: str, engine: Engine) -> Library | None:
    """None if it is not a binary."""
    try:
        with path.open("rb", buffering=0) as file:
            head = file.read(HEAD_BYTES)
            file.seek(0)
            return engine(printable(name), chunks_of(file)) if is_binary(head) else None
    except (OSError, ArchmatrixError) as error:
        raise _about(path, error) from error


def _about(path: Path, error: OSError | ArchmatrixError) -> ArchmatrixError:
    if isinstance(error, OSError):
        return UsageError(f"{path}: {error.strerror or error}")
    return type(error)(f"{path}: {error}")


def _files_under(top: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise _about(Path(error.filename), error)

    paths = [
        Path(folder, name) for folder, _, names in os.walk(top, onerror=fail) for name in names
    ]
    seen = set()
    # A file and its links count once, under the file's own name.
    for path in sorted(filter(Path.is_file, paths), key=lambda path: (path.is_symlink(), path)):
        status = path.stat()
        if (identity := (status.st_dev, status.st_ino)) not in seen:
            seen.add(identity)
            yield path


def _scan_file(path: Path, shown: str, engine: Engine) -> Scan:
    try:
        with path.open("rb") as file:
            if file.peek(4).startswith(opening.MAGICS):
                return _scan_archive(file, shown, engine)
    except (OSError, ArchmatrixError) as error:
        raise _about(path, error) from error
    library = read_file(path, path.name, engine)
    if library is None:
        raise DamagedError(
            f"{path}: not a library, a file of GPU code, or a .whl, .conda or .tar.bz2 archive"
        )
    return Scan(shown, (library,), weigh([library], None))


def _scan_archive(file: IO[bytes], shown: str, engine: Engine) -> Scan:
    archive = opening.open_archive(file)
    with closing(archive.members(is_shared_library)) as members:
        libraries = for_each(lambda member: read_member(member, engine), members)
    # The table goes by shared libraries, and so does this unless they hold nothing.
    if not any(each.has_gpu_code and not is_vendor_library(each.path) for each in libraries):
        with closing(archive.members(lambda name: bool(_OTHER_BINARY.search(name)))) as members:
            libraries += filter(None, (_read_if_binary(member, engine) for member in members))
    description = archive.describe()
    return Scan(shown, tuple(libraries), weigh(libraries, description.name or None), description)


def _read_if_binary(member: Member, engine: Engine) -> Library | None:
    cursor = Cursor(member.chunks)
    return (
        read_member(member, engine, cursor.rest()) if is_binary(cursor.peek(HEAD_BYTES)) else None
    )
