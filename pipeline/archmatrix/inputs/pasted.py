"""From a pasted error or report to the situation that it tells of."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from archmatrix.common.errors import UsageError
from archmatrix.hardware.drivers import driver_for_cuda, parse_driver
from archmatrix.hardware.gpu_lists import gpus_in, implied_by
from archmatrix.hardware.machines import named_machines
from archmatrix.model.machines import Driver, Gpu
from archmatrix.model.pastes import PastedPackage, Situation
from archmatrix.model.platforms import parse_platform
from archmatrix.model.pythons import parse_python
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
    machines = named_machines(gpus, driver)
    every_gpu = tuple(
        dict.fromkeys([*(gpu for each in machines for gpu in each.gpus), *pasted_gpus])
    )
    named_archs = {gpu.arch for gpu in every_gpu if gpu.name != gpu.target}
    drivers = {each.driver for each in machines if each.driver}
    if len(drivers) > 1:
        raise UsageError("an error comes from one machine, so give one driver")

    def is_known(name: str) -> bool:
        return name in known_names or has_profile(name)

    # Any other name may be private, or part of a path.
    packages = {name: each for name, each in paste.packages.items() if is_known(name)}
    failed_in = _failed_in(paste, list(filter(is_known, paste.modules_in_traceback)))
    if failed_in:
        packages.setdefault(failed_in, PastedPackage())
    return Situation(
        tuple(gpu for gpu in every_gpu if gpu.name != gpu.target or gpu.arch not in named_archs),
        has_unknown_gpu=bool(unknown) and not gpus,
        driver=next(iter(drivers), None) or (parse_driver(driver) if driver else _driver_in(paste)),
        python=parse_python(python) if python else _python_in(paste),
        platform=parse_platform(platform) if platform else _platform_of(paste, every_gpu),
        packages=packages,
        failed_in=failed_in,
        symptoms=paste.symptoms,
        text=paste.joined.lower(),
    )


def _failed_in(paste: Paste, in_traceback: list[str]) -> str:
    """Return the package that failed. A traceback says more than a warning before it."""
    errors = [
        each
        for each in paste.symptoms
        if each.kind not in ("warning", "out-of-memory", "other-error")
    ]
    by_error = [each.package for each in errors if each.package]
    by_warning = [each.package for each in paste.symptoms if each.package]
    by_traceback = [profile_of(name).name for name in in_traceback] if errors else []
    return next(iter([*by_error, *by_traceback, *by_warning]), "")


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
