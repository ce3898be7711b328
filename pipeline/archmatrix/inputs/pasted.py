"""From a pasted error or report to the situation that it tells of."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from archmatrix.common.errors import UsageError
from archmatrix.hardware.drivers import driver_for_cuda, parse_driver
from archmatrix.hardware.gpu_lists import gpu_of, gpus_in, implied_by
from archmatrix.hardware.machines import named_machines
from archmatrix.model.machines import Driver, Gpu
from archmatrix.model.pastes import PastedPackage, Situation, Symptom
from archmatrix.model.platforms import parse_platform
from archmatrix.model.pythons import parse_python
from archmatrix.model.versions import canonical_name
from archmatrix.profiles.packages import has_profile, profile_of
from archmatrix.profiles.pastes import Paste


def situation_in(
    text: str,
    known_names: Collection[str],
    gpus: Sequence[str],
    driver: str | None,
    python: str | None,
    platform: str | None,
) -> Situation:
    """Read the situation in a paste. The options add GPUs, and outrank the text on the rest."""
    paste = Paste(text)
    pasted_gpus, unknown = gpus_in(paste)
    symptoms = _about_the_error(paste.symptoms)
    pasted_gpus = _that_can_have_failed(pasted_gpus, paste, symptoms)
    machines = named_machines(gpus, driver)
    every_gpu = tuple(
        dict.fromkeys([*(gpu for each in machines for gpu in each.gpus), *pasted_gpus])
    )
    named_archs = {gpu.arch for gpu in every_gpu if gpu.has_a_name}
    drivers = {each.driver for each in machines if each.driver}
    if len(drivers) > 1:
        raise UsageError("an error comes from one machine, so give one driver")

    def is_known(name: str) -> bool:
        return name in known_names or has_profile(name)

    # Any other name may be private, or part of a path.
    packages = {name: each for name, each in paste.packages.items() if is_known(name)}
    modules = _modules_behind(symptoms[0], paste) if symptoms else []
    if modules and symptoms[0].kind.is_vague:
        # What a package outside the traceback has said does not explain a vague error.
        involved = {profile_of(name).name for name in modules}
        symptoms[1:] = [e for e in symptoms[1:] if not e.is_warning or e.program in involved]
    failed_in = _failed_in(symptoms, list(filter(is_known, modules)), paste)
    named = {*(each.program for each in symptoms[:1]), *(profile_of(e).name for e in modules)}
    if failed_in:
        packages.setdefault(failed_in, PastedPackage())
    return Situation(
        tuple(gpu for gpu in every_gpu if gpu.has_a_name or gpu.arch not in named_archs),
        has_unknown_gpu=(bool(unknown) or paste.has_an_unnamed_gpu) and not gpus,
        driver=next(iter(drivers), None) or (parse_driver(driver) if driver else _driver_in(paste)),
        python=parse_python(python) if python else _python_in(paste),
        platform=parse_platform(platform) if platform else _platform_of(paste, every_gpu),
        packages=packages,
        failed_in=failed_in,
        is_failed_in_a_guess=paste.has_a_traceback and failed_in not in named,
        modules=tuple(modules),
        symptoms=tuple(symptoms),
        text=paste.joined.lower(),
    )


def _about_the_error(symptoms: list[Symptom]) -> list[Symptom]:
    """Return the error, and then the other messages that can have the same cause."""
    errors = [each for each in symptoms if not each.is_warning]
    telling = [each for each in errors if not each.kind.is_vague]
    if telling:  # a program survives the errors before its last, whose best wording comes first
        last = max(telling, key=lambda each: each.end)
        errors = [each for each in telling if each.kind == last.kind]
    warnings = [each for each in symptoms if each.is_warning and each.kind.causes]
    if not (error := next(iter(errors or warnings), None)):
        return []
    others = (each for each in symptoms if each is not error)
    return [error, *(each for each in others if set(each.kind.causes) & set(error.kind.causes))]


def _that_can_have_failed(gpus: list[Gpu], paste: Paste, symptoms: list[Symptom]) -> list[Gpu]:
    """Leave out the cards that are said to work, and those of another vendor than the error's."""
    working = {gpu.name for gpu in map(gpu_of, paste.working_gpus) if gpu}
    vendor = symptoms[0].vendor if symptoms else ""
    return [gpu for gpu in gpus if gpu.name not in working and vendor in ("", gpu.vendor)]


def _modules_behind(error: Symptom, paste: Paste) -> list[str]:
    """Return the modules that an error came through, innermost first."""
    in_traceback = [] if error.is_warning else paste.modules_in_traceback(error)
    if not (named := error.facts.get("module")):
        return in_traceback
    # An extension such as flash_attn_2_cuda may stand beside its package, and begin with its name.
    words = canonical_name(named).split("-")
    return ["-".join(words[:end]) for end in range(len(words), 0, -1)]


def _failed_in(symptoms: list[Symptom], known_modules: list[str], paste: Paste) -> str:
    """Return the package that failed. The error's wording and traceback outrank other messages."""
    if not (symptoms and symptoms[0].kind.causes):
        return ""
    error, *others = symptoms
    by_traceback = [profile_of(name).name for name in known_modules]
    if error.stated and error.stated.id == "abi-mismatch":  # the framework only loads the culprit
        by_traceback = [name for name in by_traceback if not profile_of(name).is_framework]
    ways = error.program, *by_traceback, *(each.program for each in others), paste.program
    return next(filter(None, ways), "")


def _driver_in(paste: Paste) -> Driver | None:
    with suppress(UsageError):
        return parse_driver(paste.driver) if paste.driver else driver_for_cuda(paste.driver_cuda)
    return None


def _python_in(paste: Paste) -> str:
    with suppress(UsageError):
        return parse_python(paste.python) if paste.python else ""
    return ""


def _platform_of(paste: Paste, gpus: tuple[Gpu, ...]) -> str:
    if paste.platform in ("", "linux"):
        return implied_by(gpus) or ("linux-64" if paste.platform else "")
    return paste.platform
