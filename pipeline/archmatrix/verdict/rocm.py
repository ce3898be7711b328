"""What an AMD card needs beside embedded code: kpack archives, and the files of rocBLAS."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from archmatrix.hardware.matching import best_target, serves
from archmatrix.hardware.reference import AMD
from archmatrix.measure.analysis.rocm import (
    is_found_by,
    kpack_fills,
    merged_databases,
    with_kpack_archives,
)
from archmatrix.model.code import IN_KPACK_FILES, Code
from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import (
    DatabaseLacksCard,
    DatabaseNotExamined,
    Finding,
    NoKpackArchive,
    SdkMissing,
    failure,
    note,
    warning,
)
from archmatrix.model.targets import Target
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Verdict
from archmatrix.model.versions import numbers
from archmatrix.profiles.packages import whole_of
from archmatrix.profiles.vendors import (
    VENDORS,
    DatabaseLayout,
    is_device_package,
    is_vendor_package,
)

_EXTRA = re.compile(r"""extra\s*==\s*["']([\w.-]+)["']""")


# Across the packages of an environment


def with_rocm_files_of(others: Sequence[Distribution], code: Code) -> Code:
    """Add the kpack archives and the kernel databases that its libraries would load."""
    own = code.rocm
    if own is None:
        return code
    installed = [each.code.rocm for each in others if each.code.rocm]
    # What a package bundles is what it loads, unless it is made to be completed by others.
    bundled = {each.library for each in own.databases}
    used = {*own.uses, *bundled} if own.hosts else set(own.uses) - bundled
    # Another package's private copy is not on the library path, but a framework loads its own.
    shared = (
        e.code.rocm for e in others if is_vendor_package(e.name) or whole_of(e.name).is_framework
    )
    databases = (e for files in shared if files for e in files.databases if e.library in used)
    archives = {each: None for files in installed for each in files.kpacks if own.hosts}
    joined = replace(
        own,
        kpacks=tuple(archives) or own.kpacks,
        databases=merged_databases([*own.databases, *databases]),
    )
    return with_kpack_archives(replace(code, rocm=joined))


def only_serves_others(package: Distribution, others: Sequence[Distribution]) -> bool:
    """Tell whether it only holds kernels of another package, whose verdict covers them."""
    files = package.code.rocm
    if not files or files.hosts:
        return False
    if any(each.role != "kernel-files" for each in package.code.libraries):
        # Older SDKs have whole libraries for each family of cards, and use those that fit.
        families = [
            e for e in others if is_device_package(e.name) and e.code.rocm and e.code.exists
        ]
        return package in families and len(families) > 1
    hosts = [host for each in others if each.code.rocm for host in each.code.rocm.hosts]
    has_its_host = any(is_found_by(host, kpack) for host in hosts for kpack in files.kpacks)
    return has_its_host or (is_device_package(package.name) and len(others) > 1)


def is_placeholder(package: Distribution) -> bool:
    code = package.code
    return is_device_package(package.name) and not (code.exists or code.libraries or code.rocm)


def lacks_kpack_archive(package: Distribution, gpu: Target) -> bool:
    files = package.code.rocm
    if not (files and files.hosts and package.code.unmeasured in (None, IN_KPACK_FILES)):
        return False
    return gpu.vendor == "amd" and not best_target(tuple(kpack_fills(files)), gpu.name, Toolkit())


def without_kpack_archive(package: Distribution, gpu: Target, *, is_settled: bool) -> Verdict:
    """Judge a card that has no kpack archive. `is_settled` if all packages were examined."""
    extras = _EXTRA.findall(" ".join(package.metadata.requires or ()))
    extra = next((name for name in extras if name.endswith(gpu.processor)), "")
    finding = NoKpackArchive(gpu.processor, extra, is_settled)
    if is_settled:
        return Verdict("no", findings=(finding,))
    return Verdict("unknown", findings=(replace(finding, severity="warns"),))


def lacks_its_sdk(package: Distribution) -> SdkMissing | None:
    """Return a finding if it requires rocBLAS as a wheel, and none is installed."""
    files = package.code.rocm
    sdk = next((need for need in package.needs if need.name == VENDORS.rocm_package), None)
    needed = {each.name for each in VENDORS.kernel_databases if each.is_needed}
    if (
        sdk
        and files
        and (names := needed.intersection(files.uses) - {e.library for e in files.databases})
    ):
        return SdkMissing(min(names), sdk)
    return None


# On one card


def with_kpack_fills(verdict: Verdict, package: Distribution, gpu: Target) -> Verdict:
    """Add how full the kpack archive is that the loader takes: the one naming most features."""
    files = package.code.rocm
    fills = kpack_fills(files) if files else {}
    fitting = {name: fill for name, fill in fills.items() if serves(name, gpu.name, Toolkit())}
    if not fitting:
        return verdict
    fullest = max(fitting, key=fitting.__getitem__)
    if not fitting[fullest].is_enough:
        return Verdict(
            "no", findings=(failure("missing-kernels", _how_full(fullest, *fitting[fullest])),)
        )
    goes_on = package.toolkit.oldest >= numbers(AMD.kpack_tries_the_next_from)
    for name, fill in fitting.items():
        is_taken_first = name.count(":") > fullest.count(":") and not goes_on
        if is_taken_first and not fill.is_enough and verdict.kernels_load:
            hides = f"and this ROCm may take them in place of those for {fullest}"
            doubt = warning("missing-kernels", f"{_how_full(name, *fill)}, {hides}")
            return replace(verdict, answer="unknown").with_first(doubt)
    found, wanted = fitting[fullest]
    if found < wanted:
        return verdict.with_last(note("missing-kernels", _how_full(fullest, found, wanted)))
    return verdict


def _how_full(target: str, found: int, wanted: int) -> str:
    return f"the kpack archives for {target} have {found:,} of its {wanted:,} kernel files"


def with_kernel_databases(verdict: Verdict, package: Distribution, gpu: Target) -> Verdict:
    findings = tuple(_on_databases(package, gpu)) if gpu.vendor == "amd" else ()
    if failing := tuple(each for each in findings if each.severity == "fails"):
        return Verdict("no", findings=failing)
    if doubts := [e for e in findings if isinstance(e, DatabaseNotExamined) and e.dropped_in]:
        return replace(verdict, answer="unknown").with_first(*doubts)
    lost = (each.database for each in findings if isinstance(each, DatabaseLacksCard))
    return replace(verdict, without=(*verdict.without, *lost)).with_last(*findings)


def _on_databases(package: Distribution, gpu: Target) -> Iterator[Finding]:
    files = package.code.rocm
    if files is None:
        return
    known = {each.library: each.targets for each in files.databases}
    for layout in VENDORS.kernel_databases:
        targets = known.get(layout.name)
        if targets is None and layout.is_needed and layout.name in files.uses:
            dropped_in = _dropped_in(layout, package, gpu)
            yield DatabaseNotExamined(layout.name, layout.serves, dropped_in)
        elif targets is not None and not any(_covers(name, gpu) for name in targets):
            lacks = f"{layout.name} has no kernel files for {gpu.processor}"
            if layout.is_needed:
                only = f", only for {', '.join(targets)}" if targets else ""
                yield DatabaseLacksCard(layout.name, f"{lacks}{only}, so {layout.serves} abort")
            else:
                loss = f"{lacks}, so it has to do without {layout.serves}"
                yield DatabaseLacksCard(layout.name, loss, severity="warns")


def _covers(name: str, gpu: Target) -> bool:
    pattern = "gfx" + name.removeprefix("gfx").replace("x", "?")
    return fnmatchcase(gpu.processor, pattern) or serves(name, gpu.name, Toolkit())


def _dropped_in(layout: DatabaseLayout, package: Distribution, gpu: Target) -> str:
    """Return the ROCm release that dropped the card, unless the package is surely older."""
    if layout.built_again and package.toolkit.oldest >= numbers(layout.built_again):
        return ""
    releases = (release for release, cards in layout.dropped.items() if gpu.processor in cards)
    return next((each for each in releases if not package.toolkit.is_before(numbers(each))), "")
