"""The format of the stored files: how they are told apart, read and laid out.

msgspec leaves a default out only if it is the very same object. So that equal data gives equal
bytes, a type with `omit_defaults` may have no default but None, False, 0, "" and ().
"""

import json
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

from archmatrix.common.errors import ArchmatrixError, DamagedError
from archmatrix.common.files import short_digest

T = TypeVar("T")

FORMAT = 4
"""Of every file under data/. Raise it only together with a migration from the one before."""
_LINE_LENGTH = 300


class NewerFormatError(ArchmatrixError):
    """A file that a later release wrote. It is neither read nor overwritten."""


class _Header(msgspec.Struct):
    format: int


def read_stored(data: bytes, readers: dict[int, Callable[[bytes], T]]) -> T:
    """Parse a stored file with the one of `readers` that is for its format."""
    try:
        written_in = msgspec.json.decode(data, type=_Header).format
        if written_in > FORMAT:
            raise NewerFormatError(f"written in format {written_in} by a newer archmatrix; upgrade")
        return readers[written_in](data)
    except msgspec.ValidationError as error:
        raise DamagedError(f"not valid: {error}") from error
    except (msgspec.DecodeError, ValueError, KeyError, RecursionError) as error:
        raise DamagedError("truncated or not valid JSON") from error


def as_plain(value: msgspec.Struct) -> dict[str, object]:
    return dict(msgspec.to_builtins(value))


def one_per_line(head: dict[str, object], **lists: Iterable[object]) -> str:
    """Lay a stored file out with one item of its lists on each line, for small diffs."""
    blocks = [
        f'"{name}": [\n' + ",\n".join(map(_on_one_line, items)) + "\n]"
        for name, items in lists.items()
    ]
    return ",\n".join([_on_one_line({"format": FORMAT, **head})[:-1], *blocks]) + "}\n"


def _on_one_line(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def indented(value: msgspec.Struct) -> str:
    """Lay a stored file out for people: a value that fits on a line gets one."""
    return _indented({"format": FORMAT, **as_plain(value)}, "") + "\n"


def _indented(value: object, indent: str) -> str:
    line = json.dumps(value)
    if len(line) <= _LINE_LENGTH or not isinstance(value, dict | list | tuple):
        return line
    inner = indent + " "
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {_indented(item, inner)}" for key, item in value.items()]
    else:
        items = [_indented(item, inner) for item in value]
    return f"{line[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{line[-1]}"


def shared_ids(values: Iterable[T]) -> dict[T, str]:
    """Give ids that never shift to the values that many builds share and a file stores once."""
    ids = {value: short_digest(msgspec.json.encode(value).decode()) for value in set(values)}
    return dict(sorted(ids.items(), key=lambda item: item[1]))


class StoredRequirements(msgspec.Struct, frozen=True):
    id: str
    lines: tuple[str, ...]
