"""Tells pip where to find a wheel."""

from archmatrix.model.builds import Build
from archmatrix.model.installs import is_page_of_links
from archmatrix.model.rows import SourceStatus
from archmatrix.model.versions import local_part
from archmatrix.packages.profiles import has_labelled_builds
from archmatrix.sources.config import PYPI


def index_url(build: Build, source: SourceStatus) -> str:
    """Empty for PyPI, and a placeholder for an index whose address is not published."""
    if source.home.lower() == PYPI:
        return ""
    if not source.home:
        return f"<URL of {source.name}>"
    is_whole = source.home.endswith(f"/{build.variant}") or is_page_of_links(source.home)
    return f"{source.home}/{build.variant}" if build.variant and not is_whole else source.home


def pin(name: str, build: Build) -> str:
    """To pip, an installed 2.8.0+cpu satisfies ==2.8.0. It does not satisfy ===2.8.0."""
    is_ambiguous = has_labelled_builds(build.name) and not local_part(build.version)
    return f"{name}=={build.version}" + (f",==={build.version}" if is_ambiguous else "")
