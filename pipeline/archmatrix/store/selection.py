"""The builds chosen from each source. A run adds to them and never takes any away."""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from archmatrix.model.builds import Build, Selection
from archmatrix.model.errors import DamagedError
from archmatrix.model.files import safe_name, write_text
from archmatrix.model.plain import from_plain, to_plain
from archmatrix.store.workspace import FORMAT, NewerFormatError, Workspace, parse_stored


def load_selections(workspace: Workspace, warn: Callable[[str], None]) -> dict[str, Selection]:
    selections = {}
    for path in sorted((workspace.data / "selection").glob("*.json")):
        try:
            selection = from_plain(Selection, parse_stored(path.read_bytes()))
            selections[selection.source] = selection
        except DamagedError as error:
            warn(f"{path} is damaged ({error}); its records are kept, and `select` rebuilds it")
        except NewerFormatError as error:
            raise NewerFormatError(f"{path} was {error}") from error
    return selections


def save_selection(workspace: Workspace, selection: Selection) -> None:
    write_text(workspace.unsummarized, "")
    head = {"format": FORMAT, **to_plain(replace(selection, builds=()))}
    text = one_per_line(head, builds=to_plain(selection.builds))
    write_text(workspace.data / "selection" / f"{safe_name(selection.source)}.json", text)


def one_per_line(head: dict[str, object], **lists: Iterable[object]) -> str:
    """A JSON object whose long lists give small diffs."""
    blocks = [
        f'"{name}": [\n' + ",\n".join(json.dumps(item) for item in items) + "\n]"
        for name, items in lists.items()
    ]
    return ",\n".join([json.dumps(head)[:-1], *blocks]) + "}\n"


def merge_selections(
    old: Selection | None, new: Selection, removed: Collection[str] = ()
) -> Selection:
    builds = {build.key: build for build in old.builds} if old else {}
    for key in builds.keys() & set(removed):
        builds[key] = replace(builds[key], withdrawn="removed")
    for build in new.builds:
        earlier = builds.get(build.key)
        same = earlier and earlier.is_same_file(build)
        builds[build.key] = _completed(build, earlier) if earlier and same else build
    return replace(
        new,
        listing="whole" if old and old.listing == "whole" else new.listing,
        channel=new.channel or (old.channel if old else ""),
        builds=tuple(builds[key] for key in sorted(builds)),
    )


def _completed(new: Build, old: Build) -> Build:
    """Listed again, perhaps by a mirror that says less. A hash is never carried over."""
    if new.requires_torch is None and old.requires_torch is not None:
        new = replace(
            new,
            toolkit=old.toolkit,
            requires_torch=old.requires_torch,
            cudnn=old.cudnn,
            cpu_only=old.cpu_only,
        )
    code_in = new.code_in or (old.code_in if new.code_missing else "")
    return replace(
        new,
        manifest_sha256="" if new.hashes else new.manifest_sha256 or old.manifest_sha256,
        published=new.published or old.published,
        requires_python=new.requires_python or old.requires_python,
        code_in=code_in,
        code_missing="" if code_in else new.code_missing,
    )
