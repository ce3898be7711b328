"""What GPU code is in this library, archive or folder?"""

from collections.abc import Iterable

from archmatrix.analysis.describe import count_entries
from archmatrix.inventory.files import Measured
from archmatrix.model.code import KernelGroup, LibraryCode, amount_of, by_library, families_in
from archmatrix.model.libraries import Library
from archmatrix.model.versions import numbers
from archmatrix.output.as_json import Json


def scan_json(measured: Measured) -> Json:
    code = measured.distribution.code
    counted = {each.path: each for each in code.libraries}
    groups = by_library(code.kernel_groups)
    return {
        "path": measured.path,
        "built_for": list(code.built_for),
        "partial": list(code.partial),
        "architectures": list(code.architectures),
        "declared": list(code.arch_flags),
        "unmeasured": code.unmeasured or None,
        "toolkit": measured.distribution.toolkit.title or None,
        "families": _families_json(code.kernel_groups),
        "libraries": [
            _library_json(library, counted.get(library.path), groups[library.path])
            for library in measured.libraries
            if library.has_gpu_code
        ],
    }


def _families_json(groups: Iterable[KernelGroup]) -> list[Json]:
    return [
        {"name": name, "targets": list(targets)} for name, targets in families_in(groups).items()
    ]


def _library_json(library: Library, code: LibraryCode | None, groups: list[KernelGroup]) -> Json:
    """`code` is None for a library whose code does not count."""
    named = [kernels for code_set in library.code for kernels in code_set.kernels]
    named.sort(key=lambda kernels: kernels.stored_bytes, reverse=True)
    return {
        "path": library.path,
        "built_for": list(code.built_for) if code else [],
        "targets": count_entries(each for each in library.code if each.is_standard),
        "embedded": count_entries(each for each in library.code if not each.is_standard),
        "role": code.role if code else None,
        "external": library.external or None,
        "bytes": amount_of(library.code).stored_bytes,
        "families": _families_json(groups),
        "kernels": list(dict.fromkeys(kernels.name for kernels in named)),
        "compression": sorted({name for each in library.code for name in each.compression}),
        "cuda": max((each.cuda for each in library.code), key=numbers, default="") or None,
        "links_to": list(library.links_to),
    }
