"""Keeps the signatures of an index's links, as in x.whl?sig=…, off the disk.

A stored link has a mark in place of its query. The mark names the page, which is read again for the
signature when the file is wanted. So a signature is also never older than that request.
"""

from urllib.parse import quote, unquote

_MARK = "?signed-on="


def with_mark(url: str, page: str, name: str) -> str:
    """Put the mark in place of a link's query. `page` is its page's path below the index."""
    plain, _, query = url.partition("?")
    return f"{plain}{_MARK}{quote(page, safe='')}/{quote(name, safe='')}" if query else url


def split_mark(url: str) -> tuple[str, str | None, str]:
    """Return a URL without its mark, the page that has its signature, and its name on that page."""
    plain, mark, place = url.partition(_MARK)
    page, _, name = place.partition("/")
    return plain, unquote(page) if mark else None, unquote(name)
