"""The verdict on some code, for one GPU and driver. Every other part of archmatrix asks here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from archmatrix.compatibility import drivers
from archmatrix.compatibility.drivers import Driver, Requirement
from archmatrix.compatibility.matching import best_target, needs_jit, serves
from archmatrix.compatibility.reference import facts
from archmatrix.model.rows import Code, Part, Row
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.text import listed
from archmatrix.model.verdicts import BEST_TO_WORST, Answer, Verdict, runs, worst
from archmatrix.model.versions import numbers, toolkit_title


@dataclass(frozen=True, slots=True)
class Subject:
    """Code, and the facts about its package that bear on running it."""

    code: Code
    toolkit: str = ""
    platform: str = "linux-64"
    cudnn: str = ""

    @classmethod
    def of(cls, row: Row) -> "Subject":
        return cls(row.code, row.build.toolkit, row.build.platform, row.build.cudnn)

    def essence(self) -> "Subject":
        """Without counts and folders, on which no verdict depends, so that like cases are equal."""
        parts = tuple(
            replace(part, path=_file_name(part), entries=())
            for part in self.code.parts
            if part.role != "main" or part.built_for != self.code.built_for
        )
        return replace(self, code=replace(self.code, parts=parts))

    def narrowed_to(self, part: Part) -> "Subject":
        # A vendor library picks its kernels by card, so any of its targets will do.
        built_for = part.targets if part.role == "bundled" else part.built_for
        code = Code(
            built_for, part.targets, part.ptx_version, (), "" if built_for else self.code.unmeasured
        )
        return Subject(code, part.toolkit or self.toolkit, self.platform)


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
    if dropped := dropped_by(driver, arch):
        missing = verdict.notes if verdict.answer == "no" else ()
        return Verdict("no", notes=(dropped, *missing))
    if not runs(verdict.answer):
        return verdict

    others = [
        part
        for part in code.parts
        if part.role != "alternative" and part.built_for != code.built_for
    ]
    notes = [*verdict.notes, *_gaps(subject, others, arch)]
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
    cudnn, blocked = _cudnn_note(subject.cudnn, parse_target(arch))
    return Verdict(answer, verdict.via, (*cudnn, *notes), blocked)


def dropped_by(driver: Driver | None, arch: str) -> str:
    """A note if this driver no longer drives the card, which no build can mend."""
    gpu = parse_target(arch)
    end = drivers.end_of_support(gpu.number) if gpu.vendor == "nvidia" else None
    is_dropped = driver and end and driver[0] >= end[1]
    return f"this driver no longer drives the card; install R{end[0]}" if end and is_dropped else ""


def driver_steps(subject: Subject, arch: str) -> list[Driver]:
    """The driver versions at which `judge` can change its mind, so that a page can look it up."""
    gpu = parse_target(arch)
    alternatives = [subject.narrowed_to(p) for p in subject.code.parts if p.role == "alternative"]
    cases = [
        each
        for each in alternatives or [subject]
        if best_target(each.code.built_for, arch, each.toolkit)
    ]
    if gpu.vendor != "nvidia":
        return []
    needed = [drivers.first_driver(gpu.number, subject.platform)]
    for each in cases:
        needed += [_requirement(each, jit=False), _requirement(each, jit=True)]
    steps = {(0,), (drivers.newest_branch() + 5,), *(numbers(n.version) for n in needed if n)}
    steps = steps if cases else set()  # without code for the card, only its end of support matters
    if end := drivers.end_of_support(gpu.number):
        steps.add((end[1],))
    return sorted(steps)


def cudnn_pin(cudnn: str, arch: str) -> str:
    """The bound that keeps an installer from taking a cuDNN that has dropped this card."""
    limit = facts("nvidia")["cudnn"]
    is_open = cudnn.startswith(">=") and numbers(cudnn) < numbers(limit["from_version"])
    too_old = 0 < parse_target(arch).number < limit["needs_capability"]
    # Only the 9.x series reaches that version: cuDNN 8 is pinned below 9.
    same_series = numbers(cudnn)[:1] == numbers(limit["from_version"])[:1]
    return f"cudnn<{limit['from_version']}" if is_open and too_old and same_series else ""


def _judge_bulk(subject: Subject, arch: str, driver: Driver | None) -> Verdict:
    gpu = parse_target(arch)
    via = best_target(subject.code.built_for, arch, subject.toolkit)
    if via is None:
        return _refusal(subject, gpu)
    answer: Answer = "jit" if needs_jit(via) else "native"
    slow = f"the driver has to compile {via.name} for it, so the first start is slow"
    notes = [slow] if answer == "jit" else []
    if gpu.vendor == "amd":
        notes += [*_amd_notes(subject.code, via, gpu), *_novelty(subject, gpu, None)]
        return Verdict(answer, via.name, tuple(notes))

    end = drivers.end_of_support(gpu.number)
    needed = _requirement(subject, jit=needs_jit(via))
    if needed and end and numbers(needed.version)[0] >= end[1]:
        return Verdict("no", notes=(f"it needs a driver after R{end[0]}, the last for this card",))
    if driver and needed and not needed.is_met_by(driver):
        return Verdict("old-driver", via.name, (_driver_note(subject, needed, via, end),))
    if needed and not driver:
        notes.append(_driver_note(subject, needed, via, end))
    notes += _nvidia_notes(subject, via, gpu, driver, needed)
    return Verdict(answer, via.name, tuple(notes))


def _requirement(subject: Subject, *, jit: bool) -> Requirement | None:
    ptx_version = subject.code.ptx_version
    # Without a toolkit, the PTX version shows how new the compiler was at least.
    toolkit = subject.toolkit or (drivers.toolkit_of_ptx(ptx_version) if ptx_version else "")
    needs = [drivers.floor(toolkit, subject.platform)]
    if jit:
        needs.append(drivers.ptx_floor(ptx_version, toolkit, subject.platform))
    return max(filter(None, needs), key=lambda need: numbers(need.version), default=None)


def _driver_note(
    subject: Subject, needed: Requirement, via: Target, end: tuple[int, int] | None
) -> str:
    cause = "its PTX" if needs_jit(via) else toolkit_title(subject.toolkit) or "its toolkit"
    if not needed.is_exact:
        return f"{cause} needs a driver newer than R{int(needed.version) - 1}"
    last = f", up to R{end[0]} for this card" if end else ""
    return f"{cause} needs driver {needed.version} or newer{last}"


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
    return Verdict("no", notes=(*notes, *_novelty(subject, gpu, None)), few_kernels=bool(few))


def _nvidia_notes(
    subject: Subject, via: Target, gpu: Target, driver: Driver | None, needed: Requirement | None
) -> Iterator[str]:
    nvidia, toolkit = facts("nvidia"), numbers(subject.toolkit)
    if driver and not needed:
        yield "its CUDA version is not known, so the driver was not checked"
    first = nvidia["first_toolkit"].get(str(gpu.number))
    if first and toolkit and toolkit < numbers(first):
        yield (
            f"{toolkit_title(subject.toolkit)} predates this card, so run-time compilation "
            "(NVRTC, torch.compile) may fail"
        )
    tegra = nvidia["tegra"]
    oldest = drivers.first_driver(gpu.number, subject.platform)
    if (
        driver
        and oldest
        and not oldest.is_met_by(driver)
        and gpu.number not in tegra["capabilities"]
    ):
        yield f"this driver is older than the card, which came with R{oldest.version}"
    if gpu.number == tegra["orin"] != via.number and not needs_jit(via):
        promised = toolkit >= numbers(tegra["orin_promised_from"])
        basis = "" if promised else "; users report it, but PyTorch promises it only from CUDA 13.2"
        yield f"Orin runs {via.name} code only with a JetPack for CUDA 13{basis}"
    yield from _novelty(subject, gpu, driver)


def _novelty(subject: Subject, gpu: Target, driver: Driver | None) -> Iterator[str]:
    new = []
    if gpu.vendor == "nvidia" and str(gpu.number) not in facts("nvidia")["first_toolkit"]:
        new.append(gpu.name)
    if gpu.vendor == "amd" and not any(
        gpu.processor in known for known in (facts("gpus"), *facts("amd")["generic"].values())
    ):
        new.append(gpu.name)
    if subject.toolkit.startswith("cuda") and not drivers.is_known_toolkit(subject.toolkit):
        new.append(toolkit_title(subject.toolkit))
    if driver and driver[0] >= drivers.newest_branch() + 5:
        new.append("this driver")
    if new:
        verb = "is" if len(new) == 1 else "are"
        yield f"{listed(new)} {verb} newer than the reference data; this follows the general rules"


def _amd_notes(code: Code, via: Target, gpu: Target) -> Iterator[str]:
    for feature in via.features:
        opposite = f"{gpu.processor}:{feature[:-1]}{'-' if feature.endswith('+') else '+'}"
        if feature not in gpu.features and not any(
            serves(name, opposite, "") for name in code.built_for
        ):
            yield f"the code runs only while the GPU is set to {feature}"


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
    names = [_file_name(part) for part, each in verdicts.items() if each.answer == best.answer]
    if fitting:
        note = f"with {toolkit_title(subject.toolkit)} it loads {names[0]}"
    else:
        note = f"it loads one library, by the toolkit in use; this holds for {listed(names)}"
    return replace(best, notes=(note, *best.notes))


def _gaps(subject: Subject, parts: list[Part], arch: str) -> Iterator[str]:
    vendor = parse_target(arch).vendor
    for role in "main", "secondary", "bundled":
        lacking = [
            _file_name(part)
            for part in parts
            if part.role == role
            and any(parse_target(name).vendor == vendor for name in part.targets)
            and not best_target(subject.narrowed_to(part).code.built_for, arch, subject.toolkit)
        ]
        if lacking:
            names = listed(
                lacking if len(lacking) < 5 else [*lacking[:3], f"{len(lacking) - 3} more"]
            )
            subject_words = f"library {names} is" if len(lacking) == 1 else f"libraries {names} are"
            yield (
                f"the {role} {subject_words} not built for this card; calls into that code may fail"
            )


def _cudnn_note(cudnn: str, gpu: Target) -> tuple[tuple[str, ...], bool]:
    limit = facts("nvidia")["cudnn"]
    needs = f"needs sm_{limit['needs_capability']} or newer"
    if pin := cudnn_pin(cudnn, gpu.name):
        return (f"cuDNN {limit['from_version']} {needs}, so keep {pin}",), False
    if (
        numbers(cudnn) >= numbers(limit["from_version"])
        and 0 < gpu.number < limit["needs_capability"]
    ):
        return (f"its cuDNN {cudnn.removeprefix('>=')} {needs}, so convolutions will fail",), True
    return (), False


def _file_name(part: Part) -> str:
    return part.path.rpartition("/")[2]
