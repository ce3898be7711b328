"""From the links of a wheel index to builds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from archmatrix.model.builds import COMPANIONS, Build
from archmatrix.model.platforms import platform_of
from archmatrix.model.text import count, printable
from archmatrix.model.toolkits import Needs, wheel_needs
from archmatrix.model.versions import numbers, parse_spec, toolkit_in
from archmatrix.sources.source import Listed, Offer, Source


@dataclass(frozen=True, slots=True)
class Link:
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


def list_index(source: Source, links: Iterable[Link]) -> Listed:
    offers, unreadable = [], 0
    for link in links:
        try:
            if build := wanted_build(source, link):
                offers.append(Offer(build, link.urls, link.metadata_sha256))
        except (InvalidWheelFilename, InvalidVersion):
            unreadable += 1
    skipped = f"skipped {count(unreadable, 'wheel')} whose file name does not parse"
    return Listed(tuple(offers), warnings=(skipped,) if unreadable else ())


def wanted_build(source: Source, link: Link) -> Build | None:
    """None for another package, version or platform, and for CPU wheels that pair with nothing."""
    if re.search(r"[/\\]", link.filename):
        raise InvalidWheelFilename(link.filename)
    name, version, _, tags = parse_wheel_filename(link.filename)
    platform = min(platform_of(tag.platform) for tag in tags)
    specs = [spec for spec in map(parse_spec, source.packages) if spec.name == name]
    if platform not in source.platforms or not any(s.admits(str(version), "") for s in specs):
        return None
    local = version.local or ""
    labelled_cpu = bool(re.match("cpu|xpu", local or link.variant)) or platform.startswith("osx")
    if labelled_cpu and name not in COMPANIONS:
        return None

    python = python_tag(tags)
    needs = Needs() if link.requires is None else wheel_needs(link.requires, platform, python)
    toolkit = "" if labelled_cpu else toolkit_in(local) or needs.toolkit
    # torch marks its CUDA requirements by platform and ships one METADATA to all of them.
    # In a variant's folder such a wheel bundles CUDA instead.
    cpu_by_markers = name == "torch" and needs.cuda_elsewhere and not toolkit and not link.variant
    return Build(
        source.name,
        platform,
        printable(link.filename),
        name,
        str(version),
        link.variant,
        python,
        toolkit,
        size=link.size,
        sha256=printable(link.sha256),
        md5=printable(link.md5),
        published=link.published,
        withdrawn="yanked" if link.yanked else "",
        requires_torch=None if link.requires is None else needs.torch,
        requires_python=printable(link.requires_python),
        cudnn=needs.cudnn,
        cpu_only=labelled_cpu or cpu_by_markers,
    )


def python_tag(tags: Iterable[Tag]) -> str:
    """py311, py313t (free-threaded), py39+ (the stable ABI), or py3."""
    tag = max(tags, key=lambda each: (numbers(each.interpreter), str(each)))
    name = re.sub("^cp", "py", tag.interpreter)
    return name + ("+" if tag.abi.startswith("abi3") else "t" if tag.abi.endswith("t") else "")
