"""One build of one package, wherever it was found: in an index, a file or an environment."""

from typing import Literal

from msgspec import Struct

from archmatrix.model.code import Code, RuntimeCompiler
from archmatrix.model.pythons import python_fits
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.versions import canonical_name, local_part, release_of

Installer = Literal["conda", "pip"]


class VersionFile(Struct, frozen=True, omit_defaults=True):
    """The literals in NAME/version.py, where many GPU packages note how they were built."""

    version: str = ""
    cuda: str = ""
    rocm: str = ""
    hip: str = ""
    debug: str = ""


class Metadata(Struct, frozen=True, omit_defaults=True):
    """What a package says about itself, as written."""

    installer: Installer
    name: str = ""
    version: str = ""
    build_string: str = ""
    tags: tuple[str, ...] = ()
    platform: str = ""
    python: str = ""
    requires: tuple[str, ...] | None = None
    """Every requirement, in its installer's syntax. None if they are not known."""
    requires_python: str = ""
    version_file: VersionFile | None = None
    stated_toolkit: str = ""
    """A toolkit that came without its evidence: from format 1, table.csv or a split package."""
    python_classifiers: tuple[str, ...] = ()
    """The Pythons that its release says it supports, such as 3.12."""
    constrains: tuple[str, ...] = ()
    """What a conda package demands of the toolkit, if that is installed."""

    @property
    def is_labelled_cpu(self) -> bool:
        versions = self.version, self.version_file.version if self.version_file else ""
        return any(local_part(version).startswith(("cpu", "xpu")) for version in versions)

    def fits_python(self, wanted: str) -> bool:
        return python_fits(self.tags, self.python, self.requires_python, wanted)


def unpackaged(platform: str = "", name: str = "") -> Metadata:
    """Make the metadata of files that are in no package, or of a bare list of architectures."""
    return Metadata("pip", name, platform=platform)


class Need(Struct, frozen=True, cache_hash=True):
    """One requirement, read. Each kind of source has a subclass that knows its syntax."""

    name: str
    constraint: str = ""
    lowest: str = ""
    """The oldest version that it admits."""
    built_with: str = ""
    """The version that the package was built against, where the requirement shows that."""
    is_bounded: bool = False
    """Whether it rules out some later version."""
    extras: tuple[str, ...] = ()

    @property
    def names_a_release(self) -> bool:
        """Tell whether it is exact, or pins as the toolkit's own wheel does: ==13.1.0.3.*"""
        return self.is_exact or (
            self.constraint == f"=={self.lowest}.*" and self.lowest.count(".") > 1
        )

    @property
    def is_exact(self) -> bool:
        return self.constraint == f"=={self.lowest}"

    @property
    def keeps_to_a_series(self) -> bool:
        """Tell whether it admits only the version that was built against, and its patches."""
        return bool(self.built_with) and self.is_bounded

    def admits(self, version: str, build_string: str = "") -> bool:
        raise NotImplementedError


class Cudnn(Struct, frozen=True):
    version: str
    """The one that it runs with, or the oldest that it can."""
    need: Need | None = None
    """Set where an installer chooses the cuDNN, and may take a newer."""


class Distribution(Struct, frozen=True, cache_hash=True):
    """Make one with `profiles.built_with.describe`, which works out the rest from the metadata."""

    metadata: Metadata
    needs: tuple[Need, ...]
    """The requirements that apply on its own platform."""
    toolkit: Toolkit
    code: Code
    cudnn: Cudnn | None = None

    @property
    def name(self) -> str:
        return canonical_name(self.metadata.name)

    @property
    def version(self) -> str:
        return self.metadata.version

    @property
    def release(self) -> str:
        return release_of(self.metadata.version)

    def toolkit_of(self, compiler: RuntimeCompiler) -> Toolkit:
        """The one that its compiler is from, or else the oldest that it can be from."""
        linked = compiler.version or Toolkit()
        is_its_own = (
            self.toolkit.may_be(linked) if linked else self.toolkit.family == compiler.family
        )
        return self.toolkit if is_its_own and not linked.is_exact else linked
