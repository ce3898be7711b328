"""Stage 1: bring each source's index into the cache."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace

from archmatrix.common.errors import (
    DamagedError,
    NotFoundError,
    SourceError,
    UsageError,
)
from archmatrix.common.progress import say, warn
from archmatrix.model.builds import Selection
from archmatrix.runner.options import Options, spec_error
from archmatrix.runner.pins import Pins, pinned_wheels
from archmatrix.runner.state import Run
from archmatrix.sources.http.client import Client
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.source import Source, resolve
from archmatrix.store.progress_notes import (
    fetched_sources,
    forget_fetched,
    note_fetched,
)

_METADATA_OF_BOUNDED_RUN = 60
"""For each source. A run with a budget scans few archives, and later runs ask for the rest."""


@dataclass
class Fetched:
    answered: list[Source] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)
    """Sources that a mirror does not have, or that do not have the package asked for."""
    first_faults: dict[str, str] = field(default_factory=dict)
    """The first fault of each source that had any."""


def fetch(run: Run, pins: Pins | None = None) -> Fetched:
    """Fetch the index of each source. `pins` are for the sources that have `follow_pins`."""
    result, options, selections = Fetched(), run.options, run.data.selections
    sources = _on_this_machine(options, selections) if options.offline else options.resolved()
    if options.offline and not sources:
        return result
    if any(source.follow_pins for source in sources) and not options.packages:
        if pins is None:
            pins = pinned_wheels(run.data.records.records.values())
        sources = [replace(s, pinned=pins.get(s.name, ())) if s.follow_pins else s for s in sources]
    threads = ThreadPoolExecutor(max(len(sources), 1))
    tasks = [
        threads.submit(_fetch_one, options, source, selections.get(source.name))
        for source in sources
    ]
    threads.shutdown(wait=False)
    for source, task in zip(sources, tasks, strict=True):
        try:
            answered, faults = task.result()
            result.answered.append(answered)
        except (SourceError, DamagedError) as error:
            forget_fetched(options.workspace, source.name)
            may_lack = source.confined or (options.packages and not options.names_its_sources)
            if isinstance(error, NotFoundError) and may_lack:
                result.lacking.append(source.name)
                continue
            faults = [str(error)]
        result.faults += [f"{source.name}: {fault}" for fault in faults]
        if faults:
            result.first_faults[source.name] = faults[0]
    _tell(options, result)
    run.faults += result.faults
    return result


def _on_this_machine(options: Options, selections: Collection[str]) -> list[Source]:
    """Return the sources that are folders, which --offline allows. A mirror stands for a server."""
    try:
        every = options.configs()
    except UsageError:
        if options.sources and set(options.sources) <= set(selections):
            return []  # --source names one that an earlier --channel brought
        raise
    configs = (each for each in every if each.is_a_folder and not options.mirror)
    return options.filtered([resolve(config, "") for config in configs])


def _fetch_one(
    options: Options, source: Source, earlier: Selection | None
) -> tuple[Source, list[str]]:
    """Fetch one index. Returns the source as fetched, and the faults that cost only a package."""
    errors = {typed: error for typed in source.packages if (error := spec_error(typed, source))}
    source = replace(source, packages=tuple(p for p in source.packages if p not in errors))
    if not source.packages:
        raise SourceError("; ".join(map(str, errors.values())))
    folder = options.workspace.index_folder(source.name)
    selected = {build.key: build for build in earlier.builds} if earlier else {}
    allowance = None if options.budget is None else _METADATA_OF_BOUNDED_RUN
    with closing(Client(source.location, options.timeouts)) as client:
        faults = kind_of(source.installer).fetch_index(source, client, folder, selected, allowance)
    source = replace(source, partial=source.partial or bool(faults))
    note_fetched(options.workspace, source)
    return source, [*map(str, errors.values()), *faults]


def _tell(options: Options, result: Fetched) -> None:
    if not result.answered:
        warn(f"nothing was refreshed, as no source answered; check {_setting_to_check(options)}")
        result.faults += [f"{name}: not found" for name in result.lacking]
        result.first_faults |= dict.fromkeys(result.lacking, "not found")
    elif result.lacking:
        why = "the mirror lacks them" if options.mirror else "they lack the package"
        say(f"skipped, as {why}: {', '.join(result.lacking)}")
    for fault in result.faults:
        warn(fault)


def _setting_to_check(options: Options) -> str:
    if options.names_its_sources:
        return "the --channel or --index given, and name your packages with --package"
    return "--mirror (MIRROR=)" if options.mirror else "HTTPS_PROXY, or use --mirror (MIRROR=)"


def left_by_fetch(options: Options) -> list[Source]:
    """Return the sources that `fetch` has left, with credentials from today's options."""
    is_explicit = options.names_its_sources or options.mirror
    try:
        given = {source.name: source for source in options.resolved()}
    except UsageError:
        if is_explicit:
            raise
        given = {}  # --source may name one that an earlier --channel brought
    found = []
    for source in fetched_sources(options.workspace):
        today = given.get(source.name)
        if today and today.location.url == source.location.url:
            source = replace(source, location=today.location)
        elif is_explicit:
            continue
        if not options.sources or source.name in options.sources:
            found += [_narrowed(source, each) for each in options.filtered([source])]
    if not found:
        raise UsageError(
            "no index has been fetched for these sources; run `archmatrix fetch` first"
        )
    return found


def _narrowed(fetched: Source, asked: Source) -> Source:
    """Mark a source as partial if its index was fetched for other packages or platforms."""
    was_fetched = {*asked.packages, *asked.platforms} <= {*fetched.packages, *fetched.platforms}
    return replace(asked, partial=asked.partial or not was_fetched)
