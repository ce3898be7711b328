"""Walks a wheel index: simple pages in HTML or JSON, find-links pages, variant folders."""

import json
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    DistributionPackage,
    ProjectPage,
    RepositoryPage,
    UnsupportedRepoVersionError,
)

from archmatrix.model import limits
from archmatrix.model.errors import DamagedError, NotFoundError, SourceError
from archmatrix.model.files import safe_name
from archmatrix.model.text import decode
from archmatrix.model.versions import canonical_name, toolkit_in
from archmatrix.sources.http import Client, RefusedError
from archmatrix.sources.locations import candidates, local_path
from archmatrix.sources.pages import fetch_page
from archmatrix.sources.source import Source
from archmatrix.sources.wheel_builds import Link

PARALLEL_REQUESTS = 6
_FILES = (".whl", ".tar.gz", ".zip")
_VARIANT = re.compile(r"(cpu|xpu|cu[0-9]{2,}|rocm[0-9][0-9.]*)([_-](full|cxx11-abi|pypi_\w+))?")


@dataclass(frozen=True, slots=True)
class _File:
    """Anything that a page links to."""

    name: str
    listed: DistributionPackage
    dated: bool = False


class IndexWalk:
    def __init__(self, source: Source, client: Client, folder: Path) -> None:
        self._source, self._client, self._folder = source, client, folder
        self._root = source.location.url
        self.faults: list[str] = []

    def links(self, projects: list[str]) -> list[Link]:
        """Every wheel of these projects. Raises if the index as a whole did not answer."""
        if self._root.endswith((".html", ".htm")):
            return self._wheels(projects, {"": self._page("", required=True) or []})
        # The first page is asked for alone, so that a dead host is given up on once.
        pages = {f"{projects[0]}/": self._page(f"{projects[0]}/")}
        pages |= self._pages(f"{project}/" for project in projects[1:])
        files = [file for page in pages.values() for file in page or ()]
        variants = {_own_variant(file.listed.url) for file in files} - {""}
        # The front page of a plain simple index names every project, so it is left alone.
        if self._source.variants or variants or not files:
            pages |= self._pages([""])
            variants |= {f.name for f in pages[""] or () if _VARIANT.fullmatch(f.name)}
        if not _VARIANT.fullmatch(self._root.rpartition("/")[2]):
            pages |= self._pages(f"{v}/{name}/" for v in sorted(variants) for name in projects)
            flat = [
                v for v in sorted(variants) if all(pages[f"{v}/{n}/"] is None for n in projects)
            ]
            pages |= self._pages(f"{variant}/" for variant in flat)
        answered = {path: page for path, page in pages.items() if page is not None}
        if not any(answered.values()) and self.faults:
            raise SourceError(self.faults[0])
        if not answered:
            raise NotFoundError(f"it has no page for {', '.join(projects)}")
        names = (file.name for page in answered.values() for file in page)
        if not self._source.location.is_local and not any(name.endswith(_FILES) for name in names):
            if any(path for path in answered):
                raise SourceError("its pages list no packages (a login or error page?)")
            raise NotFoundError(f"it has no page for {', '.join(projects)}")
        return self._wheels(projects, answered)

    def _pages(self, paths: Iterable[str]) -> dict[str, list[_File] | None]:
        def page(path: str) -> list[_File] | None:
            try:
                return self._page(path)
            except (SourceError, DamagedError) as error:
                self.faults.append(f"{path or 'front page'}: {error}")
                return None

        wanted = list(paths)
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            return dict(zip(wanted, threads.map(page, wanted), strict=True))

    def _page(self, path: str, *, required: bool = False) -> list[_File] | None:
        """None where the index has no such page."""
        url = self._root if required else f"{self._root}/{path}"
        if self._source.location.is_local and local_path(url).is_dir():
            names = sorted(entry.name for entry in local_path(url).iterdir())
            page_name = next((name for name in ("index.html", "index.json") if name in names), None)
            if not page_name:
                return [_folder_entry(url, name, f"{name}.metadata" in names) for name in names]
            url += page_name
        copy = self._folder / f"{safe_name(path)}.page"
        try:
            page = fetch_page(
                self._client, url, copy, limits.WHEEL_PAGE_BYTES, accept=ACCEPT_JSON_PREFERRED
            )
        except (NotFoundError, RefusedError) as error:
            # S3, and so download.pytorch.org, answers 403 for what is not there.
            if required or (isinstance(error, RefusedError) and error.status != 403):
                raise
            return None
        return _parse(decode(copy.read_bytes()), page.final_url, page.content_type, bool(path))

    def _wheels(self, projects: list[str], pages: dict[str, list[_File]]) -> list[Link]:
        links: dict[tuple[str, str], Link] = {}
        for path, files in pages.items():
            for file in files:
                name = canonical_name(file.name.partition("-")[0])
                if file.name.endswith(".whl") and (
                    name in projects or _is_project_page(path, projects)
                ):
                    link = self._link(file, path)
                    earlier = links.setdefault((link.variant, link.filename), link)
                    if link.sha256 and not earlier.sha256:
                        links[link.variant, link.filename] = link
        return list(links.values())

    def _link(self, file: _File, page_path: str) -> Link:
        listed, source = file.listed, self._source
        variant = own = _own_variant(listed.url)
        # A variant's page also lists untagged wheels from the root, which are not of that variant.
        on_page = _own_variant(f"{self._root.rpartition('/')[2]}/{page_path}")
        if (
            not own
            and "+" in file.name
            and toolkit_in(file.name.partition("+")[2]) == toolkit_in(on_page)
        ):
            variant = on_page
        below = own and not self._root.endswith(f"/{own}")
        folder = f"{self._root}/{own}" if below else f"{self._root}/{page_path}".rstrip("/")
        return Link(
            filename=file.name,
            urls=candidates(listed.url, source.location, folder, confined=source.confined),
            variant=variant,
            sha256=listed.digests.get("sha256", "").lower(),
            md5=listed.digests.get("md5", "").lower(),
            size=listed.size,
            yanked=listed.is_yanked,
            published=listed.upload_time.date().isoformat()
            if listed.upload_time and file.dated
            else "",
            requires_python=listed.requires_python or "",
            has_metadata=bool(listed.has_metadata),
            metadata_sha256=(listed.metadata_digests or {}).get("sha256", "").lower(),
        )


