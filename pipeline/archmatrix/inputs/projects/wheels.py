"""Which release and which wheel an installer would take, and whether a marker holds."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace
from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.tags import (
    compatible_tags,
    cpython_tags,
    create_compatible_tags_selector,
    mac_platforms,
)

from archmatrix.common.text import listed
from archmatrix.model.builds import split_wheel_label
from archmatrix.model.needs import marker_environment
from archmatrix.model.platforms import system_and_processor
from archmatrix.model.projects import InstallTarget, Pin
from archmatrix.model.pythons import abis_of, expand_tags, python_title
from archmatrix.model.versions import numbers, version_order

UNKNOWN_MARKER = "its marker is not understood, so it may or may not be installed"
_NEWEST_GLIBC = 50  # a machine's own is not known, so the newest wheel is taken
_MANYLINUX_ALIASES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_SDIST = re.compile(r"\.(tar(\.\w+)?|tgz|zip)$")
_FALLBACK_VARIANT = "null"


def filename_in(url: str) -> str:
    return unquote(urlsplit(url.replace("\\", "/")).path.rpartition("/")[2])


def is_sdist(filename: str) -> bool:
    return bool(_SDIST.search(filename))


def digests(claim: str) -> dict[str, str]:
    """Turn `sha256:HEX` or `md5=HEX` into fields of a Pin."""
    algorithm, _, digest = claim.lower().replace("=", ":").partition(":")
    return {algorithm: digest} if algorithm in ("sha256", "md5") else {}


def holds(marker: str, target: InstallTarget, sets: Mapping[str, frozenset[str]]) -> bool | None:
    """Tell whether a marker holds. None if that cannot be told, as for variant wheels."""
    return _holds(marker, target.platform, target.python, tuple(sets.items())) if marker else True


@cache
def _holds(
    marker: str, platform: str, python: str, sets: tuple[tuple[str, frozenset[str]], ...]
) -> bool | None:
    values = marker_environment(platform, python)
    newest_patch = {"python_full_version": f"{values['python_version']}.99"}
    try:
        return _parsed(marker).evaluate({**values, **newest_patch, **dict(sets)})
    except (ValueError, KeyError):
        return None


def may_hold(marker: str, target: InstallTarget, sets: Mapping[str, frozenset[str]]) -> bool | None:
    """Tell whether a marker may hold, with any kernel and any patch release of its Python."""
    answer = holds(marker, target, sets)
    if answer is not False:
        return answer
    values = marker_environment(target.platform, target.python)
    # The marker's own text holds whatever it looks for in platform_version.
    other = {"python_full_version": f"{values['python_version']}.0", "platform_version": marker}
    machines = ({**values, **other, **sets, "platform_release": each} for each in ("0", "999"))
    return any(map(_parsed(marker).evaluate, machines))


@cache
def _parsed(marker: str) -> Marker:
    return Marker(marker)


def _platform_tags(platform: str, glibc: int) -> Iterator[str]:
    system, processor = system_and_processor(platform)
    machine = "x86_64" if processor == "64" else processor
    if system == "win":
        yield "win_amd64" if processor == "64" else f"win_{processor}"
    elif system == "osx":
        yield from mac_platforms((26, 0), machine)
    elif platform.endswith("musl"):
        yield from (f"musllinux_1_2_{machine}", f"musllinux_1_1_{machine}", f"linux_{machine}")
    else:
        for minor in range(glibc or _NEWEST_GLIBC, 4, -1):
            yield f"manylinux_2_{minor}_{machine}"
            if minor in _MANYLINUX_ALIASES:
                yield f"{_MANYLINUX_ALIASES[minor]}_{machine}"
        yield f"linux_{machine}"


@cache
def _selector(platform: str, python: str, glibc: int) -> Callable[..., Iterator[Pin]]:
    version, platforms = numbers(python_title(python)), list(_platform_tags(platform, glibc))
    own = cpython_tags(version, abis_of(version, python.endswith("t")), platforms)
    general = compatible_tags(version, f"cp{version[0]}{version[1]}", platforms)
    return create_compatible_tags_selector([*own, *general])


def fitting_wheels(files: Iterable[Pin], target: InstallTarget) -> list[Pin]:
    """Return the wheels that install on the target, best first by tags and then build number."""
    wheels = []
    for file in files:
        parts = split_wheel_label(file.filename.removesuffix(".whl"))[0].split("-")
        if file.filename.endswith(".whl") and len(parts) in (5, 6):
            build_number = numbers(parts[2]) if len(parts) == 6 else ()
            wheels.append((build_number, file, expand_tags(("-".join(parts[-3:]),))))
    wheels.sort(key=lambda wheel: wheel[0])
    select = _selector(target.platform, target.python, target.glibc)
    return list(select((file, tags) for _, file, tags in reversed(wheels)))


def pick_wheels(package: Pin, files: Sequence[Pin], target: InstallTarget) -> list[Pin]:
    """The one that would be installed; with variant wheels, one for each label.

    `files` are copies of `package` that name a file each. If none fits, the package says why.
    """
    best: dict[str, Pin] = {}
    wheels = [] if package.form == "sdist" else fitting_wheels(files, target)
    for file in reversed(wheels):
        label = split_wheel_label(file.filename.removesuffix(".whl"))[1]
        version = file.version or file.filename.split("-")[1]
        best["" if label == _FALLBACK_VARIANT else label] = replace(file, version=version)
    if best.keys() - {""}:
        return [replace(file, fork=f"variant {label or 'none'}") for label, file in best.items()]
    if best:
        return list(best.values())
    if sdists := [file for file in files if is_sdist(file.filename)]:
        return [replace(sdists[0], form="sdist")]
    where = f"Python {python_title(target.python)} on {target.platform}"
    obstacle = f"it has no wheel for {where}"
    return [replace(package, obstacle=obstacle, is_suspect=True, lacks_wheel=True)]


def unlisted(pin: Pin) -> Pin:
    return replace(pin, obstacle="no index lists it", is_unlisted=True)


def as_pip_would(pin: Pin, listings: Sequence[list[Pin]], target: InstallTarget) -> Pin:
    """The best of all indexes. `listings` have the pin once for each file that they list."""
    return _newest_that_fits(pin, [file for files in listings for file in files], target)


def as_uv_would(pin: Pin, listings: Sequence[list[Pin]], target: InstallTarget) -> Pin:
    """The best of the first index that has the name."""
    return _newest_that_fits(pin, next(filter(None, listings), []), target)


def sdists_without_a_wheel(pin: Pin, files: list[Pin], target: InstallTarget) -> Iterator[Pin]:
    releases: dict[object, list[Pin]] = {}
    for file in files:
        version = _version_in(file.filename)
        releases.setdefault(version_order(version), []).append(replace(file, version=version))
    picks = (pick_wheels(pin, of_release, target)[-1] for of_release in releases.values())
    return (each for each in picks if each.form == "sdist" and each.filename)


def _newest_that_fits(pin: Pin, files: list[Pin], target: InstallTarget) -> Pin:
    files = [replace(file, version=_version_in(file.filename)) for file in files]
    versions = {version_order(file.version) for file in files}
    admitted = sorted(SpecifierSet(pin.specifier).filter(versions), reverse=True)
    picks = []
    for version in admitted:
        of_version = [file for file in files if version_order(file.version) == version]
        allowed = [f for f in of_version if not pin.hashes or f.sha256 in ("", *pin.hashes)]
        release = replace(pin, version=of_version[0].version)
        picks.append(pick_wheels(release, allowed, target)[-1])
        if picks[-1].filename:
            return picks[-1]
        if pick_wheels(release, of_version, target)[-1].filename:
            obstacle = "the sha256 of its wheel is none of those that the file lists"
            picks[-1] = replace(release, obstacle=obstacle, is_suspect=True)
    return next(iter(picks), unlisted(pin))


def _version_in(filename: str) -> str:
    if filename.endswith(".whl"):
        return filename.split("-")[1]
    return _SDIST.sub("", filename).rpartition("-")[2]


def on_disagreement(by_pip: list[str], by_uv: list[str]) -> str:
    return (
        f"pip would install {listed(by_pip)}, and uv {listed(by_uv)}; "
        "pin the whole version, with its label"
    )
