"""`check` judges the archives that real pip, uv and Poetry install. SEEDS=100 runs more."""

import os
import subprocess
import sys
from importlib.metadata import distributions

import pytest
from uv import find_uv_bin

from support.generated import Generated

SEEDS = range(int(os.environ.get("FIRST_SEED", 0)), int(os.environ.get("SEEDS", 3)))


@pytest.fixture
def install(tmp_path):
    """Returns what the commands have installed, and skips a project that has no solution."""
    env = tmp_path / ".venv"
    variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "VIRTUAL_ENV": str(env)}
    variables |= {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    variables |= {"UV_PYTHON_DOWNLOADS": "never"}
    variables |= {"POETRY_KEYRING_ENABLED": "false"}
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", env], check=True)

    def run(*commands, **more):
        for command in commands:
            done = subprocess.run(command, env=variables | more, capture_output=True, text=True)
            if done.returncode:
                pytest.skip(f"the installer refuses it: {' '.join(done.stderr.split())[:90]}")
        folders = map(str, env.glob("lib/*/site-packages"))
        found = [(each.name, each.version) for each in distributions(path=list(folders))]
        if len(dict(found)) < len(found):
            pytest.skip("the installer has put in two versions of one package")
        return {f"{name} {version}" for name, version in found}

    return run


def assert_judged(entries, installed, generated):
    assert entries
    wheels = {e for e in installed if not generated.from_source & {e, e.split()[0]}}
    judged = [{f"{p['name']} {p['version']}" for p in entry["packages"]} for entry in entries]
    if wheels not in judged:
        assert [entry["verdict"] for entry in entries if entry["verdict"] != "unknown"] == [], (
            judged
        )
        pytest.xfail(f"unknown: {entries[0]['remarks']}")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_requirements(site, server, mirror, install, tmp_path, monkeypatch, tool, seed):
    generated = Generated(f"{tool} requirements {seed}", mirror, server.url)
    generated.write_requirements(tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", ".venv"]
    program = pip if tool == "pip" else [find_uv_bin(), "pip"]
    installed = install([*program, "install", "-r", "requirements.txt"], **generated.variables)
    for name, value in generated.variables.items():
        monkeypatch.setenv(name, value)
    entries = site.run("check", "requirements.txt", "--json", "--gpu=A100").json
    own = [each for each in entries if {tool, "default"} & {each["environment"], *each["alike"]}]
    assert_judged(own, installed, generated)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("file", ["uv.lock", "pyproject.toml", "poetry.lock"])
def test_projects(site, server, mirror, install, program, tmp_path, file, seed):
    generated = Generated(f"{file} {seed}", mirror, server.url)
    extra, group = generated.write_pyproject(tmp_path, "poetry" if "poetry" in file else "uv")
    choice = [f"--extra={extra}"] * bool(extra) + [f"--group={group}"] * bool(group)
    if file == "poetry.lock":
        own = [f"--extras={extra}"] * bool(extra) + [f"--with={group}"] * bool(group)
        installed = install([program("poetry"), "install", *own])
    elif file == "uv.lock":
        installed = install([find_uv_bin(), "sync", *choice])
    else:
        installed = install([find_uv_bin(), "pip", "install", "-r", file, *choice])
    asking = choice or ["--environment=default"]
    entries = site.run("check", file, "--json", "--gpu=A100", *asking).json
    assert "stale-lock" not in str(entries)
    assert_judged(entries, installed, generated)
    if file.endswith(".lock") and generated.outdate_the_lock(tmp_path):
        entries = site.run("check", file, "--json", "--gpu=A100", *asking).json
        assert {entry["verdict"] for entry in entries} == {"unknown"}
