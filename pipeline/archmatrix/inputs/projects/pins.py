"""What the readers of all formats share: pins from addresses, extras and groups, and errors."""

import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urldefrag, urlsplit

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode, suggestion
from archmatrix.inputs.projects.source_code import is_project_folder
from archmatrix.inputs.projects.wheels import digests, filename_in, is_sdist
from archmatrix.model.builds import strip_extension
from archmatrix.model.findings import Finding, NotWhatIsInstalled
from archmatrix.model.projects import DEFAULT, InstallTarget, Pin, PinnedEnvironment
from archmatrix.model.versions import canonical_name, name_in
from archmatrix.sources.http.locations import is_local, is_url


class ExtrasAndGroups(NamedTuple):
    extras: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    @property
    def label(self) -> str:
        words = [f"extra {name}" for name in sorted(self.extras)]
        words += [f"group {name}" for name in sorted(self.groups)]
        return ", ".join(words) or DEFAULT


def selections(
    target: InstallTarget, extras: Collection[str] = (), groups: Collection[str] = ()
) -> list[ExtrasAndGroups]:
    """The one that was asked for, or else none of them and then each alone."""
    if target.extras or target.groups:
        chosen = _known(target.extras, extras, "extra"), _known(target.groups, groups, "group")
        return [ExtrasAndGroups(*chosen)]
    if target.only_default:
        return [ExtrasAndGroups()]
    return [
        ExtrasAndGroups(),
        *(ExtrasAndGroups(extras=frozenset([name])) for name in sorted(extras)),
        *(ExtrasAndGroups(groups=frozenset([name])) for name in sorted(groups)),
    ]


def refuse_extras_and_groups(target: InstallTarget) -> None:
    """Raise if an extra or a group is asked of a format that has none."""
    selections(target)


def _known(typed: Sequence[str], known: Collection[str], kind: str) -> frozenset[str]:
    spellings = {canonical_name(name): name for name in known}
    names = [canonical_name(name.strip()) for text in typed for name in text.split(",") if name]
    for name in names:
        if name not in spellings:
            hint = suggestion(name, known) if known else f"it has no {kind}s"
            raise UsageError(f"there is no {kind} {name!r}; {hint}")
    return frozenset(spellings[name] for name in names)


def forked(label: str, pins: Sequence[Pin]) -> Iterator[PinnedEnvironment]:
    """One environment, or one for each way that the file leaves open."""
    forks = sorted({pin.fork for pin in pins} - {""})
    if not forks:
        yield PinnedEnvironment(label, tuple(pins))
    for fork in forks:
        chosen: dict[tuple[str, str], Pin] = {}
        for pin in sorted(pins, key=lambda pin: (pin.fork != fork, pin.fork != "variant none")):
            chosen.setdefault((pin.installer, pin.name), pin)
        yield PinnedEnvironment(
            fork if label == DEFAULT else f"{label}, {fork}", tuple(chosen.values())
        )


class NeedsItsLockError(UsageError):
    """Only a project's own tool can resolve it."""

    def __init__(self, tool: str, why: str = "it is not locked") -> None:
        self.lock = f"{tool}.lock"
        super().__init__(f"{why}; run `{tool} lock`, and check its {self.lock}")


def truncated(what_is_missing: str) -> UsageError:
    return UsageError(f"it is cut short or damaged: {what_is_missing}")


def too_new(kind: str, version: object) -> UsageError:
    return UsageError(f"it is in version {version} of {kind}, which this archmatrix cannot read")


_BY_LENGTH = {32: "md5", 64: "sha256"}


def as_url(where: str, folder: Path) -> str:
    return where if "://" in where else (folder / where).resolve().as_uri()


def name_of_source(address: str) -> str:
    """Guess the name of a requirement from its repository, folder or sdist."""
    last = filename_in(address.rstrip("/")).partition("@")[0]
    return re.sub(r"(-[0-9].*|\.git|\.zip|\.tar\.gz)$", "", last) or "unnamed"


def conda_pin(address: str, folder: Path) -> Pin:
    """Make the pin of a conda address, which may end in #HASH."""
    url, fragment = urldefrag(address)
    filename, digest = filename_in(url), fragment.lower().removeprefix("sha256:")
    parts = strip_extension(filename).rsplit("-", 2)
    is_whole = filename.endswith((".conda", ".tar.bz2")) and len(parts) == 3
    if not is_whole or (digest and len(digest) not in _BY_LENGTH):
        # It is not quoted, as a cut address may end in its token.
        raise truncated("an address is not that of a conda package with a whole hash")
    name, version, build_string = parts
    pin = Pin("conda", name, version, filename, as_url(url, folder), build_string=build_string)
    return replace(pin, **{_BY_LENGTH[len(digest)]: digest}) if digest else pin


def wheel_pin(name: str, version: str, address: str, folder: Path) -> Pin:
    """Make the pin of an address that may end in #sha256=HASH, and may be of source code."""
    url, _, fragment = address.removeprefix("direct+").partition("#")
    pin, filename = Pin("pip", canonical_name(name), version), filename_in(url)
    if not (filename.endswith(".whl") or is_sdist(filename)):
        is_here = is_local(url) or not (is_url(url) or url.startswith("git@"))
        if is_here and not url.startswith("git+"):
            return folder_pin(pin, url, folder)
        parts = urlsplit(url)  # an @ before the path belongs to the login
        revision = parts.path.partition("@")[2] if parts.scheme else ""
        place = url.removesuffix(f"@{revision}")
        subdirectory = parse_qs(fragment).get("subdirectory", [""])[0]
        return repository_pin(pin, place, unquote(revision), subdirectory)
    claim = next((part for part in fragment.split("&") if re.match("sha256|md5", part)), "")
    if is_sdist(filename):
        pin = replace(pin, form="sdist")
    else:
        version = version or [*filename.split("-"), ""][1]
    return replace(
        pin, version=version, filename=filename, url=as_url(url, folder), **digests(claim)
    )


def folder_pin(pin: Pin, where: str, folder: Path) -> Pin:
    return replace(pin, form="folder", url=as_url(where, folder))


def repository_pin(pin: Pin, url: str, revision: str, subdirectory: str) -> Pin:
    return replace(pin, form="repository", url=url, revision=revision, subdirectory=subdirectory)


def is_a_lock_alone(where: str, folder: Path) -> bool:
    """Tell whether a lock was copied without its project. It still lists all requirements."""
    return where.rstrip("/") in (".", "") and not is_project_folder(folder)


def pyproject_in(folder: Path) -> dict[str, Any]:
    """Return a folder's pyproject.toml, or an empty table if it has none that can be read."""
    with suppress(OSError, tomllib.TOMLDecodeError):
        return tomllib.loads(decode((folder / "pyproject.toml").read_bytes()))
    return {}


def missing_from_lock(folder: Path, locked: Collection[str]) -> list[Pin]:
    """Return the dependencies that the pyproject.toml beside a lock has gained since."""
    required = pyproject_in(folder).get("project", {}).get("dependencies", ())
    names = {name_in(line) for line in required if ";" not in line}
    obstacle = "pyproject.toml requires it, and the lock is too old to list it"
    return [Pin("pip", name, obstacle=obstacle) for name in sorted(names - set(locked))]


def stale_lock(why: str, command: str) -> Finding:
    message = f"the lock is older than its pyproject.toml{why}"
    return NotWhatIsInstalled(id="stale-lock", message=message, command=command)
