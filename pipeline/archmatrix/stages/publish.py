"""Commits and pushes data/ and reports/, if they changed and no row was lost."""

import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from archmatrix.model.errors import ArchmatrixError, NothingFitsError
from archmatrix.model.rows import Summary
from archmatrix.model.text import count
from archmatrix.rendering.changes import Changes, compare
from archmatrix.stages.run import opened, refresh_reports
from archmatrix.store.summary import FILENAME, parse_summary
from archmatrix.store.workspace import Workspace

_PATHS = ("data", "reports", ":(exclude)data/cache")
# GitHub turns off the schedules of a repository that has been quiet for 60 days.
_KEEP_ALIVE_SECONDS = 45 * 24 * 3600
_GIT_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Publication:
    changes: Changes
    outcome: str


def publish(
    workspace: Workspace, *, push: bool, dry_run: bool, allow_lost_rows: bool
) -> Publication:
    root = workspace.root
    _git(root, "rev-parse", "--git-dir")
    with opened(workspace, fresh=True):
        before = _git(root, "show", f"HEAD:./reports/{FILENAME}", check=False)
        changes = compare(
            parse_summary(before.encode()) if before else Summary((), ()),
            refresh_reports(workspace),
        )
        if changes.lost and not allow_lost_rows:
            names = ", ".join(row.build.package for row in changes.lost[:5])
            raise NothingFitsError(
                f"not published: the table lost {count(len(changes.lost), 'row')} ({names})\n"
                "Restore their records, or pass --allow-lost-rows"
            )
        changed = bool(_git(root, "status", "--porcelain", "--", *_PATHS))
        if dry_run:
            return Publication(
                changes, f"Would commit: {changes.subject}" if changed else "Nothing changed"
            )
        if changed:
            outcome = changes.subject
            _git(root, "add", "--all", "--", *_changed_paths(root))
            _git(
                root,
                "commit",
                "--quiet",
                "--file=-",
                "--",
                *_PATHS,
                stdin=f"{outcome}\n\n{changes.as_text()}",
            )
        elif time.time() - int(_git(root, "log", "-1", "--format=%ct")) > _KEEP_ALIVE_SECONDS:
            outcome = "Keep the daily scan enabled"
            reason = "Nothing changed, but GitHub turns off a schedule after 60 quiet days."
            _git(root, "commit", "--quiet", "--allow-empty", "--only", "-m", outcome, "-m", reason)
        else:
            outcome = "Nothing changed"
        if push:
            _push(root)
    return Publication(changes, outcome)


def _changed_paths(root: Path) -> list[str]:
    """Not an exclusion: `git add` refuses one that names an ignored folder."""
    return ["reports", *(f"data/{p.name}" for p in (root / "data").iterdir() if p.name != "cache")]


def _push(root: Path) -> None:
    try:
        _git(root, "push", "--quiet", "origin", "HEAD")
    except ArchmatrixError:
        # Somebody may have pushed while the scan ran.
        _git(root, "fetch", "--quiet", "origin", _git(root, "branch", "--show-current").strip())
        try:
            _git(root, "rebase", "--quiet", "FETCH_HEAD")
        except ArchmatrixError as error:
            _git(root, "rebase", "--abort", check=False)
            raise ArchmatrixError(
                "committed but not pushed: the commit cannot be rebased on origin's\n"
                f"In a fresh clone, run `archmatrix merge {root.resolve()}` and publish from there"
            ) from error
        _git(root, "push", "--quiet", "origin", "HEAD")


def _git(root: Path, *arguments: str, stdin: str = "", check: bool = True) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", root, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ArchmatrixError(
            f"git {arguments[0]} could not be run ({type(error).__name__})"
        ) from error
    if done.returncode and check:
        said = re.sub(r"//[^/@\s]+@", "//", " ".join((done.stderr or done.stdout).split()))
        raise ArchmatrixError(f"git {arguments[0]} failed in {root}: {said[:300]}")
    return "" if done.returncode else done.stdout
