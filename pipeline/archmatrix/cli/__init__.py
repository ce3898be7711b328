"""The command line: each command parses its options, calls one function and prints."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from archmatrix import __version__
from archmatrix.cli import check, container, detect, doctor, pipeline, publishing, scan, which
from archmatrix.cli.shared import EXIT_INTERRUPTED, EXIT_NO, EXIT_USAGE
from archmatrix.cli.streams import make_streams_safe
from archmatrix.common.errors import ArchmatrixError, NothingFitsError
from archmatrix.common.text import suggestion
from archmatrix.output.terminal import complain


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name.lower() not in self.commands and not ctx.resilient_parsing:
            ctx.fail(f"there is no command {cmd_name!r}; {suggestion(cmd_name, self.commands)}")
        return self.commands.get(cmd_name.lower())


@click.group(
    cls=_Commands,
    commands=[
        which.which,
        check.check,
        scan.scan,
        detect.detect,
        doctor.doctor,
        container.container,
        *pipeline.COMMANDS,
        *publishing.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="archmatrix")
def archmatrix() -> None:
    """Which GPU architectures are really compiled into published packages."""


def main(arguments: Sequence[str] | None = None) -> int:
    colour = False if os.environ.get("NO_COLOR") else None
    try:
        status = archmatrix.main(arguments, "archmatrix", standalone_mode=False, color=colour)
        return int(status or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
    except click.ClickException as error:
        complain(error.format_message())
    except (click.Abort, KeyboardInterrupt):
        complain("interrupted; finished work is saved, and the same command goes on from there")
        return EXIT_INTERRUPTED
    except NothingFitsError as error:
        complain(str(error))
        return EXIT_NO
    except ArchmatrixError as error:
        complain(str(error))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        complain(f"{place}{error.strerror or error}; nothing stored was lost")
    return EXIT_USAGE


def run() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A decompressing thread needs the GIL for a moment after each chunk. By default it would wait
    # 5 ms for it, several times what the chunk took, whenever tar headers are being parsed.
    sys.setswitchinterval(0.0003)
    make_streams_safe()
    # Records have no cycles, and searching 20,000 of them for any takes longer than loading them.
    gc.set_threshold(200_000)
    status = main()
    if status == EXIT_INTERRUPTED:  # a normal exit would wait for threads that are mid-request
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
