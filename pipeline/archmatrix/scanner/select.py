"""Stage 2: choose the GPU builds from the fetched indexes, and add them to the selection."""

from collections.abc import Mapping

from msgspec.structs import replace

from archmatrix.common.errors import DamagedError
from archmatrix.common.progress import say, warn
from archmatrix.common.text import count, listed
from archmatrix.model.builds import Scope, Selection
from archmatrix.scanner.options import Options
from archmatrix.scanner.selected import Selected
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.source import Listing, Offer, Source, load_config
from archmatrix.store.selection import load_selections, merge_selections


def select(
    options: Options,
    sources: list[Source],
    *,
    save: bool,
    troubles: Mapping[str, str] | None = None,
) -> Selected:
    """`troubles` are the faults that `fetch` has just met, by source."""
    result = Selected(load_selections(options.workspace, warn))
    faults = dict(troubles or {})
    for source in sources:
        try:
            folder = options.workspace.index_folder(source.name)
            listing = kind_of(source.installer).list_builds(source, folder)
        except DamagedError as error:
            _fault(result, faults, source, str(error))
            continue
        if gap := _gap(options, source, listing):
            _fault(result, faults, source, gap)
        result.update(_with_listing(options, source, listing, result), options, save=save)
        _add_offers(result, source, listing)
    # A mirror that somebody gives for one run says nothing about the sources behind it.
    shows_health = options.scans_as_configured and (options.hand_over or not options.mirror)
    if troubles is not None and shows_health and not options.offline:
        for config in options.configs():
            if config.name in faults or config.name in result.sources:
                result.note_trouble(config, faults.get(config.name), options)
            elif (known := result.selections.get(config.name)) and known.builds:
                result.note_trouble(config, "the mirror lacks it", options)
    return result


def _fault(result: Selected, faults: dict[str, str], source: Source, reason: str) -> None:
    faults.setdefault(source.name, reason)
    result.faults.append(f"{source.name}: {reason}")
    warn(result.faults[-1])


def _gap(options: Options, source: Source, listing: Listing) -> str:
    """A source that answers can still lack what sources.toml expects of it. A mirror may."""
    if source.partial or not options.scans_as_configured:
        return ""
    if listing.without_page:
        return f"it lists nothing for {listed(listing.without_page)}"
    return "" if listing.shelves else "it lists none of its packages"


def _with_listing(
    options: Options, source: Source, listing: Listing, selected: Selected
) -> Selection:
    earlier = selected.selections.get(source.name) or Selection(source.name, source.installer)
    builds = tuple(offer.build for offer in listing.offers)
    is_own = not source.partial and not _stands_in(options, source, earlier)
    searched = tuple(
        Scope(spec.strip().lower(), platform, is_own and bool(builds), options.scans_as_configured)
        for spec in source.packages
        for platform in source.platforms
    )
    seen = replace(
        earlier,
        installer=source.installer,
        channel=source.channel,
        searched=searched,
        builds=builds,
    )
    deleted = _deleted(earlier, listing) if is_own else []
    return merge_selections(earlier, seen, [*listing.removed, *deleted])


def _deleted(earlier: Selection, listing: Listing) -> list[str]:
    """The keys of the builds whose part of the index lists other files, but not theirs."""
    shelves = {shelf: set(packages) for shelf, packages in listing.shelves.items()}
    kind = kind_of(earlier.installer)
    return [
        build.key
        for build in earlier.builds
        if (shelf := shelves.get(kind.shelf_of(build))) is not None and build.package not in shelf
    ]


def _add_offers(result: Selected, source: Source, listing: Listing) -> None:
    builds = {build.key: build for build in result.selections[source.name].builds}
    urls = {offer.build.key: offer.urls for offer in listing.offers}
    wanted = [Offer(builds[key], urls[key]) for key in urls if not builds[key].cpu_only]
    result.sources[source.name] = source
    result.offers += wanted
    packages = sorted({each.build.name for each in wanted}) if source.is_census else source.packages
    named = ", ".join(packages) if 0 < len(packages) <= 5 else count(len(packages), "package")
    say(f"{source.name}: {count(len(wanted), 'GPU build')} of {named}")
    for warning in listing.warnings:
        warn(f"{source.name}: {warning}")


def _stands_in(options: Options, source: Source, earlier: Selection) -> bool:
    """A --channel or --index that takes the name of a configured source cannot vouch for it."""
    if not (earlier.searched or earlier.builds) or not options.names_its_sources or source.channel:
        return False
    configs = load_config(options.workspace.sources_file, options.workspace.root)
    return any(each.name == source.name and each.home != source.location.url for each in configs)
