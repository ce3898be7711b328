"""What the page knows of one project: its builds, and their rows of the support table."""

from collections.abc import Hashable, Iterable
from itertools import combinations
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from archmatrix.advice.installing import on_installing
from archmatrix.common.text import format_size, quote
from archmatrix.model.versions import version_order
from archmatrix.profiles.packages import profile_of, title_of
from archmatrix.reports.support import (
    BuildSupport,
    JudgedBuild,
    PythonChoices,
    SupportTable,
    new_architectures,
)

Value = TypeVar("Value", bound=Hashable)


class ProjectPage(Struct):
    name: str
    other_names: list[str]
    platforms: list[str]
    whole: str
    """JSON, as is `overview`."""
    overview: str
    """It has only the builds that can be the best, without their words and commands."""


class _PageRow(Struct, frozen=True, omit_defaults=True, rename="camel"):
    outcome: str
    min_driver: str = ""
    max_driver: str = ""
    without: tuple[str, ...] = ()
    via: str = ""
    reason: str = ""
    warnings: tuple[str, ...] = ()
    bound: str = ""
    left_out: tuple[str, ...] = ()
    companion_drivers: tuple[tuple[str, str], ...] = ()


class _PageBuild(Struct, omit_defaults=True, rename="camel"):
    release: str
    newness: int
    platform: str
    evidence: str
    column: int
    pythons: int
    """This and `column` are positions in the project's lists."""
    obstacle: str = ""
    name: str = ""
    toolkit: str = ""
    source: str = ""
    vendors: tuple[str, ...] = ()
    commands: dict[str, str] | None = None
    """By the companions that are left out."""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    built_for: str = ""
    extra: str = ""
    size: str = ""


class _Positions(Generic[Value]):
    """Numbers distinct values, so that the page holds each only once."""

    def __init__(self) -> None:
        self.values: dict[Value, int] = {}

    def of(self, value: Value) -> int:
        return self.values.setdefault(value, len(self.values))


class _Lists:
    """The lists that builds point into. A column has a build's row for each capability."""

    def __init__(self, archs: tuple[str, ...], *, with_words: bool) -> None:
        self._archs, self._with_words = archs, with_words
        self._rows, self._columns = _Positions[_PageRow](), _Positions[tuple[int, ...]]()
        self.pythons = _Positions[tuple[str, ...]]()
        self._of_support: dict[BuildSupport | None, int] = {None: -1}
        self._of_column: dict[int, int] = {}

    def column(self, support: dict[str, BuildSupport]) -> int:
        if id(support) not in self._of_column:  # builds that were judged together share one
            rows = tuple(self._row(support.get(arch)) for arch in self._archs)
            self._of_column[id(support)] = self._columns.of(rows)
        return self._of_column[id(support)]

    def _row(self, support: BuildSupport | None) -> int:
        if support and support not in self._of_support:
            row = _PageRow(support.outcome, support.min_driver, support.max_driver, support.without)
            if self._with_words:
                row = replace(
                    row,
                    via=support.via,
                    reason=support.reason,
                    warnings=support.warnings,
                    bound=support.bound and quote(support.bound),
                    left_out=support.left_out,
                    companion_drivers=support.companion_drivers,
                )
            self._of_support[support] = self._rows.of(row)
        return self._of_support[support]

    def as_dict(self) -> dict[str, object]:
        rows, columns = list(self._rows.values), list(self._columns.values)
        return {
            "archs": self._archs,
            "rows": rows,
            "columns": columns,
            "pythons": list(self.pythons.values),
        }


