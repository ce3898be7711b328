"""Whether an extension's label names the framework beside it. A label is no hard limit."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from archmatrix.model.distributions import Distribution
from archmatrix.model.environments import Package
from archmatrix.model.findings import (
    CXX_ABI_TITLES,
    Conflict,
    FrameworkAbi,
    PlainConflict,
    SymbolsMissing,
)
from archmatrix.model.versions import Spec, local_part, numbers
from archmatrix.profiles.packages import profile_of

_CXX11_LABEL = re.compile("cxx11abi(true|false)")


def framework_abi(
    framework: Distribution, python: str, is_cxx11: bool | None = None
) -> FrameworkAbi:
    """`is_cxx11` is given where its libraries are at hand."""
    if is_cxx11 is None and framework.metadata.installer == "pip":
        by_version = profile_of(framework.name).abi.cxx11_by_version.items()
        fitting = (
            value for versions, value in by_version if Spec("", versions).admits(framework.release)
        )
        is_cxx11 = next(fitting, None)
    return FrameworkAbi(framework.name, framework.release, framework.toolkit, is_cxx11, python)


def label_conflicts(
    package: Package, others: Sequence[Distribution], python: str
) -> Iterator[Conflict]:
    written = f"{local_part(package.distribution.version)} {_label_in_file_name(package)}".lower()
    frameworks = (each for each in others if profile_of(each.name).is_framework and each.version)
    framework = next(frameworks, None) if written.strip() else None
    if not framework or any(isinstance(each, SymbolsMissing) for each in package.conflicts):
        return
    wanted = framework_abi(framework, python)
    release = re.search(profile_of(framework.name).abi.label, written)
    cxx11 = _CXX11_LABEL.search(written)
    is_cxx11 = cxx11[1] == "true" if cxx11 else None
    if release and not _admits(release, framework.release):
        labelled = f"{wanted.name} {release['major']}.{release['minor']}"
    elif {is_cxx11, wanted.is_cxx11} == {True, False}:
        labelled = CXX_ABI_TITLES[bool(is_cxx11)]
    else:
        return
    way_out = f"take its build for {wanted.in_words()}"
    message = f"its label names {labelled}, so it may not load; {way_out}"
    yield PlainConflict("abi-mismatch", message, severity="warns")


def _admits(label: re.Match[str], release: str) -> bool:
    """Without its dots, 2.1.0 reads like 2.10."""
    named, series = (int(label["major"]), int(label["minor"])), numbers(release)[:2]
    is_spelled_out = label[0].endswith(release.replace(".", "")) and "." not in label[0]
    return named == series or is_spelled_out or bool(label["or_later"] and named < series)


def _label_in_file_name(package: Package) -> str:
    """flash-attn's wheels have it only there, and not in their metadata."""
    name = unquote(package.pin.filename) if package.pin else ""
    return name.partition("+")[2].partition("-")[0]
