"""Finds the cases in which pip would install other releases than uv has resolved.

uv ignores an upper bound on Python, is told of the newest glibc, and settles a conflict in an
order of its own.
"""

import platform
from collections.abc import Iterator

from msgspec.structs import replace

from archmatrix.common.text import listed, some_of
from archmatrix.inputs.projects.archives import Archives
from archmatrix.inputs.projects.finding_wheels import WheelFinder
from archmatrix.inputs.projects.indexes import IndexLocator
from archmatrix.inputs.projects.resolving import resolved_with
from archmatrix.inputs.projects.wheels import fitting_wheels
from archmatrix.model.findings import NotWhatIsInstalled
from archmatrix.model.platforms import local_platform
from archmatrix.model.projects import Pin, PinnedEnvironment
from archmatrix.model.pythons import python_fits
from archmatrix.model.versions import numbers, release_of
from archmatrix.verdict.roles import bears_on_gpus

_MOST_ROUNDS = 20


class PipChoices:
    def __init__(self, loose: PinnedEnvironment, archives: Archives, locator: IndexLocator) -> None:
        self._loose, self._archives, self._locator = loose, archives, locator
        self._target, self._bounds = archives.target, list[str]()
        self._is_for_uv = bool(loose.loose and loose.loose.is_for_uv)
        self._finder = WheelFinder(locator, self._target)

    def instead_of(self, by_uv: PinnedEnvironment) -> PinnedEnvironment:
        """Return what pip installs here, with a doubt for each GPU package that may differ."""
        doubts, here = [], self._fitting_this_machine(by_uv)
        if here is None:
            here, doubts = by_uv, ["uv's choice does not install with this Python and glibc"]
        elif names := self._gpu_packages_in(set(here.pins) ^ set(by_uv.pins)):
            why = "this machine's glibc" if self._target.glibc else "this Python"
            doubts.append(f"the newest {names} is not for {why}, so installers choose differently")
        doubts += self._after_conflicts(here)
        doubts += self._by_settings(here)
        found = (NotWhatIsInstalled(id="not-locked", message=each) for each in doubts)
        return replace(here, label=by_uv.label, notes=by_uv.notes, doubts=(*here.doubts, *found))

    def _fitting_this_machine(self, solution: PinnedEnvironment) -> PinnedEnvironment | None:
        """Resolve again until every release admits the Python, and every wheel this glibc."""
        here = replace(self._target, glibc=_glibc_if_here(self._target.platform))
        for _ in range(_MOST_ROUNDS):
            chosen = self._chosen_in(solution)
            self._archives.examine(chosen)
            refusing = [pin for pin in chosen if self._refuses_python(pin)]
            wheels = [pin for pin in chosen if pin.filename.endswith(".whl")]
            is_too_new = here != self._target and len(fitting_wheels(wheels, here)) < len(
                fitting_wheels(wheels, self._target)
            )
            if not (refusing or is_too_new):
                return solution
            self._target = here if is_too_new else self._target
            self._bounds += (f"{pin.name}!={pin.version}" for pin in refusing)
            if not (again := self._resolved()):
                return None
            solution = again
        return None

    def _resolved(self, *bounds: str) -> PinnedEnvironment | None:
        return resolved_with([*self._bounds, *bounds], self._loose, self._target, self._locator)

    def _chosen_in(self, solution: PinnedEnvironment) -> list[Pin]:
        return [pin for pin in solution.pins if pin.filename and pin not in self._loose.pins]

    def _refuses_python(self, pin: Pin) -> bool:
        if self._is_for_uv:
            return False
        package = self._archives[pin]
        stated = package.distribution.metadata.requires_python
        if stated or not bears_on_gpus(package):  # an index is asked only where it can matter most
            return not python_fits((), "", stated, self._target.python)
        return self._finder.refuses_python(pin)

    def _after_conflicts(self, solution: PinnedEnvironment) -> Iterator[str]:
        """Try the other side of each conflict. pip may be the one to keep that release newer."""
        if self._is_for_uv:
            return
        versions = {pin.name: release_of(pin.version) for pin in solution.pins}
        for name in solution.taken_back:
            other = self._resolved(f"{name}>{versions[name]}") if name in versions else None
            if other and (names := self._gpu_packages_in(set(other.pins) ^ set(solution.pins))):
                yield f"the newest releases conflict, and pip may take another {names} than uv"
                return

    def _by_settings(self, solution: PinnedEnvironment) -> Iterator[str]:
        settings = self._loose.loose.not_followed if self._loose.loose else ()
        exact = {pin.name for pin in self._loose.pins if pin.version}
        left_open = {pin for pin in self._chosen_in(solution) if pin.name not in exact}
        if settings and (names := self._gpu_packages_in(left_open)):
            yield f"{listed(settings)} was not followed, and may choose another {names}"

    def _gpu_packages_in(self, pins: set[Pin]) -> str:
        """Name the GPU packages. One that is likely to be one is not downloaded to find out."""
        likely = set(filter(self._archives.is_likely, pins))
        self._archives.examine(pins - likely)
        found = likely | {pin for pin in pins - likely if bears_on_gpus(self._archives[pin])}
        return some_of(sorted({pin.name for pin in found})) if found else ""


def _glibc_if_here(wanted: str) -> int:
    """Return the minor version of this machine's glibc, or 0 if another platform is meant."""
    library, version = platform.libc_ver()
    return numbers(version)[1] if library == "glibc" and wanted == local_platform() else 0
