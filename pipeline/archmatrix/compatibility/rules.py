"""The verdict on some code, for one GPU and driver. Every other part of archmatrix asks here."""

from dataclasses import replace

from archmatrix.compatibility import drivers, remarks
from archmatrix.compatibility.drivers import Driver, Requirement
from archmatrix.compatibility.matching import best_target, needs_jit
from archmatrix.compatibility.reference import facts
from archmatrix.compatibility.subject import Subject
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.text import listed
from archmatrix.model.verdicts import BEST_TO_WORST, Answer, Verdict, runs, worst
from archmatrix.model.versions import numbers, toolkit_title


def judge(
    subject: Subject, arch: str, driver: Driver | None = None, *, every_library: bool = False
) -> Verdict:
    code = subject.code
    if code.unmeasured:
        return Verdict("unknown", notes=(code.unmeasured,))
    if not code.targets:
        return Verdict("no", notes=("it has no GPU code of its own",))
    if any(part.role == "alternative" for part in code.parts):
        verdict = _judge_alternatives(subject, arch, driver)
    else:
        verdict = _judge_bulk(subject, arch, driver)
    if dropped := remarks.dropped_by(driver, arch):
        missing = verdict.notes if verdict.answer == "no" else ()
        return Verdict("no", notes=(dropped, *missing))
    if not runs(verdict.answer):
        return verdict

    others = [
        part
        for part in code.parts
        if part.role != "alternative" and part.built_for != code.built_for
    ]
    notes = [*verdict.notes, *remarks.on_gaps(subject, others, arch)]
    answer = verdict.answer
    if every_library:
        strict = {
            part.path: _judge_bulk(subject.narrowed_to(part), arch, driver) for part in others
        }
        answer = worst([answer, *(each.answer for each in strict.values())])
        notes += [
            f"{path}: {each.notes[0]}"
            for path, each in strict.items()
            if each.answer in ("jit", "old-driver")
        ]
    cudnn, blocked = remarks.on_cudnn(subject.cudnn, parse_target(arch))
    return Verdict(answer, verdict.via, (*cudnn, *notes), blocked)


def driver_steps(subject: Subject, arch: str) -> list[Driver]:
    """The driver versions at which `judge` can change its mind, so that a page can look it up."""
    gpu = parse_target(arch)
    if gpu.vendor != "nvidia":
        return []
    end = drivers.end_of_support(gpu.number)
    steps: set[Driver] = {(end[1],)} if end else set()
    alternatives = [subject.narrowed_to(p) for p in subject.code.parts if p.role == "alternative"]
    for each in alternatives or [subject]:
        if best_target(each.code.built_for, arch, each.toolkit):
            needed = [_requirement(each, jit=jit) for jit in (False, True)]
            needed.append(drivers.first_driver(gpu.number, subject.platform))
            steps |= {(0,), drivers.first_unknown(), *(numbers(n.version) for n in needed if n)}
    return sorted(steps)


def _judge_bulk(subject: Subject, arch: str, driver: Driver | None) -> Verdict:
    gpu = parse_target(arch)
    via = best_target(subject.code.built_for, arch, subject.toolkit)
    if via is None:
        return _refusal(subject, gpu)
    answer: Answer = "jit" if needs_jit(via) else "native"
    slow = f"the driver has to compile {via.name} for it, so the first start is slow"
    notes = [slow] if answer == "jit" else []
    if gpu.vendor == "amd":
        notes += [*remarks.on_amd(subject.code, via, gpu), *remarks.on_novelty(subject, gpu, None)]
        return Verdict(answer, via.name, tuple(notes))

    end = drivers.end_of_support(gpu.number)
    needed = _requirement(subject, jit=needs_jit(via))
    if needed and end and numbers(needed.version)[0] >= end[1]:
        return Verdict("no", notes=(f"it needs a driver after R{end[0]}, the last for this card",))
    if driver and needed and not needed.is_met_by(driver):
        return Verdict("old-driver", via.name, (remarks.on_driver(subject, needed, via, end),))
    if needed and not driver:
        notes.append(remarks.on_driver(subject, needed, via, end))
    notes += remarks.on_nvidia(subject, via, gpu, driver, needed)
    return Verdict(answer, via.name, tuple(notes))


def _requirement(subject: Subject, *, jit: bool) -> Requirement | None:
    ptx_version = subject.code.ptx_version
    # Without a toolkit, the PTX version shows how new the compiler was at least.
    toolkit = subject.toolkit or (drivers.toolkit_of_ptx(ptx_version) if ptx_version else "")
    needs = [drivers.floor(toolkit, subject.platform)]
    if jit:
        needs.append(drivers.ptx_floor(ptx_version, toolkit, subject.platform))
    return max(filter(None, needs), key=lambda need: numbers(need.version), default=None)


def _refusal(subject: Subject, gpu: Target) -> Verdict:
    code = subject.code
    same_vendor = [name for name in code.built_for if parse_target(name).vendor == gpu.vendor]
    few = best_target(code.targets, gpu.name, subject.toolkit)
    if few:
        notes = [f"only a few kernels exist for this card ({few.name}); most operations will fail"]
    elif not same_vendor:
        notes = [f"it has no code for {'AMD' if gpu.vendor == 'amd' else 'NVIDIA'} GPUs"]
    else:
        notes = [f"it has no code for {gpu.name}, being built for {', '.join(same_vendor)}"]
    if gpu.vendor == "amd" and same_vendor:
        notes.append(
            "forcing another target with HSA_OVERRIDE_GFX_VERSION is a risk: "
            "it can hang the machine"
        )
    elif same_vendor and gpu.number in facts("nvidia")["tegra"]["capabilities"]:
        notes.append("a Jetson does not run the code of desktop cards of its generation")
    return Verdict(
        "no", notes=(*notes, *remarks.on_novelty(subject, gpu, None)), few_kernels=bool(few)
    )


def _judge_alternatives(subject: Subject, arch: str, driver: Driver | None) -> Verdict:
    parts = [part for part in subject.code.parts if part.role == "alternative"]
    # Given a toolkit, the package takes the nearest library that is not newer.
    wanted = numbers(subject.toolkit)
    fitting = [
        part
        for part in parts
        if part.toolkit[:4] == subject.toolkit[:4] and wanted[:1] <= numbers(part.toolkit) <= wanted
    ]
    parts = sorted(fitting or parts, key=lambda part: numbers(part.toolkit), reverse=True)
    parts = parts[:1] if fitting else parts
    verdicts = {part: _judge_bulk(subject.narrowed_to(part), arch, driver) for part in parts}
    best = min(verdicts.values(), key=lambda verdict: BEST_TO_WORST.index(verdict.answer))
    if best.answer == "no" and not fitting and not best_target(subject.code.built_for, arch, ""):
        return _refusal(subject, parse_target(arch))
    names = [part.file_name for part, each in verdicts.items() if each.answer == best.answer]
    if fitting:
        note = f"with {toolkit_title(subject.toolkit)} it loads {names[0]}"
    else:
        note = f"it loads one library, by the toolkit in use; this holds for {listed(names)}"
    return replace(best, notes=(note, *best.notes))
