"""What an installer is asked for, so that one build comes and works."""

from msgspec import Struct

from archmatrix.model.builds import Build
from archmatrix.model.rows import SourceStatus


class Install(Struct, frozen=True):
    builds: tuple[Build, ...]
    """The one that was advised, and then those that have to match it."""
    source: SourceStatus
    bounds: tuple[str, ...] = ()
    """On other packages, of which not every release will do, such as numpy<2."""
    needs_default_index: bool = False
    """Its own index lacks something that it requires."""
    driver_cuda: str = ""
    """The CUDA version that its installer wants to find in a driver, if it looks for one."""
    extras: tuple[str, ...] = ()
    """Of the advised build."""

    def name_of(self, build: Build) -> str:
        extras = self.extras if build == self.build else ()
        return f"{build.name}[{','.join(extras)}]" if extras else build.name

    @property
    def build(self) -> Build:
        return self.builds[0]


def is_page_of_links(url: str) -> bool:
    return url.endswith((".html", ".htm"))


def index_options(url: str, *, beside_pypi: bool = False) -> tuple[str, ...]:
    """What pip is told, to look there."""
    if not url:
        return ()
    if is_page_of_links(url):
        return "--find-links", url
    return "--extra-index-url" if beside_pypi else "--index-url", url
