"""Whether the kernels of a package load on one GPU, with one driver."""

from msgspec import Struct

from archmatrix.common.text import listed
from archmatrix.model.code import Part
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Driver
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Verdict
from archmatrix.model.versions import numbers, satisfies
from archmatrix.packages.profiles import profile_of
from archmatrix.rules import drivers, findings, losses
from archmatrix.rules.drivers import Floor
from archmatrix.rules.essence import one_library_of
from archmatrix.rules.matching import best_target, needs_jit
from archmatrix.rules.reach import Reach, reach_of


class _Demand(Struct, frozen=True):
    """A reason to need a newer driver."""

    cause: str
    floor: Floor


def judge_kernels(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    if package.code.alternatives:
        return _judge_alternatives(package, gpu, driver)
    return _judge_all_code(package, gpu, driver)


def driver_steps(package: Distribution, arch: str) -> list[Driver]:
    """The drivers at which a verdict can change, so that a page can look it up."""
    gpu = parse_target(arch)
    if gpu.vendor != "nvidia":
        return []
    end = drivers.end_of_support(gpu.number)
    steps = {str(end.dropped_in)} if end else set()
    if floor := drivers.card_floor(gpu.number, package.metadata.platform):
        steps.add(floor.version)
    if not package.code.targets:
        steps.add("0")
    alternatives = [one_library_of(package, part) for part in package.code.alternatives]
    for each in alternatives or [package]:
        if via := best_target(each.code.built_for, arch, each.toolkit):
            steps |= {"0", str(drivers.FIRST_UNKNOWN_BRANCH)}
            steps |= {
                demand.floor.version for demand in _demands(each, reach_of(each, gpu), via, gpu)
            }
    return [Driver(version) for version in sorted(steps, key=numbers)]


def _judge_all_code(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    reach = reach_of(package, gpu)
    via = best_target(package.code.built_for, gpu.name, package.toolkit)
    if via is None and (apart := reach.libraries_built_apart()):
        return Verdict("unknown", findings=tuple(losses.built_apart(package, apart)))
    if via is None:
        return Verdict(
            "no", findings=tuple(findings.no_code_for(package, gpu, reach.serving_guests))
        )
    if missing := reach.own_code_that_cannot_load:
        return Verdict("no", findings=(losses.own_code_missing(missing, reach.general_own_code),))

    is_jit = needs_jit(via) or reach.own_code_needs_jit
    found = [findings.compiled_at_first_use(via)] if needs_jit(via) else []
    found += losses.compiled_by_driver(reach.by_jit if not needs_jit(via) else [])
    verdict = Verdict(
        "jit" if is_jit else "native", via.name, tuple(found), tuple(reach.lost_guests)
    )
    if gpu.vendor == "amd":
        verdict = verdict.with_last(*findings.on_amd_features(package.code, via, gpu))
    else:
        verdict = _on_nvidia_driver(
            verdict, package, _demands(package, reach, via, gpu), gpu, driver
        )
        if not verdict.kernels_load:
            return verdict
        verdict = verdict.with_last(*findings.on_nvidia_card(package, via, gpu))
    return verdict.with_last(
        *findings.newer_than_reference(package.toolkit, gpu, driver if gpu.number else None)
    )


def _on_nvidia_driver(
    verdict: Verdict,
    package: Distribution,
    demands: list[_Demand],
    gpu: Target,
    driver: Driver | None,
) -> Verdict:
    end = drivers.end_of_support(gpu.number)
    most = max(demands, key=lambda demand: numbers(demand.floor.version), default=None)
    if most and end and most.floor.branch >= end.dropped_in:
        return Verdict("no", findings=(findings.no_driver_suits_both(end),))
    if driver is None:
        needed = [findings.driver_needed(most.cause, most.floor, end)] if most else []
        return verdict.with_last(*needed)
    too_old = list(findings.older_than_card(gpu, driver, package.metadata.platform))
    if most and not driver.user_mode.is_at_least(most.floor.version):
        too_old.append(findings.old_driver(most.cause, most.floor, end))
    if too_old:
        return Verdict("old-driver", verdict.via, tuple(too_old))
    return verdict if most else verdict.with_last(findings.DRIVER_UNCHECKED)


def _demands(package: Distribution, reach: Reach, via: Target, gpu: Target) -> list[_Demand]:
    code, platform = package.code, package.metadata.platform
    # Without a toolkit, the PTX version shows how new the compiler was at least.
    toolkit = package.toolkit or drivers.toolkit_of_ptx(code.ptx_version)
    floors = {}
    if needs_jit(via) and not (reach.is_all_prebuilt and _is_within_range(code.targets, gpu)):
        floors["its PTX"] = drivers.ptx_floor(code.ptx_version, toolkit, platform)
    if version := reach.ptx_in_use:
        cause = f"the PTX of {losses.names_of(reach.by_jit)}"
        floors[cause] = drivers.ptx_floor(version, toolkit, platform)
    floors[package.toolkit.title or "its toolkit"] = drivers.toolkit_floor(toolkit, platform)
    if reach.needs_zstd:
        floors["its compression (zstd)"] = drivers.zstd_floor(platform)
    return [_Demand(cause, floor) for cause, floor in floors.items() if floor]


def _is_within_range(targets: tuple[str, ...], gpu: Target) -> bool:
    """NVIDIA promises that its libraries run on any driver of their major, PTX or not.

    That can only hold for the cards that they were made for.
    """
    return any(t.kind == "sass" and t.number >= gpu.number for t in map(parse_target, targets))


def _judge_alternatives(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    newest_first = sorted(
        package.code.alternatives, key=lambda part: part.toolkit.oldest, reverse=True
    )
    toolkit = package.toolkit
    if toolkit.is_exact:
        loaded = _loaded_with(package, newest_first)
        if loaded is None:
            offered = [part.toolkit for part in reversed(newest_first)]
            return Verdict("no", findings=(findings.no_library_for(toolkit, offered),))
        verdict = _judge_all_code(one_library_of(package, loaded), gpu, driver)
        return verdict.with_first(findings.loads(toolkit, loaded.file_name))
    if not best_target(package.code.built_for, gpu.name, Toolkit()):
        return Verdict("no", findings=tuple(findings.no_code_for(package, gpu, [])))
    possible = [part for part in newest_first if part.toolkit.may_be(toolkit)] or newest_first
    verdicts = {
        part.file_name: _judge_all_code(one_library_of(package, part), gpu, driver)
        for part in possible
    }
    best = min(verdicts.values(), key=lambda verdict: verdict.rank)
    names = [name for name, each in verdicts.items() if each.answer == best.answer]
    return best.with_first(findings.loads_one_of(listed(names)))


def _loaded_with(package: Distribution, newest_first: list[Part]) -> Part | None:
    """The library for its toolkit, or else the nearest of the same major, an older one first."""
    toolkit, exact_in = package.toolkit, profile_of(package.name).needs_exact_toolkit
    if exact_in and satisfies(package.version, exact_in):
        return next((part for part in newest_first if part.toolkit == toolkit), None)
    same_major = [
        p for p in newest_first if p.toolkit.may_be(Toolkit(toolkit.family, toolkit.major))
    ]
    not_newer = [part for part in same_major if part.toolkit.oldest <= toolkit.oldest]
    return next(iter(not_newer or reversed(same_major)), None)
