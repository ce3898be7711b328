"""PyTorch's own wheel index, which has the builds with a label such as +cu126."""

from archmatrix.model.versions import local_part
from archmatrix.packages.profiles import has_labelled_builds

INDEX = "https://download.pytorch.org/whl"
SOURCE = "pytorch-wheels"
"""Its name in sources.toml."""


def index_for_label(name: str, version: str) -> str:
    """Empty unless the version is one that only this index has."""
    label = local_part(version)
    is_its_own = has_labelled_builds(name) and label.startswith(("cu", "rocm", "cpu", "xpu"))
    return f"{INDEX}/{label}" if is_its_own else ""
