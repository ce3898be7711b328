"""Python versions as labels: py311, py313t (free-threaded), py39+ (and later), py3."""

import re
from collections.abc import Iterable
from functools import cache

from packaging.tags import Tag, compatible_tags, cpython_tags, parse_tag

from archmatrix.common.errors import UsageError
from archmatrix.model.versions import numbers, satisfies

RELEASED_PYTHONS = tuple(f"py3{minor}" for minor in range(6, 16))
"""For lists to choose from. A later one is understood all the same."""
_TYPED = re.compile(
    r"(?:python|py|cp)? ?([23])\.?([0-9]{1,2})(?:\.[0-9]+(?:(?:a|b|rc)[0-9]+)?\+?)?(t?)"
)


def parse_python(typed: str) -> str:
    """Read a Python version as people type it: 3.11, 3.11.7, py311, cp313t."""
    if not isinstance(typed, str):
        raise UsageError("give the Python version as a string, since 3.10 and 3.1 are one number")
    match = _TYPED.fullmatch(typed.strip().lower())
    if not match:
        raise UsageError(f"{typed!r} is not a Python version; write it like 3.12")
    return f"py{match[1]}{match[2]}{match[3]}"


@cache
def python_title(label: str) -> str:
    """Spell the label py311 as 3.11."""
    return re.sub(r"^py([0-9])(?=[0-9])", r"\1.", label).removeprefix("py")


def python_order(label: str) -> tuple[tuple[int, ...], str]:
    return numbers(python_title(label)), label


def python_range(labels: Iterable[str]) -> str:
    """Spell Pythons as a range if they have no holes, and else as a list."""
    titles = [python_title(label) for label in labels]
    plain = [title for title in titles if title.replace(".", "").isdigit() and "." in title]
    versions = [numbers(title) for title in plain]
    if len(plain) > 2 and versions[-1] == (versions[0][0], versions[0][1] + len(plain) - 1):
        return ", ".join([f"{plain[0]}–{plain[-1]}", *(t for t in titles if t not in plain)])
    return ", ".join(titles)


@cache
def expand_tags(tags: tuple[str, ...]) -> frozenset[Tag]:
    """Expand compressed sets of wheel tags. One that does not parse is left out."""
    expanded: set[Tag] = set()
    for text in tags:
        try:
            expanded |= parse_tag(text)
        except ValueError:
            continue
    return frozenset(expanded)


def python_label(tags: Iterable[Tag]) -> str:
    newest = max(tags, key=lambda tag: (numbers(tag.interpreter), str(tag)), default=None)
    if newest is None:
        return ""
    label = re.sub("^cp", "py", newest.interpreter)
    is_lower_bound = re.fullmatch("py[0-9]{2,}", newest.interpreter)
    if newest.abi.startswith("abi3") or is_lower_bound:
        return f"{label}+"
    return f"{label}t" if newest.abi.endswith("t") else label


@cache
def python_fits(tags: tuple[str, ...], label: str, requires_python: str, wanted: str) -> bool:
    """Whether a build installs on `wanted`: by its wheel tags, or without any by its label."""
    version = python_title(wanted).rstrip("t+")
    if tags and "." in version:
        offered = {(tag.interpreter, tag.abi) for tag in expand_tags(tags)}
        fits = not offered.isdisjoint(_accepted_by(numbers(version), wanted.endswith("t")))
    elif label.endswith("+"):
        fits = numbers(version) >= numbers(python_title(label)) and not wanted.endswith("t")
    else:
        fits = label in (wanted, wanted[:3], "")
    return fits and satisfies(f"{version}.99", requires_python)  # any patch release will do


def abis_of(version: tuple[int, ...], is_free_threaded: bool) -> list[str]:
    interpreter = f"cp{version[0]}{version[1]}"
    if is_free_threaded:
        return [f"{interpreter}t"]
    return [f"{interpreter}m", f"{interpreter}mu"] if version < (3, 8) else [interpreter]


@cache
def _accepted_by(version: tuple[int, ...], is_free_threaded: bool) -> set[tuple[str, str]]:
    """The interpreter and ABI of each tag that this CPython installs."""
    interpreter, abis = f"cp{version[0]}{version[1]}", abis_of(version, is_free_threaded)
    tags = [*cpython_tags(version, abis, ["any"]), *compatible_tags(version, interpreter, ["any"])]
    return {(tag.interpreter, tag.abi) for tag in tags}
