"""Stage 1: bring each source's index into the cache."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from archmatrix.model.builds import Selection
from archmatrix.model.errors import DamagedError, NotFoundError, SourceError, UsageError
from archmatrix.model.files import safe_name, write_text
from archmatrix.model.plain import to_plain
from archmatrix.model.versions import parse_spec
from archmatrix.sources.http import Client
from archmatrix.sources.locations import Location
from archmatrix.sources.source import Source
from archmatrix.sources.wheel_builds import Link
from archmatrix.stages.options import Options
from archmatrix.stages.progress import say, warn
from archmatrix.store.selection import load_selections
from archmatrix.store.workspace import Workspace, read_cached

_NOTE = "fetched.json"


@dataclass(frozen=True, slots=True)
class Fetched:
    """What `fetch` leaves for the later stages, beside the index files."""

    source: Source
    links: tuple[Link, ...] = ()


@dataclass
class FetchResult:
    answered: list[Fetched] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def index_folder(workspace: Workspace, source: str) -> Path:
    return workspace.cache / "indexes" / safe_name(source)


def fetch(options: Options) -> FetchResult:
    result = FetchResult()
    selections = load_selections(options.workspace, lambda message: None)
    if options.offline:
        if not options.sources or not selections.keys() >= set(options.sources):
            options.configs()  # a mistyped setting is an error offline too
        return result
    sources = options.resolved()
    lacking = []
    threads = ThreadPoolExecutor(max(len(sources), 1))
    tasks = [threads.submit(_fetch_one, options, s, selections.get(s.name)) for s in sources]
    threads.shutdown(wait=False)
    for source, task in zip(sources, tasks, strict=True):
        try:
            fetched, faults = task.result()
        except (SourceError, DamagedError) as error:
            (index_folder(options.workspace, source.name) / _NOTE).unlink(missing_ok=True)
            may_lack = source.confined or (options.packages and not options.names_its_sources)
            if isinstance(error, NotFoundError) and may_lack:
                lacking.append(source.name)
                continue
            faults = [str(error)]
        else:
            result.answered.append(fetched)
        result.faults += [f"{source.name}: {fault}" for fault in faults]

    if not result.answered:
        setting = (
            "--mirror (MIRROR=)" if options.mirror else "HTTPS_PROXY, or use --mirror (MIRROR=)"
        )
        setting = "the --channel or --index given" if options.names_its_sources else setting
        warn(f"nothing was refreshed, as no source answered; check {setting}")
        result.faults += [f"{name}: not found" for name in lacking]
    elif lacking:
        why = "the mirror lacks them" if options.mirror else "they lack the package"
        say(f"skipped, as {why}: {', '.join(lacking)}")
    for fault in result.faults:
        warn(fault)
    return result


def _fetch_one(
    options: Options, source: Source, earlier: Selection | None
) -> tuple[Fetched, list[str]]:
    folder = index_folder(options.workspace, source.name)
    links: list[Link] = []
    with closing(Client(source.location, options.patience)) as client:
        if source.installer == "conda":
            from archmatrix.sources.repodata import fetch_channel

            faults = fetch_channel(source, client, folder)
        else:
            from archmatrix.sources.wheel_pages import IndexWalk
            from archmatrix.sources.wheel_requirements import with_requirements

            walk = IndexWalk(source, client, folder)
            links = walk.links(
                list(dict.fromkeys(parse_spec(each).name for each in source.packages))
            )
            selected = {build.key: build for build in earlier.builds} if earlier else {}
            links = with_requirements(source, client, links, selected, options.scratch)
            faults = walk.faults
    fetched = Fetched(replace(source, partial=source.partial or bool(faults)), tuple(links))
    public = replace(fetched.source, location=Location(source.location.url))
    write_text(folder / _NOTE, json.dumps(to_plain(replace(fetched, source=public))))
    return fetched, faults


def left_by_fetch(options: Options) -> list[Fetched]:
    """For a stage run alone. It looks where `fetch` did, with credentials from today's options."""
    notes = sorted((options.workspace.cache / "indexes").glob(f"*/{_NOTE}"))
    explicit = options.names_its_sources or options.mirror
    try:
        given = {source.name: source for source in options.resolved()}
    except UsageError:
        if explicit:
            raise
        given = {}  # --source may name one that an earlier --channel brought
    found = []
    for fetched in filter(None, (read_cached(Fetched, note) for note in notes)):
        source = fetched.source
        today = given.get(source.name)
        if today and today.location.url == source.location.url:
            source = replace(source, location=today.location)
        elif explicit:
            continue
        if source.name in (options.sources or [source.name]):
            found += [replace(fetched, source=each) for each in options.filtered([source])]
    return found
