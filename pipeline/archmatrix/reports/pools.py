"""Keeps the page's data small: each distinct value is stored once."""

from collections.abc import Hashable


class ValueTable:
    def __init__(self) -> None:
        self._positions: dict[Hashable, int] = {}

    def __call__(self, value: Hashable) -> int:
        """Its position in `values`."""
        return self._positions.setdefault(value, len(self._positions))

    @property
    def values(self) -> list[Hashable]:
        return list(self._positions)
