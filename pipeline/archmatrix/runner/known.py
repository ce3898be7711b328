"""The measured libraries that an archive may hold again. A job carries these and no others."""

from collections import defaultdict

from archmatrix.model.builds import Build
from archmatrix.model.libraries import Library
from archmatrix.model.records import Record
from archmatrix.runner.selected import listed_sibling_key

_MOST = 400


class KnownLibraries:
    def __init__(self) -> None:
        self._circles: dict[tuple[object, ...], dict[str, Library]] = defaultdict(dict)

    def learn(self, record: Record) -> None:
        libraries = {library.sha256: library for library in record.contents.libraries}
        for circle in _circles_of(record.build):
            self._circles[circle].update(libraries)

    def for_build(self, build: Build) -> dict[str, Library]:
        """By sha256: all of its own family's, and up to a bound those of ever wider circles."""
        family, *wider = (self._circles[circle] for circle in _circles_of(build))
        known = dict(family)
        for libraries in wider:
            for sha256 in reversed(libraries):
                if len(known) >= _MOST:
                    return known
                known[sha256] = libraries[sha256]
        return known


def _circles_of(build: Build) -> list[tuple[object, ...]]:
    toolkit = listed_sibling_key(build).toolkit
    release = build.platform, build.name, build.release
    return [(*release, toolkit), release, (build.platform, toolkit), ()]
