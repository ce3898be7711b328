"""Takes over the summary.json files of the script that archmatrix replaces."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.model.builds import Record
from archmatrix.model.errors import DamagedError, UsageError
from archmatrix.model.rows import Row
from archmatrix.model.targets import sort_targets
from archmatrix.model.text import decode
from archmatrix.rendering.oddities import lacking_beside_siblings
from archmatrix.sources.conda_builds import describe_build
from archmatrix.stages.progress import warn
from archmatrix.stages.run import load_records, opened, refresh_reports
from archmatrix.store.workspace import Workspace


@dataclass
class Imported:
    taken: int = 0
    already_scanned: int = 0
    unreadable: int = 0
    doubtful: list[tuple[Row, str]] = field(default_factory=list)


def import_summaries(workspace: Workspace, folder: Path, source: str, platform: str) -> Imported:
    paths = sorted(path for path in folder.rglob("*") if path.name.lower() == "summary.json")
    if not paths:
        raise UsageError(
            f"{folder} has no summary.json; give the old script's cache folder, unpacked"
        )
    result = Imported()
    with opened(workspace):
        records = load_records(workspace)
        for path in paths:
            try:
                record = _record(path, source, platform)
            except (DamagedError, OSError) as error:
                warn(f"{path} is skipped: {error}")
                result.unreadable += 1
                continue
            earlier = records.records.get(record.build.key)
            if (earlier and earlier.engine != "imported") or records.problem(record.build):
                result.already_scanned += 1
            else:
                records.save(record)
                result.taken += 1
        result.doubtful = lacking_beside_siblings(refresh_reports(workspace).table)
    return result


def _record(path: Path, source: str, platform: str) -> Record:
    try:
        fields = {
            key.strip().lower(): value
            for key, value in json.loads(decode(path.read_bytes())).items()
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
    build = describe_build(source, platform, f"{'-'.join(entry.values())}.tar.bz2", entry)
    return Record(build, "imported", 0, imported_architectures=sort_targets(names))
