"""Reads the summary.json files of the script that archmatrix replaces."""

import json
import re
from pathlib import Path

from archmatrix.common.errors import DamagedError
from archmatrix.model.distributions import Metadata
from archmatrix.model.records import Contents, Record
from archmatrix.model.targets import sort_targets
from archmatrix.sources.conda.builds import build_from


def imported_record(path: Path, source: str, platform: str) -> Record:
    try:
        fields = {
            key.strip().lower(): value for key, value in json.loads(path.read_bytes()).items()
        }
        package, listed = fields["package"].strip(), fields["architectures"]
        names = re.findall(
            r"[^\s,;]+", (listed if isinstance(listed, str) else " ".join(listed)).lower()
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedError("it is not JSON with a package and its architectures") from error
    parts = re.fullmatch(
        r"(\w[\w.-]*)-(\w[\w.+]*)-([\w.+]+?)(?:\.tar\.bz2|\.conda)?", package, re.ASCII
    )
    if not parts:
        raise DamagedError(f"{package!r} is not a conda package's name, version and build")
    if not names:
        raise DamagedError("its list is blank, which the old script wrote when cuobjdump failed")
    if odd := [name for name in names if not re.fullmatch("sm_[0-9]{2,3}[af]?", name)]:
        raise DamagedError(f"{odd[0]!r} is not an architecture")
    entry = {"name": parts[1].lower(), "version": parts[2], "build": parts[3]}
    build = build_from(source, platform, f"{'-'.join(entry.values())}.tar.bz2", entry)
    return Record(build, "imported", 0, Contents(Metadata("conda")), sort_targets(names))
