"""The packages of an environment and the libraries that each owns, by their metadata."""

import csv
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from email.parser import HeaderParser
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from archmatrix.archives.members import is_shared_library
from archmatrix.machine.environment import Environment
from archmatrix.model.text import printable
from archmatrix.model.versions import canonical_name

_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}


@dataclass(frozen=True, slots=True)
class Package:
    name: str
    version: str
    installer: str
    """pip, uv or conda; empty for files that no package owns."""
    location: Path
    libraries: tuple[Path, ...] = ()
    requires: tuple[str, ...] = ()
    build: str = ""
    editable: bool = False


def installed_packages(environment: Environment) -> list[Package]:
    packages, from_conda = [], set()
    for package, metadata_folders in _conda_packages(environment.prefix):
        packages.append(package)
        from_conda |= metadata_folders
    names = set()
    pip_packages = []
    for folder in environment.search_path:
        for metadata in sorted([*folder.glob("*.dist-info"), *folder.glob("*.egg-info")]):
            found = _pip_package(metadata) if metadata not in from_conda else None
            # An earlier folder of the search path shadows a later one.
            if found and found.name not in names:
                names.add(found.name)
                pip_packages.append(found)
    # pip overwrites conda's files and leaves conda's record, so pip's claim comes first.
    packages = [*pip_packages, *packages, *_unowned(environment)]

    seen: set[Path] = set()

    def unseen(paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            if path.is_file() and (real := path.resolve()) not in seen:
                seen.add(real)
                yield path

    # conda's pytorch only links to libtorch's files, so links wait until their targets have owners.
    files = [
        tuple(unseen(p for p in package.libraries if not p.is_symlink())) for package in packages
    ]
    return [
        replace(package, libraries=(*own, *unseen(package.libraries)))
        for package, own in zip(packages, files, strict=True)
    ]


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", errors="replace")
    except OSError:
        return ""


def _conda_packages(prefix: Path) -> Iterator[tuple[Package, set[Path]]]:
    for path in sorted((prefix / "conda-meta").glob("*.json")):
        try:
            record = json.loads(_read(path))
            files = record.get("files") or ()
            package = Package(
                printable(record["name"]),
                printable(record["version"]),
                "conda",
                prefix,
                tuple(prefix / name for name in files if is_shared_library(name)),
                tuple(record.get("depends") or ()),
                printable(record.get("build", "")),
            )
        except (ValueError, KeyError, TypeError, AttributeError):
            continue  # its libraries are still found, as unowned
        folders = {
            (prefix / name).parent for name in files if name.endswith(("METADATA", "PKG-INFO"))
        }
        yield (
            package,
            {
                folder
                for folder in folders
                if _read(folder / "INSTALLER").strip() not in ("pip", "uv")
            },
        )


def _pip_package(metadata: Path) -> Package | None:
    text = _read(metadata / "METADATA") or _read(metadata / "PKG-INFO") or _read(metadata)
    headers = HeaderParser().parsestr(text.partition("\n\n")[0])
    if not headers["Name"]:
        return None
    folder = metadata.parent
    project = _editable_project(metadata)
    recorded = [row[0] for row in csv.reader(_read(metadata / "RECORD").splitlines()) if row]
    libraries = [folder / name for name in recorded if is_shared_library(name)]
    if not recorded:  # `setup.py develop` and other eggs name only their top-level modules
        for name in _read(metadata / "top_level.txt").split():
            libraries += [*_libraries_under(folder / name), *folder.glob(f"{name}.*so")]
    if project:
        # build/ holds stale copies where the project also has its libraries in place.
        found = list(_libraries_under(project))
        in_place = {path.name for path in found if path.relative_to(project).parts[0] != "build"}
        libraries += [
            p for p in found if p.relative_to(project).parts[0] != "build" or p.name not in in_place
        ]
    is_develop = not recorded and folder.name not in ("site-packages", "dist-packages")
    return Package(
        printable(canonical_name(str(headers["Name"]))),
        printable(str(headers["Version"] or "")),
        "uv" if _read(metadata / "INSTALLER").strip() == "uv" else "pip",
        project or folder,
        tuple(libraries),
        tuple(map(str, headers.get_all("Requires-Dist", ()))),
        editable=bool(project) or is_develop,
    )


def _editable_project(metadata: Path) -> Path | None:
    try:
        origin = json.loads(_read(metadata / "direct_url.json"))
        return (
            Path(url2pathname(urlsplit(origin["url"]).path))
            if origin["dir_info"]["editable"]
            else None
        )
    except (ValueError, KeyError, TypeError):
        return None


def _libraries_under(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        folders[:] = sorted(
            name
            for name in folders
            if name not in _SKIPPED_FOLDERS and (not name.startswith(".") or name == ".libs")
        )
        if "conda-meta" in folders or "pyvenv.cfg" in files:  # another environment
            folders.clear()
            continue
        yield from (Path(folder, name) for name in sorted(files) if is_shared_library(name))


def _unowned(environment: Environment) -> Iterator[Package]:
    """Every library on the search path, by top-level name. Those with an owner drop out later."""
    for folder in environment.search_path:
        by_name = defaultdict(list)
        for path in _libraries_under(folder):
            by_name[path.relative_to(folder).parts[0].partition(".")[0]].append(path)
        for name, paths in by_name.items():
            yield Package(printable(name), "", "", folder, tuple(paths))
