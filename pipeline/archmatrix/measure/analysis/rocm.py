"""Joins the parts of a ROCm build: libraries, their kpack archives, and kernel databases."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from glob import escape
from typing import NamedTuple

from msgspec.structs import replace

from archmatrix.measure.analysis.significance import THRESHOLDS, Comparison
from archmatrix.model.code import IN_KPACK_FILES, Amount, Code, KpackCode, KpackHost, RocmFiles
from archmatrix.model.libraries import KernelDatabase, Library
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.profiles.vendors import databases_used_through, is_special_purpose_library


class KpackFill(NamedTuple):
    """How many of the fatbins that the libraries ask for are in the archives for one target."""

    found: int
    wanted: int

    @property
    def is_enough(self) -> bool:
        missing, whole = Amount(0, self.wanted - self.found), Amount(0, self.wanted)
        is_much_missing = Comparison(missing, whole, THRESHOLDS.own_code).is_significant
        return self.found > 0 and not is_much_missing


def rocm_files_of(own: Sequence[Library], every: Sequence[Library]) -> RocmFiles | None:
    hosts = [KpackHost(each.path, each.kpack) for each in own if each.kpack]
    for_any_use = [host for host in hosts if not is_special_purpose_library(host.path)]
    files = RocmFiles(
        tuple(for_any_use or hosts),
        tuple(
            KpackCode(library.path, code_set.host, target, fatbins)
            for library in every
            for code_set in library.code
            if code_set.host
            for target, fatbins in code_set.entries.items()
        ),
        merged_databases(each.database for each in every if each.database),
        databases_used_through(
            name for each in own for name in (each.path.rpartition("/")[2], *each.links_to)
        ),
    )
    return files if files != RocmFiles() else None


def merged_databases(databases: Iterable[KernelDatabase]) -> tuple[KernelDatabase, ...]:
    """Join the kernel databases of one library, which may be in a package for each card."""
    targets: dict[str, list[str]] = defaultdict(list)
    for database in databases:
        targets[database.library] += database.targets
    return tuple(KernelDatabase(name, sort_targets(targets[name])) for name in sorted(targets))


def is_found_by(host: KpackHost, kpack: KpackCode) -> bool:
    """Whether the loader would look into that archive for that library and target."""
    if kpack.kernel_name != host.reference.kernel_name:
        return False
    card = f"{parse_target(kpack.target).processor}*"
    for relative in host.reference.search_paths:
        path = escape(posixpath.normpath(posixpath.join(posixpath.dirname(host.path), relative)))
        is_an_archive = path.endswith(".kpack")  # or else a list of those that stand beside it
        pattern = (
            path.replace("@GFXARCH@", card) if is_an_archive else f"{posixpath.dirname(path)}/*"
        )
        if fnmatchcase(posixpath.normpath(kpack.path), pattern):
            return True
    return False


def kpack_fills(files: RocmFiles) -> dict[str, KpackFill]:
    """Return, by target, how many of the kernel files its kpack archives have."""
    found: dict[str, dict[KpackHost, int]] = defaultdict(dict)
    by_name = defaultdict(list)
    for host in files.hosts:
        by_name[host.reference.kernel_name].append(host)
    for kpack in files.kpacks:
        for host in by_name[kpack.kernel_name]:
            if is_found_by(host, kpack):
                number = min(kpack.fatbins, host.reference.fatbins)
                found[kpack.target][host] = max(number, found[kpack.target].get(host, 0))
    return {name: _fill_of(files.hosts, found[name]) for name in sort_targets(found)}


def _fill_of(hosts: Sequence[KpackHost], found: dict[KpackHost, int]) -> KpackFill:
    """Return the fill of all the libraries, or that of one that matters and lacks too much."""
    whole = KpackFill(sum(found.values()), sum(host.reference.fatbins for host in hosts))
    for host in hosts:
        fill = KpackFill(found.get(host, 0), host.reference.fatbins)
        share = Comparison(
            Amount(0, fill.wanted), Amount(0, whole.wanted), THRESHOLDS.substantial_library
        )
        matters = share.is_significant or databases_used_through([posixpath.basename(host.path)])
        if matters and not fill.is_enough:
            return fill
    return whole


def with_kpack_archives(code: Code) -> Code:
    """Add the targets whose kpack archives fill the package's libraries."""
    if not (code.rocm and code.rocm.hosts and code.unmeasured in (None, IN_KPACK_FILES)):
        return code
    fills = kpack_fills(code.rocm)
    filled = tuple(name for name, fill in fills.items() if fill.is_enough)
    targets = sort_targets((*code.targets, *fills))
    for_nvidia = [name for name in code.built_for if parse_target(name).vendor == "nvidia"]
    unmeasured = None if fills or for_nvidia else IN_KPACK_FILES
    return replace(code, built_for=(*for_nvidia, *filled), targets=targets, unmeasured=unmeasured)
