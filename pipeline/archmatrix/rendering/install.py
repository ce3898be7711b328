"""The pip or conda command that installs exactly one build."""

import re
import shlex
from collections.abc import Iterable, Mapping

from archmatrix.model.builds import Build
from archmatrix.model.rows import Row, SourceStatus

_PYPI = "pypi"
# The pytorch channel's builds depend on CUDA libraries from NVIDIA's.
_EXTRA_CHANNELS = {"pytorch": "nvidia", "pytorch-nightly": "nvidia"}


def quote(word: str) -> str:
    """Double quotes where they suffice, since those also work on Windows."""
    if re.fullmatch(r"[\w+=@%:,./<>* -]+", word, re.ASCII) and shlex.quote(word) != word:
        return f'"{word}"'
    return shlex.quote(word)


def pin(build: Build) -> str:
    if build.installer == "pip":
        return f"{build.name}=={build.version}"
    return "=".join(build.package.rsplit("-", 2))


def companion_pins(companions: Mapping[str, Row | None]) -> list[str]:
    return [pin(row.build) for row in companions.values() if row]


def index_url(build: Build, source: SourceStatus) -> str:
    """Empty for PyPI, and a placeholder for an index whose address is not published."""
    if source.home.lower() == _PYPI:
        return ""
    if not source.home:
        return f"<URL of {source.name}>"
    is_root = build.variant and not source.home.endswith((f"/{build.variant}", ".html", ".htm"))
    return f"{source.home}/{build.variant}" if is_root else source.home


def index_option(url: str) -> list[str]:
    return (
        ["--find-links" if url.endswith((".html", ".htm")) else "--index-url", url] if url else []
    )


def install_command(build: Build, source: SourceStatus, others: Iterable[str] = ()) -> str:
    if build.installer == "pip":
        words = ["pip", "install", pin(build), *others, *index_option(index_url(build, source))]
        # To pip, an installed 2.8.0+cu128 already satisfies ==2.8.0.
        words += [] if "+" in build.version else ["--force-reinstall"]
    else:
        channels = source.home or f"<URL of {source.name}>", _EXTRA_CHANNELS.get(source.home)
        holder = ["=".join(build.code_in.rsplit("-", 2))] if build.code_in else []
        options = [word for channel in channels if channel for word in ("-c", channel)]
        words = ["conda", "install", *options, pin(build), *holder, *others]
    return " ".join(map(quote, words))
