"""What there is to judge in an image: each Python environment, and the programs outside them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import PurePath, PurePosixPath

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.common.text import printable
from archmatrix.inputs.installed.environment import Inspection, inspect_installation
from archmatrix.inputs.installed.layout import Layout, read_layout
from archmatrix.inputs.installed.packages import Installed, installed_packages
from archmatrix.measure.archives.members import bears_on_gpus, is_gpu_code_file
from archmatrix.measure.trees import FileTree
from archmatrix.model.distributions import unpackaged
from archmatrix.profiles.vendors import is_gpu_runtime, is_vendor_library

PROGRAMS = "programs"
_ROOT = PurePosixPath("/")
_LEFT_OUT = re.compile(
    r"/(proc|sys|dev)$|.*/(\.cache|stubs|__pycache__|\.git|(uv|pip)[-_]?cache|archive-v[0-9])$"
)
# The vendors' toolkits, with their samples and profilers. Their libraries count once loaded.
_TOOLKITS = re.compile(
    r"/(usr/local/cuda[^/]*|opt/(rocm[^/]*|nvidia|hpcx)|usr/lib/(cuda|nsight[^/]*))/"
)
_NEVER_RUN = re.compile(r"\.(a|lib|o|obj|dll|pyd|exe)$", re.IGNORECASE)
_PACKAGES_OF_A_PYTHON = re.compile(
    r"(?P<prefix>.*)/lib(64)?/python[^/]*/(?P<kind>site|dist)-packages"
)


@dataclass
class _Survey:
    prefixes: set[PurePath] = field(default_factory=set)
    folders_of_packages: set[PurePath] = field(default_factory=set)
    """Each has a .dist-info in it."""
    binaries: list[PurePath] = field(default_factory=list)
    """By their names, and outside the folders of packages."""


def inspect_image(tree: FileTree) -> dict[str, Inspection]:
    """By label: the prefix of each environment, and `programs`."""
    survey = _surveyed(tree)
    inspections: dict[str, Inspection] = {}
    owned: set[PurePath | None] = set()
    for label, layout in _layouts(tree, survey).items():
        installed = installed_packages(layout)
        owned |= {tree.resolve(path) for each in installed for path in each.files}
        inspections[label] = inspect_installation(layout, installed)
    system = Layout(tree, _ROOT, None, (), "", tree.platform)
    loose = [path for path in survey.binaries if path not in owned]
    inspections[PROGRAMS] = inspect_installation(system, list(_programs(loose, tree)))
    return inspections


def _surveyed(tree: FileTree) -> _Survey:
    survey, waiting = _Survey(), [("", False)]
    while waiting:
        folder, is_among_packages = waiting.pop()
        path = PurePosixPath(folder or "/")
        limits.enforce(len(path.parts), limits.PATH_PARTS + 1, "the depth of a path")
        entries = tree.entries(path)
        if not is_among_packages:
            is_among_packages = _note_environment(survey, path, entries)
        for name, kind in entries.items():
            inner = f"{folder}/{name}"
            if kind == "link":
                _refuse_a_loop(tree, path / name)
            elif kind == "folder":
                is_condas_cache = name == "pkgs" and (
                    "conda-meta" in entries or _is_condas_cache(tree, path / name)
                )
                if not (is_condas_cache or _LEFT_OUT.match(inner)):
                    waiting.append((inner, is_among_packages))
            elif not is_among_packages and bears_on_gpus(inner):
                survey.binaries.append(path / name)
    return survey


def _is_condas_cache(tree: FileTree, folder: PurePath) -> bool:
    return any(tree.glob(folder, "urls*")) or any(tree.glob(folder, "*/info/index.json"))


def _note_environment(survey: _Survey, folder: PurePath, entries: Mapping[str, str]) -> bool:
    """Whether packages are installed in this very folder."""
    if "pyvenv.cfg" in entries or "conda-meta" in entries:
        survey.prefixes.add(folder)
    if match := _PACKAGES_OF_A_PYTHON.fullmatch(str(folder)):
        is_debians = (match["prefix"], match["kind"]) == ("/usr/local", "dist")
        survey.prefixes.add(PurePosixPath("/usr" if is_debians else match["prefix"] or "/"))
        survey.folders_of_packages.add(folder)
        return True
    if any(name.endswith(".dist-info") for name in entries):  # as `pip install --target` leaves it
        survey.folders_of_packages.add(folder)
    return False


def _refuse_a_loop(tree: FileTree, link: PurePath) -> None:
    with suppress(RecursionError):
        if tree.resolve(link) is not None:
            return
    raise DamagedError(f"the links at {printable(str(link))} form a loop")


def _layouts(tree: FileTree, survey: _Survey) -> dict[str, Layout]:
    found: dict[str, Layout] = {}
    for prefix in sorted(survey.prefixes):
        layout = read_layout(tree, prefix)
        every = list(_one_for_each_python(layout)) if layout else []
        for each in every:
            found[str(prefix) if len(every) == 1 else f"{prefix} for Python {each.python}"] = each
    found = _without_repeats(_with_user_folders(found))
    searched = {tree.resolve(folder) for each in found.values() for folder in each.search_path}
    for folder in sorted(survey.folders_of_packages - searched):
        found[str(folder)] = Layout(tree, folder, None, (folder,), "", tree.platform)
    return found


def _python_of(folder: PurePath) -> str:
    match = re.fullmatch(r"python([0-9]\.[0-9]+t?)", folder.parent.name)
    return match[1] if match else ""


def _one_for_each_python(layout: Layout) -> Iterator[Layout]:
    """A system may have several, and one's packages must not shadow another's."""
    own = (each for each in layout.search_path if each.is_relative_to(layout.prefix))
    pythons = sorted(set(map(_python_of, own)) - {""})
    if len(pythons) < 2:
        yield replace(layout, python=pythons[0]) if pythons and not layout.python else layout
        return
    for python in pythons:
        folders = tuple(each for each in layout.search_path if _python_of(each) in ("", python))
        yield replace(layout, search_path=folders, python=python)


def _with_user_folders(layouts: dict[str, Layout]) -> dict[str, Layout]:
    """What `pip install --user` put into ~/.local is imported together with the system's."""
    systems = [each for each in layouts.values() if str(each.prefix) in ("/usr", "/usr/local")]

    def joined(layout: Layout) -> Layout:
        shared = (f for each in systems if each.python == layout.python for f in each.search_path)
        return replace(layout, search_path=tuple(dict.fromkeys([*layout.search_path, *shared])))

    return {label: joined(e) if e.prefix.name == ".local" else e for label, e in layouts.items()}


