"""The Action and the pre-commit hook, installed from this checkout and run on a small project."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.binaries import REAL
from support.projects import add_wheel, lock_of

PROJECT = Path(__file__).parents[2]
LOCKS = PROJECT / "tests/locks"
MACHINE = "[[tool.archmatrix.machine]]\ngpu = 'P100'\ndriver = '535'\nplatform = 'linux-64'\n"
WAIVER = "[[tool.archmatrix.waiver]]\npackage = 'torch'\ngpu = 'P100'\nreason = 'it is retiring'\n"


@pytest.fixture
def variables(installing, tmp_path):
    """pip may reach its index, to install archmatrix. The check itself is given a mirror."""
    shutil.copy(LOCKS / "pylock.toml", tmp_path)
    (tmp_path / "pyproject.toml").write_text(MACHINE)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    caches = {
        "PRE_COMMIT_HOME": str(tmp_path / "hooks"),
        "ARCHMATRIX_CACHE": str(tmp_path / "kept"),
    }
    return installing | {"PATH": path, **caches}


def test_the_action_writes_a_summary_and_fails_the_job_until_there_is_a_waiver(variables, tmp_path):
    install, _, check, _ = yaml.safe_load((PROJECT / "action.yml").read_text())["runs"]["steps"]
    summary = tmp_path / "summary.md"
    variables |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(PROJECT)}
    variables |= {"GITHUB_STEP_SUMMARY": str(summary), "FILES": " pylock.toml \n\n", "FLEET": ""}
    variables |= {"BASE": ""}
    variables |= {"OPTIONS": f"--mirror={LOCKS / 'mirror'}\n--strict\n"}

    def run(step):
        return subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=variables)

    assert run(install).returncode == 0
    assert run(check).returncode == 1
    assert "| torch 2.8.0 | ❌ no |" in summary.read_text()
    (tmp_path / "pyproject.toml").write_text(MACHINE + WAIVER)
    assert run(check).returncode == 0
    variables |= {"AUDIT": "true", "FILES": str(REAL / "mixed.so"), "OPTIONS": "--archs=12.1"}
    assert (run(check).returncode, "sm_121 is missing" in summary.read_text()) == (1, True)


def test_with_a_base_the_action_fails_only_where_a_card_is_lost(mirror, server, tmp_path):
    *_, check, _ = yaml.safe_load((PROJECT / "action.yml").read_text())["runs"]["steps"]
    (tmp_path / "archmatrix").symlink_to(sys.prefix)
    summary = tmp_path / "summary.md"
    variables = os.environ | {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(summary)}
    variables |= {"FILES": "pylock.toml", "FLEET": "", "OPTIONS": "", "BASE": "HEAD"}

    def lock(release, code):
        lock_of(add_wheel(mirror, release, code), url=server.url)

    def run():
        step = ["bash", "-eo", "pipefail", "-c", check["run"]]
        return subprocess.run(step, env=variables).returncode

    lock("kernels-1.0", "sm_70 sm_80")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in ["init", "-q"], ["add", "pylock.toml"], ["commit", "-qm", "Lock"]:
        subprocess.run([*git, *words], check=True)
    lock("kernels-1.1", "sm_70 sm_80 sm_90")
    assert run() == 0
    assert "| ✅ gained | Hopper |" in summary.read_text()
    lock("kernels-2.0", "sm_80")
    assert run() == 1
    assert "| ❌ lost | Volta and Turing |" in summary.read_text()


def test_the_hook_stops_a_lock_file_that_fails(variables, program, tmp_path):
    head = subprocess.check_output(["git", "-C", PROJECT, "rev-parse", "HEAD"], text=True).strip()
    hook = {"id": "archmatrix", "args": [f"--mirror={LOCKS / 'mirror'}"]}
    config = {"repos": [{"repo": str(PROJECT), "rev": head, "hooks": [hook]}]}
    (tmp_path / ".pre-commit-config.yaml").write_text(yaml.safe_dump(config))
    subprocess.run(["git", "init", "--quiet"], check=True)
    subprocess.run(["git", "add", "pylock.toml", "pyproject.toml"], check=True)
    command = [program("pre-commit"), "run"]
    ran = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert ran.returncode == 1, ran.stdout
    assert "torch 2.8.0 fails on" in ran.stdout, ran.stdout
