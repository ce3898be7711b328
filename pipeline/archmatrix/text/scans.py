"""The GPU code of a file or folder, as `scan` shows it."""

from collections.abc import Iterable, Sequence
from typing import Any

from archmatrix.common.text import count, format_size
from archmatrix.measure.analysis.describe import bytes_by_target, count_blank_entries, count_entries
from archmatrix.model.code import KernelGroup, LibraryCode, amount_of, by_library, families_in
from archmatrix.model.distributions import Distribution
from archmatrix.model.libraries import Library
from archmatrix.model.versions import numbers
from archmatrix.text.as_json import Json
from archmatrix.text.terminal import aligned, show


def scan_json(path: str, distribution: Distribution, libraries: Sequence[Library]) -> Json:
    code = distribution.code
    counted = {each.path: each for each in code.libraries}
    groups = by_library(code.kernel_groups)
    return {
        "path": path,
        "built_for": list(code.built_for),
        "partial": list(code.partial),
        "architectures": list(code.architectures),
        "declared": list(code.arch_flags),
        "unmeasured": code.unmeasured.message if code.unmeasured else None,
        "toolkit": distribution.toolkit.title or None,
        "compilers": [each.name for each in code.compilers],
        "kernel_databases": [
            {"name": each.library, "targets": list(each.targets)}
            for each in (code.rocm.databases if code.rocm else ())
        ],
        "families": _families_json(code.kernel_groups),
        "libraries": [
            _library_json(library, counted.get(library.path), groups[library.path])
            for library in libraries
            if library.code or library.has_gpu_code
        ],
    }


def _families_json(groups: Iterable[KernelGroup]) -> list[Json]:
    return [
        {"name": name, "targets": list(targets)} for name, targets in families_in(groups).items()
    ]


def _library_json(library: Library, code: LibraryCode | None, groups: list[KernelGroup]) -> Json:
    """Return a library's JSON. `code` is None for one whose code does not count."""
    named = [kernels for code_set in library.code for kernels in code_set.kernels]
    named.sort(key=lambda kernels: kernels.stored_bytes, reverse=True)
    return {
        "path": library.path,
        "built_for": list(code.built_for) if code else [],
        "targets": count_entries(each for each in library.code if each.is_standard),
        "embedded": count_entries(each for each in library.code if not each.is_standard),
        "empty": count_blank_entries(library.code),
        "target_bytes": bytes_by_target(library.code),
        "files": library.files or 1,
        "role": code.role if code else None,
        "external": library.external or None,
        "bytes": amount_of(library.code).stored_bytes,
        "families": _families_json(groups),
        "kernels": list(dict.fromkeys(kernels.name for kernels in named)),
        "compression": sorted({name for each in library.code for name in each.compression}),
        "cuda": max((each.cuda for each in library.code), key=numbers, default="") or None,
        "links_to": list(library.links_to),
    }


_LIBRARIES_SHOWN = 8


_KERNELS_SHOWN = 6


def show_scan(scan: dict[str, Any], everything: bool) -> None:
    show(scan["path"], bold=True)
    if not (scan["architectures"] or scan["unmeasured"] or scan["compilers"]):
        show(
            "  no GPU code"
            + (" of its own" if scan["libraries"] or scan["kernel_databases"] else "")
        )
    unknown = scan["unmeasured"] and f"unknown: {scan['unmeasured']}"
    facts = [
        ("built for", ", ".join(scan["built_for"]) or unknown),
        ("only a few kernels", ", ".join(scan["partial"])),
        ("declared", ", ".join(scan["declared"])),
        ("toolkit", scan["toolkit"]),
        ("compiles at run time with", ", ".join(scan["compilers"])),
        *((f"vendored: {each['name']}", ", ".join(each["targets"])) for each in scan["families"]),
        *((f"{e['name']} files", ", ".join(e["targets"])) for e in scan["kernel_databases"]),
    ]
    for line in aligned([fact for fact in facts if fact[1]]):
        show(f"  {line}")
    heaviest_first = sorted(scan["libraries"], key=lambda library: library["bytes"], reverse=True)
    shown = heaviest_first if everything else heaviest_first[:_LIBRARIES_SHOWN]
    for library in shown:
        _show_library(library, everything)
    if rest := heaviest_first[len(shown) :]:
        size = format_size(sum(library["bytes"] for library in rest))
        show(f"  and {count(len(rest), 'more file')} with {size} of GPU code; --all lists them")


def _show_library(library: dict[str, Any], everything: bool) -> None:
    role = "external" if library["external"] else library["role"] or "not counted"
    if role == "kernel-files":
        role = count(library["files"], "kernel file")
    families = ", ".join(family["name"] for family in library["families"])
    show(f"  {library['path']} ({role}{f'; with {families}' if families else ''})")
    labels = {
        "targets": "",
        "embedded": "outside the usual sections: ",
        "empty": "of these, empty: ",
    }
    for key, label in labels.items():
        if library[key]:
            show(f"    {label}" + "  ".join(f"{name}×{n}" for name, n in library[key].items()))
    details = {
        "stored as": [f"{name} {format_size(n)}" for name, n in library["target_bytes"].items()],
        "kernels such as": library["kernels"][:_KERNELS_SHOWN],
        "compressed with": library["compression"],
        "links to": library["links_to"],
    }
    for label, values in details.items():
        if values and everything:
            show(f"    {label} {', '.join(values)}")
