"""Requirements files, what `pip freeze` and `pip list` print, pip's report, and single specs."""

import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode, listed
from archmatrix.inputs.projects.pins import (
    as_url,
    name_of_source,
    refuse_extras_and_groups,
    truncated,
    wheel_pin,
)
from archmatrix.inputs.projects.source_code import is_project_folder, list_folder
from archmatrix.inputs.projects.wheels import UNKNOWN_MARKER, may_hold
from archmatrix.model.projects import (
    DEFAULT,
    IndexSettings,
    InstallTarget,
    Pin,
    PinnedEnvironment,
    Project,
    Requirements,
)
from archmatrix.model.pythons import parse_python
from archmatrix.model.versions import canonical_name
from archmatrix.profiles.pytorch.declared import index_for_label
from archmatrix.sources.http.locations import is_url, local_path

_WRITTEN_FOR = re.compile(r"^#.*(?:--python-version[ =]|with Python )(3\.[0-9]+)", re.MULTILINE)
_BUILD_SETTING = re.compile(r"""[ \t]+(--config-settings[= ]|-C ?)("[^"]*"|'[^']*'|\S)+""")
_CONDAS_BUILD_FOLDER = re.compile(r"file://.*/work$")


@dataclass
class _Gathered:
    """From a file and those that it includes."""

    requirements: list[tuple[Any, Path]] = field(default_factory=list)
    """Each with the folder of its file."""
    constraints: list[Any] = field(default_factory=list)
    addresses: dict[str, str] = field(default_factory=dict)
    """For the packages that a project takes from elsewhere than an index."""
    project_folder: Path | None = None
    """Set where its pyproject.toml is what is read, and so uv alone is the installer."""
    index: str = ""
    extra_indexes: list[str] = field(default_factory=list)
    extra_indexes_for_uv: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    """Those of `pre` and `no_index` that are given."""
    never_binary: set[str] = field(default_factory=set)
    read: set[tuple[Path, bool]] = field(default_factory=set)
    """A file may come once as constraints, and once as requirements."""


def read_requirements(
    text: str, folder: Path, *, is_complete: bool = False, addresses: dict[str, str] | None = None
) -> Project:
    """Read a requirements file. With `is_complete` it lists all, and nothing is resolved."""
    gathered = _Gathered(
        addresses=addresses or {}, project_folder=None if addresses is None else folder.resolve()
    )
    _gather(text, folder, gathered, are_constraints=False)
    stated = _WRITTEN_FOR.search(text)
    return Project(
        lambda target: [_pinned(gathered, target, is_complete)],
        python=parse_python(stated[1]) if stated else "",
    )


def read_pip_list(text: str, folder: Path) -> Project:
    rows = (line.split() for line in text.splitlines()[2:])
    lines = [f"{row[0]}=={row[1]}" for row in rows if len(row) > 1 and row[1][0].isdigit()]
    return read_requirements("\n".join(lines), folder, is_complete=True)


def read_pip_json(value: Any, folder: Path) -> Project:
    """Read the output of `pip list --format json`, or of `pip install --report`."""
    if isinstance(value, list):
        lines = [f"{each['name']}=={each['version']}" for each in value]
    else:
        lines = list(map(_reported, value["install"]))
    return read_requirements("\n".join(lines), folder, is_complete=True)


def _reported(item: dict[str, Any]) -> str:
    download = item["download_info"]
    sha256 = download.get("archive_info", {}).get("hashes", {}).get("sha256")
    return f"{item['metadata']['name']} @ {download['url']}" + (
        f"#sha256={sha256}" if sha256 else ""
    )


def _parsed(text: str) -> Any:
    from pip_requirements_parser import RequirementsFile

    expanded = re.sub(r"\$\{([A-Z0-9_]+)\}", lambda name: os.environ.get(name[1], name[0]), text)
    expanded = _BUILD_SETTING.sub("", expanded)  # the parser is older than this option
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "requirements.txt")  # it takes only a path
        copy.write_text(expanded, "utf-8-sig")
        parsed = RequirementsFile.from_file(str(copy))
    for invalid in parsed.invalid_lines:  # its text is not quoted, as it may hold a password
        raise UsageError(f"line {invalid.line_number} is not a requirement as pip writes them")
    return parsed


