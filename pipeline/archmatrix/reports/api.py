"""api/v1/: for each project and card, the builds that `which` would advise, as static JSON."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from archmatrix.common.files import safe_name
from archmatrix.model.versions import numbers
from archmatrix.reports.support import BuildSupport, JudgedBuild, PythonChoices, SupportTable
from archmatrix.sources.wheels.kind import index_url

FOLDER, _SCHEMA = "api/v1", 1


class AdvisedBuild(Struct, frozen=True):
    """A build. The first that fits your Python and your driver is the one to install."""

    release: str
    toolkit: Annotated[str | None, Meta(description="Such as cuda12.6 or rocm7.2.")]
    source: str
    python: Annotated[tuple[str, ...], Meta(description="Such as 3.12, or 3.13t.")]
    min_driver: Annotated[str | None, Meta(description="The oldest NVIDIA driver that will do.")]
    max_driver: Annotated[str | None, Meta(description="The first number of the last driver.")]
    evidence: Annotated[str, Meta(description="scanned, sibling or declared.")]
    index_url: Annotated[str | None, Meta(description="Null for pip's default index, and conda.")]
    install: str


class ProjectFile(Struct):
    """The entries of one project, by platform and compute capability, the best first."""

    schema: int
    project: str
    platforms: dict[str, dict[str, list[AdvisedBuild]]]


class ProjectIndex(Struct):
    """The projects that have a file."""

    schema: int
    projects: list[str]


def project_file(table: SupportTable, pythons: PythonChoices) -> tuple[str, str]:
    """Return the name and the text of a project's file. Each entry has a line, for small diffs."""
    entries = _EntryLists(table, pythons)
    platforms = []
    for platform in table.platforms:
        builds = table.on(platform)
        lists = (
            f'"{arch}": ['
            + ",".join(f"\n {_json(each)}" for each in entries.of(builds, arch))
            + "]"
            for arch in table.archs
        )
        platforms.append(f"{_json(platform)}: {{\n" + ",\n".join(lists) + "}")
    head = f'"schema": {_SCHEMA}, "project": {_json(table.name)}'
    text = f'{{{head}, "platforms": {{\n' + ",\n".join(platforms) + "}}\n"
    return f"{FOLDER}/{safe_name(table.name)}.json", text


def index_files(projects: Iterable[str]) -> Iterator[tuple[str, str]]:
    yield f"{FOLDER}/index.json", _indented(ProjectIndex(_SCHEMA, sorted(projects)))
    files, definitions = msgspec.json.schema_components([ProjectIndex, ProjectFile])
    dialect = "https://json-schema.org/draft/2020-12/schema"
    schema = {"$schema": dialect, "anyOf": files, "$defs": definitions}
    yield f"{FOLDER}/schema.json", _indented(schema)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _indented(value: object) -> str:
    return msgspec.json.format(_json(value), indent=1) + "\n"


class _EntryLists:
    def __init__(self, table: SupportTable, pythons: PythonChoices) -> None:
        self._table, self._pythons = table, pythons

    def of(self, builds: Sequence[JudgedBuild], arch: str) -> list[AdvisedBuild]:
        """Return the entries for one capability, without those that could never be the first."""
        found: list[AdvisedBuild] = []
        oldest_served: dict[str, tuple[int, ...]] = {}
        for build in self._table.best_first(builds, arch):
            pythons = self._pythons.of(build.candidate)
            for driver, left_out in _by_driver(build.support[arch]):
                floor = numbers(driver)
                firsts = [each for each in pythons if floor < oldest_served.get(each, (9999,))]
                if not firsts:
                    continue
                oldest_served |= dict.fromkeys(firsts, floor)
                entry = self._entry(build, arch, driver, left_out)
                if found and msgspec.structs.replace(found[-1], python=pythons) == entry:
                    both = self._pythons.in_order({*found.pop().python, *pythons})
                    entry = msgspec.structs.replace(entry, python=both)
                found.append(entry)
        return found

    def _entry(
        self, build: JudgedBuild, arch: str, driver: str, left_out: tuple[str, ...]
    ) -> AdvisedBuild:
        candidate, support = build.candidate, build.support[arch]
        row, source = candidate.row, self._table.summary.source(candidate.build.source)
        index = index_url(row.build, source) if row.build.installer == "pip" else ""
        return AdvisedBuild(
            release=row.build.release,
            toolkit=row.toolkit.exact_name or None,
            source=source.name,
            python=self._pythons.of(candidate),
            min_driver=driver or None,
            max_driver=support.max_driver or None,
            evidence=candidate.evidence,
            index_url=index if "://" in index else None,
            install=self._table.command(build, left_out, support.bound),
        )


def _by_driver(support: BuildSupport) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each driver from which the command differs, newest first, and what it leaves out."""
    floors = {support.min_driver, *(driver for _, driver in support.companion_drivers)}
    for floor in sorted(floors, key=numbers, reverse=True):
        too_new = (name for name, e in support.companion_drivers if numbers(e) > numbers(floor))
        yield floor, (*support.left_out, *too_new)
