"""The command `scan`."""

import click

from archmatrix.commands import options
from archmatrix.commands.options import EXIT_USAGE, answer_each
from archmatrix.inputs.typed import scans_of
from archmatrix.text.scans import scan_json, show_scan
from archmatrix.text.terminal import show, show_json


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--all", "everything", is_flag=True, help="List every library, with its kernels.")
@options.engine
@options.json
def scan(paths: tuple[str, ...], everything: bool, engine: str, as_json: bool) -> int:
    """List the GPU code in a library, archive, folder or image."""

    measured, all_read = answer_each(paths, lambda path: scans_of(path, engine))
    scans = [scan_json(*each) for each in measured]
    if as_json:
        show_json(scans)
    else:
        for position, each in enumerate(scans):
            if position:
                show()
            show_scan(each, everything)
    return 0 if all_read else EXIT_USAGE


COMMANDS = [scan]
