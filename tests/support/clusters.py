"""A cluster's made-up nodes and software."""

import json
import os

from support.archives import AMPERE, HOPPER
from support.binaries import library
from support.images import as_folder, installed

NODES = [
    ("v1", "gpu:v100:4(S:0-1)", "skylake,volta"),
    ("v2", "gpu:tesla_v100-sxm2-32gb:4", "skylake,volta"),
    ("a1", "gpu:a100:2,gpu:a100_3g.20gb:2", "rome,ampere"),
    ("r1", "gpu:rtx:4", "rome,gpu_cc:8.6"),
    ("h1", "gpu:8", "genoa,GPU_SKU:H100"),
    ("x1", "gpu:rtx:2", "rome"),
    ("c1", "(null)", "rome"),
]
SINFO = "".join(
    f"{name}|{part}|{gres}|{features}\n"
    for part in ("gpu*", "all")
    for name, gres, features in NODES
)


def conda_environment(files):
    record = {"name": "kernels", "version": "1", "build": "0", "files": list(files)}
    return files | {"conda-meta/kernels-1-0.json": json.dumps(record).encode()}


def venv(code):
    site = "lib/python3.12/site-packages"
    return {"pyvenv.cfg": b"version = 3.12.1"} | installed(
        "ops-1", {"ops/_C.so": library(code)}, folder=site
    )


def linked_environments(root, number):
    """Write conda environments that share two libraries through hard links."""
    for name, code in ("old", AMPERE), ("new", HOPPER):
        as_folder({f"pkgs/{name}.so": library(code, weight=200_000), "pkgs/urls.txt": b""}, root)
    for index in range(number):
        folder = root / f"users/u{index % 50}/envs/e{index}"
        as_folder(conda_environment({"lib/libkernels.so": b""}), folder)
        (folder / "lib/libkernels.so").unlink()
        os.link(root / f"pkgs/{'new' if index % 10 else 'old'}.so", folder / "lib/libkernels.so")
    return root
