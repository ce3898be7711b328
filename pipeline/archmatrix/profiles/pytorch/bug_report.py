"""What PyTorch's bug reports ask for, found without importing torch."""

from pathlib import Path

from archmatrix.model.distributions import Distribution, VersionFile

PROBE = Path(__file__).with_name("probe.py")
"""The script that `doctor --run` starts in the user's own Python."""
ALSO_REPORTED = ("numpy",)


def build_facts(torch: Distribution, is_cxx11: bool | None) -> dict[str, str | bool | None]:
    """Return how this torch was built."""
    said = torch.metadata.version_file or VersionFile()
    return {
        "version": said.version,
        "toolkit": torch.toolkit.title or None,
        "debug": {"True": True, "False": False}.get(said.debug),
        "cxx11_abi": is_cxx11,
    }
