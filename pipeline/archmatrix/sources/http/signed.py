"""Keeps the signatures of an index's links, as in x.whl?sig=…, off the disk.

A cached page has a mark in place of each. It names the page, which is read again for the signature
when the file is wanted. So a signature is also never older than that request.
"""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote, urljoin

_MARK = "?signed-on="
_SIGNED_FILE = re.compile(rb"""(\.(?:whl|zip|tgz|tar\.\w+))\?[^"'#\s<>]+""")


def with_marks(chunks: Iterable[bytes], page: str) -> Iterator[bytes]:
    """Put the mark in place of every signature. `page` is its path below the index."""
    mark = (_MARK + quote(page, safe="")).encode()
    yield _SIGNED_FILE.sub(lambda match: match[1] + mark, b"".join(chunks))


def split_mark(url: str) -> tuple[str, str | None]:
    """Return a URL without its mark, and the path of the page that has its signature."""
    plain, mark, page = url.partition(_MARK)
    return plain, unquote(page) if mark else None


def signatures_on(text: str, page_url: str) -> dict[str, str]:
    """Return the query of each signed link of a page in HTML or JSON, by the rest of its URL."""
    found = {}
    for link in re.findall(r"""["']([^"'\s<>?]*\?[^"'#\s<>]+)""", text):
        written = re.sub(r"&amp;|&#38;|\\u0026", "&", link).replace("\\/", "/")
        path, _, query = written.partition("?")
        found[urljoin(page_url, path)] = query
    return found
