"""Where a Python environment keeps its packages, as its own files show."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from archmatrix.measure.trees import FileTree
from archmatrix.model.pythons import parse_python

_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_PACKAGE_FOLDERS = ("local/lib/python*/*-packages", "lib*/python*/*-packages", "Lib/site-packages")

_CHANGES_THE_PATH = re.compile(r"(?m)^import\s.*\bsys\.path(\.insert|\[:0\]|\[0:0\])")


@dataclass(frozen=True, slots=True)
class Layout:
    tree: FileTree
    prefix: PurePath
    interpreter: PurePath | None
    search_path: tuple[PurePath, ...]
    """In the order in which Python looks."""
    python: str
    """Its version, such as 3.11.7, with a t if it is free-threaded."""
    platform: str
    is_broken: bool = False
    """Whether the environment's Python fails to start."""
    from_a_module: Callable[[str], PurePath | None] | None = None
    """Set for a prefix in a cluster's tree. It finds the libraries that other modules supply."""
    path_code: str = ""
    """A .pth file whose code may put other folders first. That code was not run."""

    @property
    def python_label(self) -> str:
        return parse_python(self.python) if self.python else ""


def interpreter_in(tree: FileTree, prefix: PurePath) -> PurePath | None:
    return next(filter(tree.is_file, (prefix / name for name in _INTERPRETERS)), None)


def read_layout(tree: FileTree, prefix: PurePath) -> Layout | None:
    """Read the layout of a venv, a conda prefix or a system's Python. None for anything else."""
    own = _package_folders(tree, prefix)
    if not own and not tree.is_folder(prefix / "conda-meta"):
        return None
    settings = tree.read_text(prefix / "pyvenv.cfg").lower()
    interpreter = interpreter_in(tree, prefix)
    if stated := _folder_of_its_python(tree, prefix, interpreter):  # another's may be left over
        own = [each for each in own if each.parent.name.rstrip("t") in (stated, "Lib")]
    real_name = (tree.resolve(own[-1]) or own[-1]).parent.name if own else stated
    version = re.fullmatch(r"python([0-9]\.[0-9]+t?)", real_name)
    shared = []
    sees_the_system = re.search(r"^include-system-site-packages *= *true", settings, re.MULTILINE)
    if sees_the_system:
        home = re.search(
            r"^home *= *(.+?)\s*$", tree.read_text(prefix / "pyvenv.cfg"), re.MULTILINE
        )
        programs = home and tree.resolve(type(prefix)(home[1]))  # /bin may be a link to /usr/bin
        shared = _package_folders(tree, programs.parent) if programs else []
        # A system may have several Pythons. Debian's python3 folder serves them all.
        shared = [each for each in shared if each.parent.name in (real_name, "python3", "Lib")]
    user = _user_folders(tree, prefix, real_name)
    # A venv's own packages come first, and it sees the user's only together with the system's.
    is_a_venv = tree.is_file(prefix / "pyvenv.cfg")
    sites = [*own, *(user + shared if sees_the_system else [])] if is_a_venv else user + own
    named = path_variable(tree, "PYTHONPATH", prefix)
    folders = [*named, *(e for folder in sites for e in _with_pth_folders(tree, folder))]
    pth_files = (file for folder in sites for file in tree.glob(folder, "*.pth"))
    with_code = (each.name for each in pth_files if _CHANGES_THE_PATH.search(tree.read_text(each)))
    return Layout(
        tree,
        prefix,
        interpreter=interpreter,
        search_path=tuple(dict.fromkeys(filter(tree.is_folder, folders))),
        python=version[1] if version else "",
        platform=(interpreter and tree.linkage(interpreter).platform) or tree.platform,
        # as when it is copied to another machine, or to another base image
        is_broken=tree.is_link(prefix / "bin/python") and not interpreter,
        path_code=next(with_code, ""),
    )


def _folder_of_its_python(tree: FileTree, prefix: PurePath, interpreter: PurePath | None) -> str:
    """Return a name such as python3.12 for a venv or a conda prefix. A system may have several."""
    if not (tree.is_file(prefix / "pyvenv.cfg") or tree.is_folder(prefix / "conda-meta")):
        return ""
    real = interpreter and tree.resolve(interpreter)
    by_name = re.match(r"python([0-9]\.[0-9]+)", real.name if real else "")
    stated = re.search(
        r"(?m)^version\w* *= *([0-9]\.[0-9]+)", tree.read_text(prefix / "pyvenv.cfg")
    )
    return f"python{found[1]}" if (found := by_name or stated) else ""


def _user_folders(tree: FileTree, prefix: PurePath, python_folder: str) -> list[PurePath]:
    """Return the folder that `pip install --user` fills, if this Python would look there."""
    home = tree.variables.get("HOME")
    base = tree.variables.get("PYTHONUSERBASE") or (home and f"{home}/.local")
    if not base or not python_folder or tree.variables.get("PYTHONNOUSERSITE"):
        return []
    return [type(prefix)(base, "lib", python_folder, "site-packages")]


def path_variable(tree: FileTree, name: str, like: PurePath) -> list[PurePath]:
    separator = ";" if tree.platform.startswith("win") else ":"
    folders = (type(like)(each) for each in tree.variables.get(name, "").split(separator) if each)
    here = tree.variables.get("PWD") if tree.identity else os.getcwd()  # noqa: PTH109
    return [type(like)(here or "", each) for each in folders if here or each.is_absolute()]


def _package_folders(tree: FileTree, prefix: PurePath) -> list[PurePath]:
    """Return each folder of packages once, though lib64 and conda's python3.1 are links."""
    found: dict[PurePath | None, PurePath] = {}
    for pattern in _PACKAGE_FOLDERS:
        for folder in tree.glob(prefix, pattern):
            if not tree.is_link(folder.parent):
                found.setdefault(tree.resolve(folder), folder)
    return list(found.values())


def _with_pth_folders(tree: FileTree, folder: PurePath) -> Iterator[PurePath]:
    """Add the folders that .pth files name. Their lines of code are never run."""
    yield folder
    for file in tree.glob(folder, "*.pth"):
        for line in map(str.strip, tree.read_text(file).splitlines()):
            if line and not line.startswith(("#", "import ", "import\t")):
                yield folder / line
