"""The daily workflow's own commands, against a loopback channel and a bare git remote."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.archives import AMPERE, HOPPER, cuda_runtime
from support.reports import Site

PROJECT = Path(__file__).parents[1]
JOBS = yaml.safe_load((PROJECT / ".github/workflows/table.yml").read_text())["jobs"]


def git(folder, *arguments):
    return subprocess.run(
        ["git", "-C", folder, *arguments], check=True, capture_output=True, text=True
    ).stdout


@pytest.fixture
def remote(site, tmp_path, monkeypatch):
    for name, value in {"NAME": "archmatrix", "EMAIL": "archmatrix@example.invalid"}.items():
        monkeypatch.setenv(f"GIT_AUTHOR_{name}", value)
        monkeypatch.setenv(f"GIT_COMMITTER_{name}", value)
    for name in "Makefile", ".gitignore", "pyproject.toml", "constraints.txt":
        shutil.copy(PROJECT / name, site.root)
    git(tmp_path, "init", "--bare", "-b", "main", "remote.git")
    git(site.root, "init", "-b", "main")
    git(site.root, "add", ".")
    git(site.root, "commit", "-m", "Start")
    git(site.root, "remote", "add", "origin", tmp_path / "remote.git")
    git(site.root, "push", "origin", "main")
    return tmp_path / "remote.git"


@pytest.fixture
def play(remote, server, tmp_path):
    """Runs the `run:` steps of the workflow, each job in a clone of its own."""
    days = iter(range(9))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gh").symlink_to(shutil.which("true"))

    def run_job(job, clone, **variables):
        git(tmp_path, "clone", remote, clone)
        (clone / ".venv/bin").mkdir(parents=True)
        (clone / ".venv/bin/archmatrix").write_text(
            f'#!/bin/sh\nexec "{sys.executable}" -m archmatrix "$@"\n'
        )
        (clone / ".venv/bin/archmatrix").chmod(0o755)
        (clone / ".venv/installed").touch()
        outer = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("MAKE") and name not in ("VENV", "DIR", "OFFLINE")
        }
        environment = outer | variables | {"PATH": f"{tmp_path / 'bin'}:{outer['PATH']}"}
        for step in JOBS[job]["steps"]:
            if "run" in step:
                subprocess.run(["bash", "-ec", step["run"]], cwd=clone, env=environment, check=True)

    def run_day(shards=3, lost=()):
        day = tmp_path / f"day{next(days)}"
        for shard in {*range(1, shards + 1)} - {*lost}:
            run_job(
                "scan",
                day / f"scan{shard}",
                SHARD=str(shard),
                SHARDS=str(shards),
                MIRROR=server.url,
            )
            shutil.copytree(
                day / f"scan{shard}/data",
                day / f"shards/shard-{shard}",
                ignore=shutil.ignore_patterns("cache"),
            )
        run_job(
            "publish",
            day / "publish",
            RUNNER_TEMP=str(day),
            GITHUB_STEP_SUMMARY=str(day / "summary.md"),
        )
        return day

    return run_day


def published(folder):
    files = (
        path for top in ("data", "reports") for path in (folder / top).rglob("*") if path.is_file()
    )
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in files
        if "cache" not in path.parts
    }


@pytest.fixture
def releases(channel, index):
    for minor in range(8):
        channel.add(f"libtorch-2.{minor}.0-cuda126_h1_0.conda", f"sm_{80 + minor} sm_90")
        channel.add(
            f"pytorch-2.{minor}.0-cuda126_py311_h2_0.conda", {}, [f"libtorch 2.{minor}.0.*"]
        )
    index.add("torch-2.7.1", "sm_50 sm_60 sm_70 sm_80", cuda_runtime("12.6.77"))
    index.add("torch-2.8.0", "sm_70 sm_80 sm_120", cuda_runtime("12.8.90"))


def test_three_shards_equal_one_run_and_a_second_run_makes_no_commit(
    cli, play, remote, server, releases, tmp_path
):
    day = play()
    assert len(server.gets(".conda")) == 16
    assert all(list((day / f"shards/shard-{n}").rglob("records/**/*.json")) for n in (1, 2, 3))
    single = Site(tmp_path / "single", cli)
    single.table(server.url)
    assert published(day / "publish") == published(single.root)
    message = git(remote, "log", "-1", "--format=%B")
    shift = "PyPI's torch 2.8.0 for linux-64 drops Maxwell and Pascal, and gains Blackwell RTX"
    assert message.startswith("Add 18 builds to the matrix\n")
    assert shift in message
    assert shift in (day / "summary.md").read_text()

    assert "Nothing changed" in (play(shards=1) / "summary.md").read_text()
    assert git(remote, "rev-list", "--count", "main") == "2\n"


def test_a_lost_shard_loses_only_its_own_work(play, releases):
    day = play(shards=2, lost=[2])
    assert len(list((day / "publish/data/records").rglob("*.json"))) == len(
        list((day / "scan1/data/records").rglob("*.json"))
    )
    assert "\n### 0 builds left" not in (day / "summary.md").read_text()
    assert "builds left to scan" in (day / "summary.md").read_text()


def test_a_stale_copy_in_another_shard_does_not_undo_a_rescan(site, channel, mirror):
    channel.add("pytorch-2.0-cuda118_py311_0.conda", AMPERE)
    site.table(mirror)
    fresh, stale = site.sibling("a"), site.sibling("b")
    for shard in fresh, stale:
        shutil.copytree(site.root / "data", shard.root / "data", dirs_exist_ok=True)
    channel.add("pytorch-2.0-cuda118_py311_0.conda", HOPPER)
    fresh.table(mirror)
    site.run("merge", fresh.root, stale.root / "data")
    assert site.stored() == fresh.stored()


def test_a_table_that_lost_rows_is_not_published(site, remote, mirror, releases):
    site.table(mirror)
    site.run("publish", "--push")
    site.records()[-1].unlink()
    ran = site.run("publish", "--push")
    assert (ran.status, git(remote, "rev-list", "--count", "main")) == (1, "2\n")
    assert "lost 1 row (torch-2.8.0" in ran.err
    assert site.run("publish", "--allow-lost-rows").status == 0


def test_a_row_that_waits_for_its_replaced_file_is_no_loss(site, remote, channel, server, releases):
    site.table(server.url)
    site.run("publish")
    channel.add("libtorch-2.1.0-cuda126_h1_0.conda", HOPPER)
    site.table(server.url, "--budget", "0")
    assert (len(site.unscanned), site.run("publish").status) == (2, 0)


def test_a_push_that_comes_second_is_rebased(site, remote, mirror, releases, tmp_path):
    git(tmp_path, "clone", remote, "other")
    git(tmp_path / "other", "commit", "--allow-empty", "-m", "Meanwhile")
    git(tmp_path / "other", "push")
    site.table(mirror)
    assert site.run("publish", "--push").status == 0
    assert git(remote, "rev-list", "--count", "main") == "3\n"


def test_a_long_quiet_spell_gets_a_commit_that_keeps_the_schedule_on(
    site, remote, mirror, releases, monkeypatch
):
    site.table(mirror)
    with monkeypatch.context() as patch:
        patch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
        site.run("publish")
    assert site.run("publish").out.startswith("Keep the daily scan enabled")
    assert site.run("publish").out.startswith("Nothing changed")


def test_a_conflict_leaves_the_checkout_whole(cli, site, remote, mirror, releases, tmp_path):
    git(tmp_path, "clone", remote, "other")
    cli("table", "--dir", "other", "--mirror", mirror, "--source", "pypi")
    cli("publish", "--dir", "other", "--push")
    site.table(mirror)
    before = site.stored()
    ran = site.run("publish", "--push")
    assert (ran.status, "archmatrix merge" in ran.err) == (2, True)
    assert (site.stored(), git(site.root, "branch", "--show-current")) == (before, "main\n")
