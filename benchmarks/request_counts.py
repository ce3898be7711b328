"""Counts the requests of a first and a quiet survey, on a saved copy of a wheel index's pages."""

import argparse
import importlib
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

from timing import ARCHMATRIX

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
_server, _archives, _binaries = (
    importlib.import_module(f"support.{name}") for name in ("server", "archives", "binaries")
)
# A stand-in for torch is far larger than its list, as the real one is.
_TORCH = {
    "torch/lib/libtorch_cuda.so": _binaries.library("sm_90", weight=1_000_000),
    "torch/lib/libtorch_python.so": _binaries.declaring("sm_80 sm_90"),
}


@lru_cache(maxsize=16)
def _stand_in(filename: str) -> bytes:
    return bytes(_archives.wheel(filename, _TORCH if filename.startswith("torch-") else {})[0])


def made_up_wheel(handler: Any) -> None:
    handler.serve(_stand_in(handler.record.path.rpartition("/")[2]))


def made_up_metadata(handler: Any) -> None:
    name, version, *_ = handler.record.path.rpartition("/")[2].split("-")
    handler.reply(200, f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode())


def page_without_metadata_hashes(handler: Any) -> None:
    page = handler.content()
    handler.serve(page and re.sub(rb'-metadata="sha256=\w+"', b'-metadata="true"', page))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, help="a folder that holds whl/index.html")
    pages = parser.parse_args().pages
    with tempfile.TemporaryDirectory() as name, _server.Server(pages) as server:
        server.fail(".metadata", made_up_metadata, times=-1)
        server.fail(".whl", made_up_wheel, times=-1)
        server.fail("/", page_without_metadata_hashes, times=-1)
        runs = {
            "a bounded `table`": ["table", "--dir", "laptop", "--budget", "0"],
            "a `table` that reads the lists": ["table", "--dir", "lists", "--budget", "6MB"],
            "the first survey": ["survey", "--dir", "site", "--hand-over", "first"],
            "a quiet survey": ["survey", "--dir", "site", "--hand-over", "quiet"],
        }
        for what, arguments in runs.items():
            server.log.clear()
            command = [*ARCHMATRIX, *arguments, "--index", f"{server.url}/whl"]
            quick = os.environ | {"ARCHMATRIX_RETRY_PAUSE": "0.001"}
            subprocess.run(command, cwd=name, env=quick, check=True)
            endings = Counter(request.path.rpartition(".")[2] for request in server.log)
            files = f"{endings['metadata']:,} metadata files, {endings['whl']:,} parts of wheels"
            print(f"{what}: {len(server.log):,} requests ({files})", flush=True)
        lists = list(Path(name, "lists/data/lists").rglob("*.json"))
        print(f"lists were read for {len(lists):,} combinations of release, toolkit and platform")


if __name__ == "__main__":
    main()
