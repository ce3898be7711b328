import json
import os
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from archmatrix.cli import main
from support.archives import Channel, Index
from support.environments import Environment
from support.reports import Site
from support.server import Server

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
        "ARCHMATRIX",
        "CUDA_",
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
    monkeypatch.setenv("PYTHONPATH", str(GUARD))
    monkeypatch.setenv("ARCHMATRIX_RETRY_PAUSE", "0.001")
    monkeypatch.chdir(tmp_path)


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
        command = [sys.executable, "-m", "archmatrix", *map(str, arguments)]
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