def of_project(table: SupportTable, pythons: PythonChoices) -> ProjectPage:
    name, catalogue = table.name, table.catalogue
    releases = sorted({version_order(each.candidate.build.release) for each in table.builds})
    newness = {release: place for place, release in enumerate(releases)}
    lists, brief_lists = _Lists(table.archs, with_words=True), _Lists(table.archs, with_words=False)
    builds, contenders = [], []
    newest: dict[str, int] = {}
    served: dict[tuple[object, ...], set[str]] = {}
    for platform in table.platforms:
        for build, fitting in _with_pythons_joined(table.on(platform), pythons):
            candidate = build.candidate
            brief = _PageBuild(
                release=candidate.build.release,
                newness=newness[version_order(candidate.build.release)],
                platform=platform,
                evidence=candidate.evidence,
                column=brief_lists.column(build.support),
                pythons=brief_lists.pythons.of(fitting),
                obstacle=table.summary.why_not_offered(candidate.build),
            )
            in_lists = replace(
                brief, column=lists.column(build.support), pythons=lists.pythons.of(fitting)
            )
            builds.append(_with_words(in_lists, build, table))
            newest.setdefault(platform, brief.newness)
            # A build can be the best only for a Python that no earlier one with its column has.
            choices = {*fitting} if candidate.evidence == "sibling" else {"", *fitting}
            earlier = served.setdefault((platform, brief.column, brief.obstacle), set())
            if not choices <= earlier:
                earlier |= choices
                contenders.append(brief)
    profile = profile_of(name)
    whole = {
        "name": name,
        "title": title_of(name),
        "isFramework": profile.is_framework,
        "isPartlyScanned": not catalogue.is_all_scanned(name),
        "elsewhere": [(each.platform, each.archs, each.where) for each in profile.elsewhere],
        "newArchs": new_architectures(table.archs),
        "builds": builds,
    }
    overview = {"name": name, "newest": newest, "builds": contenders}
    names = {*profile.names, *(row.distribution.name for row in table.rows)} - {name}
    return ProjectPage(
        name,
        sorted(names),
        table.platforms,
        whole=as_script_json(whole | lists.as_dict()),
        overview=as_script_json(overview | brief_lists.as_dict()),
    )


def as_script_json(data: object) -> str:
    """Encode JSON without any "<", which could close a script element."""
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")


def _with_pythons_joined(
    builds: Iterable[JudgedBuild], pythons: PythonChoices
) -> list[tuple[JudgedBuild, tuple[str, ...]]]:
    """Join the wheels that follow each other and differ only by their Python."""
    joined: list[tuple[JudgedBuild, tuple[str, ...]]] = []
    for build in builds:
        fitting = pythons.of(build.candidate)
        if joined and _has_same_command(joined[-1][0], build):
            joined[-1] = joined[-1][0], pythons.in_order({*joined[-1][1], *fitting})
        else:
            joined.append((build, fitting))
    return joined


def _has_same_command(one: JudgedBuild, other: JudgedBuild) -> bool:
    def identity(each: JudgedBuild) -> tuple[object, ...]:
        candidate, build = each.candidate, each.candidate.build
        companions = [(e.name, e.version) for e in each.co_installed.companions]
        return (
            candidate.row.sibling_key,
            candidate.evidence,
            build.withdrawn,
            build.label,
            companions,
        )

    is_a_wheel = one.candidate.build.installer == "pip"
    return is_a_wheel and one.support is other.support and identity(one) == identity(other)


def _with_words(brief: _PageBuild, build: JudgedBuild, table: SupportTable) -> _PageBuild:
    row = build.candidate.row
    findings = list(on_installing(build.candidate, build.co_installed))
    return replace(
        brief,
        name=row.build.name,
        toolkit=row.toolkit.title,
        source=row.build.source,
        vendors=tuple(row.code.vendors),
        commands=_commands(build, table),
        warnings=tuple(e.sentence for e in findings if e.id != "companion"),
        notes=tuple(e.sentence for e in findings if e.id == "companion"),
        built_for=", ".join(row.code.built_for or row.code.targets),
        extra=", ".join(row.code.partial),
        size=format_size(row.build.size) if row.build.size else "",
    )


def _commands(build: JudgedBuild, table: SupportTable) -> dict[str, str]:
    """Return a command for each set of companions that some cards or drivers leave out."""
    names: set[str] = set()
    for support in build.support.values():
        names.update(support.left_out, dict(support.companion_drivers))
    sets = (each for size in range(len(names) + 1) for each in combinations(sorted(names), size))
    return {" ".join(left_out): table.command(build, left_out) for left_out in sets}
