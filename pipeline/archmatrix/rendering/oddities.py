"""Rows that deserve a second look, each with the difference in words."""

from collections import defaultdict

from archmatrix.model.rows import Row
from archmatrix.model.targets import parse_target, sort_targets


def unlike_declared(rows: list[Row]) -> list[tuple[Row, str]]:
    found = []
    for row in rows:
        if row.declared and row.code.built_for:
            declared, built = _comparable(row.declared), _comparable(row.code.built_for)
            differences = [
                f"{verb} {', '.join(sort_targets(names))}"
                for verb, names in (
                    ("declares but lacks", declared - built),
                    ("has undeclared", built - declared),
                )
                if names
            ]
            if differences:
                found.append((row, ", and ".join(differences)))
    return found


def _comparable(names: tuple[str, ...]) -> set[str]:
    """A declared gfx90a stands for the code of both xnack settings."""
    return {name.partition(":")[0] if parse_target(name).kind == "gfx" else name for name in names}


def lacking_beside_siblings(rows: list[Row]) -> list[tuple[Row, str]]:
    """An imported list that was made from an interrupted unpacking lacks some architectures."""
    if not any(row.state == "imported" for row in rows):
        return []
    family: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for row in rows:
        family[row.build.family].update(row.code.architectures)
    return [
        (row, f"lacks {', '.join(sort_targets(missing))}")
        for row in rows
        if row.state == "imported"
        and (missing := family[row.build.family] - set(row.code.architectures))
    ]
