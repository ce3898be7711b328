"""What PyTorch's bug reports ask for, found without importing torch."""

from pathlib import Path

from archmatrix.model.distributions import Distribution, VersionFile

PROBE = Path(__file__).with_name("probe.py")
"""The script that `doctor --run` starts in the user's own Python."""
ALSO_REPORTED = ("numpy",)


def build_facts(torch: Distribution, folder: Path) -> dict[str, str | bool | None]:
    """`folder` is the one that holds its version.py."""
    said = torch.metadata.version_file or VersionFile()
    return {
        "version": said.version,
        "toolkit": torch.toolkit.title or None,
        "debug": {"True": True, "False": False}.get(said.debug),
        "cxx11_abi": _uses_cxx11_abi(folder / "lib" / "libc10.so"),
    }


def _uses_cxx11_abi(library: Path) -> bool | None:
    return b"St7__cxx11" in library.read_bytes() if library.is_file() else None
