"""Walks a wheel index: project pages, find-links pages, plain folders and variant folders."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace
from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    PYPI_SIMPLE_ENDPOINT,
)

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError, NotFoundError, SourceError
from archmatrix.common.files import safe_name
from archmatrix.common.text import decode
from archmatrix.model.toolkits import toolkit_in
from archmatrix.model.versions import canonical_name
from archmatrix.sources.http.client import Client, RefusedError
from archmatrix.sources.http.locations import candidates, is_local, local_path
from archmatrix.sources.http.signed import with_mark
from archmatrix.sources.http.transfer import fetch_page
from archmatrix.sources.source import Source
from archmatrix.sources.wheels.builds import WheelFile
from archmatrix.sources.wheels.pages import PageEntry, folder_entry, parse_page

PARALLEL_REQUESTS = 6
_VARIANT = re.compile(r"(cpu|xpu|cu[0-9]{2,}|rocm[0-9][0-9.]*)([_-](full|cxx11-abi|pypi_\w+))?")

_LINK_WITH_QUERY = re.compile(
    r"""(href\s*=\s*["']?|"url"\s*:\s*")[^"'\s>]*(\?|\\u003f|&#63;|&#x3f;)""", re.IGNORECASE
)


class IndexWalk:
    def __init__(self, source: Source, client: Client, folder: Path) -> None:
        self._source, self._client, self._folder = source, client, folder
        self._root = source.location.url
        self.faults: list[str] = []

    def wheels(self, projects: list[str]) -> list[WheelFile]:
        """Every wheel of these projects. Raises if the index as a whole did not answer."""
        if self._root.endswith((".html", ".htm")):
            return self._wheels_on(projects, {"": self._page("", required=True) or []})
        pages = {path: page for path, page in self._walk(projects).items() if page is not None}
        if not any(file.is_package for page in pages.values() for file in page):
            if self.faults:
                raise SourceError(self.faults[0])
            if not pages.keys() - {""}:
                raise NotFoundError(f"it has no page for {', '.join(projects)}")
            raise SourceError("its pages list no packages (a login or error page?)")
        return self._wheels_on(projects, pages)

    def projects(self) -> list[str]:
        """All that its front page names: as folders, by their wheels, or in a variant's folder."""
        entries = self._page("", required=True) or []
        variants = [f"{entry.name}/" for entry in entries if _VARIANT.fullmatch(entry.name)]
        entries += (entry for page in self._pages(variants).values() for entry in page or ())
        wheels = (entry.name.partition("-")[0] for entry in entries if entry.name.endswith(".whl"))
        folders = (e.name for e in entries if self._is_a_project(e))
        if names := sorted(set(map(canonical_name, (*wheels, *folders)))):
            return names
        raise SourceError("it holds no wheel, and no folder for a project")

    def _is_a_project(self, entry: PageEntry) -> bool:
        if is_local(entry.url) and not local_path(entry.url).is_dir():
            return False
        is_a_name = re.fullmatch(r"[A-Za-z0-9][\w.-]*", entry.name)
        return bool(is_a_name) and not (entry.is_package or _VARIANT.fullmatch(entry.name))

    def files_of(self, project: str, *, is_flat: bool) -> list[PageEntry]:
        """List one page alone, as an installer would. `is_flat` is for --find-links."""
        page = self._page("", required=True) if is_flat else self._page(f"{project}/")
        return [e for e in page or () if re.match(rf"{project}-[0-9]", canonical_name(e.name))]

    def _walk(self, projects: list[str]) -> dict[str, list[PageEntry] | None]:
        # The first page is asked for alone, so that a dead host is given up on once.
        pages = {f"{projects[0]}/": self._page(f"{projects[0]}/")}
        pages |= self._pages(f"{project}/" for project in projects[1:])
        files = [file for page in pages.values() for file in page or ()]
        variants = {_own_variant(file.url) for file in files} - {""}
        # The front page of a plain simple index names every project, so it is left alone.
        may_be_flat = not files and f"{self._root}/" != PYPI_SIMPLE_ENDPOINT
        if self._source.variants or self._source.is_census or variants or may_be_flat:
            pages |= self._pages([""])
            # PyTorch's front page writes cu121-full for the folder cu121_full.
            names = (file.name.replace("-full", "_full") for file in pages[""] or ())
            variants |= set(filter(_VARIANT.fullmatch, names))
        if _VARIANT.fullmatch(self._root.rpartition("/")[2]):
            return pages
        pages |= self._pages(f"{v}/{name}/" for v in sorted(variants) for name in projects)
        flat = (v for v in variants if all(pages[f"{v}/{name}/"] is None for name in projects))
        return pages | self._pages(f"{variant}/" for variant in sorted(flat))

    def _pages(self, paths: Iterable[str]) -> dict[str, list[PageEntry] | None]:
        def page(path: str) -> list[PageEntry] | None:
            try:
                return self._page(path)
            except (SourceError, DamagedError) as error:
                self.faults.append(f"{path or 'front page'}: {error}")
                return None

        wanted = list(paths)
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
            return dict(zip(wanted, threads.map(page, wanted), strict=True))

    def _page(self, path: str, *, required: bool = False) -> list[PageEntry] | None:
        """Fetch a page, or return None where the index has none."""
        url = self._root if required else f"{self._root}/{path}"
        if self._source.location.is_local and local_path(url).is_dir():
            names = sorted(entry.name for entry in local_path(url).iterdir())
            url = url.rstrip("/") + "/"
            page_name = next((name for name in ("index.html", "index.json") if name in names), None)
            if not page_name:
                return [folder_entry(url, name, f"{name}.metadata" in names) for name in names]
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
        flaws: set[str] = set()
        text = decode(copy.read_bytes())
        if _LINK_WITH_QUERY.search(text):  # it may be a signature, which must not stay on the disk
            copy.unlink()
        entries = parse_page(text, page.final_url, page.content_type, flaws.add)
        self.faults += [f"{path or 'front page'}: {flaw}" for flaw in sorted(flaws)]
        below_root = url.removeprefix(self._root)
        return [replace(e, url=with_mark(e.url, below_root, e.name)) for e in entries]

    def _wheels_on(self, projects: list[str], pages: dict[str, list[PageEntry]]) -> list[WheelFile]:
        """Return the wheels on pages. One that is on several comes from the first with its hash."""
        found: dict[tuple[str, str], WheelFile] = {}
        for path, entries in pages.items():
            for entry in entries:
                project = canonical_name(entry.name.partition("-")[0])
                is_wanted = project in projects or _is_project_page(path, projects)
                if is_wanted and entry.name.endswith(".whl"):
                    wheel = self._wheel(entry, path)
                    earlier = found.get((wheel.variant, wheel.filename))
                    if not earlier or (wheel.sha256 and not earlier.sha256):
                        found[wheel.variant, wheel.filename] = wheel
        return list(found.values())

    def _wheel(self, entry: PageEntry, page_path: str) -> WheelFile:
        source, own = self._source, _own_variant(entry.url)
        is_below_root = own and not self._root.endswith(f"/{own}")
        folder = f"{self._root}/{own if is_below_root else page_path}".rstrip("/")
        return WheelFile(
            filename=entry.name,
            urls=candidates(entry.url, source.location, folder, confined=source.confined),
            variant=own or self._variant_by_page(entry.name, page_path),
            sha256=entry.sha256,
            md5=entry.md5,
            size=entry.size,
            yanked=entry.is_yanked,
            # On the pages of an index with variant folders, it is only when a file was last copied.
            published="" if entry.is_from_html and (own or source.variants) else entry.published,
            requires_python=entry.requires_python,
            has_metadata=entry.has_metadata,
            metadata_sha256=entry.metadata_sha256,
        )

    def _variant_by_page(self, filename: str, page_path: str) -> str:
        """Return the variant that a page gives a wheel. Untagged ones from the root get none."""
        variant = _own_variant(f"{self._root.rpartition('/')[2]}/{page_path}")
        label = filename.partition("+")[2]
        return variant if label and toolkit_in(label) == toolkit_in(variant) else ""


def _is_project_page(path: str, projects: list[str]) -> bool:
    return path.rstrip("/").rpartition("/")[2] in projects


def _own_variant(url: str) -> str:
    """The variant folder that a file is in, directly or by way of its project's folder."""
    *_, above, folder, name = ["", "", *map(unquote, urlsplit(url).path.split("/"))]
    is_projects = not name or canonical_name(name.partition("-")[0]) == canonical_name(folder)
    return next(filter(_VARIANT.fullmatch, [folder, above] if is_projects else [folder]), "")
