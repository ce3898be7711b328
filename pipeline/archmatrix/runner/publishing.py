"""Commits and pushes data/ and reports/, if they changed and no row was lost."""

import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from archmatrix.common import limits
from archmatrix.common.errors import ArchmatrixError
from archmatrix.model.rows import Summary
from archmatrix.reports.changes import Changes, changes_between
from archmatrix.store.summary import FILENAME, open_summary

_PATHS = ("data", "reports", ":(exclude)data/cache")
# GitHub turns off the schedules of a repository that has been quiet for 60 days.
_KEEP_ALIVE_SECONDS = 45 * 24 * 3600
_GIT_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Publication:
    changes: Changes
    outcome: str
    refusal: str = ""
    left_out: tuple[str, ...] = ()
    """Files that GitHub would refuse, and every later push with them."""


def check_repository(root: Path) -> None:
    _git(root, "rev-parse", "--git-dir")


def commit_reports(
    root: Path, summary: Summary, *, push: bool, dry_run: bool, allow_lost_rows: bool
) -> Publication:
    changes = changes_between(_last_published(root), summary)
    if (refusal := changes.reason_to_hold_back) and not allow_lost_rows:
        return Publication(changes, "Held back", refusal)
    too_large = _too_large(root)
    paths = [*_PATHS, *(f":(exclude,literal){path}" for path in too_large)]
    has_changed = bool(_git(root, "status", "--porcelain", "--untracked-files=all", "--", *paths))
    if dry_run:
        outcome = f"Would commit: {changes.subject}" if has_changed else "Nothing changed"
        return Publication(changes, outcome, left_out=too_large)
    outcome = _commit(root, changes, paths) if has_changed else _keep_alive(root)
    if push:
        _push(root)
    return Publication(changes, outcome, left_out=too_large)


def _last_published(root: Path) -> Summary:
    if not _git(root, "ls-tree", "HEAD", f"reports/{FILENAME}", check=False):
        return Summary((), ())
    return open_summary(lambda path: _git(root, "show", f"HEAD:./reports/{path}").encode()).select()


def _too_large(root: Path) -> tuple[str, ...]:
    listing = _git(
        root, "ls-files", "-z", "--others", "--cached", "--exclude-standard", "--", *_PATHS
    )
    files = (path for path in listing.split("\0") if path and (root / path).is_file())
    return tuple(path for path in files if (root / path).stat().st_size > limits.REFUSED_FILE_BYTES)


def _commit(root: Path, changes: Changes, paths: list[str]) -> str:
    # The cache is left out by name, as `git add` refuses an exclusion that names an ignored folder.
    data = (f"data/{each.name}" for each in (root / "data").iterdir() if each.name != "cache")
    _git(root, "add", "--all", "--", "reports", *data, *paths[len(_PATHS) :])
    message = f"{changes.subject}\n\n{changes.as_text()}"
    _git(root, "commit", "--quiet", "--file=-", "--", *paths, stdin=message)
    return changes.subject


def _keep_alive(root: Path) -> str:
    if time.time() - int(_git(root, "log", "-1", "--format=%ct")) <= _KEEP_ALIVE_SECONDS:
        return "Nothing changed"
    subject = "Keep the daily scan enabled"
    reason = "Nothing changed, but GitHub turns off a schedule after 60 quiet days."
    _git(root, "commit", "--quiet", "--allow-empty", "--only", "-m", subject, "-m", reason)
    return subject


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
