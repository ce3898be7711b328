"""Which records of a conda index are GPU builds, and which archive holds each one's kernels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rattler import BuildString, MatchSpec, PackageRecord
from rattler.exceptions import InvalidMatchSpecError, InvalidPackageNameError, InvalidVersionError

from archmatrix.model.builds import COMPANIONS, Build, strip_extension
from archmatrix.model.errors import UsageError
from archmatrix.model.text import count, printable
from archmatrix.model.toolkits import conda_needs, holder_names, split_dependency
from archmatrix.model.vendors import is_vendor_package
from archmatrix.model.versions import toolkit_in
from archmatrix.sources.locations import candidates
from archmatrix.sources.repodata import Entry, index_path, read_entries
from archmatrix.sources.source import Listed, Offer, Source

_GPU_DEPENDENCIES = {"cudatoolkit", "cuda-version", "pytorch-cuda", "cuda", "__cuda", "cuda-cudart"}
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


@dataclass(frozen=True, slots=True)
class _Candidate:
    build: Build
    url: str
    record: PackageRecord
    depends: tuple[str, ...]

    def constraints_on(self, name: str) -> list[str]:
        return [line for line in self.depends if split_dependency(line)[0] == name]


def parse_match_spec(typed: str) -> tuple[str, MatchSpec]:
    try:
        spec = MatchSpec(typed.strip())
    except InvalidMatchSpecError as error:
        raise UsageError(f"{typed!r} is not a conda package spec ({error})") from error
    return split_dependency(typed.rpartition("::")[2])[0], spec


def list_channel(source: Source, folder: Path) -> Listed:
    specs = [parse_match_spec(typed) for typed in source.packages]
    names = {name for name, _ in specs}
    names |= {holder for name in names for holder in holder_names(name)}
    offers: list[Offer] = []
    removed: list[str] = []
    unreadable = 0
    for platform in source.platforms:
        if not index_path(folder, platform).exists():
            continue
        entries, gone = read_entries(
            index_path(folder, platform), source.location.url, platform, names
        )
        found = []
        for entry in entries:
            try:
                if candidate := _candidate(source.name, platform, entry):
                    found.append(candidate)
            except _BAD_RECORD:
                unreadable += 1
        wanted = [each for each in found if any(spec.matches(each.record) for _, spec in specs)]
        subdir = f"{source.location.url}/{platform}"
        for each in _with_holders(wanted, found):
            urls = candidates(each.url, source.location, subdir, confined=source.confined)
            offers.append(Offer(each.build, urls))
        removed += [Build(source.name, platform, filename, "", "").key for filename in gone]
    skipped = (
        (f"skipped {count(unreadable, 'record')} that could not be read",) if unreadable else ()
    )
    return Listed(tuple(offers), tuple(removed), skipped)


def describe_build(source: str, platform: str, filename: str, record: dict[str, Any]) -> Build:
    name, build_string = record["name"], record["build"]
    depends = record.get("depends") or ()
    needs = conda_needs(depends, build_string)
    stamp = record.get("indexed_timestamp") or record.get("timestamp") or 0
    seconds = stamp / 1000 if stamp > _SECONDS_UP_TO else stamp
    size = record.get("size")
    return Build(
        source,
        platform,
        printable(filename),
        printable(name),
        printable(record["version"]),
        python=_python(build_string, depends),
        toolkit=toolkit_in(build_string) or toolkit_in(name) or needs.toolkit,
        size=int(size) if size else None,
        sha256=printable(record.get("sha256") or "").lower(),
        md5=printable(record.get("md5") or "").lower(),
        published=datetime.fromtimestamp(seconds, UTC).date().isoformat() if stamp else "",
        requires_torch=printable(needs.torch) if name in COMPANIONS else None,
        cudnn=needs.cudnn,
    )


def _candidate(source: str, platform: str, entry: Entry) -> _Candidate | None:
    filename, record = entry.filename, entry.record
    if re.search(r"[/\\]", filename) or strip_extension(filename) == filename:
        raise ValueError(filename)
    build = describe_build(source, platform, filename, record)
    depends = tuple(record.get("depends") or ())
    needed = dict(map(split_dependency, depends))
    if _NOT_GPU.search(f"{record['build']} {needed.get('pytorch-mutex', '')}"):
        return None
    marks = [
        build.name,
        record["build"],
        needed.get("pytorch-mutex", ""),
        *(record.get("flags") or ()),
    ]
    marked = _GPU_WORD.search(" ".join(marks)) or _GPU_DEPENDENCIES & needed.keys()
    if not (build.toolkit or marked or is_vendor_package(build.name)):
        return None
    number = int(record.get("build_number") or 0)
    build_string = BuildString.new_unchecked(record["build"])
    matchable = PackageRecord(record["name"], record["version"], build_string, number, platform)
    return _Candidate(build, entry.url, matchable, depends)


def _python(build_string: str, depends: Iterable[str]) -> str:
    if match := re.search(r"(?<![a-z])py([23])\.?([0-9]{1,2})", build_string):
        free_threaded = any(re.match(r"python_abi.*_cp[0-9]+t\b", line) for line in depends)
        marked = build_string[match.end() : match.end() + 1] == "t"
        return f"py{match[1]}{match[2]}{'t' if free_threaded or marked else ''}"
    for name, constraint in map(split_dependency, depends):
        pinned = re.search(r"([23])\.([0-9]+)(?:\.\*|[0-9.a-z]*,<\1\.([0-9]+))", constraint)
        one_minor = pinned and int(pinned[3] or 0) in (0, int(pinned[2]) + 1)
        if name in ("python", "python_abi") and pinned and one_minor:
            return f"py{pinned[1]}{pinned[2]}"
    return ""


def _with_holders(wanted: list[_Candidate], found: list[_Candidate]) -> list[_Candidate]:
    by_release = defaultdict(list)
    for each in found:
        by_release[each.build.name, each.build.version].append(each)
    chosen: dict[str, _Candidate] = {}
    while wanted:
        each = wanted.pop()
        if each.build.key in chosen:
            continue
        build = each.build
        if name := next(filter(each.constraints_on, holder_names(build.name)), None):
            holders = [other for other in by_release[name, build.version] if _holds(other, each)]
            if len(holders) == 1:
                wanted.append(holders[0])
                build = replace(build, code_in=holders[0].build.package)
            else:
                pin = printable(each.constraints_on(name)[0])
                problem = (
                    "several builds match it" if holders else "the index has no matching build"
                )
                build = replace(build, code_missing=f"its kernels are in {pin}, but {problem}")
        chosen[build.key] = replace(each, build=build)
    return list(chosen.values())


def _holds(holder: _Candidate, package: _Candidate) -> bool:
    try:
        pins = [MatchSpec(line) for line in package.constraints_on(holder.build.name)]
    except InvalidMatchSpecError:
        return False
    if not all(pin.matches(holder.record) for pin in pins):
        return False
    if any(pin.build == str(holder.record.build) for pin in pins):
        return True
    # A loose pin admits other toolkits and flavours. Only the sibling from the same job is right.
    flavours = _flavour(holder), _flavour(package)
    return (
        holder.build.toolkit == package.build.toolkit
        and holder.record.build_number == package.record.build_number
        and all(mine == theirs for mine, theirs in zip(*flavours, strict=True) if mine and theirs)
    )


def _flavour(candidate: _Candidate) -> tuple[set[str], set[str]]:
    """Words such as mkl or generic in its build string, and sbsa or tegra in its dependencies."""
    words = set(
        re.findall(r"(?<![^_])(?!h[a-f]{7}|cuda|gpu)[a-z]+(?![^_])", str(candidate.record.build))
    )
    return words, set(re.findall("sbsa|tegra", " ".join(candidate.constraints_on("arm-variant"))))
