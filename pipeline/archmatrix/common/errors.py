"""The expected errors. Each message names the input, the cause and, if there is one, a way out."""

import csv
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager


class ArchmatrixError(Exception):
    """Anything that is reported in a line or two instead of a traceback."""


class UsageError(ArchmatrixError, ValueError):
    """An option, name or setting that cannot be understood."""


class DamagedError(ArchmatrixError, ValueError):
    """Bytes that are not what their format, hash or size promises, or that exceed a limit."""


class SourceError(ArchmatrixError):
    """A channel or index that did not deliver."""


class NotFoundError(SourceError):
    """The source answered that it has no such file."""


class NothingFitsError(ArchmatrixError):
    """A sound request whose answer is no. The command exits 1, not 2."""


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put the name of a file or an image in front of any expected error in reading it."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{place}: {error.strerror or error}") from error
    except (tomllib.TOMLDecodeError, csv.Error) as error:
        raise UsageError(f"{place}: {error}") from error
    except RecursionError:
        raise UsageError(f"{place}: it is nested too deeply") from None
    except ArchmatrixError as error:
        error.args = (f"{place}: {error}",)
        raise
