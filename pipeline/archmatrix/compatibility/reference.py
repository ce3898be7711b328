"""Loads the reference facts. Each file in facts/ names its sources."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from archmatrix.model.targets import parse_target


@cache
def facts(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "facts" / f"{name}.toml").read_text("utf-8"))


@dataclass(frozen=True, slots=True)
class Generation:
    name: str
    archs: tuple[str, ...]
    cards: tuple[str, ...]
    only_on: str = ""

    @property
    def vendor(self) -> str:
        return parse_target(self.archs[0]).vendor


@cache
def generations(vendor: str, platform: str) -> tuple[Generation, ...]:
    every = (
        Generation(
            entry["name"], tuple(entry["archs"]), tuple(entry["cards"]), entry.get("only_on", "")
        )
        for entry in facts("generations")["generation"]
    )
    return tuple(each for each in every if each.vendor == vendor and each.only_on in ("", platform))
