"""Stage 2: choose the GPU builds from the fetched indexes, and add them to the selection."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from archmatrix import __version__
from archmatrix.model.builds import Build, Selection
from archmatrix.model.errors import DamagedError
from archmatrix.model.files import short_digest, write_text
from archmatrix.model.plain import to_plain
from archmatrix.model.text import count
from archmatrix.sources.config import load_config
from archmatrix.sources.pages import file_stamp
from archmatrix.sources.source import Listed, Offer, Source
from archmatrix.sources.wheel_builds import list_index
from archmatrix.stages.fetch import Fetched, index_folder
from archmatrix.stages.options import Options
from archmatrix.stages.progress import say, warn
from archmatrix.store.selection import load_selections, merge_selections, save_selection
from archmatrix.store.workspace import read_cached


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


def select(options: Options, indexes: list[Fetched], *, save: bool) -> Selected:
    result = Selected(load_selections(options.workspace, warn))
    for fetched in indexes:
        source = fetched.source
        try:
            listed = _listed(fetched, index_folder(options.workspace, source.name))
        except DamagedError as error:
            result.faults.append(f"{source.name}: {error}")
            warn(result.faults[-1])
            continue
        builds = tuple(offer.build for offer in listed.offers)
        earlier = result.selections.get(source.name)
        is_whole = builds and not source.partial and not _stands_in(options, source, earlier)
        seen = Selection(
            source.name,
            source.installer,
            "whole" if is_whole else "partial",
            source.channel,
            builds,
        )
        merged = merge_selections(earlier, seen, listed.removed)
        if save:
            save_selection(options.workspace, merged)
        by_key = {build.key: build for build in merged.builds}
        offers = {
            offer.build.key: replace(offer, build=by_key[offer.build.key])
            for offer in listed.offers
        }
        wanted = [offer for offer in offers.values() if not offer.build.cpu_only]
        result.selections[source.name], result.sources[source.name] = merged, source
        result.offers += wanted
        say(f"{source.name}: {count(len(wanted), 'GPU build')} of {', '.join(source.packages)}")
        for warning in listed.warnings:
            warn(f"{source.name}: {warning}")
    return result


def _stands_in(options: Options, source: Source, earlier: Selection | None) -> bool:
    """A --channel or --index that takes the name of a configured source cannot vouch for it."""
    if not earlier or not options.names_its_sources or source.channel:
        return False
    configs = load_config(options.workspace.sources_file, options.workspace.root)
    return any(each.name == source.name and each.home != source.location.url for each in configs)


def _listed(fetched: Fetched, folder: Path) -> Listed:
    source = fetched.source
    if source.installer == "pip":
        return list_index(source, fetched.links)
    # Even a sparse read of conda-forge's index takes seconds, so an unchanged one is not read.
    stamps = [file_stamp(folder / platform / "repodata.json") for platform in source.platforms]
    cached = folder / f"listed-{short_digest(repr((__version__, source, stamps)))}.json"
    listed = read_cached(Listed, cached)
    if listed is None:
        from archmatrix.sources.conda_builds import list_channel

        listed = list_channel(source, folder)
        for outdated in folder.glob("listed-*.json"):
            outdated.unlink()
        write_text(cached, json.dumps(to_plain(listed)))
    return listed
