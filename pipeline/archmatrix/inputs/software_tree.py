"""From a software tree to its environments. Each installation is read as it would be alone."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath

from msgspec.structs import replace
from tqdm import tqdm

from archmatrix.common.errors import ArchmatrixError, UsageError
from archmatrix.common.text import printable
from archmatrix.inputs.installations import Found, is_a_program
from archmatrix.inputs.installed.environment import inspect_installation
from archmatrix.inputs.installed.layout import Layout, read_layout
from archmatrix.inputs.installed.measuring import Measurements
from archmatrix.inputs.installed.package import Installed
from archmatrix.inputs.installed.packages import installed_packages
from archmatrix.inputs.installed.symbols import Framework, frameworks_in, is_framework_library
from archmatrix.measure.archives.members import may_hold_gpu_code
from archmatrix.measure.trees import ThisMachine
from archmatrix.model.distributions import unpackaged
from archmatrix.model.environments import Environment
from archmatrix.model.findings import as_doubt, warning
from archmatrix.model.libraries import Linkage
from archmatrix.model.machines import Fleet
from archmatrix.model.versions import numbers
from archmatrix.profiles.vendors import is_vendor_library
from archmatrix.verdict.roles import is_for_gpus

ReadAlone = Callable[[Path], list[tuple[Environment, Fleet]]]


def tree_environments(
    top: Path, installations: Sequence[Found], fleet: Fleet, read_alone: ReadAlone
) -> Iterator[tuple[Environment, Fleet]]:
    """Yield the environments of a tree. `read_alone` reads an image or an archive."""
    reader = _TreeReader(top, installations)
    for found in tqdm(installations, unit=" installations", leave=False, disable=None):
        name = printable(found.path.relative_to(top).as_posix())
        try:
            is_a_file = found.kind in ("image", "archive")
            parts = read_alone(found.path) if is_a_file else [(reader.read(found), fleet)]
        except (ArchmatrixError, OSError) as error:
            unread = as_doubt(
                warning("not-examined", f"it could not be read: {_cause(error, found)}")
            )
            parts = [(Environment((), "installed", findings=(unread,)), fleet)]
        has_several = len({environment.label for environment, _ in parts}) > 1
        for environment, cards in parts:
            label = f"{name} ({environment.label})" if has_several else name
            is_plain = not (is_for_gpus(environment) or _may_hide_code(environment))
            yield replace(environment, label=label, is_in_a_tree=True, is_for_cpus=is_plain), cards
    reader.measurements.keep()


def _may_hide_code(environment: Environment) -> bool:
    is_partly_read = any(each.is_doubt for each in environment.findings)
    return is_partly_read or any(
        each.not_examined or each.conflicts for each in environment.packages
    )


def _cause(error: Exception, found: Found) -> str:
    said = error.strerror if isinstance(error, OSError) else str(error)
    return (said or "").removeprefix(f"{found.path}: ")


class _TreeReader:
    def __init__(self, top: Path, installations: Sequence[Found]) -> None:
        self.measurements = Measurements(str(top.absolute()))
        self._linkages: dict[str, Linkage] = {}
        self._libraries: dict[str, list[PurePath]] = defaultdict(list)
        """The libraries of CUDA, ROCm and the framework that the prefixes have, by name."""
        for path in (path for each in installations for path in each.files):
            is_supplied = is_vendor_library(path.name) or is_framework_library(path.name)
            if is_supplied and "stubs" not in path.parts:
                self._libraries[path.name].append(path.absolute())

    def read(self, found: Found) -> Environment:
        if found.kind == "unreadable":
            raise UsageError(found.error)
        tree, prefix = ThisMachine(self._linkages), found.path.absolute()
        layout = read_layout(tree, prefix)
        if found.kind == "environment":
            if layout is None:
                why = "Permission denied" if tree.unreadable else "it has no folder for packages"
                raise UsageError(why)
            return inspect_installation(
                layout, installed_packages(layout), (), self.measurements
            ).environment
        return self._prefix(found, layout or Layout(tree, prefix, None, (), "", tree.platform))

    def _prefix(self, found: Found, layout: Layout) -> Environment:
        """Read a prefix: its Python packages one by one, and all its other binaries as one."""
        tree, prefix = layout.tree, layout.prefix
        own = tuple(each for each in layout.search_path if each.is_relative_to(prefix))
        if not own and any(tree.glob(prefix, "*.dist-info")):  # as `pip install --target` leaves it
            own = (prefix,)
        layout = dataclasses.replace(
            layout,
            search_path=own,
            is_broken=False,
            from_a_module=partial(self._library_for, prefix),
        )
        packages = installed_packages(layout)
        files = (path.absolute() for path in found.files)
        in_packages = {path for each in packages for path in each.files}
        sites = [each for each in own if each != prefix]
        outside = (
            path
            for path in files
            if path not in in_packages and not any(map(path.is_relative_to, sites))
        )
        binaries = {
            tree.resolve(path): path
            for path in sorted(outside, key=tree.is_link, reverse=True)  # a file, after its links
            if (may_hold_gpu_code(path.as_posix()) or is_a_program(path))
            and "stubs" not in path.parts
            and tree.is_file(path)
        }
        if binaries:
            metadata = unpackaged(layout.platform)
            packages.append(
                Installed(metadata, "", prefix, tuple(binaries.values()), is_program=True)
            )
        frameworks = frameworks_in(layout, packages) or self._frameworks(layout)
        return inspect_installation(layout, packages, frameworks, self.measurements).environment

    def _library_for(self, prefix: PurePath, name: str) -> PurePath | None:
        """Return the copy of a library that a module would supply to a prefix.

        EasyBuild names the toolkit in the prefix's own folder. Otherwise the oldest copy is taken,
        as a pass has to hold whichever module is loaded.
        """
        toolkits = re.findall(r"(?i)(?:cuda|rocm)[-_/]?([0-9]+(?:\.[0-9]+)*)", prefix.name)
        named = set(map(numbers, toolkits))

        def distance(path: PurePath) -> tuple[bool, bool, tuple[int, ...]]:
            versions = list(map(numbers, re.findall(r"[0-9]+(?:\.[0-9]+)+", str(path.parent))))
            is_same_minor = any(each[:2] == other[:2] for each in versions for other in named)
            return named.isdisjoint(versions), not is_same_minor, versions[-1] if versions else ()

        return min(self._libraries.get(name, ()), key=distance, default=None)

    def _frameworks(self, layout: Layout) -> list[Framework]:
        """Return the frameworks of the other prefixes, one of which an extension's module loads."""
        files = tuple(
            e
            for name in self._libraries
            if is_framework_library(name)
            for e in self._libraries[name]
        )
        return frameworks_in(layout, [Installed(unpackaged(), "", layout.prefix, files)])
