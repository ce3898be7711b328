"""What GPU code is in this library, archive or folder?"""

from collections import defaultdict
from collections.abc import Iterable

from archmatrix.inventory.files import Measured
from archmatrix.model.code import KernelGroup, LibraryCode, families_in
from archmatrix.model.libraries import Library
from archmatrix.model.versions import numbers
from archmatrix.output.as_json import Json
from archmatrix.rules.shares import total_bytes
from archmatrix.rules.weighing import count_entries


def scan_json(measured: Measured) -> Json:
    code = measured.distribution.code
    parts = {part.path: part for part in code.libraries}
    shares = defaultdict(list)
    for share in code.kernel_groups:
        shares[share.library].append(share)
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
            _library_json(library, parts.get(library.path), shares[library.path])
            for library in measured.libraries
            if library.has_gpu_code
        ],
    }


def _families_json(shares: Iterable[KernelGroup]) -> list[Json]:
    return [
        {"name": name, "targets": list(targets)} for name, targets in families_in(shares).items()
    ]


def _library_json(library: Library, part: LibraryCode | None, shares: list[KernelGroup]) -> Json:
    """`part` is None for a library whose code does not count."""
    named = [kernels for code_set in library.code for kernels in code_set.kernels]
    named.sort(key=lambda kernels: kernels.stored_bytes, reverse=True)
    return {
        "path": library.path,
        "built_for": list(part.built_for) if part else [],
        "targets": count_entries(each for each in library.code if each.is_standard),
        "embedded": count_entries(each for each in library.code if not each.is_standard),
        "role": part.role if part else None,
        "external": library.external or None,
        "bytes": total_bytes(library.code),
        "families": _families_json(shares),
        "kernels": list(dict.fromkeys(kernels.name for kernels in named)),
        "compression": sorted({name for each in library.code for name in each.compression}),
        "cuda": max((each.cuda for each in library.code), key=numbers, default="") or None,
        "links_to": list(library.links_to),
    }
