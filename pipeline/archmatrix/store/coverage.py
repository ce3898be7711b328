"""How much of each source has been scanned, and since when one has been failing."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

from msgspec.structs import replace

from archmatrix.model.builds import Build, Outage, Scope, Selection
from archmatrix.model.platforms import DEFAULT_PLATFORMS
from archmatrix.model.records import ScanFailure
from archmatrix.model.rows import ScanCoverage, Seen, SourceStatus, State
from archmatrix.model.versions import canonical_name, name_in
from archmatrix.profiles.packages import default_packages
from archmatrix.sources.http.client import UNANSWERED_LIMIT
from archmatrix.sources.source import EVERY_PACKAGE, SourceConfig, load_config
from archmatrix.store.records import Records
from archmatrix.store.workspace import Workspace


class BuildState(NamedTuple):
    build: Build
    state: State


def configured_sources(workspace: Workspace, selections: Collection[str]) -> list[SourceConfig]:
    """Return the sources of sources.toml, unless the table is of --index or --channel alone."""
    configs = load_config(workspace.sources_file, workspace.root)
    has_its_own = workspace.sources_file.parent == workspace.data
    is_in_use = not selections or any(config.name in selections for config in configs)
    return configs if has_its_own or is_in_use else []


def source_statuses(
    configs: Sequence[SourceConfig],
    selections: Mapping[str, Selection],
    rows: Iterable[BuildState],
    records: Records,
) -> tuple[SourceStatus, ...]:
    """The configured sources in their order, and then any other that has builds."""
    by_source = defaultdict(list)
    for row in rows:
        if row.state != "cpu-only":
            by_source[row.build.source].append(row)
    configured = {config.name: config for config in configs}
    names = dict.fromkeys([*configured, *sorted(selections), *sorted(by_source)])
    statuses = []
    for name in names:
        status = _status(name, configured.get(name), selections.get(name), by_source[name])
        outage = status.outage or _files_that_do_not_come(by_source[name], records.failures)
        statuses.append(replace(status, outage=outage))
    return tuple(statuses)


def _files_that_do_not_come(
    rows: list[BuildState], failures: Mapping[str, ScanFailure]
) -> Outage | None:
    offered = (row.build for row in rows if not row.build.withdrawn)
    found = [each for build in offered if (each := failures.get(build.key)) and each.unanswered]
    if len(found) < UNANSWERED_LIMIT:
        return None
    first = min(found, key=lambda failure: failure.since)
    return Outage(first.since, f"its files do not come: {first.reason}")


def _status(
    name: str, config: SourceConfig | None, selection: Selection | None, rows: list[BuildState]
) -> SourceStatus:
    if selection is None:
        selection = Selection(name, config.installer if config else rows[0].build.installer)
    if config is None or config.installer != selection.installer:
        was_census = any(scope.spec == EVERY_PACKAGE for scope in selection.searched)
        specs = (EVERY_PACKAGE,) if was_census else default_packages(selection.installer)
        platforms = tuple({scope.platform for scope in selection.searched if was_census})
        config = SourceConfig(name, selection.installer, "", specs, platforms or DEFAULT_PLATFORMS)
    by_package = defaultdict(list)
    for row in rows:
        by_package[canonical_name(row.build.name)].append(row)

    wanted = defaultdict(list)
    for spec in config.packages:
        wanted[name_in(spec)].append(spec.strip().lower())
    is_census = wanted.pop("", None) is not None  # "*" names no package
    searched_for = {name_in(scope.spec) for scope in selection.searched} - {""}
    of_census = _seen([EVERY_PACKAGE], config.platforms, selection.searched)
    # With `latest`, a package may have older builds that nobody has listed.
    of_unnamed: Seen = "partial" if of_census == "whole" and config.latest else of_census

    def how_far(package: str) -> Seen:
        by_name = _seen(wanted.get(package, [package]), config.platforms, selection.searched)
        return max(by_name, of_unnamed, key=get_args(Seen).index)

    seen = {package: how_far(package) for package in sorted({*wanted, *by_package, *searched_for})}
    of_wanted = [seen[name] for name in wanted]
    overall = _overall([*of_wanted, of_census] if is_census else of_wanted, selection)
    is_configured = bool(config.where)
    unsearched = [package for package in wanted if seen[package] == "none" and is_configured]
    if is_census and is_configured and of_census == "none":
        unsearched.append("its other GPU packages")
    return SourceStatus(
        name,
        selection.installer,
        home=selection.channel or (config.home if is_configured else ""),
        coverage=_counted(rows, overall, unsearched if selection.searched else ()),
        packages={package: _counted(by_package[package], seen[package]) for package in seen},
        outage=selection.outage,
        latest=config.latest,
        is_census=is_census,
        is_retired=selection.was_configured and not is_configured,
    )


def _seen(specs: list[str], platforms: Sequence[str], searched: Collection[Scope]) -> Seen:
    """Say how far specs were searched for. A search for a bare name covers all its specs."""
    name = name_in(specs[0])
    whole = {(scope.spec, scope.platform) for scope in searched if scope.is_whole}
    if all(
        (spec, platform) in whole or (name, platform) in whole
        for spec in specs
        for platform in platforms or DEFAULT_PLATFORMS
    ):
        return "whole"
    return "partial" if any(name_in(scope.spec) == name for scope in searched) else "none"


def _overall(packages: list[Seen], selection: Selection) -> Seen:
    if all(seen == "whole" for seen in packages):
        return "whole"
    return "partial" if selection.searched or selection.builds else "none"


def _counted(
    rows: list[BuildState], seen: Seen, never_searched: Iterable[str] = ()
) -> ScanCoverage:
    waiting = [row for row in rows if row.state in ("pending", "failed", "imported")]
    return ScanCoverage(
        seen,
        selected=len(rows),
        scanned=sum(row.state in ("scanned", "no-gpu-code", "external") for row in rows),
        left=sum(not row.build.withdrawn for row in waiting),
        never_searched=tuple(never_searched),
    )
