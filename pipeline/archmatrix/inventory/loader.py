"""Looks for a shared library where the system's loader would."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from archmatrix.inventory.environment import Layout
from archmatrix.inventory.installed import Installed

_LOADERS_CACHE = Path("/etc/ld.so.cache")
_SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")


class Loader:
    def __init__(self, environment: Layout, packages: Sequence[Installed]) -> None:
        self._prefix, self._is_windows = environment.prefix, environment.platform.startswith("win")
        self._of_packages = {file.name.lower(): file for each in packages for file in each.files}
        self._package_folders = {file.parent for file in self._of_packages.values()}

    def in_a_package(self, name: str) -> Path | None:
        """Its owner's run path, or a framework that loads it first, may lead the loader there."""
        beside_others = (folder / name for folder in self._package_folders)  # it may be a link
        return self._of_packages.get(name.lower()) or next(filter(Path.exists, beside_others), None)

    def finds(self, name: str, user: Path) -> bool:
        """Without help, for the library `user`."""
        if any((folder / name).exists() for folder in self._folders):
            return True
        if name in self._cached and self._cached[name].exists():
            return True
        return any((folder / name).exists() for folder in _own_folders(user))

    @cached_property
    def _folders(self) -> list[Path]:
        variable = "PATH" if self._is_windows else "LD_LIBRARY_PATH"
        named = filter(None, os.environ.get(variable, "").split(os.pathsep))
        of_prefix = self._prefix / ("Library/bin" if self._is_windows else "lib")
        return [*map(Path, named), of_prefix, *map(Path, _SYSTEM_FOLDERS)]

    @cached_property
    def _cached(self) -> dict[str, Path]:
        """What ldconfig has found. Each path stands in its file as a C string."""
        with suppress(OSError):
            paths = re.findall(rb"/[^\0]+\.so[^\0/]*(?=\0)", _LOADERS_CACHE.read_bytes())
            return {(path := Path(os.fsdecode(each))).name: path for each in paths}
        return {}


def _own_folders(library: Path) -> Iterator[Path]:
    """Those that were written into it when it was linked. Windows looks beside it."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    if library.suffix.lower() in (".dll", ".pyd"):
        yield library.parent
    with suppress(OSError, ELFError, ValueError), library.open("rb") as file:
        segments = (
            each for each in ELFFile(file).iter_segments() if isinstance(each, DynamicSegment)
        )
        for tag in (tag for segment in segments for tag in segment.iter_tags()):
            written = getattr(tag, "runpath", "") or getattr(tag, "rpath", "")
            for folder in filter(None, written.split(":")):
                yield Path(re.sub(r"\$\{?ORIGIN\}?", lambda _: str(library.parent), folder))
