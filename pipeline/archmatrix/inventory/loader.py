"""Looks for a shared library where the loader of the environment's system would."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import PurePath

from archmatrix.inventory.environment import Layout, path_variable
from archmatrix.inventory.installed import Installed

_LOADERS_CACHE = "/etc/ld.so.cache"
_SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")


class Loader:
    def __init__(self, layout: Layout, packages: Sequence[Installed]) -> None:
        self._layout, self._tree, self._path = layout, layout.tree, type(layout.prefix)
        self._of_packages = {file.name.lower(): file for each in packages for file in each.files}
        self._package_folders = {file.parent for file in self._of_packages.values()}

    def in_a_package(self, name: str) -> PurePath | None:
        """Its owner's run path, or a framework that loads it first, may lead the loader there."""
        as_links = filter(self._tree.is_file, (folder / name for folder in self._package_folders))
        return self._of_packages.get(name.lower()) or next(as_links, None)

    def finds(self, name: str, user: str) -> bool:
        """Without help, for the library at the path `user`."""
        usual = [*(folder / name for folder in self._folders), *self._cached.get(name, ())]
        if any(map(self._tree.is_file, usual)):
            return True
        return any(self._tree.is_file(each / name) for each in self._own_folders(self._path(user)))

    @cached_property
    def _folders(self) -> list[PurePath]:
        prefix, is_windows = self._layout.prefix, self._layout.platform.startswith("win")
        named = path_variable(self._tree, "PATH" if is_windows else "LD_LIBRARY_PATH", prefix)
        of_prefix = prefix / ("Library/bin" if is_windows else "lib")
        return [*named, of_prefix, *map(self._path, _SYSTEM_FOLDERS)]

    @cached_property
    def _cached(self) -> dict[str, list[PurePath]]:
        """What ldconfig has found. Each path stands in its file as a C string."""
        cache = self._tree.read_bytes(self._path(_LOADERS_CACHE))
        found = defaultdict(list)
        for written in re.findall(rb"/[^\0]+\.so[^\0/]*(?=\0)", cache):
            path = self._path(os.fsdecode(written))
            found[path.name].append(path)
        return found

    def _own_folders(self, library: PurePath) -> Iterator[PurePath]:
        """Those that were written into it when it was linked. Windows looks beside it."""
        from elftools.common.exceptions import ELFError
        from elftools.elf.dynamic import DynamicSegment
        from elftools.elf.elffile import ELFFile

        if library.suffix.lower() in (".dll", ".pyd"):
            yield library.parent
        with suppress(OSError, ELFError, ValueError), self._tree.open(library) as file:
            segments = (e for e in ELFFile(file).iter_segments() if isinstance(e, DynamicSegment))
            for tag in (tag for segment in segments for tag in segment.iter_tags()):
                written = getattr(tag, "runpath", "") or getattr(tag, "rpath", "")
                for folder in filter(None, written.split(":")):
                    origin = str(library.parent)
                    yield self._path(folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))
