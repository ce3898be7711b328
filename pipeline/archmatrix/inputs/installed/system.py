"""The system's own CUDA and ROCm libraries. They count only where something loads them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from archmatrix.inputs.installed.layout import Layout
from archmatrix.inputs.installed.loader import Loader
from archmatrix.inputs.installed.measuring import Inspected, Measurer
from archmatrix.inputs.installed.packages import Installed
from archmatrix.measure.archives.members import is_shared_library
from archmatrix.model.distributions import Metadata
from archmatrix.profiles.packages import loaded_at_run_time
from archmatrix.profiles.vendors import product_of


def system_libraries(
    users: Sequence[Inspected], layout: Layout, loader: Loader, measurer: Measurer
) -> list[tuple[Installed, Inspected]]:
    """One package for each product that the `users` load, or that those load in turn."""
    found: dict[tuple[str, str, PurePath], tuple[Installed, Inspected]] = {}
    waiting = [wanted for each in users for wanted in _loaded_by(each)]
    while waiting:
        name, user = waiting.pop(0)
        path = None if loader.in_a_package(name) else loader.find(name, user)
        real = path and layout.tree.resolve(path)
        if real and (key := (product_of(name), _version_of(real.name), real.parent)) not in found:
            package = _with_its_parts(layout, key[0], real)
            found[key] = package, measurer.measure([package])[0]
            waiting += _loaded_by(found[key][1])
    return list(found.values())


def _loaded_by(package: Inspected) -> Iterator[tuple[str, str]]:
    """Each vendor's library, with the path of the one that loads it."""
    for library in package.libraries:
        yield from ((name, library.path) for name in library.links_to if product_of(name))
    opened = loaded_at_run_time(package.distribution.metadata)
    yield from ((name, "") for name in opened if product_of(name))


def _version_of(file_name: str) -> str:
    return file_name.partition(".so.")[2]


def _with_its_parts(layout: Layout, product: str, library: PurePath) -> Installed:
    """libcudnn.so.9 has no kernels, and opens its parts by name. rocBLAS opens files beside it."""
    tree, folder = layout.tree, library.parent
    version = _version_of(library.name)
    parts = (
        folder / name
        for name, kind in tree.entries(folder).items()
        if kind == "file" and is_shared_library(name)
        if product_of(name) == product and _version_of(name) == version
    )
    kernel_files = tree.glob(folder, f"{product}/library/*")
    files = tuple(dict.fromkeys([library, *parts, *filter(tree.is_file, kernel_files)]))
    version = version if re.fullmatch("[0-9.]{1,40}", version) else ""
    return Installed(
        Metadata("pip", f"lib{product}", version, platform=layout.platform), "", folder, files
    )
