"""What `select` hands to the stages that work on archives."""

from dataclasses import dataclass, field

from archmatrix.model.builds import Build, Selection
from archmatrix.model.rows import Family, family_of
from archmatrix.sources.kinds import describe, metadata_of
from archmatrix.sources.source import Offer, Source


@dataclass
class Selected:
    selections: dict[str, Selection]
    """Of every source, over all runs."""
    sources: dict[str, Source] = field(default_factory=dict)
    offers: list[Offer] = field(default_factory=list)
    """The GPU builds that this run's sources offer now."""
    faults: list[str] = field(default_factory=list)

    def builds(self) -> list[Build]:
        return [build for selection in self.selections.values() for build in selection.builds]


def listed_family(build: Build) -> Family:
    """As far as its index shows, so that it is the same before and after a scan."""
    return family_of(build, describe(metadata_of(build)).toolkit)
