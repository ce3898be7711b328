"""Whether the kernels of a package load on one GPU, with one driver."""

from archmatrix.common.text import listed
from archmatrix.model.code import Part
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Driver
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Finding, Verdict, worst
from archmatrix.model.versions import numbers
from archmatrix.rules import drivers, findings
from archmatrix.rules.drivers import Floor
from archmatrix.rules.essence import one_library_of
from archmatrix.rules.matching import best_target, needs_jit


def judge_kernels(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    if package.code.alternatives:
        return _judge_alternatives(package, gpu, driver)
    return _judge_bulk(package, gpu, driver)


def judge_side_libraries(
    verdict: Verdict, package: Distribution, gpu: Target, driver: Driver | None, *, strictly: bool
) -> Verdict:
    """Adds what the libraries with another list lack. Only `strictly` do they change the answer."""
    libraries = [
        part
        for part in package.code.parts
        if part.role != "alternative" and part.built_for != package.code.built_for
    ]
    verdicts = {part: _judge_bulk(one_library_of(package, part), gpu, driver) for part in libraries}
    lacking = [
        part for part, each in verdicts.items() if not each.via and _has_code_for(part, gpu.vendor)
    ]
    found = [*verdict.findings, *findings.missing_libraries(lacking, fails=strictly)]
    if not strictly:
        return Verdict(verdict.answer, verdict.via, tuple(found))
    for part, each in verdicts.items():
        if each.answer in ("jit", "old-driver"):
            first = each.findings[0]
            found.append(Finding(first.id, first.severity, f"{part.path}: {first.message}"))
    answer = worst(each.answer for each in (verdict, *verdicts.values()))
    return Verdict(answer, verdict.via, tuple(found))


def driver_steps(package: Distribution, arch: str) -> list[Driver]:
    """The drivers at which a verdict can change, so that a page can look it up."""
    gpu = parse_target(arch)
    if gpu.vendor != "nvidia":
        return []
    end = drivers.end_of_support(gpu.number)
    steps = {str(end.dropped_in)} if end else set()
    alternatives = [one_library_of(package, part) for part in package.code.alternatives]
    for each in alternatives or [package]:
        if best_target(each.code.built_for, arch, each.toolkit):
            floors = [_floor(each, jit=jit) for jit in (False, True)]
            floors.append(drivers.card_floor(gpu.number, package.metadata.platform))
            steps |= {"0", str(drivers.FIRST_UNKNOWN_BRANCH)}
            steps |= {floor.version for floor in floors if floor}
    return [Driver(version) for version in sorted(steps, key=numbers)]


def _has_code_for(part: Part, vendor: str) -> bool:
    return any(parse_target(name).vendor == vendor for name in part.targets)


def _judge_bulk(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    via = best_target(package.code.built_for, gpu.name, package.toolkit)
    if via is None:
        return Verdict("no", findings=tuple(findings.no_code_for(package, gpu)))
    found = [findings.compiled_at_first_use(via)] if needs_jit(via) else []
    if gpu.vendor == "amd":
        found += findings.on_amd_features(package.code, via, gpu)
        found += findings.newer_than_reference(package.toolkit, gpu, None)
        return Verdict("jit" if needs_jit(via) else "native", via.name, tuple(found))

    floor, end = _floor(package, jit=needs_jit(via)), drivers.end_of_support(gpu.number)
    if floor and end and floor.branch >= end.dropped_in:
        return Verdict("no", findings=(findings.no_driver_suits_both(end),))
    cause = "its PTX" if needs_jit(via) else package.toolkit.title or "its toolkit"
    if floor and driver and not driver.is_at_least(floor.version):
        return Verdict("old-driver", via.name, (findings.old_driver(cause, floor, end),))
    if floor and not driver:
        found.append(findings.driver_needed(cause, floor, end))
    if driver and not floor:
        found.append(findings.DRIVER_UNCHECKED)
    found += findings.on_nvidia_card(package, via, gpu, driver)
    found += findings.newer_than_reference(package.toolkit, gpu, driver)
    return Verdict("jit" if needs_jit(via) else "native", via.name, tuple(found))


def _floor(package: Distribution, *, jit: bool) -> Floor | None:
    ptx_version, platform = package.code.ptx_version, package.metadata.platform
    # Without a toolkit, the PTX version shows how new the compiler was at least.
    toolkit = package.toolkit or drivers.toolkit_of_ptx(ptx_version)
    floors = [drivers.toolkit_floor(toolkit, platform)]
    if jit:
        floors.append(drivers.ptx_floor(ptx_version, toolkit, platform))
    return max(filter(None, floors), key=lambda floor: numbers(floor.version), default=None)


def _judge_alternatives(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    newest_first = sorted(
        package.code.alternatives, key=lambda part: part.toolkit.oldest, reverse=True
    )
    if loaded := _loaded_with(package.toolkit, newest_first):
        verdict = _judge_bulk(one_library_of(package, loaded), gpu, driver)
        return verdict.with_first(findings.loads(package.toolkit, loaded.file_name))
    if not best_target(package.code.built_for, gpu.name, Toolkit()):
        return Verdict("no", findings=tuple(findings.no_code_for(package, gpu)))
    verdicts = {
        part.file_name: _judge_bulk(one_library_of(package, part), gpu, driver)
        for part in newest_first
    }
    best = min(verdicts.values(), key=lambda verdict: verdict.rank)
    names = [name for name, each in verdicts.items() if each.answer == best.answer]
    return best.with_first(findings.loads_one_of(listed(names)))


def _loaded_with(toolkit: Toolkit, newest_first: list[Part]) -> Part | None:
    """The nearest library of the same major that is not newer."""
    for part in newest_first:
        is_same_major = (part.toolkit.family, part.toolkit.major) == (toolkit.family, toolkit.major)
        if toolkit.is_exact and is_same_major and part.toolkit.oldest <= toolkit.oldest:
            return part
    return None