def _without_repeats(layouts: dict[str, Layout]) -> dict[str, Layout]:
    """The layout of /usr also has the folders of /usr/local."""
    usr, local = (
        {label: each for label, each in layouts.items() if str(each.prefix) == prefix}
        for prefix in ("/usr", "/usr/local")
    )
    repeats = set()
    for (label, outer), (inner_label, inner) in product(usr.items(), local.items()):
        if set(inner.search_path) <= set(outer.search_path):
            repeats.add(label if inner.search_path == outer.search_path else inner_label)
    return {label: each for label, each in layouts.items() if label not in repeats}


def _programs(paths: list[PurePath], tree: FileTree) -> Iterator[Installed]:
    """One for each file name, as a program may bring one library for each toolkit.

    Kernel files go together by their folder.
    """
    by_name = defaultdict(list)
    for path in paths:
        text = str(path)
        is_a_vendors = is_vendor_library(text) or is_gpu_runtime(path.name) or _TOOLKITS.match(text)
        if not (is_a_vendors or _NEVER_RUN.search(text)):
            by_name[str(path.parent) if is_gpu_code_file(text) else path.name].append(path)
    for name, files in sorted(by_name.items()):
        metadata = unpackaged(tree.platform, printable(name))
        yield Installed(metadata, "", files[0].parent, tuple(sorted(files)))
