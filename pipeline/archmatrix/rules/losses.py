"""What a package that runs has to do without on one card, and the words for it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from archmatrix.common.text import count, listed, some_of
from archmatrix.model.code import Part, Share
from archmatrix.model.distributions import Distribution
from archmatrix.model.targets import Target, parse_target, sort_targets
from archmatrix.model.verdicts import Finding, Severity
from archmatrix.rules.essence import one_library_of
from archmatrix.rules.matching import best_target
from archmatrix.rules.reach import reach_of
from archmatrix.rules.shares import own_shares, total_bytes, total_fatbins

_MAX_NAMED = 4


@lru_cache(maxsize=64)  # they are the same with every driver
def missing_kernels(package: Distribution, gpu: Target, *, fails: bool) -> tuple[Finding, ...]:
    return tuple(_missing_kernels(package, gpu, fails))


def _missing_kernels(package: Distribution, gpu: Target, fails: bool) -> Iterator[Finding]:
    """Whole families first, then whole libraries, then single source files. Each is named once."""
    severity: Severity = "fails" if fails else "warns"
    reach = reach_of(package, gpu)
    lost = dict.fromkeys(share for shares in reach.lost_guests.values() for share in shares)
    if lost:
        message = f"its {listed(reach.lost_guests)} kernels have no code for this card"
        yield Finding("missing-kernels", "warns", f"{message} (in {_libraries(list(lost))})")
    with_code_left = {share.library for share in package.code.shares if share not in lost}
    lacking = [
        part
        for part in package.code.parts
        if _lacks(package, part, gpu)
        and (fails or part.role == "bundled" or part.path in with_code_left or not lost)
    ]
    yield from _missing_libraries(lacking, severity)
    named = {part.path for part in lacking}
    if rest := [s for s in reach.missing if s not in lost and s.library not in named]:
        files = count(total_fatbins(rest), "source file has", "source files have")
        yield Finding("missing-kernels", "notes", f"{files} no code for this card{_such_as(rest)}")


def _lacks(package: Distribution, part: Part, gpu: Target) -> bool:
    if part.role == "alternative" or part.built_for == package.code.built_for:
        return False
    is_for_this_vendor = any(parse_target(name).vendor == gpu.vendor for name in part.targets)
    its_list = one_library_of(package, part).code.built_for
    return is_for_this_vendor and not best_target(its_list, gpu.name, package.toolkit)


def _missing_libraries(lacking: list[Part], severity: Severity) -> Iterator[Finding]:
    for role in "main", "secondary", "bundled":
        names = [part.file_name for part in lacking if part.role == role]
        if not names:
            continue
        what = f"library {names[0]} is" if len(names) == 1 else f"libraries {some_of(names)} are"
        message = f"the {role} {what} not built for this card; calls into that code may fail"
        yield Finding("missing-kernels", severity, message)


def own_code_missing(missing: Sequence[Share], general: Sequence[Share]) -> Finding:
    by_count = f"{total_fatbins(missing):,} of its {total_fatbins(general):,} own source files"
    by_bytes = f"{total_bytes(missing) / max(total_bytes(general), 1):.0%} of its own code"
    targets = ", ".join(sort_targets(name for share in missing for name in share.targets))
    message = f"{by_count} ({by_bytes}) cannot load on this card, being built for {targets}"
    return Finding("missing-kernels", "fails", message + _such_as(missing))


def built_apart(package: Distribution, libraries: list[str]) -> Iterator[Finding]:
    names = some_of([path.rpartition("/")[2] for path in libraries])
    message = f"its libraries are built for different cards, and only {names} is for this one"
    yield Finding("unsettled", "warns", f"{message}; whether that is enough depends on the use")
    its_list = ", ".join(package.code.built_for)
    message = f"most of its own code, which is built for {its_list}, does not load on this card"
    yield Finding("missing-kernels", "warns", message)


def compiled_by_driver(by_jit: Sequence[Share]) -> Iterator[Finding]:
    if by_jit:
        message = f"the driver has to compile {names_of(by_jit)}, so their first use is slow"
        yield Finding("needs-jit", "warns", message)


def names_of(shares: Sequence[Share]) -> str:
    """As in "its Marlin kernels and 3 of its own source files (in _C.so)"."""
    guests = sorted({share.guest for share in shares} - {""}, key=str.lower)
    names = [f"its {listed(guests)} kernels"] if guests else []
    if own := own_shares(shares):
        names.append(f"{total_fatbins(own):,} of its own source files")
    return f"{' and '.join(names)} (in {_libraries(shares)})"


def _libraries(shares: Sequence[Share]) -> str:
    heaviest_first = sorted(shares, key=lambda share: share.stored_bytes, reverse=True)
    return some_of(list(dict.fromkeys(s.library.rpartition("/")[2] for s in heaviest_first)))


def _such_as(shares: Sequence[Share]) -> str:
    """Its own kernels are named first."""
    ordered = sorted(shares, key=lambda share: (bool(share.guest), -share.stored_bytes))
    names = list(dict.fromkeys(name for share in ordered for name in share.kernels))
    return f", with kernels such as {listed(names[:_MAX_NAMED])}" if names else ""
