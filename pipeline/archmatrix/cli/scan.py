"""The command `scan`."""

from typing import Any

import click

from archmatrix.cli import options
from archmatrix.cli.shared import EXIT_USAGE, answer_each
from archmatrix.common.text import count, format_size
from archmatrix.output.terminal import aligned, show, show_json

_LIBRARIES_SHOWN = 8
_KERNELS_SHOWN = 6


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--all", "everything", is_flag=True, help="List every library, with its kernels.")
@options.engine
@options.json
def scan(paths: tuple[str, ...], everything: bool, engine: str, as_json: bool) -> int:
    """List the GPU code in a library, archive or folder."""
    from archmatrix.inventory.files import measure_path
    from archmatrix.questions.scan import scan_json

    measured, all_read = answer_each(paths, lambda path: measure_path(path, engine))
    scans = [scan_json(each) for each in measured]
    if as_json:
        show_json(scans)
    else:
        for position, each in enumerate(scans):
            if position:
                show()
            _show_scan(each, everything)
    return 0 if all_read else EXIT_USAGE


def _show_scan(scan: dict[str, Any], everything: bool) -> None:
    show(scan["path"], bold=True)
    if not scan["architectures"] and not scan["unmeasured"]:
        show("  no GPU code" + (" of its own" if scan["libraries"] else ""))
    unknown = scan["unmeasured"] and f"unknown: {scan['unmeasured']}"
    facts = [
        ("built for", ", ".join(scan["built_for"]) or unknown),
        ("only a few kernels", ", ".join(scan["partial"])),
        ("declared", ", ".join(scan["declared"])),
        ("toolkit", scan["toolkit"]),
        *((f"guest: {each['name']}", ", ".join(each["targets"])) for each in scan["families"]),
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
    guests = ", ".join(family["name"] for family in library["families"])
    show(f"  {library['path']} ({role}{f'; with {guests}' if guests else ''})")
    for label, key in ("", "targets"), ("outside the usual sections: ", "embedded"):
        if library[key]:
            show(f"    {label}" + "  ".join(f"{name}×{n}" for name, n in library[key].items()))
    details = {
        "kernels such as": library["kernels"][:_KERNELS_SHOWN],
        "compressed with": library["compression"],
        "links to": library["links_to"],
    }
    for label, values in details.items():
        if values and everything:
            show(f"    {label} {', '.join(values)}")