def _is_project_page(path: str, projects: list[str]) -> bool:
    return path.rstrip("/").rpartition("/")[2] in projects


def _own_variant(url: str) -> str:
    """The variant folder that a file is in, directly or by way of its project's folder."""
    *_, above, folder, name = ["", "", *map(unquote, urlsplit(url).path.split("/"))]
    is_projects = not name or canonical_name(name.partition("-")[0]) == canonical_name(folder)
    return next(filter(_VARIANT.fullmatch, [folder, above] if is_projects else [folder]), "")


def _folder_entry(folder_url: str, name: str, has_metadata: bool) -> _File:
    url = folder_url + quote(name, errors="surrogateescape")
    listed = DistributionPackage(
        name, url, None, None, None, {}, None, None, has_metadata=has_metadata
    )
    return _File(name, listed)


def _parse(text: str, url: str, content_type: str, is_project: bool) -> list[_File]:
    try:
        if "json" in content_type or text.lstrip().startswith("{"):
            data = json.loads(text)
            if "projects" in data:
                return [_folder_entry(url, project["name"], False) for project in data["projects"]]
            for file in data["files"]:  # the key's name before PEP 714
                file.setdefault("core-metadata", file.get("dist-info-metadata"))
            packages = ProjectPage.from_json_data(data, url).packages
            return [_File(package.filename, package, dated=True) for package in packages]
        files = []
        for link in RepositoryPage.from_html(text, url).links:
            if "data-dist-info-metadata" in link.attrs:
                link.attrs.setdefault("data-core-metadata", link.attrs["data-dist-info-metadata"])
            # The name comes from the href: a find-links page has folders and %2B in its text.
            name = unquote(urlsplit(link.url).path.rstrip("/").rpartition("/")[2])
            if link.text.endswith(".whl") and not name.endswith(".whl"):
                name = link.text
            files.append(_File(name, DistributionPackage.from_link(link)))
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
        UnsupportedRepoVersionError,
    ) as error:
        raise DamagedError("the page is truncated or is not a package index") from error
    has_files = any(file.name.endswith(_FILES) for file in files)
    if (
        not has_files
        and re.search(r"<form|password|\b(log|sign)[ -]?in\b", text[:20_000], re.IGNORECASE)
        and (is_project or len(files) < 20)
    ):
        raise DamagedError("the page is not a package index (a login page?)")
    return files
