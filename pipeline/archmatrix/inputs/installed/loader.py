"""Finds shared libraries as the dynamic loader does: ld.so(8) gives the order."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from pathlib import PurePath
from typing import NamedTuple

from archmatrix.inputs.installed.layout import Layout, path_variable
from archmatrix.model.libraries import Linkage
from archmatrix.profiles.vendors import is_gpu_runtime, is_vendor_library

_LOADERS_CACHE = "/etc/ld.so.cache"
_SYSTEM_FOLDERS = (
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
)
# Every Linux has these, or the process has loaded them before any module.
_ALWAYS_THERE = re.compile(
    r"ld-linux|ld64|lib(c|m|mvec|dl|rt|util|nsl|resolv|pthread|gcc_s|stdc\+\+|z|python3[\w.]*)\.so"
)


class Request(NamedTuple):
    """A library that another asks for by name."""

    name: str
    user: PurePath
    inherited: tuple[PurePath, ...] = ()
    """The DT_RPATH folders of the libraries that have loaded the user."""


class Loaded(NamedTuple):
    found: dict[str, PurePath]
    missing: list[Request]


Fallback = Callable[[Request], PurePath | None]


class Loader:
    def __init__(self, layout: Layout, links: Mapping[PurePath, tuple[str, ...]]) -> None:
        """`links` has the vendors' libraries that a file needs, for a DLL, which is no ELF file."""
        self._layout, self._tree, self._path = layout, layout.tree, type(layout.prefix)
        self._links = links
        self._is_windows = layout.platform.startswith("win")
        variable = "PATH" if self._is_windows else "LD_LIBRARY_PATH"
        self._library_path = path_variable(layout.tree, variable, layout.prefix)
        self._files: dict[PurePath, bool] = {}

    def load(
        self, requests: list[Request], loaded: Mapping[str, PurePath], fallback: Fallback
    ) -> Loaded:
        """Load libraries and all that they need, breadth first. A name is loaded only once."""
        found: dict[str, PurePath] = {}
        missing, waiting = [], deque(requests)
        while waiting:
            request = waiting.popleft()
            name = request.name
            is_the_drivers = is_gpu_runtime(name) and not is_vendor_library(name)
            if name in found or is_the_drivers or _ALWAYS_THERE.match(name):
                continue
            if path := loaded.get(name) or self._preloaded.get(name):
                found[name] = path
            elif path := self.find(request) or fallback(request):
                found[name] = path
                waiting += self.requests_of(path, self._rpath(request))
            else:
                missing.append(request)
        return Loaded(found, missing)

    def requests_of(self, library: PurePath, inherited: tuple[PurePath, ...] = ()) -> list[Request]:
        needed = self._tree.linkage(library).needed or self._links.get(library, ())
        return [Request(name, library, inherited) for name in needed]

    def find(self, request: Request) -> PurePath | None:
        name, user = request.name, request.user
        if "/" in name:
            return next(filter(self._can_load, [self._with_origin(name, user)]), None)
        linkage = self._tree.linkage(user)
        if self._is_windows:
            folders = [user.parent, self._layout.prefix / "Library/bin", *self._library_path]
        elif linkage.run_paths and not linkage.has_rpath:
            folders = [*self._library_path, *self._run_paths(user, linkage)]
        else:
            folders = [*self._rpath(request), *self._of_the_interpreter, *self._library_path]
        in_system = (self._path(folder, name) for folder in _SYSTEM_FOLDERS)
        paths = chain((folder / name for folder in folders), self._cached.get(name, ()), in_system)
        return next(filter(self._can_load, paths), None)

    def _can_load(self, path: PurePath) -> bool:
        """Tell whether a file is there. The loader passes over one for another processor."""
        if path not in self._files:
            status = self._tree.status(path)
            self._files[path] = bool(status and status.size) and not self.other_platform_of(path)
        return self._files[path]

    def other_platform_of(self, path: PurePath) -> str:
        platform = self._tree.linkage(path).platform
        return "" if self._layout.platform.startswith(platform) else platform

    def _rpath(self, request: Request) -> tuple[PurePath, ...]:
        linkage = self._tree.linkage(request.user)
        own = self._run_paths(request.user, linkage) if linkage.has_rpath else ()
        return *own, *request.inherited

    def _run_paths(self, library: PurePath, linkage: Linkage) -> Iterator[PurePath]:
        folders = (self._with_origin(folder, library) for folder in linkage.run_paths)
        return (folder for folder in folders if folder.is_absolute())

    def _with_origin(self, written: str, library: PurePath) -> PurePath:
        origin = str(library.parent)
        return self._path(written.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))

    @cached_property
    def _of_the_interpreter(self) -> tuple[PurePath, ...]:
        """Return the DT_RPATH of Python itself. That of conda's is the prefix's lib folder."""
        prefix, interpreter = self._layout.prefix, self._layout.interpreter
        if self._tree.is_folder(prefix / "conda-meta"):
            return (prefix / "lib",)
        real = interpreter and self._tree.resolve(interpreter)
        return self._rpath(Request("", real)) if real else ()

    @cached_property
    def _preloaded(self) -> dict[str, PurePath]:
        paths = map(self._path, re.split("[ :]", self._tree.variables.get("LD_PRELOAD", "")))
        files = (path for path in paths if path.is_absolute() and self._can_load(path))
        # libcublas.so.12.8.4 answers to libcublas.so.12
        return {re.sub(r"(\.so\.[0-9]+)[.0-9]+$", r"\1", path.name): path for path in files}

    @cached_property
    def _cached(self) -> dict[str, list[PurePath]]:
        """Return what ldconfig has found. Each path stands in its file as a C string."""
        cache = self._tree.read_bytes(self._path(_LOADERS_CACHE))
        found = defaultdict(list)
        for written in re.findall(rb"/[^\0]+\.so[^\0/]*(?=\0)", cache):
            path = self._path(os.fsdecode(written))
            found[path.name].append(path)
        return found
