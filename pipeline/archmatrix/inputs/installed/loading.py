"""What importing a package loads, and what it needs and would not find."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import PurePath
from typing import NamedTuple

from archmatrix.common.text import printable
from archmatrix.inputs.installed.folders import sources_under
from archmatrix.inputs.installed.layout import Layout
from archmatrix.inputs.installed.loader import Loaded, Loader, Request
from archmatrix.inputs.installed.measuring import Inspected
from archmatrix.inputs.installed.package import Installed
from archmatrix.inputs.installed.symbols import Framework, is_framework_library
from archmatrix.measure.archives.members import is_shared_library
from archmatrix.model.findings import (
    CannotBeImported,
    Conflict,
    LibrariesOutOfReach,
    MissingLibraries,
    as_doubt,
    wrong_python,
)
from archmatrix.model.modules import extension_module
from archmatrix.model.pythons import expand_tags, python_label
from archmatrix.model.versions import name_in
from archmatrix.profiles.built_with import loaded_at_run_time
from archmatrix.profiles.packages import finds_wheels, is_optional_file, profile_of, whole_of
from archmatrix.profiles.vendors import is_runtime_package, is_vendor_library, is_vendor_package

_FOR_GPUS = re.compile(r"(?<![a-z])(lib)?(cuda|gpu|hip|rocm)(?![a-z])")


class MeasuredPackage(NamedTuple):
    installed: Installed
    inspected: Inspected

    def path_of(self, library: str) -> PurePath | None:
        """Return the file that a measurement calls by this name."""
        return next((e for e in self.installed.files if printable(e.as_posix()) == library), None)

    def libraries_with_code(self) -> list[PurePath]:
        own = self.inspected.distribution.code.libraries
        return list(filter(None, (self.path_of(e.path) for e in own if e.role != "bundled")))


class Loading(NamedTuple):
    found: list[tuple[str, PurePath]]
    """Each name that was asked for, with the file that the loader takes."""
    conflicts: list[Conflict]


class PackageLoader:
    """Loads each package as a new process would that imports it, after its framework."""

    def __init__(
        self, layout: Layout, packages: Sequence[MeasuredPackage], frameworks: Sequence[Framework]
    ) -> None:
        self._layout, self._tree = layout, layout.tree
        self._packages, self._frameworks = packages, frameworks
        path = type(layout.prefix)
        libraries = (library for each in packages for library in each.inspected.libraries)
        self._loader = Loader(layout, {path(each.path): each.links_to for each in libraries})
        self._by_name = {each.installed.name: each.installed for each in reversed(packages)}
        self._lost = {file.name for each in packages for file in each.installed.lost}
        self._folders: dict[PurePath, list[Installed]] = defaultdict(list)
        for each in packages:
            for folder in {e.parent for e in each.installed.files if is_shared_library(e.name)}:
                self._folders[folder].append(each.installed)
        self._copies_of = cache(self._find_copies)
        self._loads_libraries = cache(self._has_code_that_loads)
        self._of_the_framework = cache(self._load_framework)

    def load(self, package: MeasuredPackage) -> Loading:
        installed = package.installed
        modules, kernels = self._modules_of(installed), self._kernel_libraries_of(package)
        opened = loaded_at_run_time(package.inspected.distribution)
        loaded = dict(self._of_the_framework() if self._uses_framework(installed) else {})
        fallback = partial(self._found_by_its_own_code, installed)

        def load(requests: list[Request]) -> Loaded:
            return self._loader.load(requests, loaded, fallback)

        wheels = {}
        if finds_wheels(installed.metadata):  # it loads those before its modules
            wheels = {name: path for name in opened if (path := self._in_a_wheel(name))}
            loaded |= wheels
        by_root = {
            root: load(self._loader.requests_of(root)) for root in (*wheels.values(), *modules)
        }
        reached = {self._tree.resolve(path) for e in by_root.values() for path in e.found.values()}
        for root in kernels or ([] if modules else self._plain_libraries_of(package)):
            if self._tree.resolve(root) not in reached:
                by_root[root] = load(self._loader.requests_of(root))
        by_name = load(
            [Request(name, user) for user in (kernels or modules)[:1] for name in opened]
        )

        def reaches_kernels(root: PurePath) -> bool:
            found = by_root[root].found.values()
            if kernels:
                return root in kernels or any(
                    path.name == e.name for path in found for e in kernels
                )
            names = (*by_root[root].found, *(each.name for each in by_root[root].missing))
            return root in modules and any(map(is_vendor_library, names))

        vital = set(filter(reaches_kernels, by_root))
        missing = [(e, root in vital) for root in by_root for e in by_root[root].missing]
        # Where no module loads, the library that is nowhere may be the one with the kernels.
        nowhere = [[e for e in by_root[m].missing if not self._copies_of(e.name)] for m in modules]
        if all(nowhere):
            missing += ((request, True) for requests in nowhere for request in requests)
        conflicts = [
            *self._cannot_be_imported(package, modules, kernels, vital),
            *self._lacking(package, [*missing, *((each, True) for each in by_name.missing)]),
        ]
        found = (pair for each in (*by_root.values(), by_name) for pair in each.found.items())
        return Loading(list(dict.fromkeys([*wheels.items(), *found])), conflicts)

    # Where loading begins

    def _modules_of(self, package: Installed) -> list[PurePath]:
        modules = (path for path in package.files if extension_module(path.name))
        return [path for path in modules if not is_optional_file(package.name, path.name)]

    def _kernel_libraries_of(self, package: MeasuredPackage) -> list[PurePath]:
        """Return its main library, or the one for its framework's toolkit.

        Something opens that, though it may be no module. A toolkit library waits for its user.
        """
        if is_runtime_package(package.installed.name):
            return []
        toolkits = [each.distribution.toolkit for each in self._frameworks]
        libraries = package.inspected.distribution.code.libraries
        used = (e for e in libraries if e.role == "main" or (e.toolkit and e.toolkit in toolkits))
        return list(filter(None, (package.path_of(each.path) for each in used)))

    def _plain_libraries_of(self, package: MeasuredPackage) -> list[PurePath]:
        """Return what is run or opened of a package that has neither modules nor kernels."""
        installed = package.installed
        if installed.is_program:  # a shared library there may be a plug-in that nothing loads
            return [path for path in installed.files if not is_shared_library(path.name)]
        is_a_binding = installed.import_path and not is_runtime_package(installed.name)
        if not is_a_binding or package.inspected.distribution.code.alternatives:
            return []
        return [path for path in installed.files if is_shared_library(path.name)]

    def _uses_framework(self, package: Installed) -> bool:
        if whole_of(package.name).is_framework:
            return False
        requires = map(name_in, package.metadata.requires or ())
        linkages = (self._tree.linkage(e) for e in package.files if is_shared_library(e.name))
        return any(profile_of(name).is_framework for name in requires) or any(
            each.imports or any(map(is_framework_library, each.needed)) for each in linkages
        )

    def _load_framework(self) -> dict[str, PurePath]:
        """Return what is loaded once the framework has been imported."""
        loaded: dict[str, PurePath] = {}
        for package in self._packages:
            if whole_of(package.installed.name).is_framework:
                loaded |= dict(self.load(package).found)
        for framework in reversed(self._frameworks):
            loaded |= {path.name: path for path in framework.libraries}
            requests = [e for path in framework.libraries for e in self._loader.requests_of(path)]
            loaded |= self._loader.load(requests, loaded, lambda _: None).found
        return loaded

    # What the loader does not find by itself

    def _find_copies(self, name: str) -> list[tuple[Installed, PurePath]]:
        """Return the files of this name among the libraries of the packages."""
        return [
            (package, folder / name)
            for folder, packages in self._folders.items()
            if self._tree.is_file(folder / name)
            for package in packages
        ]

    def _in_a_wheel(self, name: str) -> PurePath | None:
        copies = self._copies_of(name)
        return next((path for owner, path in copies if is_runtime_package(owner.name)), None)

    def _found_by_its_own_code(self, package: Installed, request: Request) -> PurePath | None:
        """Find a library that a package brings or requires, if it loads libraries by itself."""
        copies = self._copies_of(request.name)
        if self._layout.from_a_module:  # and its own module puts its folders on the path
            return copies[0][1] if copies else self._layout.from_a_module(request.name)
        if not copies:
            return None
        own = [path for owner, path in copies if owner is package]
        if not (extension_module(request.user.name) or is_vendor_library(request.name)):
            # A plug-in is opened by a library or a program that has loaded its neighbours.
            hosts = own or [path for owner, path in copies if owner.is_program]
            if hosts and (package.is_program or request.user in package.files):
                return hosts[0]
        required = self._required_by(package)
        # A vendor's package may offer to load its libraries, as ROCm's does.
        helpers = (
            e for name, e in self._by_name.items() if name in required and is_vendor_package(name)
        )
        if not any(self._loads_libraries(each.import_path) for each in (package, *helpers)):
            return None
        if finds_wheels(package.metadata) and (in_a_wheel := self._in_a_wheel(request.name)):
            return in_a_wheel
        return next(iter(own or [path for owner, path in copies if owner.name in required]), None)

    def _has_code_that_loads(self, place: PurePath | None) -> bool:
        """Tell whether any of a package's Python code loads shared libraries."""
        sources = (place, *sources_under(self._tree, place)) if place else ()
        return any(self._tree.loads_libraries(each) for each in sources if each.suffix == ".py")

    def _required_by(self, package: Installed) -> set[str]:
        """Return what a package requires with any extra, and what that requires in turn."""
        waiting = [package]
        names: set[str] = set()
        for each in waiting:
            new = set(map(name_in, each.metadata.requires or ())) - names
            names |= new
            waiting += (self._by_name[name] for name in new if name in self._by_name)
        return names

    # What is wrong

    def _lacking(
        self, package: MeasuredPackage, requests: list[tuple[Request, bool]]
    ) -> Iterator[Conflict]:
        """Yield the missing libraries that matter to GPUs.

        Each request comes with whether the package's kernels depend on it.
        """
        with_code = {path.name for path in package.libraries_with_code()}
        absent: list[str] = []
        others: list[str] = []
        elsewhere = {}
        for (name, user, _), is_vital in requests:
            is_by_symbols = self._tree.linkage(user).imports and not self._frameworks
            if name in self._lost or (is_framework_library(name) and is_by_symbols):
                continue  # these are reported as such
            is_for_gpus = name in with_code or (
                _FOR_GPUS.search(name) and not is_framework_library(name)
            )
            if not (is_vital or is_vendor_library(name) or is_for_gpus):
                continue
            if copies := self._copies_of(name):
                elsewhere[printable(name)] = printable(str(copies[0][1].parent))
            else:
                (absent if is_vendor_library(name) else others).append(printable(name))
        may_come_later = not self._tree.identity
        if self._layout.from_a_module:  # another module may supply any of them
            absent, others = [], absent
        if absent:
            yield MissingLibraries(tuple(dict.fromkeys(absent)), may_come_later)
        if others:  # a package that is imported first may bring them
            yield as_doubt(MissingLibraries(tuple(dict.fromkeys(others)), may_come_later))
        if elsewhere:
            folders = tuple(dict.fromkeys(elsewhere.values()))
            yield LibrariesOutOfReach(names=tuple(elsewhere), folders=folders)

    def _cannot_be_imported(
        self,
        package: MeasuredPackage,
        modules: list[PurePath],
        kernels: list[PurePath],
        vital: set[PurePath],
    ) -> Iterator[Conflict]:
        """Yield a conflict if a GPU package was built for another Python or processor."""
        inspected, said = package.inspected, package.installed.metadata
        links_a_gpu = any(library.links_to for library in inspected.libraries)
        if not (inspected.distribution.code.uses_a_gpu or links_a_gpu):
            return
        faults = {path: self._fault_of(path) for path in (*kernels, *modules)}
        has_a_working_module = any(not faults[path] for path in modules)
        with_code = package.libraries_with_code()
        for path, fault in faults.items():
            if fault and (path in kernels or not has_a_working_module):
                yield fault
                return
            if fault and path in (*with_code, *vital):  # it may be left from an earlier build
                yield as_doubt(fault)
                return
        is_tagged = any(e and e.python for e in (extension_module(p.name) for p in modules))
        if modules and not is_tagged and said.python and not said.fits_python(said.python):
            built_for = python_label(expand_tags(said.tags))
            yield as_doubt(wrong_python("its wheel", built_for, said.python))

    def _fault_of(self, path: PurePath) -> CannotBeImported | None:
        module, what = extension_module(path.name), f"its {printable(path.name)}"
        python, platform = self._layout.python_label, self._layout.platform
        by_name = module.platform if module and not module.fits_platform(platform) else ""
        if other := by_name or self._loader.other_platform_of(path):
            return CannotBeImported("wrong-platform", what, other, platform)
        if module and not module.fits_python(python):
            return wrong_python(what, module.python or "py3", python)
        return None
