"""Stage 2: choose the GPU builds from the fetched indexes, and add them to the selection."""

from collections.abc import Mapping

from msgspec.structs import replace

from archmatrix.common.errors import DamagedError
from archmatrix.common.progress import say, warn
from archmatrix.common.text import count, listed
from archmatrix.model.builds import Build, Scope, Selection
from archmatrix.model.versions import canonical_name, name_in
from archmatrix.runner.options import Options
from archmatrix.runner.state import Run
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.source import Listing, Offer, Source, load_config
from archmatrix.store.selection import merge_selections


def select(run: Run, sources: list[Source], fetch_faults: Mapping[str, str] | None = None) -> None:
    """Add the GPU builds of these sources to their selections, and to the run's offers.

    With the faults that `fetch` has just met, it also notes how each source is doing.
    """
    options, faults = run.options, dict(fetch_faults or {})

    def fault(source: Source, reason: str) -> None:
        faults.setdefault(source.name, reason)
        run.fault(f"{source.name}: {reason}")

    for source in sources:
        try:
            folder = options.workspace.index_folder(source.name)
            listing = kind_of(source.installer).list_builds(
                source, folder, _scanned_unnamed(run, source)
            )
        except DamagedError as error:
            fault(source, str(error))
            continue
        if gap := _gap(options, source, listing):
            fault(source, gap)
        run.data.update(_with_listing(run, source, listing))
        _add_offers(run, source, listing)
    if fetch_faults is not None and options.shows_health:
        _note_outages(run, faults)


def _scanned_unnamed(run: Run, source: Source) -> list[Build]:
    """Return the builds that a census has scanned, though no spec of the source names them."""
    earlier = run.data.selections.get(source.name)
    if not (earlier and source.is_census):
        return []
    named, records = {name_in(spec) for spec in source.named}, run.data.records.records
    unnamed = (build for build in earlier.builds if canonical_name(build.name) not in named)
    return [build for build in unnamed if build.key in records and build.withdrawn != "removed"]


def _note_outages(run: Run, faults: Mapping[str, str]) -> None:
    for config in run.options.configs():
        if config.name in faults or config.name in run.sources:
            run.data.note_outage(config, faults.get(config.name))
        elif (known := run.data.selections.get(config.name)) and known.builds:
            run.data.note_outage(config, "the mirror lacks it")


def _gap(options: Options, source: Source, listing: Listing) -> str:
    """Say what a source that answers lacks of what sources.toml expects. A mirror may lack
    anything.
    """
    if source.partial or not options.scans_as_configured:
        return ""
    if listing.without_page:
        return f"it lists nothing for {listed(listing.without_page)}"
    return "" if listing.sections else "it lists none of its packages"


def _with_listing(run: Run, source: Source, listing: Listing) -> Selection:
    options = run.options
    earlier = run.data.selections.get(source.name) or Selection(source.name, source.installer)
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
    """Return the keys of the builds whose part of the index lists other files, but not theirs."""
    sections = {section: set(packages) for section, packages in listing.sections.items()}
    kind = kind_of(earlier.installer)
    return [
        build.key
        for build in earlier.builds
        if (section := sections.get(kind.section_of(build))) is not None
        and build.package not in section
    ]


def _add_offers(run: Run, source: Source, listing: Listing) -> None:
    builds = {build.key: build for build in run.data.selections[source.name].builds}
    urls = {offer.build.key: offer.urls for offer in listing.offers}
    wanted = [Offer(builds[key], urls[key]) for key in urls if not builds[key].cpu_only]
    run.sources[source.name] = source
    run.offers += wanted
    packages = sorted({each.build.name for each in wanted}) if source.is_census else source.packages
    named = ", ".join(packages) if 0 < len(packages) <= 5 else count(len(packages), "package")
    say(f"{source.name}: {count(len(wanted), 'GPU build')} of {named}")
    for warning in listing.warnings:
        warn(f"{source.name}: {warning}")


def _stands_in(options: Options, source: Source, earlier: Selection) -> bool:
    """Tell whether a --channel or --index has only taken the name of a configured source."""
    if not (earlier.searched or earlier.builds) or not options.names_its_sources or source.channel:
        return False
    configs = load_config(options.workspace.sources_file, options.workspace.root)
    return any(each.name == source.name and each.home != source.location.url for each in configs)


def why_nothing_is_selected(run: Run) -> str:
    if not run.sources:
        return "--offline reads only a source that is a folder on this machine"
    source = next(iter(run.sources.values()))
    platforms = f"for {listed(source.platforms)}"
    if source.is_census:
        return f"{source.name} has no GPU build {platforms}; --platform names another platform"
    others = "name your packages with --package, or take all with --package '*'"
    return f"{source.name} has no GPU build of {listed(source.packages)} {platforms}; {others}"
