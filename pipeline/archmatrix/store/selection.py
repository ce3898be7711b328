"""The builds chosen from each source. A listing adds to them and never takes any away."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from archmatrix.common.errors import DamagedError
from archmatrix.common.files import json_files_in, remove_all_but, safe_name, write_text
from archmatrix.model.builds import Build, Outage, Scope, Selection
from archmatrix.model.distributions import Installer
from archmatrix.model.versions import canonical_name
from archmatrix.store.formats import (
    NewerFormatError,
    StoredRequirements,
    one_per_line,
    read_stored,
    shared_ids,
)
from archmatrix.store.old_formats import format1
from archmatrix.store.workspace import Workspace

_BUILDS_IN_A_FILE = 4000


class _SelectedBuild(Struct, omit_defaults=True):
    build: Build
    requires: str | None = None
    """The id of its requirements."""


class _SelectionFile(Struct):
    source: str
    installer: Installer
    searched: tuple[Scope, ...]
    requirements: tuple[StoredRequirements, ...]
    builds: tuple[_SelectedBuild, ...]
    channel: str = ""
    outage: Outage | None = field(default=None, name="trouble")


def load_selections(workspace: Workspace, warn: Callable[[str], None]) -> dict[str, Selection]:
    parts: dict[str, list[Selection]] = defaultdict(list)
    for path in map(Path, json_files_in(workspace.data / "selection")):
        try:
            selection = read_stored(
                path.read_bytes(), {1: format1.read_selection, 2: _read, 3: _read, 4: _read}
            )
            parts[selection.source].append(selection)
        except DamagedError as error:
            warn(f"{path} is damaged ({error}); its records are kept, and `select` rebuilds it")
        except NewerFormatError as error:
            raise NewerFormatError(f"{path} was {error}") from error
    return {source: _joined(of_source) for source, of_source in parts.items()}


def _joined(parts: list[Selection]) -> Selection:
    """Join a selection's files. The first is the source's own, with all that is not a build."""
    if len(parts) == 1:
        return parts[0]
    builds = {build.key: build for part in parts for build in part.builds}
    return replace(parts[0], builds=tuple(builds[key] for key in sorted(builds)))


def _read(data: bytes) -> Selection:
    file = msgspec.json.decode(data, type=_SelectionFile)
    lines = {each.id: each.lines for each in file.requirements}
    builds = tuple(
        replace(entry.build, requires=lines[entry.requires]) if entry.requires else entry.build
        for entry in file.builds
    )
    return Selection(
        file.source, file.installer, file.channel, file.searched, builds=builds, outage=file.outage
    )


def save_selection(
    workspace: Workspace, selection: Selection, before: Selection | None = None
) -> None:
    """Write a selection. Files that are as in `before`, which is on disk, are skipped."""
    write_text(workspace.unsummarized, "")
    files, unchanged = (
        _files_of(workspace, selection),
        _files_of(workspace, before) if before else {},
    )
    for path, part in files.items():
        if part != unchanged.get(path) or not path.exists():
            write_text(path, _dump(part))
    remove_all_but(_path(workspace, selection.source).with_suffix(""), files)


def _files_of(workspace: Workspace, selection: Selection) -> dict[Path, Selection]:
    """Split a selection into files. A large source has one for each package."""
    own = _path(workspace, selection.source)
    if len(selection.builds) <= _BUILDS_IN_A_FILE:
        return {own: selection}
    by_name = defaultdict(list)
    for build in selection.builds:
        by_name[canonical_name(build.name)].append(build)
    files = {}
    for name, builds in by_name.items():
        for number, start in enumerate(range(0, len(builds), _BUILDS_IN_A_FILE), 1):
            path = own.with_suffix("") / f"{safe_name(name)}.{number}.json"
            some = tuple(builds[start : start + _BUILDS_IN_A_FILE])
            files[path] = Selection(selection.source, selection.installer, builds=some)
    return files | {own: replace(selection, builds=())}  # last, so that a kill loses no build


def _dump(selection: Selection) -> str:
    ids = shared_ids(build.requires for build in selection.builds if build.requires is not None)
    return one_per_line(
        {
            "source": selection.source,
            "installer": selection.installer,
            "channel": selection.channel,
            **({"trouble": selection.outage} if selection.outage else {}),
        },
        searched=selection.searched,
        requirements=[StoredRequirements(name, lines) for lines, name in ids.items()],
        builds=[
            _SelectedBuild(build.bare, None if build.requires is None else ids[build.requires])
            for build in selection.builds
        ],
    )


def remove_selection(workspace: Workspace, source: str) -> None:
    write_text(workspace.unsummarized, "")
    _path(workspace, source).unlink(missing_ok=True)


def _path(workspace: Workspace, source: str) -> Path:
    return workspace.data / "selection" / f"{safe_name(source)}.json"


def merge_selections(
    old: Selection | None, new: Selection, removed: Collection[str] = ()
) -> Selection:
    old = old or Selection(new.source, new.installer)
    builds = {build.key: build for build in old.builds}
    for key in builds.keys() & set(removed):
        builds[key] = replace(builds[key], withdrawn="removed")
    for build in new.builds:
        earlier = builds.get(build.key)
        is_same = earlier and earlier != build and earlier.is_same_file(build)
        builds[build.key] = _completed(build, earlier) if earlier and is_same else build
    return replace(
        new,
        channel=new.channel or old.channel,
        searched=_widest([*old.searched, *new.searched]),
        builds=tuple(builds[key] for key in sorted(builds)),
    )


def _widest(scopes: Iterable[Scope]) -> tuple[Scope, ...]:
    """Merge like scopes. A whole search is not undone by a later one through a mirror."""
    widest: dict[tuple[str, str], Scope] = {}
    for scope in sorted(scopes):
        earlier = widest.get((scope.spec, scope.platform), scope)
        was_configured = scope.was_configured or earlier.was_configured
        widest[scope.spec, scope.platform] = replace(scope, was_configured=was_configured)
    return tuple(widest.values())


def selection_digest(selection: Selection | None) -> str:
    return hashlib.sha256(msgspec.json.encode(selection)).hexdigest()


def changes_in(selection: Selection, original: Selection | None) -> Selection:
    """Return a selection without the builds that `original` has too."""
    unchanged = set(original.builds) if original else set()
    return replace(selection, builds=tuple(b for b in selection.builds if b not in unchanged))


def _completed(new: Build, old: Build) -> Build:
    """Fill in what a build's new listing lacks, as a mirror's may. A hash is never carried."""
    if new.requires is None and old.requires is not None and old.has_same_metadata(new):
        new = replace(
            new, requires=old.requires, stated_toolkit=old.stated_toolkit, cpu_only=old.cpu_only
        )
    code_in = new.code_in or (old.code_in if new.code_missing else "")
    has_new_hash = bool(new.hashes - old.hashes)
    return replace(
        new,
        manifest_sha256=new.manifest_sha256 or ("" if has_new_hash else old.manifest_sha256),
        published=new.published or old.published,
        requires_python=new.requires_python or old.requires_python,
        code_in=code_in,
        code_missing="" if code_in else new.code_missing,
    )
