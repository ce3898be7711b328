"""Reading what people type and save, and writing for them."""

import difflib
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

import click
import webencodings

from archmatrix.common.errors import UsageError

MOST_NAMED = 4
"""A longer list is shortened, so that its sentence stays readable."""
_SIZE_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(saved: bytes) -> str:
    """Decode a file that a person saved: UTF-8, or what its BOM says, with any line ending."""
    text: str = webencodings.decode(saved, webencodings.UTF8)[0]
    return text.replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """Escape whatever could break a line or steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def quote(word: str) -> str:
    """Quote a word for a shell, with double quotes where they suffice, as Windows has those."""
    if re.fullmatch(r"[\w+=@%:,./<>*\[\] -]+", word, re.ASCII) and shlex.quote(word) != word:
        return f'"{word}"'
    return shlex.quote(word)


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


_MOST_CHOICES = 12


def suggestion(typed: str, choices: Iterable[str], otherwise: str = "") -> str:
    """Return the end of a message about an unknown word: the nearest choice, or else all of them.

    `otherwise` stands in for a list that is too long to read.
    """
    known = sorted(choices)
    if near := difflib.get_close_matches(typed.lower(), known, n=1):
        return f"did you mean {near[0]!r}?"
    if otherwise and len(known) > _MOST_CHOICES:
        return otherwise
    return f"choose from {', '.join(known)}"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(words: Iterable[str]) -> str:
    """Join as in a sentence: "a, b and c"."""
    *first, last = list(words) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def some_of(names: Sequence[str]) -> str:
    """Join names as `listed` does, but end a long list in "and 9 more"."""
    shown = names[: MOST_NAMED - 1]
    rest = f"{len(names) - len(shown):,} more"
    return listed(names if len(names) <= MOST_NAMED else [*shown, rest])


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?", text.strip().lower())
    if not match:
        raise UsageError(f"{text!r} is not a size; write it like 500MB or 5GB")
    return round(float(match[1]) * int((1024 if match[3] else 1000) ** _SIZE_UNITS[match[2] or ""]))


def parse_duration(text: str) -> float:
    """Return the seconds in "90", "45m" or "5h30m"."""
    number = r"(\d+(?:\.\d+)?)"
    compact = text.lower().replace(" ", "")
    match = re.fullmatch(f"(?:{number}h)?(?:{number}m(?:in)?)?(?:{number}s?)?", compact)
    if not match or not compact:
        raise UsageError(f"{text!r} is not a duration; write it like 90s, 45m or 5h30m")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return hours * 3600 + minutes * 60 + seconds


_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def escape_markdown(text: str) -> str:
    """Escape a package's text so that it stays text. An underscore in a word already does."""
    special = r"[&<>\\`*\[\]|~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)"
    return re.sub(special, lambda match: _ENTITIES.get(match[0], "\\" + match[0]), text)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield the lines of a Markdown table. The cells must be escaped already."""
    yield f"| {' | '.join(header)} |"
    yield "|" + "---|" * len(header)
    for row in rows:
        yield f"| {' | '.join(row)} |"
    yield ""


def mention(message: str) -> None:
    click.echo(printable(message), err=True)


def complain(message: str) -> None:
    click.echo("error: " + "\n".join(map(printable, message.split("\n"))), err=True)


# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def without_formula(cell: str) -> str:
    """Keep a spreadsheet from taking a cell of a CSV file for a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell
