"""Stage 6: derive one row per build from the selection and the records."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from natsort import natsort_keygen

from archmatrix.compatibility.coverage import NO_CONTAINERS, weigh
from archmatrix.model.builds import Build, Record, Selection
from archmatrix.model.files import write_text
from archmatrix.model.rows import Code, Row, SourceStatus, Summary
from archmatrix.sources.config import load_config
from archmatrix.store import summary as summary_file
from archmatrix.store.records import Records
from archmatrix.store.workspace import NewerFormatError, Workspace

IMPORTED = "it was imported as a bare list, which does not show what most of the code is built for"
_MAX_CHAIN = 4  # pytorch-gpu, pytorch, libtorch
_natural = natsort_keygen()

Weighed = dict[tuple[str, ...], Code]
"""The Python builds of a release mostly have the same libraries, which are weighed once."""


def summarize(
    workspace: Workspace, selections: Mapping[str, Selection], records: Records
) -> Summary:
    # A record outlives its place in any index.
    builds = {key: record.build for key, record in records.records.items()}
    builds |= {build.key: build for each in selections.values() for build in each.builds}
    weighed: Weighed = {}
    rows = [_row(build, builds, records, weighed) for build in builds.values()]
    rows.sort(key=lambda row: (_natural(row.build.package), row.build.key), reverse=True)
    return Summary(_statuses(workspace, selections, rows), tuple(rows))


def save_summary(workspace: Workspace, summary: Summary) -> None:
    write_text(workspace.data / summary_file.FILENAME, summary_file.dump_summary(summary))
    workspace.unsummarized.unlink(missing_ok=True)


def _row(build: Build, builds: Mapping[str, Build], records: Records, weighed: Weighed) -> Row:
    if build.cpu_only:
        return Row(build, "cpu-only")
    own = records.current(build)
    if own and own.engine == "imported":
        return Row(build, "imported", Code(targets=own.imported_architectures, unmeasured=IMPORTED))
    if own:
        build = _completed(build, own)

    chain: list[Record] = []
    link = build
    while len(chain) < _MAX_CHAIN:
        record = records.current(link)
        if link.code_missing:
            return Row(build, "missing-dependency", reason=link.code_missing)
        if not record or record.engine == "imported":
            return _waiting(build, link, records)
        chain.append(record)
        build = replace(
            build, cudnn=build.cudnn or link.cudnn, toolkit=build.toolkit or link.toolkit
        )
        if not link.code_in:
            break
        if link.key_of(link.code_in) not in builds:
            return Row(
                build,
                "missing-dependency",
                reason=f"its kernels are in {link.code_in}, which is not listed",
            )
        link = builds[link.key_of(link.code_in)]

    libraries = [library for record in chain for library in record.contents.libraries]
    identity = build.name, *(repr(each) for each in libraries if each.has_gpu_code)
    code = weighed.get(identity) or weighed.setdefault(identity, weigh(libraries, build.name))
    if code.unmeasured not in ("", NO_CONTAINERS):
        return Row(build, "external", replace(code, parts=()), reason=code.unmeasured)
    if not code.targets:
        bundled = ", only bundled vendor libraries" if code.parts else ""
        return Row(
            build,
            "no-gpu-code",
            reason=f"it has no GPU code{' of its own' if bundled else ''}{bundled}",
        )
    return Row(build, "scanned", code, max((library.declared for library in libraries), key=len))


def _completed(build: Build, record: Record) -> Build:
    """With what only the archive itself could say."""
    inside = record.contents
    requires = build.requires_torch if inside.requires_torch is None else inside.requires_torch
    return replace(
        build,
        toolkit=build.toolkit or inside.toolkit,
        cudnn=build.cudnn or inside.cudnn,
        requires_torch=requires,
    )


def _waiting(build: Build, link: Build, records: Records) -> Row:
    """The row of a build whose own record, or that of the dependency `link`, is lacking."""
    where = "" if link.key == build.key else f"its kernels are in {link.package}: "
    problem = records.problem(link)
    if isinstance(problem, NewerFormatError):
        return Row(build, "failed", reason=f"{where}its record was {problem}")
    if failure := records.failure(link):
        return Row(build, "failed", reason=where + failure.reason)
    if problem:
        return Row(
            build, "pending", reason=f"{where}its record is damaged, and it is to be scanned again"
        )
    changed = link.key in records.records and not records.current(link)
    reason = "the file has changed since it was scanned" if changed else "not scanned yet"
    return Row(build, "pending", reason=where + reason)


def _statuses(
    workspace: Workspace, selections: Mapping[str, Selection], rows: Iterable[Row]
) -> tuple[SourceStatus, ...]:
    statuses = {
        config.name: SourceStatus(config.name, config.installer, home=config.home)
        for config in load_config(workspace.sources_file, workspace.root)
    }
    for name, selection in sorted(selections.items()):
        configured = statuses.get(name)
        home = configured.home if configured and configured.installer == selection.installer else ""
        statuses[name] = SourceStatus(
            name, selection.installer, selection.listing, selection.channel or home
        )
    by_source = defaultdict(list)
    for row in rows:
        if row.state != "cpu-only":
            by_source[row.build.source].append(row)
    for name, its_rows in sorted(by_source.items()):
        waiting = [row for row in its_rows if row.state in ("pending", "failed", "imported")]
        statuses[name] = replace(
            statuses.get(name) or SourceStatus(name, its_rows[0].build.installer),
            selected=len(its_rows),
            scanned=sum(row.state in ("scanned", "no-gpu-code", "external") for row in its_rows),
            left=sum(not row.build.withdrawn for row in waiting),
        )
    return tuple(statuses.values())
