"""Turns the files that a wheel index lists into builds, and holds a wheel against its entry."""

import re
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from archmatrix.common.text import count, printable
from archmatrix.model.builds import Build, split_wheel_label, strip_extension
from archmatrix.model.distributions import Metadata
from archmatrix.model.needs import applying_needs, marker_holds, needs_anywhere
from archmatrix.model.platforms import NOARCH, platform_of
from archmatrix.model.pythons import python_label
from archmatrix.model.versions import canonical_name, local_part, parse_spec
from archmatrix.profiles.built_with import is_toolkit_package
from archmatrix.profiles.packages import framework_of, profile_of
from archmatrix.sources.source import Listing, Offer, Source, of_newest_releases


class WheelFile(Struct, frozen=True, omit_defaults=True):
    """A wheel, as its index lists it."""

    filename: str
    urls: tuple[str, ...]
    variant: str = ""
    sha256: str = ""
    md5: str = ""
    size: int | None = None
    yanked: bool = False
    published: str = ""
    requires_python: str = ""
    has_metadata: bool = False
    metadata_sha256: str = ""
    requires: tuple[str, ...] | None = None
    """Its Requires-Dist lines, once they have been fetched."""


def list_index(source: Source, files: Iterable[WheelFile], scanned: Iterable[Build]) -> Listing:
    offers, unreadable = [], 0
    sections: dict[str, list[str]] = {}
    for file in files:
        section = f"{file.variant}/{canonical_name(file.filename.partition('-')[0])}"
        sections.setdefault(section, []).append(strip_extension(printable(file.filename)))
        try:
            if build := wanted_build(source, file):
                offers.append(Offer(build, file.urls))
        except (InvalidWheelFilename, InvalidVersion):
            unreadable += 1
    if source.latest:
        named = {parse_spec(typed).name for typed in source.named}
        newest = of_newest_releases((each.build for each in offers), source.latest)
        newest |= {build.key for build in scanned}
        offers = [each for each in offers if each.build.name in named or each.build.key in newest]
    warnings = [
        f"an extra adds no file to {spec.name}; to scan what {typed} brings, name those packages"
        for typed in source.named
        if (spec := parse_spec(typed)).extras
    ]
    if unreadable:
        warnings.append(f"skipped {count(unreadable, 'wheel')} whose file name does not parse")
    found = {section.rpartition("/")[2] for section in sections}
    without_page = sorted({parse_spec(typed).name for typed in source.named} - found)
    return Listing(tuple(offers), (), tuple(warnings), sections, tuple(without_page))


def listed_metadata(build: Build) -> Metadata:
    """Return a wheel's metadata by its file name, whose tags are what installers go by."""
    _, _, *rest = split_wheel_label(build.package)[0].split("-")
    return build.as_metadata(tags=("-".join(rest[-3:]),) if len(rest) >= 3 else ())


def wanted_build(source: Source, file: WheelFile) -> Build | None:
    """Return a wheel's build if it is wanted. A CPU wheel that pairs with nothing is not."""
    build = _as_build(source.name, file)
    if build.platform not in source.platforms or not _is_asked_for(source, build):
        return None
    label = local_part(build.version) or build.variant
    if label.startswith(("cpu", "xpu")) or build.platform.startswith("osx"):
        return replace(build, cpu_only=True) if framework_of(build.name) else None
    return replace(build, cpu_only=_needs_cuda_only_elsewhere(build))


def _as_build(source: str, file: WheelFile) -> Build:
    if re.search(r"[/\\]", file.filename):
        raise InvalidWheelFilename(file.filename)
    stem, _ = split_wheel_label(file.filename.removesuffix(".whl"))
    name, version, _, tags = parse_wheel_filename(f"{stem}.whl")
    return Build(
        source,
        platform=min(
            NOARCH if tag.platform == "any" else platform_of(tag.platform) for tag in tags
        ),
        filename=printable(file.filename),
        name=name,
        version=str(version),
        variant=file.variant,
        python=python_label(tags),
        size=file.size,
        sha256=printable(file.sha256),
        md5=printable(file.md5),
        metadata_sha256=printable(file.metadata_sha256),
        published=file.published,
        withdrawn="yanked" if file.yanked else "",
        requires=file.requires,
        requires_python=printable(file.requires_python),
    )


def _is_asked_for(source: Source, build: Build) -> bool:
    specs = [spec for spec in map(parse_spec, source.named) if spec.name == build.name]
    if source.is_census and not specs:
        return True
    pinned = (
        parse_spec(spec) for platform, spec in source.pinned if build.platform in (platform, NOARCH)
    )
    specs += (spec for spec in pinned if spec.name == build.name)
    return any(
        spec.admits(build.version) and marker_holds(spec.marker, build.platform, build.python)
        for spec in specs
    )


def _needs_cuda_only_elsewhere(build: Build) -> bool:
    # With a label, or in a variant's folder, such a wheel bundles CUDA instead.
    is_labelled = build.variant or local_part(build.version)
    if is_labelled or not build.requires or not profile_of(build.name).marks_cuda_by_platform:
        return False
    here = applying_needs(build.requires, build.platform, build.python)
    runtimes = [need for need in needs_anywhere(build.requires) if is_toolkit_package(need.name)]
    return bool(runtimes) and not any(need in here for need in runtimes)
