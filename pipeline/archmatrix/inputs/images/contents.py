"""What there is to judge in an image: each Python environment, and the programs outside them."""

import re
from collections import Counter, defaultdict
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
from archmatrix.inputs.installed.package import Installed
from archmatrix.inputs.installed.packages import importable, packages_on_disk
from archmatrix.inputs.installed.symbols import frameworks_in
from archmatrix.measure.archives.members import is_gpu_code_file, may_hold_gpu_code
from archmatrix.measure.trees import FileTree
from archmatrix.model.distributions import unpackaged
from archmatrix.model.environments import SIGNS_OF_AN_ENVIRONMENT
from archmatrix.profiles.vendors import is_gpu_runtime, is_vendor_library

PROGRAMS = "programs"
_ROOT = PurePosixPath("/")
_LEFT_OUT = re.compile(
    r"/(proc|sys|dev|usr/lib/(debug|modules))$"
    r"|.*/(stubs|testdata|__pycache__|\.git|(uv|pip)[-_]?cache|archive-v[0-9])$"
)
# The vendors' toolkits, with their samples and profilers. Their libraries count once loaded.
_TOOLKITS = re.compile(
    r"/(usr/local/cuda[^/]*|opt/(rocm[^/]*|nvidia|hpcx)|usr/lib/(cuda|nsight[^/]*))/"
)
_NEVER_RUN = re.compile(r"\.(a|lib|o|obj|dll|pyd|exe|debug|ko)$", re.IGNORECASE)
_PACKAGES_OF_A_PYTHON = re.compile(
    r"(?P<prefix>.*)/lib(64)?/python[^/]*/(?P<kind>site|dist)-packages"
)


@dataclass
class _Survey:
    prefixes: set[PurePath] = field(default_factory=set)
    folders_of_packages: set[PurePath] = field(default_factory=set)
    """Each has a .dist-info in it."""
    binaries: list[PurePath] = field(default_factory=list)
    """Outside the folders of packages."""


def inspect_image(tree: FileTree) -> dict[str, Inspection]:
    """Inspect each environment of an image. The keys are their prefixes, and `programs`."""
    survey = _surveyed(tree)
    layouts = _layouts(tree, survey)
    on_disk = {label: packages_on_disk(layout) for label, layout in layouts.items()}
    owned = {tree.resolve(path) for every in on_disk.values() for e in every for path in e.files}
    installed = {label: importable(layout, on_disk[label]) for label, layout in layouts.items()}
    layouts[PROGRAMS] = Layout(
        tree, prefix=_ROOT, interpreter=None, search_path=(), python="", platform=tree.platform
    )
    installed[PROGRAMS] = list(_programs([p for p in survey.binaries if p not in owned], tree))
    own = {label: frameworks_in(layout, installed[label]) for label, layout in layouts.items()}
    every = [framework for label in own for framework in own[label]]
    inspections = {}
    for label, layout in layouts.items():
        # Files that have no Python of their own are imported by one of the image's.
        is_shared = label == PROGRAMS or not (own[label] or _has_its_own_python(layout))
        inspections[label] = inspect_installation(
            layout, installed[label], every if is_shared else ()
        )
    return inspections


def _has_its_own_python(layout: Layout) -> bool:
    signs = (layout.prefix / name for name in SIGNS_OF_AN_ENVIRONMENT)
    return bool(layout.interpreter) or any(map(layout.tree.status, signs))


def _surveyed(tree: FileTree) -> _Survey:
    survey, waiting = _Survey(), [("", False)]
    while waiting:
        folder, is_among_packages = waiting.pop()
        path = PurePosixPath(folder or "/")
        limits.enforce(len(path.parts), limits.PATH_PARTS + 1, "the depth of a path")
        entries = tree.entries(path)
        if path.name == ".cache":  # only Poetry keeps more than a cache there: its venvs
            entries = {name: kind for name, kind in entries.items() if name == "pypoetry"}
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
            elif not is_among_packages and (may_hold_gpu_code(inner) or tree.is_elf(path / name)):
                survey.binaries.append(path / name)
    return survey


def _is_condas_cache(tree: FileTree, folder: PurePath) -> bool:
    return any(tree.glob(folder, "urls*")) or any(tree.glob(folder, "*/info/index.json"))


def _note_environment(survey: _Survey, folder: PurePath, entries: Mapping[str, str]) -> bool:
    """Whether packages are installed in this very folder."""
    if SIGNS_OF_AN_ENVIRONMENT.intersection(entries):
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
        found[str(folder)] = Layout(
            tree,
            prefix=folder,
            interpreter=None,
            search_path=(folder,),
            python="",
            platform=tree.platform,
        )
    return found


def _python_of(folder: PurePath) -> str:
    match = re.fullmatch(r"python([0-9]\.[0-9]+t?)", folder.parent.name)
    return match[1] if match else ""


def _one_for_each_python(layout: Layout) -> Iterator[Layout]:
    """Split a system's layout by Python, so that one's packages do not shadow another's."""
    own = (each for each in layout.search_path if each.is_relative_to(layout.prefix))
    pythons = sorted(set(map(_python_of, own)) - {""})
    if len(pythons) < 2:
        yield replace(layout, python=pythons[0]) if pythons and not layout.python else layout
        return
    for python in pythons:
        folders = tuple(each for each in layout.search_path if _python_of(each) in ("", python))
        yield replace(layout, search_path=folders, python=python)


def _with_user_folders(layouts: dict[str, Layout]) -> dict[str, Layout]:
    """Add what `pip install --user` put into ~/.local to the system's packages."""
    systems = [each for each in layouts.values() if str(each.prefix) in ("/usr", "/usr/local")]

    def joined(layout: Layout) -> Layout:
        shared = (f for each in systems if each.python == layout.python for f in each.search_path)
        return replace(layout, search_path=tuple(dict.fromkeys([*layout.search_path, *shared])))

    # The folder of the image's own user is on the path of its Pythons already.
    seen = {
        f for each in layouts.values() if each.prefix.name != ".local" for f in each.search_path
    }
    return {
        label: joined(layout) if layout.prefix.name == ".local" else layout
        for label, layout in layouts.items()
        if layout.prefix.name != ".local" or not seen.issuperset(layout.search_path)
    }


def _without_repeats(layouts: dict[str, Layout]) -> dict[str, Layout]:
    """Drop the folders that two layouts share, as that of /usr has those of /usr/local."""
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
    """Make a package of each program, named by its file, or by its path if that is not unique."""
    programs: list[PurePath] = []
    kernel_files: dict[PurePath, list[PurePath]] = defaultdict(list)
    for path in sorted(paths):
        text = str(path)
        is_a_vendors = is_vendor_library(text) or is_gpu_runtime(path.name) or _TOOLKITS.match(text)
        if is_a_vendors or _NEVER_RUN.search(text):
            continue
        (kernel_files[path.parent] if is_gpu_code_file(text) else programs).append(path)
    uses_of_name = Counter(path.name for path in programs)

    def program(name: str, files: list[PurePath]) -> Installed:
        metadata = unpackaged(tree.platform, printable(name))
        return Installed(metadata, "", files[0].parent, tuple(files), is_program=True)

    for path in programs:
        yield program(path.name if uses_of_name[path.name] == 1 else str(path), [path])
    for folder, files in kernel_files.items():
        yield program(str(folder), files)
