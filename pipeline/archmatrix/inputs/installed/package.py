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
    """Those of them that are gone, or that another package has overwritten."""
    is_program: bool = False
    """Whether it is a binary of an image that lies outside every environment."""
    import_path: PurePath | None = None
    """The folder or the module that Python imports for it."""
    import_names: tuple[str, ...] = ()
    """Those of its top_level.txt, if it has one."""
    mapped_folders: tuple[PurePath, ...] = ()
    """Where the finder of an editable install leads Python."""
    use: Literal["imported", "far down", "stray"] = "imported"
    """In a project's folder, not every binary is in a package. See `FolderContents`."""

    @property
    def name(self) -> str:
        return self.metadata.name
