"""Reads NAME/version.py as text. It is never run."""

import re

from archmatrix.model.distributions import VersionFile
from archmatrix.model.versions import canonical_name


def version_file_path(package: str) -> str:
    return f"{canonical_name(package).replace('-', '_')}/version.py"


def parse_version_file(text: str) -> VersionFile | None:
    def literal(name: str) -> str:
        pattern = (
            rf"""^{name}\b[^=\n]*=\s*(?:['"]([\w.+-]{{1,80}})['"]|(True|False|[0-9.]{{1,9}}))"""
        )
        match = re.search(pattern, text, re.MULTILINE)
        return (match[1] or match[2]) if match else ""

    literals = [literal(name) for name in ("__version__", "cuda", "rocm", "hip", "debug")]
    return VersionFile(*literals) if any(literals) else None
