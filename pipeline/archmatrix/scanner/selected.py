"""What `select` hands to the stages that work on archives."""

from dataclasses import dataclass, field
from functools import cache

from msgspec.structs import replace

from archmatrix.common.clock import today
from archmatrix.model.builds import Build, Selection, Trouble
from archmatrix.model.rows import SiblingKey, sibling_key_of
from archmatrix.scanner.options import Options
from archmatrix.sources.kinds import describe, metadata_of
from archmatrix.sources.source import Offer, Source, SourceConfig
from archmatrix.store.selection import changes_in, save_selection


@dataclass
class Selected:
    selections: dict[str, Selection]
    """Of every source, over all runs."""
    sources: dict[str, Source] = field(default_factory=dict)
    offers: list[Offer] = field(default_factory=list)
    """The GPU builds that this run's sources offer now."""
    faults: list[str] = field(default_factory=list)
    original: dict[str, Selection] = field(init=False)
    """The selections as this run found them."""

    def __post_init__(self) -> None:
        self.original = dict(self.selections)

    def update(self, selection: Selection, options: Options, *, save: bool = True) -> None:
        name = selection.source
        before = self.selections.get(name)
        has_changed = selection != before
        self.selections[name] = selection
        if has_changed and save and not options.dry_run:
            save_selection(options.workspace, selection, before)
            if options.hand_over:
                save_selection(options.hand_over, changes_in(selection, self.original.get(name)))

    def note_trouble(self, config: SourceConfig, reason: str | None, options: Options) -> None:
        """None for a source that is well. A trouble that goes on keeps its first day."""
        selection = self.selections.get(config.name, Selection(config.name, config.installer))
        since = selection.trouble.since if selection.trouble else today().isoformat()
        self.update(replace(selection, trouble=Trouble(since, reason) if reason else None), options)

    def builds(self) -> list[Build]:
        return [build for selection in self.selections.values() for build in selection.builds]


@cache
def listed_sibling_key(build: Build) -> SiblingKey:
    """As far as its index shows, so that it is the same before and after a scan."""
    return sibling_key_of(build, describe(metadata_of(build)).toolkit)
