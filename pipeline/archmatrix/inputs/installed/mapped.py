"""Gives each package the files that the loader would map for it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from archmatrix.common.text import printable
from archmatrix.inputs.installed.layout import Layout
from archmatrix.inputs.installed.loading import Loading, MeasuredPackage
from archmatrix.inputs.installed.measuring import Measurer
from archmatrix.inputs.installed.package import Installed
from archmatrix.measure.archives.members import is_shared_library
from archmatrix.model.distributions import Metadata, unpackaged
from archmatrix.profiles.vendors import is_runtime_package, product_of


def as_loaded(
    layout: Layout,
    packages: Sequence[MeasuredPackage],
    loadings: Sequence[Loading],
    measurer: Measurer,
) -> Iterator[tuple[MeasuredPackage, Loading, bool]]:
    """Yield the packages, and then the system's vendor libraries that they load.

    Each comes with its own loading, and with whether any loading maps one of its files.
    """
    resolve = layout.tree.resolve
    found = dict.fromkeys(pair for each in loadings for pair in each.found)
    mapped = {resolve(path) for _, path in found}
    asked_for = {name for name, _ in found}
    owned = {resolve(path) for each in packages for path in each.installed.files}
    names_seen = set()
    apart: dict[PurePath, None] = {}
    for package, loading in zip(packages, loadings, strict=True):
        installed = package.installed
        is_loaded = any(resolve(path) in mapped for path in installed.files)
        # Of two copies of a toolkit library, only the one that the loader takes counts.
        has_a_rival = is_runtime_package(installed.name) and (
            installed.name in names_seen or _has_one_of(layout, installed, asked_for)
        )
        if has_a_rival and not is_loaded:
            continue
        names_seen.add(installed.name)
        overridden = _overridden(layout, installed, loading, mapped)
        outside = (resolve(path) for name, path in loading.found if not product_of(name))
        added = [path for path in dict.fromkeys(outside) if path and path not in owned]
        if added and package.inspected.distribution.code.exists and not overridden:
            # They are judged apart, or a large one would pass for its main library.
            apart |= dict.fromkeys(added)
        elif overridden or added:
            files = (*(path for path in installed.files if path not in overridden), *added)
            installed = replace(installed, files=files)
            package = MeasuredPackage(installed, measurer.measure([installed])[0])
        yield package, loading, is_loaded
    of_vendors = ((product_of(name), resolve(path)) for name, path in found if product_of(name))
    of_system = {
        (product, _version_of(path.name), path.parent): _with_its_parts(layout, product, path)
        for product, path in of_vendors
        if path and path not in owned
    }
    others = (
        Installed(unpackaged(layout.platform, printable(path.name)), "", path.parent, (path,))
        for path in apart
    )
    for library in *of_system.values(), *others:
        yield MeasuredPackage(library, measurer.measure([library])[0]), Loading([], []), True


def _has_one_of(layout: Layout, package: Installed, names: set[str]) -> bool:
    """Tell whether a package has a library under one of these names, if only through a link."""
    folders = {path.parent for path in package.files}
    named = (folder / name for folder in folders for name in layout.tree.entries(folder))
    linked = {layout.tree.resolve(path) for path in named if path.name in names}
    return any(layout.tree.resolve(path) in linked for path in package.files)


def _overridden(
    layout: Layout, package: Installed, loading: Loading, mapped: set[PurePath | None]
) -> list[PurePath]:
    """Return the libraries of a package in whose place it loads others of the same name."""
    names = {name for name, _ in loading.found}
    namesakes = (path for path in package.files if path.name in names)
    return [path for path in namesakes if layout.tree.resolve(path) not in mapped]


def _version_of(file_name: str) -> str:
    return file_name.partition(".so.")[2]


def _with_its_parts(layout: Layout, product: str, library: PurePath) -> Installed:
    """Add what a library opens by name: the parts of cuDNN, or the files beside rocBLAS."""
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
