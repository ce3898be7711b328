"""Stage 6: derive one row per build, and how much of each source has been scanned."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace
from natsort import natsort_keygen

from archmatrix.analysis.describe import NO_FATBINS, describe_package
from archmatrix.common.text import listed
from archmatrix.model.builds import Build, Scope, Selection, Trouble, with_holders
from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution, Metadata
from archmatrix.model.platforms import DEFAULT_PLATFORMS
from archmatrix.model.records import ScanFailure
from archmatrix.model.rows import Row, ScanCoverage, Seen, SourceStatus, State, Summary
from archmatrix.model.versions import canonical_name, name_in
from archmatrix.profiles.packages import default_packages
from archmatrix.sources.http.client import UNANSWERED_LIMIT
from archmatrix.sources.kinds import describe, kind_of, metadata_of
from archmatrix.sources.source import SourceConfig, load_config
from archmatrix.store.formats import NewerFormatError
from archmatrix.store.records import Records
from archmatrix.store.workspace import Workspace

_IMPORTED = "it was imported as a bare list, which does not show what most of the code is built for"
_natural = natsort_keygen()


def summarize(
    workspace: Workspace, selections: Mapping[str, Selection], records: Records
) -> Summary:
    # A record outlives its place in any index.
    builds = {key: record.build for key, record in records.records.items()}
    builds |= {build.key: build for each in selections.values() for build in each.builds}
    rows = [_row(build, builds, records) for build in builds.values()]
    rows.sort(key=lambda row: (_natural(row.build.package), row.build.key), reverse=True)
    configs = load_config(workspace.sources_file, workspace.root)
    return Summary(source_statuses(configs, selections, rows, records.failures), tuple(rows))


def _row(build: Build, builds: Mapping[str, Build], records: Records) -> Row:
    build = _as_measured(build, records)
    chain = with_holders(build, builds)
    metadata = _metadata_of_all(chain, records)
    own = records.current(build)
    if own and own.is_imported and not build.cpu_only:
        code = Code(targets=own.imported_architectures, unmeasured=_IMPORTED)
        return Row(build, "imported", describe(metadata, code))
    if obstacle := _why_unmeasured(chain, records):
        state, reason = obstacle
        return Row(build, state, describe(metadata), reason)
    measured = filter(None, map(records.current, chain))
    libraries = [library for record in measured for library in record.contents.libraries]
    return _measured_row(build, describe_package(metadata, libraries))


def _as_measured(build: Build, records: Records) -> Build:
    """Kernels that were found in a file outrank the index's hint that it has none, or not all."""
    has_hint = build.cpu_only or build.code_in or build.code_missing
    record = records.current(build) if has_hint else None
    if record is None:
        return build
    if not describe_package(metadata_of(build), record.contents.libraries).code.targets:
        return build
    said = record.contents.metadata
    was_split = record.build.code_in or record.build.code_missing
    if was_split or kind_of(build.installer).holder_of(said):
        return replace(build, cpu_only=False)
    return replace(build, cpu_only=False, code_in="", code_missing="")


def _metadata_of_all(chain: list[Build], records: Records) -> Metadata:
    """A split package is installed with its holders, so what they require counts as its own."""
    own, *holders = (_metadata(build, records) for build in chain)
    for holder in holders:
        own = replace(
            own,
            requires=(*(own.requires or ()), *(holder.requires or ())),
            stated_toolkit=own.stated_toolkit or describe(holder).toolkit.exact_name,
        )
    return own


def _metadata(build: Build, records: Records) -> Metadata:
    record = records.current(build)
    return metadata_of(build, record.contents.metadata if record else None)


def _why_unmeasured(chain: list[Build], records: Records) -> tuple[State, str] | None:
    """None if the first build, and those that hold its kernels, all have their records."""
    build = chain[0]
    if build.cpu_only:
        return "cpu-only", ""
    for each in chain:
        record = records.current(each)
        if each.code_missing:
            return "missing-dependency", each.code_missing
        if record is None or record.is_imported:
            state, reason = _why_unscanned(each, records)
            where = "" if each is build else f"its kernels are in {each.package}: "
            return state, where + reason
    if chain[-1].code_in:
        return "missing-dependency", f"its kernels are in {chain[-1].code_in}, which is not listed"
    return None


def _measured_row(build: Build, distribution: Distribution) -> Row:
    code = distribution.code
    if code.unmeasured not in ("", NO_FATBINS):
        return Row(build, "external", distribution, code.unmeasured)
    if code.targets:
        return Row(build, "scanned", distribution)
    if code.compilers:
        names = listed(each.name for each in code.compilers)
        return Row(build, "no-gpu-code", distribution, f"it compiles its kernels with {names}")
    only_bundled = " of its own, only bundled vendor libraries" if code.libraries else ""
    return Row(build, "no-gpu-code", distribution, f"it has no GPU code{only_bundled}")


def _why_unscanned(build: Build, records: Records) -> tuple[State, str]:
    problem = records.problem(build)
    if isinstance(problem, NewerFormatError):
        return "failed", f"its record was {problem}"
    if failure := records.failure(build):
        return "failed", failure.reason
    if problem:
        return "pending", "its record is damaged, and it is to be scanned again"
    if build.key in records.records and not records.current(build):
        return "pending", "the file has changed since it was scanned"
    return "pending", "not scanned yet"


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
