"""What `check` takes to be installed is what pip, uv and Poetry install."""

import re
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.projects import add_wheel, examined, verdicts, write

CU126 = "https://download.pytorch.org/whl/cu126"
PROJECT = "[project]\nname = 'demo'\nversion = '1'\nrequires-python = '>=3.11'\n"


def uv_lock(index, *arguments):
    command = [find_uv_bin(), "lock", "--quiet", "--no-cache", "--default-index", str(index)]
    subprocess.run([*command, *arguments], check=True)


def versions(ran):
    return [{each["name"]: each["version"] for each in entry["packages"]} for entry in ran.json]


@pytest.mark.parametrize("revision", ["", "revision = 3", "revision = 5"])
def test_a_group_that_turns_on_an_extra_and_a_workspace_without_a_project(check, mirror, revision):
    Path("member").mkdir()
    write("member/pyproject.toml", PROJECT + "optional-dependencies.old = ['kernels']")
    workspace = "[tool.uv]\nworkspace.members = ['member']\nsources.demo.workspace = true\n"
    write("pyproject.toml", workspace + "[dependency-groups]\ntrain = ['demo[old]']")
    uv_lock(mirror / "pypi")
    write("uv.lock", re.sub("revision = .*", revision, Path("uv.lock").read_text()))
    for choice in "--group=train", "--extra=old":
        assert "kernels" in examined(check("uv.lock", "--json", "--gpu=V100", choice).json[0])


def test_a_script_with_two_torches(check, mirror):
    add_wheel(mirror, "torch-2.0.0", "sm_60 sm_70")
    lines = "\"torch==2.0.0; os_name != 'nt'\", \"torch==2.8.0; os_name == 'nt'\""
    write("run.py", f"# /// script\n# dependencies = [{lines}]\n# ///\n")
    uv_lock(mirror / "pypi", "--script", "run.py")
    assert versions(check("run.py.lock", "--json", "--gpu=P100")) == [{"torch": "2.0.0"}]


def test_a_file_that_comes_as_constraints_and_then_as_requirements(check):
    write("gpu.txt", "kernels --config-settings=a='b c'")
    ran = check(write("requirements.txt", "torch\n-c gpu.txt\n-r gpu.txt"), "--gpu=V100")
    assert "kernels 1.0 fails on" in ran.out


def test_an_index_makes_pip_forget_the_extra_ones_before_it(check, server):
    lines = f"--extra-index-url {CU126}\n--index-url {server.url}/pypi\ntorch==2.8.0"
    ran = check(write("requirements.txt", lines), "--json", "--gpu=P100")
    assert verdicts(ran) == [("pip", "no"), ("uv", "native")]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("UV_INDEX", f"gpu={CU126}"),
        ("PIP_EXTRA_INDEX_URL", CU126),
        ("uv.toml", f"[[index]]\nurl = '{CU126}'"),
        ("pip.conf", f"[install]\nextra_index_url = {CU126}"),
    ],
)
def test_the_users_own_indexes_are_followed(check, monkeypatch, name, value):
    monkeypatch.setenv("PIP_CONFIG_FILE", write("pip.conf", ""))
    write(name, value) if "." in name else monkeypatch.setenv(name, value)
    ran = check("torch==2.8.0", "--gpu=P100")
    assert ran.status == 0
    assert f"settings in {name} were followed" in ran.out


def test_settings_that_are_not_followed_are_named(check, monkeypatch, server):
    monkeypatch.setenv("PIP_INDEX_URL", "https://elsewhere.example/simple")
    monkeypatch.setenv("UV_EXCLUDE_NEWER", "2020-01-01")
    out = check("torch==2.8.0", "--gpu=H100", "--mirror", server.url).out
    assert "PIP_INDEX_URL was not followed" in out
    assert "UV_EXCLUDE_NEWER was not followed" in out


def old_poetry_lock(*packages):
    tables = [
        f"[[package]]\nname = '{name}'\nversion = '{version}'\n{more}\n"
        f"[[package.files]]\nfile = '{name}-{version}-py3-none-manylinux_2_28_x86_64.whl'\n"
        "hash = ''\n"
        for name, version, more in packages
    ]
    return write("poetry.lock", "".join(tables) + "[metadata]\ncontent-hash = '1'")


def test_an_old_poetry_lock_loses_no_copy_and_no_direct_dependency(check, mirror):
    add_wheel(mirror, "ops-1", "sm_70 sm_80")
    add_wheel(mirror, "ops-2", "sm_90 sm_100")
    lock = old_poetry_lock(("ops", "1", ""), ("ops", "2", ""))
    ran = check(lock, "--json", "--gpu=V100", "--mirror", mirror, "--environment=default")
    assert verdicts(ran) == [("ops 1", "native"), ("ops 2", "no")]

    only_on_windows = "dependencies.kernels = { markers = \"os_name == 'nt'\" }"
    old_poetry_lock(("ops", "1", only_on_windows), ("kernels", "1.0", ""))
    assert "kernels 1.0 fails" in check(lock, "--gpu=V100", "--mirror", mirror).out
    write("pyproject.toml", "[tool.poetry.dependencies]\nops = '1'")
    assert check(lock, "--gpu=V100", "--mirror", mirror).status == 0


def test_a_group_that_adds_nothing_can_still_be_asked_for(check, mirror):
    group = "[dependency-groups]\nold = [\"pure; python_version < '3.9'\"]"
    write("pyproject.toml", f"{PROJECT}dependencies = ['torch']\n{group}")
    uv_lock(mirror / "pypi")
    assert check("uv.lock", "--gpu=H100", "--group=old").status == 0


def test_a_conflict_with_one_solution_leaves_no_doubt(check, mirror):
    add_wheel(mirror, "app-1", {})
    add_wheel(mirror, "app-2", {}, ["torch<2"])
    assert check(write("r.in", "app\ntorch>2"), "--gpu=H100").status == 0
