"""Writes mirror/, and has the real tools lock small projects against it on loopback.

python tests/locks/write.py    # with uv, poetry, pixi, conda-lock and micromamba on PATH
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.archives import LINUX, Channel, Index, VariantIndex, cuda_runtime
from support.binaries import REAL
from support.server import Server

HERE = Path(__file__).parent
ADDRESS = "http://127.0.0.1:8765"
"""Stands for the server in the files that are kept."""
OLD, NEW = "sm_50 sm_60 sm_70 sm_80 sm_90", "sm_70 sm_80 sm_90 sm_120"
PROJECT = """
[project]
name = "demo"
version = "1"
requires-python = ">=3.11,<4"
"""
FOR_UV = """
dependencies = ["torch==2.8.0", "pure", "fast", "winonly; sys_platform == 'win32'"]
optional-dependencies = { cpu = ["torch"], old = ["torch"], docs = ["pure"] }

[dependency-groups]
train = ["kernels"]

[tool.uv]
conflicts = [[{ extra = "cpu" }, { extra = "old" }]]
sources.torch = [{ index = "cpu", extra = "cpu" }, { index = "cu126", extra = "old" }]
index = [
    { name = "cpu", url = "ADDRESS/pytorch-wheels/cpu", explicit = true },
    { name = "cu126", url = "ADDRESS/pytorch-wheels/cu126", explicit = true },
    { url = "ADDRESS/pypi", default = true },
]
"""
FOR_POETRY = """
dependencies = ["torch==2.8.0", "pure", "fast", "winonly; sys_platform == 'win32'"]
optional-dependencies = { train = ["kernels"] }

[[tool.poetry.source]]
name = "default"
url = "ADDRESS/pypi"
"""
FOR_PIXI = """
[workspace]
channels = ["ADDRESS/conda-forge"]
platforms = ["linux-64"]

[feature.cpu.dependencies]
pytorch = { version = "*", build = "cpu*" }

[feature.cuda.dependencies]
pytorch = { version = "*", build = "cuda*" }

[environments]
default = ["cpu"]
cuda = ["cuda"]
"""
FOR_CONDA = """
channels: [ADDRESS/conda-forge, nodefaults]
dependencies: [pytorch=*=cuda*]
platforms: [linux-64]
"""


def write_mirror(root):
    shutil.rmtree(root, ignore_errors=True)
    add = partial(Index(root / "pypi").add, tag=f"py3-none-{LINUX}")
    cudnn = "nvidia-cudnn-cu12==9.10.2; sys_platform == 'linux'"
    add("torch-2.8.0", NEW, [*cuda_runtime("12.8.90"), cudnn])
    add("nvidia_cuda_runtime_cu12-12.8.90", {})
    add("nvidia_cudnn_cu12-9.10.2", f"{OLD} sm_120")
    add("kernels-1.0", "sm_80 sm_90", ["torch"])
    add("fast-1.0", {"fast/_speed.so": (REAL / "host.so").read_bytes()})
    add("pure-1.0", {}, tag="py3-none-any")
    add("winonly-1.0", "sm_35", tag="py3-none-win_amd64")
    for label, code in ("cpu", {}), ("cu126", OLD):
        folder = VariantIndex(root / "pytorch-wheels", label, "/pytorch-wheels")
        folder.add(f"torch-2.8.0+{label}", code, tag=f"py3-none-{LINUX}")
    channel = Channel(root / "conda-forge")
    for label, code in ("cpu", {}), ("cuda128", NEW):
        channel.add(f"libtorch-2.8.0-{label}_h1_0.tar.bz2", code)
        channel.add(f"pytorch-2.8.0-{label}_h2_0.tar.bz2", {}, [f"libtorch 2.8.0 {label}_h1_0"])
    (root / "conda-forge/noarch").mkdir()
    (root / "conda-forge/noarch/repodata.json").write_text("{}")


def lock(url, manifest, text, *steps):
    """Each step is a command, and the file that it writes or that takes its output."""
    settings = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "UV_"))}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / manifest).write_text(text.replace("ADDRESS", url))
        (folder / "nothing.yml").write_text("{}")
        settings |= {"HOME": scratch, "MAMBA_ROOT_PREFIX": scratch, "PIP_CONFIG_FILE": os.devnull}
        for command, name in steps:
            words = command.replace("ADDRESS", url).replace("SCRATCH", scratch).split()
            output = subprocess.check_output(words, cwd=folder, env=settings, text=True)
            if name:
                written = (folder / name).read_text() if (folder / name).exists() else output
                (HERE / name).write_text(written.replace(url, ADDRESS).replace(scratch, "."))


def main():
    write_mirror(HERE / "mirror")
    with Server(HERE / "mirror") as server:
        run = partial(lock, server.url)
        run(
            "pyproject.toml",
            PROJECT + FOR_UV,
            (f"uv lock --python {sys.executable}", "uv.lock"),
            ("uv export --frozen --no-header --format pylock.toml", "pylock.toml"),
            ("uv export --frozen --no-header", "requirements.txt"),
        )
        run("pyproject.toml", PROJECT + FOR_POETRY, ("poetry lock", "poetry.lock"))
        run("pixi.toml", FOR_PIXI, ("pixi lock", "pixi.lock"))
        mapping = "--pypi_to_conda_lookup_file file://SCRATCH/nothing.yml"
        run(
            "environment.yml",
            FOR_CONDA,
            (f"conda-lock lock --conda {shutil.which('micromamba')} {mapping}", "conda-lock.yml"),
            ("micromamba create -qyp SCRATCH/env -c ADDRESS/conda-forge pytorch=*=cuda*", ""),
            ("micromamba env export -p SCRATCH/env --explicit", "explicit.txt"),
            ("micromamba env export -p SCRATCH/env", "export.yml"),
            ("micromamba list -p SCRATCH/env", "conda-list.txt"),
        )


if __name__ == "__main__":
    main()
