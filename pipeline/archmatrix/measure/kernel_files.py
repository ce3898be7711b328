"""Files that hold the kernels of one card each. There can be thousands, so they are summed up."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from archmatrix.measure.binaries.fatbins import largest_kernels
from archmatrix.model.libraries import CodeSet, KernelDatabase, Library
from archmatrix.model.targets import sort_targets
from archmatrix.model.versions import numbers
from archmatrix.profiles.vendors import VENDORS, DatabaseLayout, is_vendor_library

_MOST_FOLDERS = 64
_DATABASE_FOLDER = re.compile(
    f"(?:^|/)(?:{'|'.join(f'({each.folder})' for each in VENDORS.kernel_databases)})/"
)
_GFX = re.compile(r"gfx(?:[0-9]{1,2}(?:-[0-9])?-generic|[0-9]{1,2}[0-9a-fx]{2}(?![0-9a-z]))")


def is_in_a_database(path: str) -> bool:
    return bool(_DATABASE_FOLDER.search(path))


def databases_among(paths: Iterable[str]) -> list[Library]:
    """One entry for the folder of each kernel database. The names of its files tell the cards."""
    names_by_folder: dict[tuple[str, int], list[str]] = defaultdict(list)
    for path in paths:
        if (match := _DATABASE_FOLDER.search(path)) and match.lastindex:
            names_by_folder[path[: match.end()], match.lastindex - 1].append(path[match.end() :])
    databases = (
        (folder, len(names), _database(VENDORS.kernel_databases[index], names))
        for (folder, index), names in names_by_folder.items()
    )
    return [Library(f"{folder}*", files=files, database=each) for folder, files, each in databases]


def _database(layout: DatabaseLayout, names: list[str]) -> KernelDatabase:
    entry_points = [name for name in names if layout.entry_point and layout.entry_point in name]
    targets = (target for name in entry_points or names for target in _GFX.findall(name))
    return KernelDatabase(layout.name, sort_targets(targets))


def folded(libraries: Iterable[Library]) -> tuple[Library, ...]:
    """Fold the kernel files of each folder into one entry, with a code set for each target."""
    kept: list[Library] = []
    loose: list[Library] = []
    for library in libraries:
        is_loose = library.code and all(e.is_kernel_file and not e.host for e in library.code)
        (loose if is_loose and not library.files else kept).append(library)
    for pattern, files in _by_folder(loose).items():
        kept.append(_as_one(pattern, files) if len(files) > 1 else files[0])
    return tuple(sorted(kept, key=lambda library: library.path))


def _by_folder(files: Sequence[Library]) -> dict[str, list[Library]]:
    """Group files by folder. Where there are many, as one for each kernel, they are joined."""
    depth = max((file.path.count("/") for file in files), default=0)
    while True:
        found = defaultdict(list)
        for file in files:
            found[_pattern(file.path, depth)].append(file)
        if len(found) <= _MOST_FOLDERS or depth == 0:
            return found
        depth = min(depth - 1, _MOST_FOLDERS)


def _pattern(path: str, depth: int) -> str:
    """Return the pattern that files are folded by. A vendor's stay apart from its own."""
    *folders, name = path.split("/")
    is_joined = len(folders) > depth and not is_vendor_library(path)
    shown = [*folders[:depth], "**"] if is_joined else folders
    return "/".join([*shown, f"*{posixpath.splitext(name)[1]}"])


def _as_one(pattern: str, files: list[Library]) -> Library:
    alike = defaultdict(list)
    for code_set in (code_set for file in files for code_set in file.code):
        alike[tuple(code_set.entries), code_set.blank, code_set.blank_targets].append(code_set)
    code = tuple(_sum_of(alike[key]) for key in sorted(alike))
    return Library(pattern, sum(file.size for file in files), code=code, files=len(files))


def _sum_of(code_sets: list[CodeSet]) -> CodeSet:
    entries: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for each in code_sets:
        entries.update(each.entries)
        sizes.update(each.target_bytes)
    return replace(
        code_sets[0],
        entries=dict(entries),
        fatbins=sum(each.fatbins or 0 for each in code_sets),
        stored_bytes=sum(each.stored_bytes for each in code_sets),
        ptx_version=max((each.ptx_version for each in code_sets), key=numbers),
        kernels=largest_kernels(kernels for each in code_sets for kernels in each.kernels),
        compression=tuple(sorted({name for each in code_sets for name in each.compression})),
        zstd_targets=sort_targets(name for each in code_sets for name in each.zstd_targets),
        cuda=max((each.cuda for each in code_sets), key=numbers),
        target_bytes=dict(sizes) or None,
        debug_bytes=sum(each.debug_bytes for each in code_sets),
        uncompressed_bytes=sum(each.uncompressed_bytes for each in code_sets),
    )
