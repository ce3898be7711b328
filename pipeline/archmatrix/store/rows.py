"""Derives the row of each build from the selections and the records."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from archmatrix.common.cores import on_every_core
from archmatrix.common.text import listed
from archmatrix.measure.analysis.describe import declared_code, describe_package
from archmatrix.model.builds import Build, Selection, with_holders
from archmatrix.model.code import NO_CODE, NO_FATBINS, Code, Unmeasured
from archmatrix.model.distributions import Distribution, Metadata
from archmatrix.model.rows import Row, State
from archmatrix.model.versions import name_in
from archmatrix.profiles.built_with import describe, holder_names, holder_of
from archmatrix.profiles.packages import profile_of
from archmatrix.sources.kinds import metadata_of
from archmatrix.store.coverage import BuildState, configured_sources, source_statuses
from archmatrix.store.data import Data
from archmatrix.store.formats import NewerFormatError
from archmatrix.store.records import Records
from archmatrix.store.summary import PackageEntry, StoredSummary, dump_package


def _every_build(selections: Mapping[str, Selection], records: Records) -> dict[str, Build]:
    """Return the selected builds, and those whose record has outlived their place in an index."""
    builds = {key: record.build for key, record in records.records.items()}
    return builds | {build.key: build for each in selections.values() for build in each.builds}


def _by_package(builds: Mapping[str, Build]) -> dict[str, list[Build]]:
    found = defaultdict(list)
    for key in sorted(builds):
        found[profile_of(builds[key].name).name].append(builds[key])
    return found


def _row(build: Build, builds: Mapping[str, Build], records: Records) -> Row:
    build = _as_measured(build, records)
    if build.size is None and (scanned := records.current(build)):
        build = replace(build, size=scanned.contents.size)
    chain = with_holders(build, builds)
    metadata = _metadata_of_all(chain, records)
    own = records.current(build)
    if own and own.is_imported and not build.cpu_only:
        code = Code(targets=own.imported_architectures, unmeasured=Unmeasured("imported"))
        return Row(build, "imported", describe(metadata, code))
    if obstacle := _why_unmeasured(chain, records):
        state, reason = obstacle
        failure = records.failure(build)
        is_faulty = failure and not failure.unanswered  # then its list may be another file's
        declaring = own or (None if is_faulty else records.own_list(build))
        is_waiting = state in ("pending", "failed")
        code = declared_code(declaring.contents) if declaring and is_waiting else NO_CODE
        return Row(build, state, describe(metadata, code), reason)
    measured = filter(None, map(records.current, chain))
    libraries = [library for record in measured for library in record.contents.libraries]
    return _measured_row(build, describe_package(metadata, libraries))


def _as_measured(build: Build, records: Records) -> Build:
    """Correct the index's hint that a build has no kernels, or not all, by those found in it."""
    has_hint = build.cpu_only or build.code_in or build.code_missing
    record = records.current(build) if has_hint else None
    if record is None:
        return build
    if not describe_package(metadata_of(build), record.contents.libraries).code.targets:
        return build
    said = record.contents.metadata
    # A pin alone does not make one package of two that each have kernels.
    required = {name_in(line) for line in build.requires or said.requires or ()}
    was_split = record.build.code_in or record.build.code_missing
    if holder_of(said) or (was_split and required.intersection(holder_names(build.name))):
        return replace(build, cpu_only=False)
    return replace(build, cpu_only=False, code_in="", code_missing="")


def _metadata_of_all(chain: list[Build], records: Records) -> Metadata:
    """Return a build's metadata, with the requirements of its holders as its own."""
    own, *holders = (_metadata(build, records) for build in chain)
    for holder in holders:
        own = replace(
            own,
            requires=(*(own.requires or ()), *(holder.requires or ())),
            stated_toolkit=own.stated_toolkit or describe(holder).toolkit.exact_name,
        )
    return own


def _metadata(build: Build, records: Records) -> Metadata:
    record = records.current(build) or records.own_list(build)
    return metadata_of(build, record.contents.metadata if record else None)


def _why_unmeasured(chain: list[Build], records: Records) -> tuple[State, str] | None:
    """Return the state and the reason of a build that lacks its record, or a holder's."""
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
    if unlisted := {name for each in chain for name in each.holders} - {e.package for e in chain}:
        return "missing-dependency", f"its kernels are in {min(unlisted)}, which is not listed"
    return None


def _measured_row(build: Build, distribution: Distribution) -> Row:
    code = distribution.code
    if code.unmeasured and code.unmeasured != NO_FATBINS:
        return Row(build, "external", distribution, code.unmeasured.message)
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


def summary_of(data: Data) -> tuple[StoredSummary, dict[str, int]]:
    """Derive the rows of every build, in memory. Also counts the builds in each state."""
    builds, records = _every_build(data.selections, data.records), data.records
    by_package = _by_package(builds)

    def of_package(name: str) -> tuple[PackageEntry, dict[str, bytes], list[State]]:
        rows = [_row(build, builds, records) for build in by_package[name]]
        return *dump_package(name, rows), [row.state for row in rows]

    entries = []
    files: dict[str, bytes] = {}
    states: list[BuildState] = []
    largest_first = sorted(by_package, key=lambda name: -len(by_package[name]))
    for entry, its_files, its_states in on_every_core(of_package, largest_first, len(builds)):
        entries.append(entry)
        files |= its_files
        states += map(BuildState, by_package[entry.name], its_states)
    configs = configured_sources(data.workspace, data.selections)
    statuses = source_statuses(configs, data.selections, states, records)
    summary = StoredSummary(statuses, entries, files.__getitem__)
    return summary, dict(Counter(each.state for each in states))
