"""Lets one run read the indexes for all shards, so that each thing is asked for once."""

from urllib.parse import urljoin, urlsplit

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.runner.options import Options
from archmatrix.runner.progress import warn
from archmatrix.runner.selected import Selected
from archmatrix.runner.shards import outdated_sources, with_selections_of
from archmatrix.sources.http.locations import Location
from archmatrix.sources.source import Offer
from archmatrix.store.hand_over import note_for, read_note, write_note
from archmatrix.store.selection import load_selections, save_selection
from archmatrix.store.workspace import Workspace


def hand_over_survey(folder: Workspace, selected: Selected) -> None:
    addresses: dict[str, dict[str, tuple[str, ...]]] = {name: {} for name in selected.sources}
    for offer in selected.offers:
        location = selected.sources[offer.build.source].location
        relative = tuple(_relative(url, location) for url in offer.urls)
        addresses[offer.build.source][offer.build.key] = relative
    write_note(folder, replace(note_for(selected.original), addresses=addresses))


def _relative(url: str, location: Location) -> str:
    """The folder may be published, and the address of a mirror may be a secret."""
    if url.startswith(f"{location.url}/"):
        return "." + url.removeprefix(location.url)
    is_own = location.is_own_host(url)
    return urlsplit(url)._replace(scheme="", netloc="").geturl() if is_own else url


def selected_by_survey(folder: Workspace, options: Options) -> Selected:
    """What `fetch` and `select` would give, without a request."""
    note = read_note(folder)
    if note is None or note.addresses is None:
        raise UsageError(f"{folder.data} holds no survey; run `archmatrix survey` first")
    found = Selected(load_selections(options.workspace, warn))
    outdated = outdated_sources(folder, found)
    added_to = with_selections_of(folder, found.selections, found.original, outdated)
    for selection in added_to.values() if not options.dry_run else ():
        save_selection(options.workspace, selection)
    selected = Selected(found.selections | added_to)
    builds = {build.key: build for build in selected.builds()}
    for source in options.resolved():
        if source.name in note.addresses and not options.offline:
            selected.sources[source.name] = source
            root = f"{source.location.url}/"
            selected.offers += [
                Offer(builds[key], tuple(urljoin(root, url) for url in urls))
                for key, urls in note.addresses[source.name].items()
                if key in builds
            ]
    return selected
