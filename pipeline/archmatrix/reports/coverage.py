"""How much of each package in each source has been scanned."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from archmatrix.model.builds import Scope, Selection, Trouble
from archmatrix.model.platforms import DEFAULT_PLATFORMS
from archmatrix.model.records import ScanFailure
from archmatrix.model.rows import Row, ScanCoverage, Seen, SourceStatus
from archmatrix.model.specs import name_in
from archmatrix.model.versions import canonical_name
from archmatrix.packages.profiles import default_packages
from archmatrix.sources.config import SourceConfig
from archmatrix.sources.http.outages import UNANSWERED_LIMIT


def source_statuses(
    configs: Sequence[SourceConfig],
    selections: Mapping[str, Selection],
    rows: Iterable[Row],
    failures: Mapping[str, ScanFailure],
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
        trouble = status.trouble or _files_that_do_not_come(by_source[name], failures)
        statuses.append(replace(status, trouble=trouble))
    return tuple(statuses)


def _files_that_do_not_come(rows: list[Row], failures: Mapping[str, ScanFailure]) -> Trouble | None:
    offered = (row.build for row in rows if not row.build.withdrawn)
    found = [each for build in offered if (each := failures.get(build.key)) and each.unanswered]
    if len(found) < UNANSWERED_LIMIT:
        return None
    first = min(found, key=lambda failure: failure.since)
    return Trouble(first.since, f"its files do not come: {first.reason}")


def _status(
    name: str, config: SourceConfig | None, selection: Selection | None, rows: list[Row]
) -> SourceStatus:
    if selection is None:
        selection = Selection(name, config.installer if config else rows[0].build.installer)
    if config is None or config.installer != selection.installer:
        config = SourceConfig(name, selection.installer, "", default_packages(selection.installer))
    by_package = defaultdict(list)
    for row in rows:
        by_package[canonical_name(row.build.name)].append(row)

    wanted = defaultdict(list)
    for spec in config.packages:
        wanted[name_in(spec)].append(spec.strip().lower())
    seen = {
        package: _seen(wanted.get(package, [package]), config.platforms, selection.searched)
        for package in sorted(
            {*wanted, *by_package, *(name_in(s.spec) for s in selection.searched)}
        )
    }
    overall = _overall([seen[package] for package in wanted], selection)
    is_configured = bool(config.where)
    unsearched = [package for package in wanted if seen[package] == "none" and is_configured]
    return SourceStatus(
        name,
        selection.installer,
        selection.channel or (config.home if is_configured else ""),
        _counted(rows, overall, unsearched if selection.searched else ()),
        {package: _counted(by_package[package], seen[package]) for package in seen},
        selection.trouble,
        is_retired=selection.was_configured and not is_configured,
    )


def _seen(specs: list[str], platforms: Sequence[str], searched: Collection[Scope]) -> Seen:
    """A search for a bare name covers every spec of that package."""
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


def _counted(rows: list[Row], seen: Seen, never_searched: Iterable[str] = ()) -> ScanCoverage:
    waiting = [row for row in rows if row.state in ("pending", "failed", "imported")]
    return ScanCoverage(
        seen,
        selected=len(rows),
        scanned=sum(row.state in ("scanned", "no-gpu-code", "external") for row in rows),
        left=sum(not row.build.withdrawn for row in waiting),
        never_searched=tuple(never_searched),
    )
