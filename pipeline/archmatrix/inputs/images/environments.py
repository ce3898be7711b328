"""From an image to the environments that `check` judges, and to the packages that `scan` lists."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath, PurePosixPath

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common.errors import UsageError, naming
from archmatrix.common.text import printable, suggestion
from archmatrix.inputs.images.contents import PROGRAMS, inspect_image
from archmatrix.inputs.images.opening import open_image
from archmatrix.inputs.images.recognising import ImageInput
from archmatrix.inputs.installed.environment import Inspection
from archmatrix.inputs.installed.layout import path_variable
from archmatrix.inputs.installed.measuring import Inspected
from archmatrix.measure.trees import FileTree
from archmatrix.model.environments import (
    BundledCompat,
    Container,
    Environment,
    ForcedLibcuda,
)
from archmatrix.model.machines import Card, Fleet
from archmatrix.model.projects import ProjectOptions
from archmatrix.sources.http.locations import without_credentials
from archmatrix.verdict.roles import is_for_gpus

_ROOT = PurePosixPath("/")
_COMPAT_LIBRARIES = (
    "usr/local/cuda/compat/libcuda.so.*.*",
    "usr/local/cuda/compat/lib*/libcuda.so.*.*",
)


def image_environments(
    typed: str, given: ImageInput, fleet: Fleet, options: ProjectOptions
) -> list[tuple[Environment, Fleet]]:
    """Each environment, with the cards whose platform chose its image."""
    by_platform: dict[str, list[Card]] = {}
    for card in fleet:
        by_platform.setdefault(card.platform, []).append(card)
    found: list[tuple[Environment, Fleet]] = []
    with naming(printable(without_credentials(typed))):
        if given.kind == "registry" and (options.offline or options.mirror):
            raise UsageError(
                "a registry is not asked under --offline or --mirror; give a saved image"
            )
        for platform, cards in by_platform.items():
            found += [
                (each.environment, cards)
                for each in _inspected(typed, given, platform, options.environments)
            ]
    return found


def image_packages(typed: str, given: ImageInput) -> Iterator[tuple[str, Inspected]]:
    """Those with GPU code, each with the words that name it."""
    with naming(printable(without_credentials(typed))):
        inspections = _inspected(typed, given, "", ())
    for environment, measured in inspections:
        for package, each in zip(environment.packages, measured, strict=True):
            if package.distribution.code.uses_a_gpu:
                yield f"{environment.path} ({environment.label}): {package.title}", each


def _inspected(
    typed: str, given: ImageInput, platform: str, wanted: Sequence[str]
) -> list[Inspection]:
    image = open_image(given, platform)
    every = inspect_image(image.tree)
    for label in wanted:
        if label not in every:
            raise UsageError(f"there is no environment {label!r}; {suggestion(label, every)}")
    with_gpus = [label for label, each in every.items() if is_for_gpus(each.environment)]
    container = _container(image.tree, is_apptainers=image.tree.is_folder(_ROOT / ".singularity.d"))
    notes = [f"its manifest is {image.digest}"] if image.digest else []
    if given.kind == "root" and not image.tree.variables:
        notes.append("a folder does not have the image's variables, such as LD_LIBRARY_PATH")
    found: list[Inspection] = []
    for label in wanted or with_gpus or [PROGRAMS]:
        environment = replace(
            every[label].environment,
            path=printable(typed),
            label=printable(label),
            notes=() if found else tuple(notes),
            installation=None,  # no command can be aimed at it
            container=container,
        )
        found.append(Inspection(environment, every[label].measured))
    return found


def _container(tree: FileTree, *, is_apptainers: bool) -> Container:
    """Read what an image asks of the machine.

    Apptainer binds the machine's libcuda, unless the image's own library path comes first.
    """
    is_compat_used = not is_apptainers or "/compat" in tree.variables.get("LD_LIBRARY_PATH", "")
    return Container(
        tuple(_requirements(tree.variables)),
        not is_apptainers,
        _compat(tree) if is_compat_used else None,
        _forced_libcuda(tree),
    )


def _requirements(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Read the NVIDIA_REQUIRE_* variables as NVIDIA's container toolkit does."""
    if variables.get("NVIDIA_DISABLE_REQUIRE", "").lower() in ("1", "t", "true"):
        return
    for name, value in variables.items():
        if name.startswith("NVIDIA_REQUIRE_") and not name.startswith("NVIDIA_REQUIRE_JETPACK"):
            yield printable(name), printable(value)
    version = re.match(r"[0-9]{1,2}\.[0-9]{1,2}", variables.get("CUDA_VERSION", ""))
    if version and not variables.get("NVIDIA_REQUIRE_CUDA"):
        yield "CUDA_VERSION", f"cuda>={version[0]}"


class _CompatNote(Struct):
    driver: tuple[int, ...] | None = None
    device: tuple[int, ...] | None = None


def _compat(tree: FileTree) -> BundledCompat | None:
    paths = (path for pattern in _COMPAT_LIBRARIES for path in tree.glob(_ROOT, pattern))
    return next(filter(None, (_compat_in(tree, path) for path in paths)), None)


def _compat_in(tree: FileTree, path: PurePath) -> BundledCompat | None:
    version = re.fullmatch(r"libcuda\.so\.([0-9]{3}(\.[0-9]{1,3}){1,2})", path.name)
    if not (version and tree.is_file(path)):
        return None
    note = tree.linkage(path).compat_note
    try:
        said = msgspec.json.decode(note or "{}", type=_CompatNote)
    except msgspec.DecodeError:  # a note that is not understood promises nothing
        return None
    return BundledCompat(version[1], said.driver, said.device)


def _forced_libcuda(tree: FileTree) -> ForcedLibcuda | None:
    folders = path_variable(tree, "LD_LIBRARY_PATH", _ROOT)
    for place, folder in enumerate(folders):
        if tree.is_file(path := folder / "libcuda.so.1"):
            real = tree.resolve(path) or path
            compat = _compat_in(tree, real) if "compat" in str(real) else None
            is_certain = all(map(tree.is_folder, folders[:place]))
            is_known = compat or "stubs" in real.parts
            return ForcedLibcuda(printable(str(path)), compat, is_certain) if is_known else None
    return None
