"""What data/ holds, as one run sees it. Every change to it goes through here."""

from collections.abc import Callable, Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common.clock import today
from archmatrix.common.files import read_cached, write_cached
from archmatrix.model.builds import Build, Outage, Selection
from archmatrix.sources.source import SourceConfig
from archmatrix.store.records import Records
from archmatrix.store.selection import (
    changes_in,
    load_selections,
    remove_selection,
    save_selection,
    selection_digest,
)
from archmatrix.store.workspace import Workspace


class Data:
    """The selections and the records of a workspace.

    In a dry run, changes are made in memory alone. With `hand_over`, they are also copied to that
    folder. No other code needs to know of either.
    """

    def __init__(
        self,
        workspace: Workspace,
        warn: Callable[[str], None],
        *,
        dry_run: bool = False,
        hand_over: Workspace | None = None,
    ) -> None:
        self.workspace, self._warn = workspace, warn
        self.dry_run, self._hand_over = dry_run, hand_over
        self.selections = load_selections(workspace, warn)
        self.original = dict(self.selections)
        """The selections as the run found them."""

    @cached_property
    def records(self) -> Records:
        records = Records.load(self.workspace, self._warn, repack=not self.dry_run)
        records.dry_run, records.hand_over = self.dry_run, self._hand_over
        return records

    def builds(self) -> list[Build]:
        return [build for selection in self.selections.values() for build in selection.builds]

    def update(self, selection: Selection) -> None:
        name = selection.source
        before, self.selections[name] = self.selections.get(name), selection
        if selection == before or self.dry_run:
            return
        save_selection(self.workspace, selection, before)
        if self._hand_over:
            save_selection(self._hand_over, changes_in(selection, self.original.get(name)))

    def start_from(self, selection: Selection) -> None:
        """Take a selection that is not this run's own work, and so is not handed over."""
        self.selections[selection.source] = self.original[selection.source] = selection
        if not self.dry_run:
            save_selection(self.workspace, selection)

    def remove(self, source: str) -> None:
        del self.selections[source]
        if not self.dry_run:
            remove_selection(self.workspace, source)

    def note_outage(self, config: SourceConfig, reason: str | None) -> None:
        """Note why a source fails, or that it is well. A lasting outage keeps its first day."""
        selection = self.selections.get(config.name, Selection(config.name, config.installer))
        since = selection.outage.since if selection.outage else today().isoformat()
        self.update(replace(selection, outage=Outage(since, reason) if reason else None))


# A hand-over is a folder in which a run leaves what it changed, laid out as data/ is. Its note says
# which selection the run started from. If `merge` finds another, the folder's facts are the older.

NOTE = "hand-over.json"


class HandOverNote(Struct, frozen=True):
    started_from: dict[str, str]
    """A digest of the selection of each source."""
    addresses: dict[str, dict[str, tuple[str, ...]]] | None = None
    """From a survey: by source and build, where each file is, relative to the source's address."""
    is_unfinished_survey: bool = False

    def is_behind(self, source: str, current: Selection | None) -> bool:
        return self.started_from.get(source, selection_digest(None)) != selection_digest(current)


def note_for(selections: Mapping[str, Selection]) -> HandOverNote:
    return HandOverNote({name: selection_digest(each) for name, each in selections.items()})


def read_note(folder: Workspace) -> HandOverNote | None:
    """Read a hand-over's note. A plain copy of data/ has none."""
    return read_cached(HandOverNote, folder.data / NOTE)


def write_note(folder: Workspace, note: HandOverNote) -> None:
    write_cached(folder.data / NOTE, note)
