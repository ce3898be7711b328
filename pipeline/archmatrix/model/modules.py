"""Python's extension modules, as the names of their files show them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from archmatrix.model.platforms import platform_of, system_and_processor

_FILE_NAME = re.compile(
    r"(?P<name>\w+)"
    r"(?:\.(?:(?:cpython-|cp)(?P<python>3[0-9]+t?)[dm]*-(?P<system>[\w-]+)|(?P<stable>abi3t?)))?"
    r"\.(?:so|pyd)"
)


class ExtensionModule(NamedTuple):
    name: str
    python: str
    """The one Python that it is for, such as py311. Empty if its name does not say."""
    platform: str
    stable_abi: str

    @property
    def is_tagged(self) -> bool:
        return bool(self.python or self.stable_abi)

    def fits_python(self, python: str) -> bool:
        """Tell whether a Python would look for this file. Any may, if it is not known which."""
        if not re.fullmatch("py3[0-9]+t?", python):
            return True
        return self.python in ("", python) and not (self.stable_abi == "abi3" and "t" in python)

    def fits_platform(self, platform: str) -> bool:
        is_known = self.platform and platform
        return not is_known or system_and_processor(self.platform) == system_and_processor(platform)


@cache
def extension_module(file_name: str) -> ExtensionModule | None:
    """Read a file's name as that of a module. libfoo.so is taken for a plain library."""
    match = _FILE_NAME.fullmatch(file_name)
    if not match:
        return None
    processor, _, system = (match["system"] or "").partition("-")
    module = ExtensionModule(
        match["name"],
        f"py{match['python']}" if match["python"] else "",
        platform_of(f"{system.partition('-')[0]}-{processor}"),
        match["stable"] or "",
    )
    is_a_library = file_name.startswith("lib") and file_name.endswith(".so")
    return module if module.is_tagged or not is_a_library else None


def modules_passed_over(paths: Iterable[str], python: str, platform: str) -> set[str]:
    """Return the modules in whose place this Python imports another file of the same name."""
    by_name: dict[str, dict[str, ExtensionModule]] = defaultdict(dict)
    for path in paths:
        if module := extension_module(path.rpartition("/")[2]):
            by_name[module.name][path] = module
    passed_over = set()
    for modules in by_name.values():
        fitting = {
            path: module
            for path, module in modules.items()
            if module.fits_python(python) and module.fits_platform(platform)
        }
        if not fitting:
            continue
        passed_over |= modules.keys() - fitting.keys()
        # In one folder Python tries its own tag, then the stable ABI, and then no tag.
        ranks = {path: (e.python == python != "", e.is_tagged) for path, e in fitting.items()}
        for path, rank in ranks.items():
            beside = (other for other in ranks if _folder(other) == _folder(path))
            if rank < max(ranks[other] for other in beside):
                passed_over.add(path)
    return passed_over


def _folder(path: str) -> str:
    return path.rpartition("/")[0]
