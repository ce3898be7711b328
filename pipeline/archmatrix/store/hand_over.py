"""A folder in which a run leaves what it changed, laid out as data/ is, for `merge` to take.

Its note says which selection the run started from. If `merge` finds another, newer work has been
merged since, and this folder's facts are the older ones.
"""

from collections.abc import Mapping

from msgspec import Struct

from archmatrix.common.files import read_cached, write_cached
from archmatrix.model.builds import Selection
from archmatrix.store.selection import selection_digest
from archmatrix.store.workspace import Workspace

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
    """None for a plain copy of data/."""
    return read_cached(HandOverNote, folder.data / NOTE)


def write_note(folder: Workspace, note: HandOverNote) -> None:
    write_cached(folder.data / NOTE, note)
