"""An environment is read through a file tree, with nothing taken from the machine that reads it."""

import io
import zipfile
from pathlib import PurePosixPath

import pytest

from archmatrix.inputs.installed.environment import installed_environment
from archmatrix.inputs.installed.layout import read_layout
from archmatrix.inputs.installed.packages import installed_packages
from archmatrix.measure.trees import FileStatus, FileTree
from archmatrix.model.machines import Card, Gpu
from archmatrix.verdict.assess import assess
from support.archives import AMPERE, HOPPER, Symlink, wheel
from support.binaries import library

SITE = "/opt/venv/lib/python3.12/site-packages"
H100 = Card(Gpu("H100", "sm_90"))


class InMemory(FileTree):
    def __init__(self, files, **variables):
        super().__init__("linux-64", variables)
        self.files = {PurePosixPath(name): content for name, content in files.items()}
        self.folders = {folder for path in self.files for folder in path.parents}

    def _list(self, folder):
        inside = (path for path in {*self.files, *self.folders} if path.parent == folder != path)
        return {path.name: self._status(path).kind for path in inside}

    def _status(self, path):
        if path in self.files:
            return FileStatus("link" if self._readlink(path) else "file", len(self.files[path]))
        return FileStatus("folder", 0) if path in self.folders else None

    def _open(self, path):
        if not isinstance(self.files.get(path), bytes):
            raise FileNotFoundError(path)
        return io.BytesIO(self.files[path])

    def _readlink(self, path):
        return self.files[path] if isinstance(self.files.get(path), Symlink) else None


def installed(release, files, folder=SITE):
    archive = zipfile.ZipFile(io.BytesIO(wheel(f"{release}-py3-none-any.whl", files)[0]))
    return {f"{folder}/{name}": archive.read(name) for name in archive.namelist()}


def report_on(files, **variables):
    layout = read_layout(InMemory(files, **variables), PurePosixPath("/opt/venv"))
    return assess(installed_environment(layout, installed_packages(layout)), [H100])


def test_it_finds_what_python_would_without_starting_it():
    settings = b"home = /usr/bin\ninclude-system-site-packages = true"
    report = report_on(
        {
            "/opt/venv/pyvenv.cfg": settings,
            "/opt/venv/lib64": Symlink("lib"),
            f"{SITE}/ops.pth": b"import os\n/src/ops",
            "/src/ops/ops.so": Symlink("/build/ops.so"),
            "/build/ops.so": library(AMPERE),
            f"{SITE}/loop.so": Symlink("loop.so"),
            **installed("torch-2.8.0", {"torch/libk.so": library(HOPPER)}),
            **installed("cv-1", {"cv/k.so": library(HOPPER)}, "/usr/lib/python3/dist-packages"),
            **installed("old-1", {"old/k.so": library(AMPERE)}, "/usr/lib/python3.9/site-packages"),
        }
    )
    answers = {each.name: each.verdicts[H100].answer for each in report.packages}
    assert answers == {"torch": "native", "cv": "native", "ops": "no"}
    assert report.environment.python == "py312"


@pytest.mark.parametrize(
    ("more", "variables", "runs"),
    [
        ({}, {}, False),
        ({}, {"LD_LIBRARY_PATH": "/usr/local/cuda/lib"}, True),
        ({"/etc/ld.so.cache": b"\0/usr/local/cuda/lib/libcublas.so.12\0"}, {}, True),
    ],
)
def test_a_library_is_looked_for_in_the_tree_alone(more, variables, runs):
    files = {
        **installed("ctranslate2-4.6.0", {"ctranslate2.libs/libct2.so": library(HOPPER)}),
        "/usr/local/cuda": Symlink("/usr/local/cuda-12.8"),
        "/usr/local/cuda-12.8/lib/libcublas.so.12": b"any",
    }
    assert report_on(files | more, **variables).passes() == runs
