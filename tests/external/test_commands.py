"""The printed commands and settings, given to real pip, uv and Poetry on a loopback index."""

import os
import re
import shlex
import subprocess
import sys
from functools import partial

import pytest

from support.archives import LINUX, VariantIndex, cuda_runtime

OLD, NEW = "sm_50 sm_60 sm_70 sm_75 sm_80", "sm_75 sm_80 sm_90 sm_120"
ANY_PYTHON = f"py3-none-{LINUX}"
PYTORCH_INDEX = "https://download.pytorch.org/whl"


@pytest.fixture
def indexes(site, mirror, index):
    """PyPI and PyTorch's index in miniature, with the traps of the real ones."""
    add = partial(index.add, tag=ANY_PYTHON)
    for release, vision, code, cuda in (
        ("2.7.1", "0.22.1", OLD, "12.6"),
        ("2.8.0", "0.23.0", NEW, "12.8"),
    ):
        add(f"torch-{release}", code, [*cuda_runtime(cuda), "numpy"])
        add(f"torchvision-{vision}", OLD, [f"torch=={release}", *cuda_runtime(cuda)])
        add(f"nvidia_cuda_runtime_cu12-{cuda}", {})
    add("torch-2.1.2", "sm_37 sm_50", ["numpy"])
    for release in "numpy-1.26.4", "numpy-2.0.0", "numpy-2.3.0", "future-1.0.0":
        add(release, {})
    folder = partial(VariantIndex, mirror / "pytorch-wheels", prefix="/pytorch-wheels")
    cu126, cpu = folder("cu126"), folder("cpu")
    cu126.add("torch-2.8.0+cu126", OLD, tag=ANY_PYTHON)
    cu126.add("torchvision-0.23.0+cu126", OLD, ["torch==2.8.0"], ANY_PYTHON)
    cu126.add("torchaudio-2.8.0+cu126", OLD, ["torch==2.8.0"], ANY_PYTHON)
    folder("cu101").add("torch-1.6.0+cu101", "sm_35", ["future", "numpy"], ANY_PYTHON)
    cpu.add("torch-2.7.1+cpu", {}, tag=ANY_PYTHON)
    cpu.add("torchvision-0.22.1+cpu", {}, ["torch==2.7.1"], ANY_PYTHON)
    site.table(mirror)


@pytest.fixture
def run(server, tmp_path):
    """Every installer's default index is the loopback one, and it has no other setting."""
    kept = {name: value for name, value in os.environ.items() if not re.match("PIP_|UV_", name)}
    default = f"{server.url}/pypi"
    settings = {"PIP_INDEX_URL": default, "PIP_CONFIG_FILE": os.devnull, "PIP_NO_CACHE_DIR": "1"}
    settings |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "POETRY_KEYRING_ENABLED": "false"}
    settings |= {"UV_INDEX_URL": default, "UV_NO_CACHE": "1", "UV_PYTHON": sys.executable}
    settings |= {"UV_PYTHON_DOWNLOADS": "never", "VIRTUAL_ENV": str(tmp_path / "env")}

    def start(*words):
        words = [str(word).replace(PYTORCH_INDEX, f"{server.url}/pytorch-wheels") for word in words]
        done = subprocess.run(words, env=kept | settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    start(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    return start


@pytest.fixture(params=["pip", "uv"])
def install(request, run, tmp_path):
    python = tmp_path / "env/bin/python"

    def start(command):
        pip, verb, *arguments = shlex.split(command)
        if request.param == "uv":
            run(sys.executable, "-m", "uv", pip, verb, "--python", python, *arguments)
        else:
            run(sys.executable, "-m", pip, "--python", python, verb, *arguments)

    return start


def installed(tmp_path):
    folders = (tmp_path / "env").rglob("*.dist-info")
    return dict(path.name.removesuffix(".dist-info").split("-") for path in folders)


@pytest.mark.parametrize(
    ("asking", "expected"),
    [
        ("--gpu P100 --source pypi", {"torch": "2.7.1", "torchvision": "0.22.1"}),
        ("torch<2.9 --gpu P100", {"torch": "2.8.0+cu126", "torchvision": "0.23.0+cu126"}),
        ("torchvision --gpu P100 --source pypi", {"torch": "2.7.1", "torchvision": "0.22.1"}),
        ("--gpu K80 --source pypi", {"torch": "2.1.2", "numpy": "1.26.4"}),
        ("--gpu K40", {"torch": "1.6.0+cu101", "future": "1.0.0", "numpy": "1.26.4"}),
    ],
)
def test_a_command_installs_a_torch_that_runs(indexes, site, install, tmp_path, asking, expected):
    words = asking.split()
    install(site.run("which", "--json", *words).json[0]["install"])
    assert installed(tmp_path).items() >= expected.items()
    (kernels,) = (tmp_path / "env").rglob("torch/lib/libkernels.so")
    assert site._cli("check", kernels, "--gpu", words[words.index("--gpu") + 1]).status == 0


def test_it_replaces_a_wrong_build_of_the_same_release_and_nothing_else(
    indexes, site, install, tmp_path
):
    install("pip install numpy==2.0.0")
    install(f"pip install torch torchvision --index-url {PYTORCH_INDEX}/cpu")
    install(site.run("which", "--json", "--gpu", "P100", "--source", "pypi").json[0]["install"])
    expected = {"torch": "2.7.1", "torchvision": "0.22.1", "numpy": "2.0.0"}
    assert installed(tmp_path).items() >= expected.items()


@pytest.mark.parametrize("tool", ["uv", "poetry"])
def test_the_settings_lock_that_build(indexes, site, run, server, program, tmp_path, tool):
    settings = site.run("which", "torch<2.9", "--gpu", "P100", "--for", tool).out
    identity = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.11"'
    text = settings.replace("[project]", identity)
    text = text.replace(PYTORCH_INDEX, f"{server.url}/pytorch-wheels")
    if tool == "poetry":  # a primary source takes the place of PyPI
        text += f'[[tool.poetry.source]]\nname = "default"\nurl = "{server.url}/pypi"\n'
    (tmp_path / "pyproject.toml").write_text(text)
    run(*([sys.executable, "-m", "uv"] if tool == "uv" else [program("poetry")]), "lock")
    lock = (tmp_path / f"{tool}.lock").read_text()
    assert 'version = "2.8.0+cu126"' in lock
    assert 'version = "0.23.0+cu126"' in lock


def test_poetry_locks_the_unlabelled_wheels_for_arm(mirror, site, run, server, program, tmp_path):
    cu128 = VariantIndex(mirror / "pytorch-wheels", "cu128", prefix="/pytorch-wheels")
    cu128.add("torchvision-0.24.1+cu128", NEW, tag=ANY_PYTHON)
    cu128.add("torchvision-0.24.1", NEW, tag="py3-none-manylinux_2_28_aarch64")
    site.table(mirror)
    asking = "torchvision==0.24.1", "--gpu=GH200", "--source=pytorch-wheels", "--for=poetry"
    text = site.run("which", *asking).out.replace("[project]", '[project]\nname="a"\nversion="1"')
    text = text.replace(PYTORCH_INDEX, f"{server.url}/pytorch-wheels")
    text += f'[[tool.poetry.source]]\nname = "default"\nurl = "{server.url}/pypi"\n'
    (tmp_path / "pyproject.toml").write_text(text)
    run(program("poetry"), "lock")
    assert "aarch64.whl" in (tmp_path / "poetry.lock").read_text()
