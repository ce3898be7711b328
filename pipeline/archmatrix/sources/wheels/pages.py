"""One page of a wheel index, in HTML or JSON, as the files and folders that it links to."""

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from pypi_simple import (
    DistributionPackage,
    ProjectPage,
    RepositoryPage,
    UnsupportedRepoVersionError,
)

from archmatrix.common.errors import DamagedError

_BAD_PAGE = (
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    RecursionError,
    UnsupportedRepoVersionError,
)
_LOGIN = re.compile(r"<form|password|\b(log|sign)[ -]?in\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class PageEntry:
    """Anything that a page links to."""

    name: str
    details: DistributionPackage
    published: str = ""
    """Only from JSON. download.pytorch.org's HTML gives the date of the last copy instead."""

    @property
    def is_package(self) -> bool:
        return self.name.endswith((".whl", ".tar.gz", ".zip"))


def folder_entry(folder_url: str, name: str, has_metadata: bool) -> PageEntry:
    url = folder_url + quote(name, errors="surrogateescape")
    details = DistributionPackage(
        name, url, None, None, None, {}, None, None, has_metadata=has_metadata
    )
    return PageEntry(name, details)


def parse_page(text: str, url: str, content_type: str) -> list[PageEntry]:
    is_json = "json" in content_type or text.lstrip().startswith("{")
    try:
        files = _from_json(json.loads(text), url) if is_json else _from_html(text, url)
    except _BAD_PAGE as error:
        raise DamagedError("the page is truncated or is not a package index") from error
    # A front page has no packages either, but many links, and perhaps a search form.
    lists_nothing = len(files) < 20 and not any(file.is_package for file in files)
    if lists_nothing and _LOGIN.search(text):
        raise DamagedError("the page is not a package index (a login page?)")
    return files


def _from_json(data: Any, url: str) -> list[PageEntry]:
    if "projects" in data:
        return [folder_entry(url, project["name"], False) for project in data["projects"]]
    for file in data["files"]:  # the key's name before PEP 714
        file.setdefault("core-metadata", file.get("dist-info-metadata"))
    return [
        PageEntry(
            each.filename, each, each.upload_time.date().isoformat() if each.upload_time else ""
        )
        for each in ProjectPage.from_json_data(data, url).packages
    ]


def _from_html(text: str, url: str) -> list[PageEntry]:
    files = []
    for link in RepositoryPage.from_html(text, url).links:
        if "data-dist-info-metadata" in link.attrs:
            link.attrs.setdefault("data-core-metadata", link.attrs["data-dist-info-metadata"])
        # The name comes from the href: a find-links page has folders and %2B in its text.
        path = urlsplit(link.url).path.removesuffix("index.html").rstrip("/")
        name = unquote(path.rpartition("/")[2])
        if link.text.endswith(".whl") and not name.endswith(".whl"):
            name = link.text
        files.append(PageEntry(name, DistributionPackage.from_link(link)))
    return files
