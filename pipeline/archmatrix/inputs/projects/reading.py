"""Tells the kinds of project file apart by their content, and a spec from a path."""

import json
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from archmatrix.common import limits
from archmatrix.common.errors import UsageError
from archmatrix.common.text import decode
from archmatrix.measure.archives.members import is_other_binary, is_shared_library
from archmatrix.model.projects import Project

STANDARD_INPUT = "-"
_LARGEST = limits.PROJECT_OR_FLEET_BYTES
_HEAD_BYTES = 4096
ARCHIVE_ENDINGS = (".whl", ".conda", ".tar.bz2")
_SPEC = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w, .-]*\])? *([<>=!~;].*|@ *[\w+]+://.*)?")
_FILE_ENDING = re.compile(r"\.(lock|toml|txt|in|ya?ml|json|whl|conda|bz2|gz|zip)$", re.IGNORECASE)
_NOT_A_PROJECT = (
    "not a library, an archive (.whl, .conda, .tar.bz2), a lock file or a requirements file"
)
_OTHER_TOOLS = {
    "pdm": "a pdm.lock does not name its indexes; check the output of `pdm export -f pylock`",
    "pipenv": "a Pipfile.lock names no files; check the output of `pipenv requirements --hash`",
}
_PROJECT_FILES = (
    *("uv.lock", "poetry.lock", "pixi.lock", "pylock.toml", "conda-lock.yml", "pdm.lock"),
    *("Pipfile.lock", "environment.yml", "environment.yaml", "requirements.txt", "pyproject.toml"),
    "pixi.toml",
)
"""Those that say most about what is installed come first."""
_WHEEL_URL = re.compile(r"(https?|file)://\S+\.whl([?#]\S*)?")
_MOST_YAML_NODES = 2_000_000
_DEEPEST_YAML = 100


def is_spec(typed: str) -> bool:
    """Tell whether an input is a spec. A path, even a mistyped one, is not."""
    if _WHEEL_URL.fullmatch(typed.strip()):
        return True
    has_a_version = bool(re.search("[<>=@]", typed))
    is_like_a_file = bool(_FILE_ENDING.search(typed)) or _is_named_as_binary(typed)
    is_like_a_spec = bool(_SPEC.fullmatch(typed.strip())) and (has_a_version or not is_like_a_file)
    return is_like_a_spec and not Path(typed).expanduser().exists()


def _is_named_as_binary(name: str) -> bool:
    return is_shared_library(name) or ("." in name and is_other_binary(name))


def project_files_in(typed: str) -> list[Path]:
    """Return the project files in a folder, the best first."""
    folder = Path(typed).expanduser()
    if typed == STANDARD_INPUT or is_spec(typed) or not folder.is_dir():
        return []
    known = [name for name in _PROJECT_FILES if (folder / name).is_file()]
    others = sorted(path.name for path in folder.glob("requirements?*.txt"))
    if not known:
        others = sorted(path.name for path in folder.glob("pylock.*.toml")) + others
        others += sorted(path.name for path in folder.glob("*.y*ml") if _is_an_environment(path))
    return [Path(typed, name) for name in (*known, *others)]


def _is_an_environment(path: Path) -> bool:
    """Tell whether a YAML file is one of conda's, which may have any name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _has_line(r"dependencies:\s*(#.*\s*)*[-\[]", decode(file.read(_HEAD_BYTES)))


def holds_binaries(folder: Path) -> bool:
    names = (path.name for path in folder.iterdir())
    return any(name.lower().endswith(ARCHIVE_ENDINGS) or is_shared_library(name) for name in names)


def is_project(typed: str) -> bool:
    """Tell whether an input is a project. Anything else is read without the network."""
    path = Path(typed).expanduser()
    if typed == STANDARD_INPUT or is_spec(typed):
        return True
    if project_files_in(typed):
        return True
    if (
        not path.is_file()
        or path.name.lower().endswith(ARCHIVE_ENDINGS)
        or _is_named_as_binary(path.name)
    ):
        return False
    from archmatrix.measure.binaries.standalone import ptx_target

    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    is_text = "\0" not in decode(head) and not head.startswith((b"BZh", b"!<arch>", b"\x7fELF"))
    return is_text and ptx_target(head) is None and path.stat().st_size <= _LARGEST


def folder_of(typed: str) -> Path:
    return Path() if typed == STANDARD_INPUT or is_spec(typed) else Path(typed).expanduser().parent


def read_project(typed: str) -> Project:
    if is_spec(typed):
        from archmatrix.inputs.projects.requirements import read_requirements

        try:
            return read_requirements(typed, Path())
        except UsageError:
            raise UsageError("it is neither a file nor a spec such as NAME==1.2") from None
    saved = (
        sys.stdin.buffer.read(_LARGEST + 1)
        if typed == STANDARD_INPUT
        else Path(typed).expanduser().read_bytes()
    )
    if len(saved) > _LARGEST:
        raise UsageError(f"it is larger than the {_LARGEST >> 20} MiB that a project file may have")
    with _as_damage():
        project = _by_content(decode(saved), typed)
    return replace(project, environments=_as_damage()(project.environments))


@contextmanager
def _as_damage() -> Iterator[None]:
    """Report a part of the wrong shape as damage. These formats have no schema to check ahead."""
    try:
        yield
    except UsageError:
        raise
    except RecursionError:
        raise UsageError("it is nested too deeply") from None
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        missing = f": it lacks {error}" if isinstance(error, KeyError) else ""
        raise UsageError(f"it is cut short or damaged{missing}") from error


def _has_line(pattern: str, text: str) -> bool:
    return bool(re.search(f"^(?:{pattern})", text, re.MULTILINE))


def _by_content(text: str, typed: str) -> Project:
    folder = folder_of(typed)
    if _has_line(r"\{% *set |(build|requirements): *$", text) and _has_line(
        "(package|recipe): *$", text
    ):
        raise UsageError("it is a conda recipe; build it, and check the package that it makes")
    if _has_line(r"\[\[?[a-z][\w.-]*\]\]? *(#.*)?$|(lock-)?version = ", text):
        return _from_toml(text, folder)
    if text.lstrip().startswith(("{", "[")):
        return _from_json(text, folder)
    if _has_line("environments:", text):
        from archmatrix.inputs.projects.pixi_lock import read_pixi_lock

        return read_pixi_lock(text, folder)
    if _has_line("(dependencies|package|metadata|platforms): *(#.*|\\[.*)?$|version: ", text):
        return _from_yaml(text, folder)
    return _from_lines(text, folder, typed)


def _from_toml(text: str, folder: Path) -> Project:
    # The files make up nine tenths of a uv.lock, and uv reads those itself.
    is_uvs = re.match(r"version = 1\s", text)
    try:
        table = tomllib.loads(re.sub(r"(?m)^    \{ url = .*\},$", "", text) if is_uvs else text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"it is cut short or is not valid TOML: {error}") from None
    if "lock-version" in table:
        from archmatrix.inputs.projects.pylock import read_pylock

        return read_pylock(table, folder)
    if isinstance(table.get("version"), int):
        from archmatrix.inputs.projects.uv_lock import read_uv_lock

        return read_uv_lock(text, table, folder)
    if "lock_version" in table.get("metadata", ()):
        raise UsageError(_OTHER_TOOLS["pdm"])
    if isinstance(table.get("package"), list):
        from archmatrix.inputs.projects.poetry_lock import read_poetry_lock

        return read_poetry_lock(table, folder)
    if table.keys() & {"project", "tool", "workspace", "dependency-groups", "build-system"}:
        from archmatrix.inputs.projects.pyproject import read_pyproject

        return read_pyproject(table, folder)
    raise UsageError(_NOT_A_PROJECT)


def _from_json(text: str, folder: Path) -> Project:
    from archmatrix.inputs.projects.requirements import read_pip_json

    try:
        value: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is cut short or is not valid JSON: {error}") from None
    if "_meta" in value:
        raise UsageError(_OTHER_TOOLS["pipenv"])
    is_pips = "install" in value if isinstance(value, dict) else "build_string" not in text
    if not is_pips:
        raise UsageError(_NOT_A_PROJECT)
    return read_pip_json(value, folder)


def _from_yaml(text: str, folder: Path) -> Project:
    import yaml

    from archmatrix.inputs.projects.conda_files import read_conda_lock, read_environment

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _refuse_if_too_large(yaml.parse(text, loader))
        table = yaml.load(text, loader)
    except yaml.YAMLError as error:  # its message would quote the file, which may hold a token
        mark = getattr(error, "problem_mark", None)
        where = f" (line {mark.line + 1})" if mark else ""
        raise UsageError(f"it is cut short or is not valid YAML{where}") from None
    return (read_environment if "dependencies" in table else read_conda_lock)(table, folder)


def _refuse_if_too_large(events: Iterable[Any]) -> None:
    """Raise if YAML is too large with its aliases expanded, which could fill the memory."""
    import yaml

    total, sizes = 0, {}
    open_collections: list[tuple[str, int]] = []
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor or "", total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = total - start
        total += sizes.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > _DEEPEST_YAML:
            raise UsageError("it is nested too deeply")
        if total > _MOST_YAML_NODES:
            raise UsageError(f"with its aliases, it has more than {_MOST_YAML_NODES:,} values")


def _from_lines(text: str, folder: Path, typed: str) -> Project:
    from archmatrix.inputs.projects import conda_files, requirements

    if _has_line(r"@EXPLICIT|\w+://\S+\.(conda|tar\.bz2)(#\S*)?$", text):
        return conda_files.read_explicit(text, folder)
    if _has_line(r"[\w.-]+=[^=\s]+=[^=\s]+$|[# ]*Name +Version +Build", text):
        return conda_files.read_package_list(text, folder)
    if re.match(r"Package +Version.*\n-+ -+", text):
        return requirements.read_pip_list(text, folder)
    # Any one word is a requirement to pip, so the file has to show more than that.
    is_named_so = re.search(r"req|constraint|\.in$", "/".join(Path(typed).parts[-2:]).lower())
    if not (is_named_so or _has_line(r"-[-a-z]+ |[\w.\[\], -]+([<>=~!]=| @ |[<>] ?[0-9])", text)):
        raise UsageError(_NOT_A_PROJECT)
    return requirements.read_requirements(text, folder)