def _gather(text: str, folder: Path, into: _Gathered, *, are_constraints: bool) -> None:
    if text.rstrip().endswith("\\"):
        raise truncated("its last line is to be continued")
    parsed = _parsed(text)
    for requirement in parsed.requirements:
        if any(re.fullmatch("sha256:.{0,63}", each) for each in requirement.hash_options):
            raise truncated(f"a hash of {requirement.name} is too short")
        if are_constraints:
            into.constraints.append(requirement)
            if requirement.link and requirement.name:
                into.addresses[canonical_name(requirement.name)] = requirement.link.url
        else:
            into.requirements.append((requirement, folder))
    for options in (line.options for line in parsed.options):
        into.flags |= {name for name in ("pre", "no_index") if options.get(name)}
        named = ",".join(options.get("no_binary", ())).split(",")
        into.never_binary |= set(map(canonical_name, named))
        if options.get("index_url"):
            into.index = options["index_url"]
            into.extra_indexes_for_uv += into.extra_indexes
            into.extra_indexes.clear()
        into.extra_indexes += options.get("extra_index_urls", ())
        into.find_links += (as_url(each, folder) for each in options.get("find_links", ()))
        for name in options.get("requirements", ()):
            _include(name, folder, into, are_constraints=False)
        for name in options.get("constraints", ()):
            _include(name, folder, into, are_constraints=True)


def _include(name: str, folder: Path, into: _Gathered, *, are_constraints: bool) -> None:
    if "://" in name:
        raise UsageError("it includes a file by its URL; save that file beside it")
    path = (folder / name).resolve()
    if (path, are_constraints) in into.read:
        return
    into.read.add((path, are_constraints))
    try:
        _gather(decode(path.read_bytes()), path.parent, into, are_constraints=are_constraints)
    except OSError as error:
        raise UsageError(f"it includes {name}: {error.strerror}") from error
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from error


def _as_line(requirement: Any) -> str:
    line = f"{requirement.name} @ {requirement.link.url}" if requirement.link else requirement.req
    return f"{line} " + (f"; {requirement.marker}" if requirement.marker else "")


def _pinned(gathered: _Gathered, target: InstallTarget, is_complete: bool) -> PinnedEnvironment:
    refuse_extras_and_groups(target)
    if not is_complete:
        for name in target.settings.constraint_files:
            _include(name, Path(), gathered, are_constraints=True)
    installed = _Applying(gathered, target, follows_folders=not is_complete)
    for requirement, folder in gathered.requirements:
        installed.add(requirement, folder, "")
    pins, lines = installed.pins, installed.lines
    settings = target.settings
    inferred = list(_inferred_indexes(gathered, settings, pins))
    own_extras = () if gathered.index else settings.extra_indexes
    loose = Requirements(
        tuple(lines),
        tuple(_as_line(each) for each in gathered.constraints if each.name),
        gathered.index or settings.index,
        (*own_extras, *gathered.extra_indexes, *inferred),
        (*settings.find_links, *gathered.find_links),
        uses_indexes=settings.uses_indexes and "no_index" not in gathered.flags,
        allows_prereleases="pre" in gathered.flags,
        extra_indexes_for_uv=(
            *(settings.extra_indexes if gathered.index else ()),
            *gathered.extra_indexes_for_uv,
        ),
        torch_backend=settings.torch_backend,
        never_binary=tuple(sorted(gathered.never_binary)),
        not_followed=settings.not_followed,
    )
    notes = tuple(f"it names no index for its pins, so {url} is assumed" for url in inferred)
    notes += settings.notes if lines else ()
    if names := listed(installed.with_uv_sources):
        why = f"the [tool.uv.sources] of {names} were not followed; a uv.lock would show them"
        notes += (why,)
        if gathered.project_folder:
            return PinnedEnvironment(DEFAULT, tuple(pins), notes, None, "failed")
    placed = tuple(pin if pin.url else replace(pin, places=loose.places) for pin in pins)
    # With hashes pip insists that every package be listed.
    is_closed = is_complete or any(pin.hashes for pin in pins)
    if is_closed:
        return PinnedEnvironment(DEFAULT, placed, notes)
    return PinnedEnvironment(DEFAULT, placed, notes, loose, "partial")


