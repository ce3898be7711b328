"""Times `check` on generated trees of conda environments that share their files."""

import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import ARCHMATRIX

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
_clusters = importlib.import_module("support.clusters")


def main() -> None:
    for number in 500, 5000:
        with tempfile.TemporaryDirectory() as folder:
            tree = _clusters.linked_environments(Path(folder, "tree"), number)
            variables = os.environ | {"ARCHMATRIX_CACHE": f"{folder}/cache"}
            command = [*ARCHMATRIX, "check", str(tree), "--gpu", "V100,A100,H100"]
            for run in "first", "second":
                started = time.monotonic()
                process = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL)
                peak = os.wait4(process.pid, 0)[2].ru_maxrss
                seconds = time.monotonic() - started
                print(f"{number:,} environments, {run} run: {seconds:.1f} s, {peak / 1000:.0f} MB")


if __name__ == "__main__":
    main()
