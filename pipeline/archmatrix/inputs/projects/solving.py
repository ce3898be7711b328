"""Turns the specs of a loose environment.yml into pins, with rattler's solver."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace
from rattler import (
    BuildString,
    Channel,
    ChannelPriority,
    GenericVirtualPackage,
    PackageName,
    SparseRepoData,
    Version,
    solve_with_sparse_repodata,
)

from archmatrix.common.errors import ArchmatrixError, SourceError
from archmatrix.hardware.reference import NVIDIA
from archmatrix.inputs.projects.finding_conda import CondaFinder
from archmatrix.inputs.projects.hints import suggests_gpu_code
from archmatrix.inputs.projects.indexes import IndexLocator
from archmatrix.model.needs import read_need
from archmatrix.model.projects import CondaSpecs, InstallTarget, Pin, PinnedEnvironment
from archmatrix.profiles.built_with import is_toolkit_package
from archmatrix.sources.http.locations import without_credentials

_LONGEST_COMPLAINT = 300
_SYSTEMS = {
    "linux": {"__unix": "0", "__linux": "6.12", "__glibc": "2.40"},
    "win": {"__win": "10"},
    "osx": {"__unix": "0", "__osx": "26"},
}


def solved(
    pinned: PinnedEnvironment, target: InstallTarget, locator: IndexLocator
) -> PinnedEnvironment:
    if pinned.loose_conda is None:
        return pinned
    cuda = target.cuda or list(NVIDIA.toolkits)[-1]
    notes = () if target.cuda else (f"no driver is known, so it was solved for CUDA {cuda}",)
    try:
        if locator.offline:
            raise SourceError("nothing is fetched offline")
        pins = tuple(_solution(pinned.loose_conda, replace(target, cuda=cuda), locator))
    except ArchmatrixError as error:
        why = f"its conda packages were not solved: {str(error)[:_LONGEST_COMPLAINT]}"
        named = _named_pins(pinned.loose_conda) if locator.offline else ()
        pins = *pinned.loose_conda.exact, *named, *pinned.pins
        return replace(pinned, pins=pins, notes=(*pinned.notes, why), resolution="failed")
    return replace(pinned, pins=(*pins, *pinned.pins), notes=(*pinned.notes, *notes))


def _named_pins(loose: CondaSpecs) -> Iterator[Pin]:
    """Yield the GPU packages that a file names without their builds, to be looked up by name."""
    needs = [(read_need(spec.rpartition("::")[2]), spec) for spec in loose.specs]
    toolkits = tuple(
        spec.rpartition("::")[2] for need, spec in needs if is_toolkit_package(need.name)
    )
    exact = {pin.name for pin in loose.exact}
    for need, spec in needs:
        places = (spec.partition("::")[0],) if "::" in spec else loose.channels
        pin = Pin("conda", need.name, specifier=need.constraint, places=places)
        if suggests_gpu_code(pin) and need.name not in exact and not is_toolkit_package(need.name):
            yield replace(pin, requires=toolkits, is_for_any_python=not loose.python)


def _solution(loose: CondaSpecs, target: InstallTarget, locator: IndexLocator) -> Iterator[Pin]:
    named = [spec.rpartition("::") for spec in loose.specs]
    channels = list(dict.fromkeys([*loose.channels, *filter(None, (each[0] for each in named))]))
    # The solver fetches nothing, so any address will do to tell the channels apart.
    labels = {name: Channel(f"file:///channels/{at}") for at, name in enumerate(channels)}
    specs = [f"{labels[c].base_url.rstrip('/')}::{spec}" if c else spec for c, _, spec in named]
    finder = CondaFinder(locator, target.platform)
    indexes = [(name, *each) for name in channels for each in _indexes_of(name, finder)]
    system = {**_SYSTEMS[target.platform.partition("-")[0]], "__cuda": target.cuda}
    if target.capability:
        system["__cuda_arch"] = target.capability
    try:
        records = asyncio.run(
            solve_with_sparse_repodata(
                specs,
                [SparseRepoData(labels[name], subdir, path) for name, subdir, path in indexes],
                virtual_packages=[
                    GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
                    for name, version in system.items()
                ],
                channel_priority=ChannelPriority.Flexible,  # as conda has it by default
            )
        )
    except Exception as error:  # rattler's own errors have no common base
        raise SourceError(" ".join(without_credentials(str(error)).split())) from None
    names = {channel.base_url.rstrip("/"): name for name, channel in labels.items()}
    for record in records:
        place = names[str(record.channel).rstrip("/")]
        version, build = str(record.version), str(record.build)
        yield Pin("conda", record.name.normalized, version, build_string=build, places=(place,))


def _indexes_of(channel: str, finder: CondaFinder) -> list[tuple[str, Path]]:
    try:
        return list(finder.indexes_of(channel).items())
    except ArchmatrixError as error:
        raise SourceError(
            f"the channel {without_credentials(channel)} does not answer: {error}"
        ) from error
