"""The state of one run."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from archmatrix.common.progress import say, warn
from archmatrix.model.builds import Build
from archmatrix.model.records import ScanFailure
from archmatrix.runner.options import Options
from archmatrix.sources.source import Offer, Source
from archmatrix.store.data import Data, note_for, write_note


@dataclass
class Tally:
    done: list[Build] = field(default_factory=list)
    failed: list[ScanFailure] = field(default_factory=list)
    reused: int = 0
    pending: int = 0
    waiting: int = 0
    received: int = 0
    over_budget: bool = False
    lists: int = 0
    """The builds that were read as far as their own list."""
    bytes_left: int = 0

    def after(self, earlier: "Tally") -> "Tally":
        """Add an earlier round of the same run, whose scans this one has counted as reused."""
        failed = {each.build.key: each for each in (*earlier.failed, *self.failed)}
        return dataclasses.replace(
            self,
            done=[*earlier.done, *self.done],
            failed=list(failed.values()),
            reused=max(self.reused - len(earlier.done), 0),
            received=self.received + earlier.received,
            lists=self.lists + earlier.lists,
        )


@dataclass
class Run:
    """What the stages hand to one another, and what the command prints at the end."""

    options: Options
    data: Data
    sources: dict[str, Source] = field(default_factory=dict)
    """Those that have answered."""
    offers: list[Offer] = field(default_factory=list)
    """The GPU builds that they offer now."""
    faults: list[str] = field(default_factory=list)
    """Of sources and stored files. Those of archives are in the tally."""
    tally: Tally | None = None
    planned: list[tuple[Offer, int | None]] | None = None
    """Of a dry run: each archive that it would take, with the bytes to download."""
    states: dict[str, int] | None = None
    """The number of builds in each state, once a summary is made."""

    @property
    def met_failure(self) -> bool:
        return bool(self.faults or (self.tally and self.tally.failed))

    def fault(self, message: str) -> None:
        self.faults.append(message)
        warn(message)


@contextmanager
def started(options: Options, *, is_survey: bool = False) -> Iterator[Run]:
    """Lock the workspace and open its data. A folder without data starts from the bundled one."""
    workspace = options.workspace
    if options.starts_from_bundle and not options.names_its_sources:
        workspace.start_from_bundle()
    with workspace.locked(say):
        data = Data(workspace, warn, dry_run=options.dry_run, hand_over=options.hand_over)
        if options.hand_over and not options.dry_run:
            note = replace(note_for(data.selections), is_unfinished_survey=is_survey)
            write_note(options.hand_over, note)
        yield Run(options, data)
