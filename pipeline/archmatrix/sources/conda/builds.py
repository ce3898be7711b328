"""Which records of a conda index are GPU builds."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rattler import BuildString, MatchSpec, PackageRecord
from rattler.exceptions import InvalidPackageNameError, InvalidVersionError

from archmatrix import __version__
from archmatrix.common.files import read_cached, short_digest, write_cached
from archmatrix.common.text import count, printable
from archmatrix.model.builds import Build, strip_extension
from archmatrix.model.distributions import Need
from archmatrix.model.needs import parse_match_spec, read_need, read_needs
from archmatrix.model.toolkits import Toolkit
from archmatrix.profiles.built_with import (
    holder_names,
    is_toolkit_package,
    toolkit_constraints,
    toolkit_of,
)
from archmatrix.profiles.packages import default_packages, profiles
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.sources.conda.holders import (
    HolderCandidate,
    pins_on_own_version,
    with_holders,
    with_pinned_builds,
)
from archmatrix.sources.conda.repodata import Entry, Repodata, index_path
from archmatrix.sources.http.locations import candidates
from archmatrix.sources.http.transfer import file_stamp
from archmatrix.sources.source import Listing, Offer, Source, of_newest_releases

_LISTING_VERSION = 7
"""Raise this when the same index would be listed differently, so that no cached listing is used."""
_DRIVER_AND_RUNTIME = ("__cuda", "cuda-cudart", "cuda-arch", "hip-runtime-amd")
_GPU_MARKS = (b"cuda", b"gpu", b"rocm", b"hip-runtime", b"nvidia-")
"""A record without any of these is no GPU build, and is not even parsed."""
_NOT_GPU = re.compile(r"(?<![a-z0-9])(cpu|mps|nocuda|cudanone)", re.IGNORECASE)
_GPU_WORD = re.compile(r"(?<![a-z])(cuda|gpu|rocm)", re.IGNORECASE)
_SECONDS_UP_TO = 253402300799  # conda reads a larger timestamp as milliseconds
_BAD_RECORD = (
    AttributeError,
    KeyError,
    TypeError,
    ValueError,
    OverflowError,
    InvalidVersionError,
    InvalidPackageNameError,
)


def list_channel(source: Source, folder: Path, scanned: Collection[Build]) -> Listing:
    """List the wanted builds. A large index takes seconds, so an unchanged one is not read."""
    stamps = [file_stamp(index_path(folder, platform)) for platform in source.platforms]
    identity = short_digest(
        repr((__version__, _LISTING_VERSION, source, stamps, sorted(e.key for e in scanned)))
    )
    cached = folder / f"listed-{identity}.json"
    listing = read_cached(Listing, cached)
    if listing is None:
        listing = _read_channel(source, folder, scanned)
        for outdated in folder.glob("listed-*.json"):
            outdated.unlink()
        write_cached(cached, listing)
    return listing


def _read_channel(source: Source, folder: Path, scanned: Collection[Build]) -> Listing:
    specs = [parse_match_spec(typed) for typed in source.named]
    names = _named_packages(source)
    holders = {holder for name in names for holder in holder_names(name)}
    # Not every channel has all the default packages, or splits off its kernels.
    unseen = names - holders - set(default_packages("conda"))
    names |= holders
    offers, removed, unreadable = [], [], 0
    sections: dict[str, list[str]] = {}
    known = {each.key for each in scanned}
    for platform in source.platforms:
        path = index_path(folder, platform)
        if not path.exists():
            continue
        index, subdir = Repodata.read(path), f"{source.location.url}/{platform}"
        reads_all = source.is_census or source.follow_pins
        names_here = names | index.names_that_mention(_GPU_MARKS) if reads_all else names
        names_here = names_here | {each.name for each in scanned if each.platform == platform}
        entries, found, odd = _read_packages(
            index, names_here, source.name, platform, subdir, known
        )
        unreadable += odd
        gone = sorted(index.removed_files)
        if entries:
            sections |= {f"{platform}/{name}": [] for name in names_here}
        for entry in entries:
            section = sections.setdefault(f"{platform}/{entry.record.get('name')}", [])
            section.append(strip_extension(printable(entry.filename)))
        unseen -= {entry.record.get("name") for entry in entries}
        for_cpus = {str(e.record.get("name")) for e in entries} - {e.build.name for e in found}
        for each in with_holders(_wanted(source, specs, found, scanned), found, for_cpus):
            urls = candidates(each.url, source.location, subdir, confined=source.confined)
            offers.append(Offer(each.build, urls))
        removed += [Build(source.name, platform, filename, "", "").key for filename in gone]
    skipped = f"skipped {count(unreadable, 'record')} that could not be read"
    warnings = (skipped,) if unreadable else ()
    return Listing(tuple(offers), tuple(removed), warnings, sections, tuple(sorted(unseen)))


def _named_packages(source: Source) -> set[str]:
    return {read_need(typed.rpartition("::")[2]).name for typed in source.named}


def _read_packages(
    index: Repodata, names: set[str], source: str, platform: str, subdir: str, scanned: set[str]
) -> tuple[list[Entry], list[HolderCandidate], int]:
    """Read these packages, and those that could hold their kernels.

    Returns their records, their GPU builds, and the number of records that could not be read.
    """
    entries: list[Entry] = []
    found: list[HolderCandidate] = []
    read, unreadable = set(), 0
    while names:
        read |= names
        new = index.entries(names, subdir)
        entries += new
        for entry in new:
            try:
                if candidate := _gpu_build(source, platform, entry, scanned):
                    found.append(candidate)
            except _BAD_RECORD:
                unreadable += 1
        pinned = {name for each in found for name, _ in pins_on_own_version(each)}
        usual = {name for e in found for name in holder_names(e.build.name) if e.pins_on(name)}
        names = (pinned | usual) - read
    return entries, found, unreadable


def _wanted(
    source: Source, specs: list[MatchSpec], found: list[HolderCandidate], scanned: Collection[Build]
) -> list[HolderCandidate]:
    """Return the builds to select. A named package goes by its spec, even in a census."""
    named = _named_packages(source)
    others = (each.build for each in found if each.build.name not in named and source.is_census)
    keys = of_newest_releases(others, source.latest) | {build.key for build in scanned}
    wanted = [e for e in found if e.build.key in keys or any(s.matches(e.record) for s in specs)]
    return with_pinned_builds(wanted, found) if source.follow_pins else wanted


def build_from(source: str, platform: str, filename: str, record: dict[str, Any]) -> Build:
    depends = tuple(map(printable, record.get("depends") or ()))
    stamp = record.get("indexed_timestamp") or record.get("timestamp") or 0
    seconds = stamp / 1000 if stamp > _SECONDS_UP_TO else stamp
    size = record.get("size")
    return Build(
        source,
        platform,
        printable(filename),
        printable(record["name"]),
        printable(record["version"]),
        python=_python(record["build"], read_needs(depends)),
        size=int(size) if size else None,
        sha256=printable(record.get("sha256") or "").lower(),
        md5=printable(record.get("md5") or "").lower(),
        published=datetime.fromtimestamp(seconds, UTC).date().isoformat() if stamp else "",
        requires=depends,
        constrains=toolkit_constraints(record.get("constrains") or ()),
    )


def _gpu_build(
    source: str, platform: str, entry: Entry, scanned: set[str]
) -> HolderCandidate | None:
    filename, record = entry.filename, entry.record
    if re.search(r"[/\\]", filename) or strip_extension(filename) == filename:
        raise ValueError(filename)
    build = build_from(source, platform, filename, record)
    needs = read_needs(build.requires or ())
    toolkit = toolkit_of(build.as_metadata(build_string=record["build"]), needs)
    # One that was scanned stays, so that a change of its file is noticed.
    if not (_is_for_gpu(record, needs, toolkit) or build.key in scanned):
        return None
    number = int(record.get("build_number") or 0)
    build_string = BuildString.new_unchecked(record["build"])
    matchable = PackageRecord(record["name"], record["version"], build_string, number, platform)
    return HolderCandidate(build, entry.url, matchable, needs, toolkit)


def _is_for_gpu(record: dict[str, Any], needs: tuple[Need, ...], toolkit: Toolkit) -> bool:
    variant_packages = {profile.variant_package for profile in profiles()}
    variants = [need.constraint for need in needs if need.name in variant_packages]
    if _NOT_GPU.search(" ".join([record["build"], *variants])):
        return False
    labels = " ".join([record["name"], record["build"], *variants, *(record.get("flags") or ())])
    needs_cuda = any(is_toolkit_package(n.name) or n.name in _DRIVER_AND_RUNTIME for n in needs)
    is_labelled = _GPU_WORD.search(labels) or is_vendor_package(record["name"])
    return bool(toolkit or needs_cuda or is_labelled)


def _python(build_string: str, needs: Iterable[Need]) -> str:
    pythons = [need for need in needs if need.name in ("python", "python_abi")]
    if match := re.search(r"(?<![a-z])py([23])\.?([0-9]{1,2})(t?)", build_string):
        free_threaded = match[3] or any(re.search(r"_cp[0-9]+t\b", n.constraint) for n in pythons)
        return f"py{match[1]}{match[2]}{'t' if free_threaded else ''}"
    for need in pythons:
        # 3.11.* or >=3.11,<3.12
        pinned = re.search(r"([23])\.([0-9]+)(?:\.\*|[0-9.a-z]*,<\1\.([0-9]+))", need.constraint)
        if pinned and int(pinned[3] or 0) in (0, int(pinned[2]) + 1):
            return f"py{pinned[1]}{pinned[2]}"
    return ""
