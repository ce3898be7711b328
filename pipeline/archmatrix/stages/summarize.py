"""Stage 6: derive one row per build. A package whose inputs are unchanged keeps its rows."""

from collections import Counter

from msgspec import Struct

from archmatrix.common.files import digest_of_values, read_cached, write_cached, write_text
from archmatrix.model.builds import with_holders
from archmatrix.model.rows import State
from archmatrix.store.coverage import BuildState, configured_sources, source_statuses
from archmatrix.store.data import Data
from archmatrix.store.progress_notes import program_stamp
from archmatrix.store.rows import builds_by_package, every_build, row_of
from archmatrix.store.summary import PackageEntry, StoredSummary, dump_package, is_on_disk


class _Summarized(Struct):
    """What the cache remembers of one package."""

    inputs: str
    entry: PackageEntry
    states: list[State]
    """In the order of its builds."""


def summarize(data: Data) -> tuple[StoredSummary, dict[str, int]]:
    """Write the summary. Returns it, and the number of builds in each state."""
    workspace, selections, records = data.workspace, data.selections, data.records
    builds, note = every_build(selections, records), workspace.cache / "summarized.json"
    earlier = read_cached(dict[str, _Summarized], note) or {}
    packages: dict[str, _Summarized] = {}
    new_files: dict[str, bytes] = {}
    states: list[BuildState] = []
    for name, its_builds in builds_by_package(builds).items():
        chains = (each for build in its_builds for each in with_holders(build, builds))
        inputs = digest_of_values(program_stamp(), [(e, records.fingerprint(e)) for e in chains])
        known = earlier.get(name)
        if not (known and known.inputs == inputs and is_on_disk(known.entry, workspace.data)):
            rows = [row_of(build, builds, records) for build in its_builds]
            entry, files = dump_package(name, rows)
            known = _Summarized(inputs, entry, [row.state for row in rows])
            new_files |= files
        packages[name] = known
        states += map(BuildState, its_builds, known.states)
    summary = StoredSummary(
        source_statuses(configured_sources(workspace, selections), selections, states, records),
        (each.entry for each in packages.values()),
        lambda path: new_files.get(path) or (workspace.data / path).read_bytes(),
    )
    if not data.dry_run:
        write_text(workspace.unsummarized, "")
        summary.write_to(workspace.data)
        new_files.clear()
        write_cached(note, packages)
        workspace.unsummarized.unlink()
    return summary, dict(Counter(each.state for each in states))
