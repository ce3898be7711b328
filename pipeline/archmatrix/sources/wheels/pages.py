"""One page of a wheel index, in HTML or JSON, as the files and folders that it links to.

Neither form is built up as a tree, which would take twenty times the size of the page.
"""

import re
import warnings
from collections.abc import Callable
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit

import msgspec
from msgspec import Struct, field
from pypi_simple import (
    Link,
    UnexpectedRepoVersionWarning,
    UnsupportedRepoVersionError,
)
from pypi_simple.html_stream import LinkParser

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError

_BAD_PAGE = (
    UnsupportedRepoVersionError,
    ValueError,
    AssertionError,
    RecursionError,
    msgspec.DecodeError,
)
_LOGIN = re.compile(r"<form|password|\b(log|sign)[ -]?in\b", re.IGNORECASE)
_BAD_LINK = "a link on the page is not valid"
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


OnFlaw = Callable[[str], None]


# A later minor version of the API is compatible, and no reason to print a Python warning.
warnings.filterwarnings("ignore", category=UnexpectedRepoVersionWarning)


class PageEntry(Struct, frozen=True, gc=False):
    """Anything that a page links to."""

    name: str
    url: str
    has_metadata: bool = False
    metadata_sha256: str = ""
    sha256: str = ""
    md5: str = ""
    size: int | None = None
    is_yanked: bool = False
    requires_python: str = ""
    published: str = ""
    is_from_html: bool = False

    @property
    def is_package(self) -> bool:
        return self.name.endswith((".whl", ".tar.gz", ".zip"))


def folder_entry(folder_url: str, name: str, has_metadata: bool) -> PageEntry:
    return PageEntry(name, folder_url + quote(name, errors="surrogateescape"), has_metadata)


def parse_page(text: str, url: str, content_type: str, on_flaw: OnFlaw) -> list[PageEntry]:
    """Parse an index's page. `on_flaw` is told if it may have more files than could be read."""
    is_json = "json" in content_type or re.match(r"\s*\{", text)
    try:
        files = (_from_json if is_json else _from_html)(text, url, on_flaw)
    except _BAD_PAGE as error:
        raise DamagedError("the page is truncated or is not a package index") from error
    # A front page has no packages either, but many links, and perhaps a search form.
    lists_nothing = len(files) < 20 and not any(file.is_package for file in files)
    if lists_nothing and _LOGIN.search(text):
        raise DamagedError("the page is not a package index (a login page?)")
    return files


class _JsonFile(Struct, rename="kebab"):
    filename: str
    url: str
    hashes: dict[str, str] | None = None
    size: int | None = None
    yanked: bool | str | None = None
    requires_python: str | None = None
    upload_time: str | None = None
    core_metadata: bool | dict[str, str] | None = None
    dist_info_metadata: bool | dict[str, str] | None = None
    """The name of `core_metadata` before PEP 714."""


class _JsonProject(Struct):
    name: str


class _JsonMeta(Struct, rename="kebab"):
    api_version: str = "1.0"


class _JsonPage(Struct):
    meta: _JsonMeta = field(default_factory=_JsonMeta)
    projects: list[_JsonProject] | None = None
    files: list[msgspec.Raw] | None = None


def _from_json(text: str, url: str, on_flaw: OnFlaw) -> list[PageEntry]:
    page = msgspec.json.decode(text, type=_JsonPage)
    if page.meta.api_version.partition(".")[0] != "1":  # PEP 629
        raise ValueError(page.meta.api_version)
    if page.projects is not None:
        return [folder_entry(url, project.name, False) for project in page.projects]
    if page.files is None:
        raise ValueError("no files")
    limits.enforce(len(page.files), limits.PAGE_LINKS, "the number of links")
    decoder = msgspec.json.Decoder(_JsonFile, strict=False)
    entries = []
    for raw in page.files:
        try:
            entries.append(_json_entry(decoder.decode(raw), url))
        except _BAD_PAGE:
            on_flaw(_BAD_LINK)
    return entries


def _json_entry(file: _JsonFile, page_url: str) -> PageEntry:
    hashes = file.hashes or {}
    metadata = file.dist_info_metadata if file.core_metadata is None else file.core_metadata
    date = _DATE.match(file.upload_time or "")
    return PageEntry(
        file.filename,
        urldefrag(urljoin(page_url, file.url)).url,
        has_metadata=metadata not in (None, False),
        metadata_sha256=metadata.get("sha256", "").lower() if isinstance(metadata, dict) else "",
        sha256=hashes.get("sha256", "").lower(),
        md5=hashes.get("md5", "").lower(),
        size=max(file.size or 0, 0) or None,  # some servers write 0 for a size they do not know
        is_yanked=file.yanked not in (None, False),
        requires_python=file.requires_python or "",
        published=date[0] if date else "",
    )


class _LinkParser(LinkParser):
    """pypi-simple's parser, except that one bad link does not end the page."""

    has_a_bad_link = False

    def end_link_tag(self) -> None:
        try:
            super().end_link_tag()
        except ValueError:
            self.has_a_bad_link = True
        limits.enforce(len(self.finished_links), limits.PAGE_LINKS, "the number of links")


def _from_html(text: str, url: str, on_flaw: OnFlaw) -> list[PageEntry]:
    parser = _LinkParser(url)
    parser.feed(text)
    if parser.link_tag_stack or text.rfind("<") > text.rfind(">"):
        on_flaw("the page is cut short")
    parser.close()
    if parser.has_a_bad_link:
        on_flaw(_BAD_LINK)
    return [_html_entry(link) for link in parser.fetch_links()]


def _html_entry(link: Link) -> PageEntry:
    url, fragment = urldefrag(link.url)
    # The name comes from the href: a find-links page has folders and %2B in its text.
    path = urlsplit(url).path.removesuffix("index.html").rstrip("/")
    name = unquote(path.rpartition("/")[2])
    data = {key.removeprefix("data-"): str(value) for key, value in link.attrs.items()}
    metadata = data.get("core-metadata", data.get("dist-info-metadata", ""))
    date = _DATE.match(data.get("upload-time", ""))
    return PageEntry(
        link.text if link.text.endswith(".whl") and not name.endswith(".whl") else name,
        url,
        has_metadata=bool(re.fullmatch(r"true|\w+=[0-9a-f]+", metadata.lower())),
        metadata_sha256=_digest("sha256", metadata),
        sha256=_digest("sha256", fragment),
        md5=_digest("md5", fragment),
        is_yanked="yanked" in data,
        requires_python=data.get("requires-python", ""),
        published=date[0] if date else "",
        is_from_html=True,
    )


def _digest(algorithm: str, claim: str) -> str:
    name, _, value = claim.partition("=")
    return value.lower() if name == algorithm else ""
