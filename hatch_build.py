"""Packs the stored files into one archive for the wheel. They repeat each other, so it is small."""

import io
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import zstandard
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_PACKED = ("failures", "lists", "records", "selection")
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(12, window_log=27, enable_ldm=True)


class PackStoredFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        if version != "editable":
            bundle = Path(self._folder.name, "stored.tar.zst")
            _pack(Path(self.root, "data"), bundle)
            build_data["force_include"][str(bundle)] = f"archmatrix/data/{bundle.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()


def _pack(data: Path, bundle: Path) -> None:
    compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)
    with (
        compressor.stream_writer(bundle.open("wb")) as stream,
        tarfile.open(fileobj=stream, mode="w|") as archive,
    ):
        for path in sorted(path for kind in _PACKED for path in (data / kind).rglob("*.json")):
            content = path.read_bytes()
            entry = tarfile.TarInfo(path.relative_to(data).as_posix())
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
