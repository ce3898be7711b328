"""Tells vendors' libraries and packages, and vendored kernels, from a package's own."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from msgspec import Struct

from archmatrix.common.files import read_facts
from archmatrix.model.libraries import Kernels, Library
from archmatrix.model.versions import canonical_name


class DatabaseLayout(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    folder: str
    linked_as: tuple[str, ...]
    serves: str
    entry_point: str = ""
    is_needed: bool = False
    dropped: dict[str, tuple[str, ...]] = {}
    built_again: str = ""


class BuiltInCompiler(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    kernels: str
    share: float


class Vendors(Struct, frozen=True):
    runtime_libraries: tuple[str, ...]
    other_libraries: tuple[str, ...]
    tied_to_their_cards: tuple[str, ...]
    built_in_compilers: tuple[BuiltInCompiler, ...]
    driver_libraries: tuple[str, ...]
    package_prefixes: tuple[str, ...]
    kernel_folders: tuple[str, ...]
    special_purpose: tuple[str, ...]
    toolkit_packages: tuple[str, ...]
    numbered_as_toolkit: tuple[str, ...]
    nvrtc_packages: tuple[str, ...]
    cudnn_packages: tuple[str, ...]
    rocm_package: str
    device_packages: tuple[str, ...]
    kernel_databases: tuple[DatabaseLayout, ...]
    file_names: dict[str, dict[str, str]]
    wheels: dict[str, str]


def _any_of(words: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, words))})"


VENDORS = read_facts(Vendors, Path(__file__).with_name("vendors.toml"))

_PRODUCT = f"(?:lib)?{_any_of(VENDORS.runtime_libraries + VENDORS.other_libraries)}"
_VARIETY = "(?:[a-z]{0,2}|2k)(?:-|$)"  # cusparselt, nvjpeg2k
_KERNEL_FOLDER = re.compile(rf"(?:^|/){_any_of(VENDORS.kernel_folders)}(?:[_.0-9-][^/]*)?/")
_PACKAGE = re.compile(f"{_any_of(VENDORS.package_prefixes)}|{_PRODUCT}{_VARIETY}")
_RUNTIME_PACKAGE = re.compile(
    f"(?:nvidia-)?(?:cuda-|(?:lib)?{_any_of(VENDORS.runtime_libraries)}{_VARIETY})"
)
_NUMBERED_AS_TOOLKIT = re.compile(
    rf"(?:lib)?{_any_of(VENDORS.numbered_as_toolkit)}(?:(?:-\w+)?\.so\.|64_)(1[0-9])"
)
_PYTHON_EXTENSION = re.compile(r"\.(cpython|abi3|pyd)")


@cache
def is_vendor_library(path: str) -> bool:
    path = path.lower().replace("\\", "/")
    name = path.rpartition("/")[2]
    # nccl_ops.so and nccl_ops.cpython-311-x86_64-linux-gnu.so are somebody's own code.
    is_named_as_library = name.startswith(("lib", "nvshmem")) or name.endswith(".dll")
    if is_named_as_library and re.match(_PRODUCT, name) and not _PYTHON_EXTENSION.search(name):
        return True
    return bool(_KERNEL_FOLDER.search(path))


def product_of(file_name: str) -> str:
    """Return cublas for libcublasLt.so.12, and "" for a library that is no vendor's."""
    name = file_name.lower().removeprefix("lib")
    products = *VENDORS.special_purpose, *VENDORS.runtime_libraries, *VENDORS.other_libraries
    fitting = (each for each in products if name.startswith(each))
    return next(fitting, "") if is_vendor_library(file_name) else ""


def is_gpu_runtime(library: str) -> bool:
    """Whether a library that is linked to, by its file name, is a vendor's or the driver's."""
    return is_vendor_library(library) or library.lower().startswith(VENDORS.driver_libraries)


def cuda_major_of(library: str) -> int:
    """Return the CUDA major in a library's name, such as cudart64_12.dll, or else 0."""
    match = _NUMBERED_AS_TOOLKIT.match(library.lower())
    return int(match[1]) if match else 0


def is_vendor_package(name: str) -> bool:
    return bool(_PACKAGE.match(canonical_name(name)))


def is_runtime_package(name: str) -> bool:
    """Tell whether it is a piece of the toolkit, installed because a framework requires it."""
    return bool(_RUNTIME_PACKAGE.match(canonical_name(name)))


def is_device_package(name: str) -> bool:
    return any(fnmatchcase(canonical_name(name), each) for each in VENDORS.device_packages)


def is_special_purpose_library(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return is_vendor_library(path) and any(word in name for word in VENDORS.special_purpose)


def databases_used_through(linked: Iterable[str]) -> tuple[str, ...]:
    """The names of the kernel databases behind these shared libraries."""
    names = [name.lower().removeprefix("lib") for name in linked]
    layouts = VENDORS.kernel_databases
    return tuple(e.name for e in layouts if any(name.startswith(e.linked_as) for name in names))


def is_special_purpose(name: str) -> bool:
    return is_vendor_package(name) and any(word in name.lower() for word in VENDORS.special_purpose)


@cache
def without_toolkit_suffix(name: str) -> str:
    return re.sub(r"-cu[0-9]+$", "", name)


def own_libraries(libraries: Sequence[Library], package: str) -> list[Library]:
    """Those with GPU code that are the package's own. `package` is empty for loose files."""
    with_code = [each for each in libraries if each.has_gpu_code]
    compiled_here = [each for each in with_code if not is_vendor_library(each.path)]
    if not package:
        return compiled_here or with_code
    not_grafted = [e for e in with_code if not (_is_grafted(e.path) and is_vendor_library(e.path))]
    if is_vendor_package(package):
        return not_grafted or with_code
    ships_nothing_else = all(is_vendor_library(each.path) for each in libraries)
    return not_grafted if ships_nothing_else else compiled_here


def _is_grafted(path: str) -> bool:
    """Tell whether auditwheel or delvewheel has copied it into NAME.libs."""
    return path.rpartition("/")[0].endswith(".libs")


class KernelFamily(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    kernels: str
    mentions: str = ""
    libraries: str = ""
    prebuilt: bool = False
    serves: str = ""


def family_of_kernels(kernels: Kernels, library: str) -> KernelFamily | None:
    """Return the family that claims these kernels. None means the package's own."""
    by_library = _family_by_library(library.rpartition("/")[2])
    return by_library or _family_by_name(kernels.name, kernels.mentions)


def use_of_family(name: str) -> str:
    """Return the use that needs a family's kernels for particular cards, if there is one."""
    return next((each.serves for each in _families() if each.name == name), "")


@cache
def _families() -> list[KernelFamily]:
    path = Path(__file__).with_name("vendored_kernels.toml")
    return read_facts(dict[str, list[KernelFamily]], path)["family"]


@cache
def _family_by_library(file_name: str) -> KernelFamily | None:
    named = (each for each in _families() if each.libraries)
    return next((each for each in named if re.search(each.libraries, file_name)), None)


@cache
def _family_by_name(name: str, mentions: tuple[str, ...]) -> KernelFamily | None:
    for family in _families():
        is_mentioned = family.mentions and any(re.fullmatch(family.mentions, m) for m in mentions)
        if is_mentioned or re.match(family.kernels, name):
            return family
    return None
