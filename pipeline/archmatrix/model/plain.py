"""Frozen dataclasses to plain JSON values and back, with types checked on the way in."""

import dataclasses
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from archmatrix.model.errors import DamagedError

T = TypeVar("T")


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(kind)}


def to_plain(value: Any) -> Any:
    """Fields that have their default are left out, which keeps stored files small."""
    if value is None or isinstance(value, str | int | dict):
        return value
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    kind: Any = type(value)
    return {
        name: to_plain(item)
        for name, default in _defaults(kind).items()
        if (item := getattr(value, name)) != default
    }


def from_plain(kind: type[T], value: Any) -> T:
    """Keys that this release does not know are ignored."""
    try:
        result: T = _reader(typing.cast(Any, kind))(value)
    except (TypeError, AttributeError) as error:
        raise DamagedError(f"not a valid {kind.__name__.lower()}") from error
    return result


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        make: Any = kind
        fields = {name: _reader(hint) for name, hint in typing.get_type_hints(kind).items()}
        return lambda value: make(**{k: fields[k](v) for k, v in value.items() if k in fields})
    if origin is tuple:
        item, sequence = _reader(arguments[0]), _reader(list)
        return lambda value: tuple(map(item, sequence(value)))
    if origin is dict:
        item = _reader(arguments[1])
        return lambda value: {key: item(entry) for key, entry in value.items()}
    if origin is types.UnionType:
        present = _reader(arguments[0])
        return lambda value: None if value is None else present(value)

    def checked(value: Any) -> Any:
        if type(value) is kind or value in arguments:
            return value
        raise TypeError(value)

    return checked
