"""One installed package, with the files of it that could hold GPU code."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal

from archmatrix.model.distributions import Metadata


@dataclass(frozen=True, slots=True)
class Installed:
    metadata: Metadata
    installed_by: str
    """pip, uv or conda; empty for files that no package owns."""
    location: PurePath
    files: tuple[PurePath, ...] = ()
    editable: bool = False
    is_requested: bool = False
    """Whether it is known to have been installed by name, and not as a dependency."""
    module_folder: PurePath | None = None
    """The folder that holds its version.py, if it has one."""
    recorded_sizes: dict[PurePath, int | None] = field(default_factory=dict)
    """The shared libraries that its installer noted, with their sizes if it noted those too."""
    lost: tuple[PurePath, ...] = ()
    """The recorded libraries that are gone, or that another package has overwritten."""
    is_program: bool = False
    """Whether it is a binary of an image that lies outside every environment."""
    import_path: PurePath | None = None
    """The folder or the module that Python imports for it."""
    import_names: tuple[str, ...] = ()
    """The top-level modules that its top_level.txt lists."""
    mapped_folders: tuple[PurePath, ...] = ()
    """The folders from which an editable install's import hook loads its packages."""
    use: Literal["imported", "nested", "stray"] = "imported"
    """How an import reaches its files: directly, only through plain folders, or not at all."""

    @property
    def name(self) -> str:
        return self.metadata.name
