"""The command that installs one build, with what has to come along."""

from collections.abc import Iterable, Mapping

from archmatrix.common.text import command_line
from archmatrix.model.rows import Row, Summary
from archmatrix.sources.kinds import kind_of


def companion_pins(companions: Mapping[str, Row | None]) -> list[str]:
    return [kind_of(row.build.installer).pin(row.build) for row in companions.values() if row]


def install_command(row: Row, summary: Summary, others: Iterable[str]) -> str:
    build = row.build
    words = kind_of(build.installer).install_words(build, summary.source(build.source), others)
    return command_line(words)
