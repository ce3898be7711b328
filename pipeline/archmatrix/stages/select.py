"""Stage 2: choose the GPU builds from the fetched indexes, and add them to the selection."""

from dataclasses import replace

from archmatrix.common.errors import DamagedError
from archmatrix.common.text import count
from archmatrix.model.builds import Scope, Selection
from archmatrix.runner.options import Options
from archmatrix.runner.progress import say, warn
from archmatrix.runner.selected import Selected
from archmatrix.sources.config import load_config
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.source import Listing, Source
from archmatrix.store.selection import load_selections, merge_selections, save_selection


def select(options: Options, sources: list[Source], *, save: bool) -> Selected:
    workspace = options.workspace
    result = Selected(load_selections(workspace, warn))
    for source in sources:
        try:
            folder = workspace.index_folder(source.name)
            listing = kind_of(source.installer).list_builds(source, folder)
        except DamagedError as error:
            result.faults.append(f"{source.name}: {error}")
            warn(result.faults[-1])
            continue
        earlier = result.selections.get(source.name)
        seen = _as_selection(options, source, listing, earlier)
        merged = merge_selections(earlier, seen, listing.removed)
        if save:
            save_selection(workspace, merged)
        builds = {build.key: build for build in merged.builds}
        offers = {o.build.key: replace(o, build=builds[o.build.key]) for o in listing.offers}
        wanted = [offer for offer in offers.values() if not offer.build.cpu_only]
        result.selections[source.name], result.sources[source.name] = merged, source
        result.offers += wanted
        say(f"{source.name}: {count(len(wanted), 'GPU build')} of {', '.join(source.packages)}")
        for warning in listing.warnings:
            warn(f"{source.name}: {warning}")
    return result


def _as_selection(
    options: Options, source: Source, listing: Listing, earlier: Selection | None
) -> Selection:
    builds = tuple(offer.build for offer in listing.offers)
    is_whole = bool(builds) and not source.partial and not _stands_in(options, source, earlier)
    searched = tuple(
        Scope(spec.strip().lower(), platform, is_whole)
        for spec in source.packages
        for platform in source.platforms
    )
    return Selection(source.name, source.installer, source.channel, searched, builds)


def _stands_in(options: Options, source: Source, earlier: Selection | None) -> bool:
    """A --channel or --index that takes the name of a configured source cannot vouch for it."""
    if not earlier or not options.names_its_sources or source.channel:
        return False
    configs = load_config(options.workspace.sources_file, options.workspace.root)
    return any(each.name == source.name and each.home != source.location.url for each in configs)
