"""The columns of the CSV files. The files, datapackage.json and `load` all follow these."""

from typing import NamedTuple


class Table(NamedTuple):
    description: str
    columns: dict[str, str]


LIST_SEPARATOR = ", "
LIST_COLUMNS = ("architectures", "built_for", "partial", "declared")
NAME_LIST_COLUMNS = ("families", "without")
"""Lists too, but their items may hold spaces."""
VERSION_COLUMNS = ("version", "release", "min_driver")
TYPES = {"count": "integer", "published": "date"}
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")

_PACKAGE = "The file name without its extension."
_NAME = "The package's name."
_SOURCE = "The name of the channel or index."
_PLATFORM = "The platform as conda spells it, for wheels too: linux-64."
_VARIANT = "The index folder of a wheel, such as cu128."
_TOOLKIT = "The toolkit it was built with: cuda12.6 or rocm7.2. Empty if not known."
_RELEASE = "The version without a local part such as +cu126."
_EVIDENCE = "scanned, or imported from a bare list."
_WITHDRAWN = "removed or yanked, if the source has withdrawn it."

TABLES = {
    "table": Table(
        "One row per build that has GPU code. Lists are in natural order, joined by ', '.",
        {
            "package": _PACKAGE,
            "architectures": "Every target in the package's own libraries, with PTX written sm_NN.",
            "name": _NAME,
            "version": "The package's version, as its installer takes it.",
            "source": _SOURCE,
            "platform": _PLATFORM,
            "variant": _VARIANT,
            "python": (
                "py311; py313t if free-threaded; py39+ for the stable ABI; py3 or empty for any."
            ),
            "toolkit": _TOOLKIT,
            "built_for": "What the package's own code is compiled for. compute_NN is PTX.",
            "partial": "The rest of architectures: only guests or a few kernels have these.",
            "declared": "The list that the build itself embeds, if any.",
            "min_driver": "The oldest NVIDIA driver that runs its machine code on this platform.",
            "published": "The date, where the index has a reliable one.",
            "evidence": _EVIDENCE,
            "withdrawn": _WITHDRAWN,
            "sha256": "The archive's hash as the index claims it. May be empty.",
            "release": _RELEASE,
        },
    ),
    "targets": Table(
        "The GPU code in long form: one row per build, library and target.",
        {
            "build": (
                "The build's package in table.csv. With source, platform and variant it is unique."
            ),
            "library": "The library's path in the archive that holds the code.",
            "target": "sm_86, compute_90 or gfx90a.",
            "kind": "sass, ptx, gfx, or other for code that no driver loads, such as LTO-IR.",
            "count": "The number of entries, normally one per source file.",
            "role": "main, secondary, alternative, or bundled for a vendor's library.",
            "source": _SOURCE,
            "platform": _PLATFORM,
            "variant": _VARIANT,
            "families": "The guest kernels in this library that have this target: FlashAttention.",
        },
    ),
    "support": Table(
        "The verdict of each release on each capability, given a driver that suits both.",
        {
            "release": _RELEASE,
            "toolkit": _TOOLKIT,
            "platform": _PLATFORM,
            "capability": "The GPU's architecture: sm_86 or gfx90a.",
            "generation": "The GPU generation that has this capability: Ampere.",
            "verdict": "native, jit, no or unknown.",
            "via": "The target that serves the capability.",
            "caveat": (
                "few-kernels on a no that has some code, or cudnn where its cuDNN lacks the card."
            ),
            "name": _NAME,
            "source": _SOURCE,
            "variant": _VARIANT,
            "python": "The Python builds that this holds for.",
            "withdrawn": _WITHDRAWN,
            "without": "The guest kernels that it lacks on this capability, although it runs.",
        },
    ),
    "unscanned": Table(
        "The selected builds that have no row in table.csv.",
        {
            "package": _PACKAGE,
            "source": _SOURCE,
            "platform": _PLATFORM,
            "state": "pending, failed, missing-dependency, no-gpu-code or external.",
            "reason": "Why, in words.",
            "variant": _VARIANT,
        },
    ),
}
