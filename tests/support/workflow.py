"""Plays the daily workflow from its own file: each job in a fresh clone, with its artifacts."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from support.reports import Site

PROJECT = Path(__file__).parents[2]
JOBS = yaml.safe_load((PROJECT / ".github/workflows/table.yml").read_text())["jobs"]


def git(folder, *arguments):
    return subprocess.run(
        ["git", "-C", folder, *arguments], check=True, capture_output=True, text=True
    ).stdout


def start_remote(site, monkeypatch):
    for name, value in {"NAME": "archmatrix", "EMAIL": "archmatrix@example.invalid"}.items():
        monkeypatch.setenv(f"GIT_AUTHOR_{name}", value)
        monkeypatch.setenv(f"GIT_COMMITTER_{name}", value)
    for name in "Makefile", ".gitignore", "pyproject.toml", "constraints.txt":
        shutil.copy(PROJECT / name, site.root)
    remote = site.root.with_name("remote.git")
    git(site.root, "init", "--bare", "-b", "main", remote)
    git(site.root, "init", "-b", "main")
    git(site.root, "add", ".")
    git(site.root, "commit", "-m", "Start")
    git(site.root, "remote", "add", "origin", remote)
    git(site.root, "push", "origin", "main")
    return remote


@dataclass
class Day:
    folder: Path
    failed_jobs: list = field(default_factory=list)

    @property
    def artifacts(self):
        return self.folder / "artifacts"

    @property
    def summary(self):
        return (self.folder / "summary.md").read_text()


class Workflow:
    def __init__(self, remote, **variables):
        self.remote, self._variables, self._folders = remote, variables, iter(range(9999))
        self._bin = self._new_folder()
        (self._bin / "gh").symlink_to(shutil.which("true"))

    def run(self, shards=1, lost=(), publish=True, **variables):
        day = Day(self._new_folder())
        if self.run_job(day, "survey", **variables):
            for shard in sorted({*range(1, shards + 1)} - {*lost}):
                self.run_job(day, "scan", SHARD=str(shard), SHARDS=str(shards), **variables)
        if publish:
            self.run_job(day, "publish", **variables)
        return day

    def published(self):
        site = Site.__new__(Site)
        site.root = self._clone()
        return site

    def run_job(self, day, job, **variables):
        clone, temporary = self._clone(), self._new_folder()
        (clone / ".venv/bin").mkdir(parents=True)
        command = clone / ".venv/bin/archmatrix"
        command.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m archmatrix "$@"\n')
        command.chmod(0o755)
        (clone / ".venv/installed").touch()
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("MAKE") and name not in ("VENV", "DIR", "OFFLINE", "ARGS")
        }
        environment |= self._variables | variables
        environment |= {
            "PATH": f"{self._bin}:{environment['PATH']}",
            "RUNNER_TEMP": str(temporary),
            "GITHUB_STEP_SUMMARY": str(day.folder / "summary.md"),
        }
        passed = True
        for step in JOBS[job]["steps"]:
            if "run" in step and passed:
                ran = subprocess.run(["bash", "-ec", step["run"]], cwd=clone, env=environment)
                passed = not ran.returncode
            elif "load-artifact" in step.get("uses", ""):
                _move_artifact(step, day.artifacts, temporary, variables.get("SHARD", ""))
        day.failed_jobs += [] if passed else [job]
        return passed

    def _new_folder(self):
        folder = self.remote.with_name(f"runner{next(self._folders)}")
        folder.mkdir()
        return folder

    def _clone(self):
        folder = self._new_folder()
        git(folder, "clone", self.remote, ".")
        return folder


def _move_artifact(step, artifacts, temporary, shard):
    path = step["with"]["path"].replace("${{ runner.temp }}", str(temporary))
    stored = artifacts / step["with"].get("name", "").replace("${{ matrix.shard }}", shard)
    shutil.copytree(*((path, stored) if "upload" in step["uses"] else (stored, path)))
