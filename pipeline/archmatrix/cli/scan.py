"""The command `scan`."""

from typing import Any

import click

from archmatrix.cli import options, output
from archmatrix.cli.output import aligned, show, show_json


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@options.engine
@options.json
def scan(paths: tuple[str, ...], engine: str, as_json: bool) -> int:
    """List the GPU code in a library, archive or folder."""
    from archmatrix.inventory.files import measure_path
    from archmatrix.questions.scan import scan_json

    measured, all_read = output.answer_each(paths, lambda path: measure_path(path, engine))
    scans = [scan_json(each) for each in measured]
    if as_json:
        show_json(scans)
    else:
        for position, each in enumerate(scans):
            if position:
                show()
            _show_scan(each)
    return 0 if all_read else output.EXIT_USAGE


def _show_scan(scan: dict[str, Any]) -> None:
    show(scan["path"], bold=True)
    if not scan["architectures"] and not scan["unmeasured"]:
        show("  no GPU code" + (" of its own" if scan["libraries"] else ""))
    unknown = scan["unmeasured"] and f"unknown: {scan['unmeasured']}"
    facts = [
        ("built for", ", ".join(scan["built_for"]) or unknown),
        ("only a few kernels", ", ".join(scan["partial"])),
        ("declared", ", ".join(scan["declared"])),
    ]
    for line in aligned([fact for fact in facts if fact[1]]):
        show(f"  {line}")
    for library in scan["libraries"]:
        role = "external" if library["external"] else library["role"] or "not counted"
        show(f"  {library['path']} ({role})")
        for label, key in ("", "targets"), ("outside the usual sections: ", "embedded"):
            if library[key]:
                show(f"    {label}" + "  ".join(f"{name}×{n}" for name, n in library[key].items()))
