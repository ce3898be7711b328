"""Rows that deserve a second look, each with the difference in words."""

from collections import defaultdict

from archmatrix.model.rows import Row
from archmatrix.model.targets import parse_target, sort_targets


def unlike_declared(rows: list[Row]) -> list[tuple[Row, str]]:
    found = []
    for row in rows:
        if row.code.arch_flags and row.code.built_for:
            declared, built = _comparable(row.code.arch_flags), _comparable(row.code.built_for)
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
    families = defaultdict(list)
    for row in rows:
        families[row.sibling_key].append(row)
    found = []
    for row in (row for row in rows if row.state == "imported"):
        # A rebuild for the same Python may have changed its list on purpose.
        siblings = (
            each for each in families[row.sibling_key] if each.build.python != row.build.python
        )
        theirs = {name for each in siblings for name in each.code.architectures}
        if missing := theirs - set(row.code.architectures):
            found.append((row, f"lacks {', '.join(sort_targets(missing))}"))
    return found