class _Applying:
    """The requirements that apply, with those of the folders that they name."""

    def __init__(
        self, gathered: _Gathered, target: InstallTarget, *, follows_folders: bool
    ) -> None:
        self._gathered, self._target, self._follows_folders = gathered, target, follows_folders
        self.pins: list[Pin] = []
        self.lines: list[str] = []
        self.with_uv_sources: list[str] = []
        """Folders whose own [tool.uv.sources] are not followed."""
        self._folders: dict[str, Pin] = {}
        self._followed: set[tuple[str, str]] = set()

    def add(self, requirement: Any, folder: Path, extra: str) -> None:
        applies = _applies(requirement, self._target, extra)
        if applies is None:
            self.pins.append(Pin("pip", requirement.name or "unnamed", obstacle=UNKNOWN_MARKER))
        if not applies:
            return
        pin = _pin(requirement, folder)
        if address := self._gathered.addresses.get(pin.name):
            pin = replace(wheel_pin(pin.name, "", address, folder), extras=pin.extras)
        if pin.form == "folder" and is_project_folder(local_path(pin.url)):
            self._add_folder(pin)
        elif own := self._folders.get(pin.name):  # as in `all = ["demo[gpu]"]`
            self._add_folder(replace(own, extras=pin.extras))
        else:
            self.pins.append(_as_restricted(pin, self._gathered, self._target))
            self.lines += [] if pin.url or pin.obstacle else [str(requirement.req)]

    def _add_folder(self, pin: Pin) -> None:
        folder = local_path(pin.url)
        listing = list_folder(folder)
        pin = replace(pin, name=listing.name or pin.name, version=listing.version)
        if (pin.url, "") not in self._followed and pin not in self.pins:
            self._folders[pin.name] = pin
            if listing.has_uv_sources and folder != self._gathered.project_folder:
                self.with_uv_sources.append(pin.name)
            is_unknown = listing.requires is None and self._follows_folders
            obstacle = "only building it would show what it requires" if is_unknown else ""
            self.pins.append(replace(pin, obstacle=obstacle, is_suspect=is_unknown))
        if not self._follows_folders:
            return
        for extra in ("", *pin.extras):
            if (pin.url, extra) not in self._followed:
                self._followed.add((pin.url, extra))
                for requirement in _parsed("\n".join(listing.requires or ())).requirements:
                    self.add(requirement, folder, extra)


def _applies(requirement: Any, target: InstallTarget, extra: str = "") -> bool | None:
    extras = frozenset([canonical_name(extra)] if extra else ())
    return may_hold(str(requirement.marker or ""), target, {"extra": extras})


def _as_restricted(pin: Pin, gathered: _Gathered, target: InstallTarget) -> Pin:
    """Apply the constraints and --no-binary to a pin."""
    if not pin.url and gathered.never_binary & {pin.name, ":all:"}:
        pin = replace(pin, form="sdist")
    bounds = (
        str(each.specifier)
        for each in gathered.constraints
        if not each.link and canonical_name(each.name) == pin.name and _applies(each, target)
    )
    return replace(pin, specifier=",".join(filter(None, [pin.specifier, *bounds])))


def _pin(requirement: Any, folder: Path) -> Pin:
    hashes = tuple(h[7:].lower() for h in requirement.hash_options if h.startswith("sha256:"))
    extras = tuple(sorted(requirement.extras or ()))
    if link := requirement.link:
        address = link.url
        if not is_url(address) and (suffix := re.search(r"\[(.*)\]$", address)):
            address, extras = (
                address[: suffix.start()],
                tuple(suffix[1].replace(" ", "").split(",")),
            )
        start = _start_of(address, folder)
        pin = wheel_pin(
            requirement.name or name_of_source(as_url(address, start)), "", address, start
        )
        if _CONDAS_BUILD_FOLDER.match(address):
            return replace(pin, obstacle="conda installed it; check `conda list --explicit`")
        return replace(pin, sha256=pin.sha256 or "".join(hashes[:1]), extras=extras)
    specifier = str(requirement.specifier or "")
    exact = re.search(r"==([^,*=]+)(,|$)", specifier)
    name = canonical_name(requirement.name)
    return Pin(
        "pip", name, exact[1] if exact else "", specifier=specifier, hashes=hashes, extras=extras
    )


def _inferred_indexes(
    gathered: _Gathered, settings: IndexSettings, pins: list[Pin]
) -> Iterator[str]:
    others = (
        gathered.extra_indexes,
        gathered.find_links,
        settings.extra_indexes,
        settings.find_links,
    )
    if not (gathered.index or any(others)):
        urls = (index_for_label(pin.name, pin.version) for pin in pins if not pin.url)
        yield from dict.fromkeys(filter(None, urls))


def _start_of(address: str, folder: Path) -> Path:
    """Return the folder that a path starts from: the working one as in pip, or the file's."""
    path = Path(address.partition("#")[0])
    is_elsewhere = folder.resolve() != Path().resolve() and is_project_folder(folder / path)
    return Path() if path.is_file() or (is_project_folder(path) and not is_elsewhere) else folder
