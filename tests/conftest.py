import json
import os
import runpy
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from archmatrix.cli import main
from archmatrix.runner import batch
from archmatrix.store import candidates, catalogue, workspace
from support.archives import LINUX, Channel, Index, wheel
from support.environments import Environment
from support.golden import REAL_DATA
from support.reports import Site
from support.server import Server
from support.workers import ThreadPool

GUARD = Path(__file__).with_name("guard")
runpy.run_path(str(GUARD / "sitecustomize.py"))
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No setting of the person who runs the tests gets in."""
    prefixes = (
        "CONDA",
        "DOCKER_",
        "REGISTRY_",
        "ARCHMATRIX",
        "CUDA",
        "TORCH_",
        "PYTORCH_",
        "ROCM",
        "ROCR",
        "HIP_",
        "HSA_",
        "VIRTUAL_ENV",
        "NETRC",
        "PIP_",
        "UV_",
        "XDG_",
    )
    for name in list(os.environ):
        if name.startswith(prefixes) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PYTHONPATH", str(GUARD))
    monkeypatch.setenv("ARCHMATRIX_RETRY_PAUSE", "0.001")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def frozen_data(tmp_path_factory):
    """Real records that no daily scan changes, without the one that is larger than all others."""
    root = tmp_path_factory.mktemp("frozen")
    left_out = shutil.ignore_patterns("flashinfer_cubin-*", "summary.json")
    shutil.copytree(REAL_DATA / "data", root / "data", ignore=left_out)
    assert main(["summarize", "--dir", str(root)]) == 0
    return root / "data"


@pytest.fixture(autouse=True)
def bundled_data(monkeypatch, frozen_data):
    monkeypatch.setattr(workspace, "_BUNDLED", frozen_data)


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    """Only a power cut could show the difference, and each run writes dozens of files."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture(autouse=True)
def workers(request, monkeypatch):
    if not request.node.get_closest_marker("workers"):
        monkeypatch.setattr(batch, "LocalPool", ThreadPool)


@pytest.fixture
def without_declared_builds(monkeypatch):
    """Judging PyTorch's declared builds takes most of the time of a run on a tiny mirror."""
    for module in candidates, catalogue:
        monkeypatch.setattr(module, "claims", dict)


@pytest.fixture
def cli(capfd):
    def run(*arguments):
        capfd.readouterr()
        status = main([str(each) for each in arguments])
        return Ran(status, *capfd.readouterr())

    return run


@pytest.fixture
def spawn():
    """Starts the real command, for tests that signal it or limit it."""
    started = []

    def start(*arguments, **options):
        program = ["-m", "archmatrix"]
        command = [sys.executable, *program, *map(str, arguments)]
        started.append(
            subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
                **options,
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture
def mirror(tmp_path):
    (tmp_path / "mirror").mkdir()
    return tmp_path / "mirror"


@pytest.fixture
def channel(mirror):
    return Channel(mirror / "conda-forge")


@pytest.fixture
def index(mirror):
    return Index(mirror / "pypi")


@pytest.fixture
def server(mirror):
    with Server(mirror) as running:
        yield running


@pytest.fixture
def site(tmp_path, cli):
    return Site(tmp_path / "site", cli)


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path / "env")


@pytest.fixture
def built(tmp_path):
    """Writes a wheel of some files, or of one library."""

    def write(files, release="shop-1.0", requires=(), platform=LINUX):
        name = f"{release}-py3-none-{platform}.whl"
        files = {"shop/_C.so": files} if isinstance(files, bytes) else files
        (tmp_path / name).write_bytes(wheel(name, files, requires)[0])
        return name

    return write
