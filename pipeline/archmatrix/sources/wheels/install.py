"""Tells pip where to find a wheel."""

from archmatrix.model.builds import Build
from archmatrix.model.rows import SourceStatus
from archmatrix.sources.config import PYPI

_PAGE_ENDINGS = (".html", ".htm")


def index_url(build: Build, source: SourceStatus) -> str:
    """Empty for PyPI, and a placeholder for an index whose address is not published."""
    if source.home.lower() == PYPI:
        return ""
    if not source.home:
        return f"<URL of {source.name}>"
    is_root = build.variant and not source.home.endswith((f"/{build.variant}", *_PAGE_ENDINGS))
    return f"{source.home}/{build.variant}" if is_root else source.home


def index_options(url: str) -> tuple[str, ...]:
    if not url:
        return ()
    return "--find-links" if url.endswith(_PAGE_ENDINGS) else "--index-url", url
