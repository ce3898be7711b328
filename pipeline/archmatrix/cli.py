"""The command line. Each command is a module in `commands/`."""

import gc
import io
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn, TextIO

import click

from archmatrix import __version__
from archmatrix.commands.options import EXIT_INTERRUPTED, EXIT_NO, EXIT_USAGE
from archmatrix.common.errors import ArchmatrixError, NothingFitsError
from archmatrix.common.text import complain, suggestion

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Forgiving(io.FileIO):
    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


def _make_streams_safe() -> None:
    """Keep a closed pipe from stopping a run: `| head` must not cost anybody the reports."""
    sys.stdout, sys.stderr = _safe(sys.stdout), _safe(sys.stderr)


def _safe(stream: TextIO | None) -> TextIO:
    if stream is None:  # it was closed before the start
        return io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8", "backslashreplace")
    if stream.isatty() and isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
        return stream
    file = io.BufferedWriter(_Forgiving(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(file, stream.encoding, "backslashreplace", line_buffering=True)


# By the heading under which --help lists it, each command and its module.
_GROUPS = {
    "Ask a question": {
        name: name
        for name in (
            *("which", "check", "doctor", "explain", "diff"),
            *("audit", "scan", "detect", "container"),
        )
    },
    "Make and publish the table": {
        **dict.fromkeys(("table", "survey"), "table"),
        **dict.fromkeys(("merge", "publish", "health", "import"), "publish"),
    },
    "Run one stage of the table": dict.fromkeys(
        ("fetch", "select", "download", "extract", "inspect", "summarize", "report"), "table"
    ),
}
_MODULES = {name: module for group in _GROUPS.values() for name, module in group.items()}


class _LazyCommands(Mapping[str, click.Command]):
    """A command's module is imported only when it is used, so that each starts quickly."""

    def __getitem__(self, name: str) -> click.Command:
        module = import_module(f"archmatrix.commands.{_MODULES[name]}")
        found: click.Command = next(each for each in module.COMMANDS if each.name == name)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __len__(self) -> int:
        return len(_MODULES)


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in _GROUPS.items():
            with formatter.section(heading):
                rows = [
                    (f"{name:<9}", self.commands[name].get_short_help_str(limit=120))
                    for name in names
                ]
                formatter.write_dl(rows)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name.lower() not in self.commands and not ctx.resilient_parsing:
            hint = suggestion(cmd_name, self.commands, "`archmatrix --help` lists them")
            ctx.fail(f"there is no command {cmd_name!r}; {hint}")
        return self.commands.get(cmd_name.lower())


@click.group(
    cls=_Commands,
    commands=_LazyCommands(),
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
    _make_streams_safe()
    # Records have no cycles, and searching 20,000 of them for any takes longer than loading them.
    gc.set_threshold(200_000)
    status = main()
    if status == EXIT_INTERRUPTED:  # a normal exit would wait for threads that are mid-request
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
