"""Clears away what is left of packages and sources that have left sources.toml. Rows stay."""

import shutil
from collections.abc import Collection

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.model.builds import Build, Scope, Selection, with_holders
from archmatrix.model.versions import canonical_name, name_in, parse_spec
from archmatrix.runner.state import Run
from archmatrix.sources.source import EVERY_PACKAGE, SourceConfig, load_config, of_newest_releases


def clear_retired(run: Run) -> None:
    data, workspace = run.data, run.options.workspace
    selections = data.selections.values()
    if not any(each.was_configured or each.outage for each in selections):
        return
    configs = {each.name: each for each in load_config(workspace.sources_file, workspace.root)}
    for each in configs.values():
        if each.latest and each.name in data.selections and not run.options.packages:
            _forget_superseded(each, run)
    for name, selection in list(data.selections.items()):
        config = configs.get(name)
        specs, platforms = (config.packages, config.platforms) if config else ((), ())
        wanted = [Scope(spec.strip().lower(), platform) for spec in specs for platform in platforms]
        left = [
            scope
            for scope in selection.searched
            if scope.was_configured and Scope(scope.spec, scope.platform) not in wanted
        ]
        if not config and selection.outage and not (selection.searched or selection.builds):
            data.remove(name)  # it never answered
        elif not config and selection.outage and not left:
            data.update(replace(selection, outage=None))
        if not left:
            continue
        in_use = data.records.records.keys() | {offer.build.key for offer in run.offers}
        builds = _kept(selection, left, wanted, in_use)
        for build in set(selection.builds) - set(builds):
            data.records.forget_unfinished(build)
        # If it comes back, its builds have to be listed again.
        searched = tuple(replace(s, is_whole=False) if s in left else s for s in selection.searched)
        outage = selection.outage if config else None
        data.update(replace(selection, builds=builds, searched=searched, outage=outage))
        if not config and not data.dry_run:
            shutil.rmtree(workspace.index_folder(name), ignore_errors=True)


def _forget_superseded(config: SourceConfig, run: Run) -> None:
    """Drop the unscanned builds that are no longer among the `latest`, as they never will be."""
    data = run.data
    selection = data.selections[config.name]
    named = {name_in(spec) for spec in config.packages}
    offered = [build for build in selection.builds if not build.withdrawn]
    keys = of_newest_releases(offered, config.latest) | data.records.records.keys()
    keys |= {offer.build.key for offer in run.offers}
    by_key = {build.key: build for build in selection.builds}
    staying = (b for key, b in by_key.items() if key in keys or canonical_name(b.name) in named)
    kept = {each.key for build in staying for each in with_holders(build, by_key)}
    for key in by_key.keys() - kept:
        data.records.forget_unfinished(by_key[key])
    builds = tuple(build for key, build in by_key.items() if key in kept)
    data.update(replace(selection, builds=builds))


def _kept(
    selection: Selection, left: list[Scope], wanted: list[Scope], in_use: Collection[str]
) -> tuple[Build, ...]:
    holders = {build.key_of(name) for build in selection.builds for name in build.holders}

    def stays(build: Build) -> bool:
        if _is_in(build, wanted):
            return True
        return not _is_in(build, left) and build.key not in holders

    by_key = {build.key: build for build in selection.builds}
    staying = (build for key, build in by_key.items() if key in in_use or stays(build))
    keys = {each.key for build in staying for each in with_holders(build, by_key)}
    return tuple(build for key, build in by_key.items() if key in keys)


def _is_in(build: Build, scopes: list[Scope]) -> bool:
    return any(scope.platform == build.platform and _admits(scope.spec, build) for scope in scopes)


def _admits(spec: str, build: Build) -> bool:
    if spec == EVERY_PACKAGE:
        return True
    try:
        parsed = parse_spec(spec)
    except UsageError:  # one of conda's rarer forms
        return name_in(spec) == canonical_name(build.name)
    build_string = build.package.rpartition("-")[2]
    return parsed.name == canonical_name(build.name) and parsed.admits(build.version, build_string)
