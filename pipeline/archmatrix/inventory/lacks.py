"""The files that an installed package needs, and that are not there."""

from collections.abc import Iterator
from pathlib import Path

from archmatrix.common.text import listed, some_of
from archmatrix.inventory.installed import Installed
from archmatrix.inventory.loader import Loader
from archmatrix.inventory.measuring import Inspected
from archmatrix.model.verdicts import Finding
from archmatrix.packages.profiles import has_profile
from archmatrix.packages.releases import loaded_at_run_time
from archmatrix.packages.vendors import is_vendor_library, is_vendor_package


def has_lost_gpu_files(package: Installed, inspected: Inspected) -> bool:
    is_for_gpus = is_vendor_package(package.name) or has_profile(package.name)
    return bool(package.lost) and (is_for_gpus or inspected.distribution.code.exists)


def on_lost_files(package: Installed) -> Finding:
    names = some_of([path.name for path in package.lost])
    cause = "as when a package that shared them is installed or removed"
    return Finding("missing-library", "fails", f"its {names} went missing or was replaced, {cause}")


def missing_libraries(inspected: Inspected, loader: Loader) -> list[str]:
    """The vendors' libraries that its main library links to or opens, and that are nowhere."""
    main = _main_library(inspected)
    linked = (name for each in inspected.libraries if each.path == main for name in each.links_to)
    needed = dict.fromkeys([*linked, *loaded_at_run_time(inspected.distribution.metadata)])
    return [
        name
        for name in filter(is_vendor_library, needed)  # and not the driver's
        if not loader.in_a_package(name) and not loader.finds(name, Path(main))
    ]


def on_missing_libraries(names: list[str]) -> Finding:
    message = f"it needs {listed(names)}, which neither the environment nor the system has"
    return Finding("missing-library", "fails", message)


def on_libraries_out_of_sight(inspected: Inspected, loader: Loader) -> Iterator[Finding]:
    for name in loaded_at_run_time(inspected.distribution.metadata):
        found = loader.in_a_package(name)
        if found and not loader.finds(name, Path(_main_library(inspected))):
            way_out = (
                f"put {found.parent} on the library path, unless another package loads it first"
            )
            yield Finding("missing-library", "warns", f"it opens {name} by name; {way_out}")


def _main_library(inspected: Inspected) -> str:
    return next((p.path for p in inspected.distribution.code.parts if p.role == "main"), "")
