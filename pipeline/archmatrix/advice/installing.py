"""What installing a candidate brings: the environment, its verdicts, and what to ask for."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from archmatrix.model.distributions import Cudnn, Distribution, Need
from archmatrix.model.environments import Environment, Package, PackageReport, Report
from archmatrix.model.findings import CompanionLeftOut, Finding, note, warning
from archmatrix.model.machines import Card, Fleet, Gpu
from archmatrix.model.needs import needs_anywhere
from archmatrix.model.remedies import Install
from archmatrix.model.rows import Row, Summary
from archmatrix.model.verdicts import Verdict, Verdicts
from archmatrix.profiles.built_with import cudnn_of
from archmatrix.profiles.packages import caveats_of, profile_of, toolkit_extras_of
from archmatrix.profiles.pytorch.declared import DECLARER
from archmatrix.store.candidates import Candidate
from archmatrix.store.catalogue import CoInstalled
from archmatrix.verdict.assess import assess
from archmatrix.verdict.package import as_cache_key, cudnn_bound


def judge_install(candidate: Candidate, co_installed: CoInstalled, fleet: Fleet) -> Verdicts:
    """Judge a build as `check` would judge the environment that its command installs."""
    report = assess_install(candidate, co_installed, fleet)
    return {card: verdict_of_install(report, card) for card in fleet}


def assess_install(candidate: Candidate, co_installed: CoInstalled, fleet: Fleet) -> Report:
    packages = (
        Package(candidate.row.distribution, "asked"),
        *(Package(row.distribution) for row in co_installed.pinned),
        *(Package(row.distribution, "optional") for row in co_installed.measured_companions),
    )
    return assess(Environment(packages, "advised"), fleet)


def verdict_of_install(report: Report, card: Card) -> Verdict:
    """Return the build's own verdict, with what the packages that come with it add."""
    own, whole = report.asked.verdicts[card], report.verdicts[card]
    if not own.runs:
        return own
    if not whole.runs:  # such as a package that it pins, and that may not run
        return replace(own, answer=whole.answer)
    failing = (e.package.distribution for e in companions_in(report) if not e.verdicts[card].runs)
    return own.with_last(*(CompanionLeftOut(each.name, each.release) for each in failing))


def companions_in(report: Report) -> list[PackageReport]:
    return [each for each in report.packages if each.package.use == "optional"]


def install_cache_key(candidate: Candidate, co_installed: CoInstalled) -> tuple[object, ...]:
    """Return a key that is equal for candidates which get the same verdicts."""
    rows = candidate.row, *co_installed.pinned, *co_installed.measured_companions
    return tuple((r.build.name, r.build.version, as_cache_key(r.distribution)) for r in rows)


def left_out_by(*verdicts: Verdict) -> tuple[str, ...]:
    """Return the companions that fail on any of their cards, which a command does not name."""
    findings = (finding for verdict in verdicts for finding in verdict.findings)
    return tuple(dict.fromkeys(e.name for e in findings if isinstance(e, CompanionLeftOut)))


def install_of(
    row: Row,
    co_installed: CoInstalled,
    summary: Summary,
    gpus: Iterable[Gpu] = (),
    extras: Iterable[str] = (),
    left_out: Collection[str] = (),
) -> Install:
    source = summary.source(row.build.source)
    # An installed framework of the same release would be kept, whatever it was built for.
    pinned = (each.build for each in co_installed.pinned)
    frameworks = [build for build in pinned if profile_of(build.name).is_framework]
    companions = [build for build in co_installed.companions if build.name not in left_out]
    builds = row.build, *frameworks, *companions
    caveats = [caveat for build in builds for caveat in caveats_of(build, source.home)]
    bounds = [caveat.bound for caveat in caveats]
    if imported := profile_of(row.build.name).used_through:
        bounds.append(f"{imported}=={row.build.version}")
    bounds += [bound_for_card(row, co_installed, gpu.target) for gpu in gpus]
    looks_for_a_driver = any(need.name == "__cuda" for need in row.distribution.needs)
    return Install(
        builds,
        source,
        bounds=tuple(dict.fromkeys(filter(None, bounds))),
        needs_default_index=any(caveat.needs_default_index for caveat in caveats),
        driver_cuda="{}.{}".format(*row.toolkit.oldest)
        if looks_for_a_driver and row.toolkit
        else "",
        extras=tuple(sorted({*extras, *toolkit_extras_of(row.distribution.metadata)})),
    )


def bound_for_card(row: Row, co_installed: CoInstalled, arch: str) -> str:
    """Return the bound on cuDNN that this card needs, if any. It comes last in a command."""
    cudnns = (_cudnn(each.distribution) for each in (row, *co_installed.pinned))
    return next(filter(None, (cudnn_bound(cudnn, arch) for cudnn in cudnns)), "")


def _cudnn(package: Distribution) -> Cudnn | None:
    said = package.metadata
    if package.cudnn or not toolkit_extras_of(said):
        return package.cudnn
    return cudnn_of(said, tuple(needs_anywhere(said.requires or ())))


def on_evidence(candidate: Candidate, summary: Summary) -> Iterator[Finding]:
    if candidate.evidence == "declared":
        declared = f"this goes by the list that {DECLARER} declares for the build"
        yield warning("not-measured", f"not measured: {declared}")
    elif candidate.evidence == "sibling":
        sibling = "this goes by the same build for another Python, which was measured"
        yield note("not-measured", sibling)
    if obstacle := summary.why_not_offered(candidate.build):
        yield warning("withdrawn", obstacle)


def on_installing(candidate: Candidate, co_installed: CoInstalled) -> Iterator[Finding]:
    own_name, known = candidate.build.name, {build.name for build in co_installed.companions}
    if unknown := tuple(name for name in profile_of(own_name).companions if name not in known):
        yield note(
            "companion",
            f"no matching {' or '.join(unknown)} is known, so the command names none; "
            "uninstall one that you have, or it may no longer import",
        )
    for row in co_installed.pinned:
        if others := set(profile_of(row.build.name).companions) - {own_name}:
            yield note(
                "companion",
                f"it replaces your {row.build.name}; a {' or '.join(sorted(others))} that you have "
                "must be of the matching release",
            )
    for row in (candidate.row, *co_installed.pinned):
        for caveat in caveats_of(row.build):
            if caveat.warning:
                yield warning("old-build", f"{row.build.name} {row.build.release} {caveat.warning}")
    for need in unjudged_frameworks(candidate, co_installed):
        wanted = need.name + need.constraint
        if need.keeps_to_a_series:
            yield note("dependency", f"it requires {wanted}, which has not been scanned")
        else:
            yield note("dependency", f"it takes any {wanted}; first install one that runs here")


def unjudged_frameworks(candidate: Candidate, co_installed: CoInstalled) -> list[Need]:
    """Its requirements on a framework that no known build settles."""
    judged = {row.distribution.name for row in co_installed.pinned}
    needs = {need.name: need for need in candidate.row.distribution.needs}.values()
    return [
        need for need in needs if profile_of(need.name).is_framework and need.name not in judged
    ]
