"""PyTorch's own claims about builds that have not been scanned yet. They never enter a table."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct

from archmatrix.common.typed_files import read_facts
from archmatrix.model.builds import Build
from archmatrix.model.code import Code
from archmatrix.model.pythons import python_fits
from archmatrix.model.rows import Row, Summary
from archmatrix.model.versions import numbers

_NAME = "torch"
DECLARER = "PyTorch"


class _Release(Struct, frozen=True):
    torch: str
    companions: dict[str, str]
    python: str
    variants: dict[str, str]


class _Claims(Struct, frozen=True):
    source: str
    platform: str
    lists: dict[str, tuple[str, ...]]
    release: tuple[_Release, ...]

    def are_about(self, build: Build) -> bool:
        return (build.source, build.platform, build.name) == (self.source, self.platform, _NAME)


class Claim(Struct, frozen=True):
    build: Build
    code: Code
    companions: dict[str, str]
    """Versions by package name."""


@cache
def _claims() -> _Claims:
    return read_facts(_Claims, Path(__file__).with_name("declared.toml"))


def declared_code(build: Build) -> Code | None:
    """What PyTorch says of this build's release series and variant."""
    claims = _claims()
    for release in claims.release if claims.are_about(build) else ():
        if _series(release.torch) == _series(build.version) and build.variant in release.variants:
            targets = claims.lists[release.variants[build.variant]]
            return Code(targets, targets)
    return None


def open_claims(summary: Summary, python: str) -> Iterator[Claim]:
    """Those that neither a measurement nor the index has settled."""
    claims = _claims()
    status = summary.source(claims.source)
    if status not in summary.sources:
        return
    is_fully_listed = status.coverage_of([_NAME]).seen == "whole"
    by_series = defaultdict(list)
    for row in summary.rows:
        if claims.are_about(row.build):
            by_series[_series(row.build.version), row.build.variant].append(row)

    for release in claims.release:
        for variant in release.variants:
            version, series = (
                f"{release.torch}+{variant}",
                by_series[_series(release.torch), variant],
            )
            if _is_settled(release, version, series, python, is_fully_listed):
                continue
            filename = f"{_NAME}-{version}.whl"
            build = Build(claims.source, claims.platform, filename, _NAME, version, variant, python)
            # Another Python's build of it may already have shown the claim to be wrong.
            sibling = next((row.code for row in series if _is_measured(row)), None)
            if code := sibling or declared_code(build):
                companions = {name: f"{v}+{variant}" for name, v in release.companions.items()}
                yield Claim(build, code, companions)


def _is_settled(
    release: _Release, version: str, series: list[Row], python: str, is_fully_listed: bool
) -> bool:
    fitting = [row for row in series if not python or row.distribution.metadata.fits_python(python)]
    same = [row for row in fitting if row.build.version == version]
    if any(map(_is_measured, same or fitting)):
        return True
    if same:
        return any(row.build.withdrawn for row in same)
    has_no_such_python = python.endswith("t") or not python_fits((), "", release.python, python)
    return is_fully_listed or (bool(python) and has_no_such_python)


def _series(version: str) -> tuple[int, ...]:
    return numbers(version)[:2]


def _is_measured(row: Row) -> bool:
    return row.state not in ("pending", "failed")
