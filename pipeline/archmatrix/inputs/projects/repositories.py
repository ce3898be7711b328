"""Lists a commit of a git repository. Nothing is checked out, and no hook or helper of it runs."""

import io
import os
import re
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from archmatrix.common import limits
from archmatrix.common.errors import ArchmatrixError, SourceError
from archmatrix.common.programs import run_program
from archmatrix.common.text import printable
from archmatrix.inputs.projects.source_code import (
    BUILD_FILES,
    SourceFile,
    SourceListing,
    is_left_out,
    list_files,
)
from archmatrix.model.projects import Pin
from archmatrix.sources.http.locations import is_local, without_credentials
from archmatrix.store import user_cache

_SECONDS = 600
_DEEPEST_SUBMODULE = 4
_FROM_ELSEWHERE = "git:http:https:ssh"  # and not `ext`, which runs any command
_REGULAR_FILE, _LINK, _SUBMODULE = "100", "120", "160"
_LEADS_UP = re.compile(
    rb"""["' /(]\.\.["' /)]|\.parent\.parent|\.parents\[|dirname\([\w.]*dirname|pardir"""
)
# A hook of the user's own repository, such as pre-commit, is started with these.
_OF_ANOTHER_REPOSITORY = (
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
)


@cache  # it is asked for in resolving, and again in judging
def list_repository(pin: Pin, *, is_confined: bool) -> SourceListing:
    """List the pinned commit, or raise SourceError. `is_confined` keeps git to this machine."""
    if not pin.url.startswith(("git+", "git@", "git://")):
        raise SourceError("of repositories, only git's are read")
    key = f"{without_credentials(pin.url)} {pin.revision} {pin.subdirectory}"
    is_for_ever = bool(re.fullmatch("[0-9a-f]{40}", pin.revision))
    if is_for_ever and (known := user_cache.recall(SourceListing, "repositories", key)):
        return known
    transports = "file" if is_confined else f"file:{_FROM_ELSEWHERE}"
    with user_cache.download_folder() as folder:
        links: list[PurePosixPath] = []
        files = list(
            _files_of(pin.url.removeprefix("git+"), pin.revision, transports, folder, links)
        )
        listing = _list_below(PurePosixPath(pin.subdirectory), files, links)
    if is_for_ever and not listing.unseen:
        user_cache.keep("repositories", key, listing)
    return listing


def _list_below(
    folder: PurePosixPath, files: list[SourceFile], links: list[PurePosixPath]
) -> SourceListing:
    """List a project in a repository. The rest counts too if a link or its build may lead there."""
    inside = [
        (path.relative_to(folder), read) for path, read in files if path.is_relative_to(folder)
    ]
    if not inside:
        raise SourceError(f"its commit has no files in {printable(str(folder))}")
    listing = list_files(inside)
    if len(inside) == len(files) or listing.gpu_source:
        return listing
    scripts = (read() for path, read in inside if read and path.name in BUILD_FILES)
    has_links = any(path.is_relative_to(folder) for path in links)
    if has_links or any(each and _LEADS_UP.search(each.read()) for each in scripts):
        return replace(listing, gpu_source=list_files(files).gpu_source)
    return listing


def _files_of(
    url: str,
    revision: str,
    transports: str,
    scratch: Path,
    links: list[PurePosixPath],
    depth: int = 0,
) -> Iterator[SourceFile]:
    """Yield the files of a commit and of its submodules, and add its links to `links`."""
    clone = _Clone(Path(tempfile.mkdtemp(dir=scratch)), url, transports)
    commit = clone.fetch(revision)
    for entry in filter(None, clone.git("ls-tree", "-r", "-z", commit).split("\0")):
        about, _, name = entry.partition("\t")
        mode, _, identity = about.split()
        path = PurePosixPath(printable(name))
        if mode.startswith(_REGULAR_FILE):
            yield path, partial(clone.open, identity)
        elif mode.startswith(_LINK):
            links.append(path)
        elif mode.startswith(_SUBMODULE) and not is_left_out(path):
            try:
                limits.enforce(depth, _DEEPEST_SUBMODULE, "the depth of submodules")
                inner = clone.submodule_url(commit, name)
                # A repository from elsewhere may not lead to the files of this machine.
                allowed = (
                    transports if is_local(url) else transports.removeprefix("file").strip(":")
                )
                files = list(_files_of(inner, identity, allowed, scratch, [], depth + 1))
            except ArchmatrixError:
                yield path, None
            else:
                yield from ((path / inner_path, read) for inner_path, read in files)


class _Clone:
    """A bare repository that holds only what was fetched."""

    def __init__(self, folder: Path, url: str, transports: str) -> None:
        self._url = url
        self._variables = {
            "GIT_DIR": str(folder),
            "GIT_ALLOW_PROTOCOL": transports,
            "GIT_TERMINAL_PROMPT": "0",
            # In a variable, as a command line would show its credentials to every user.
            "URL_TO_FETCH": url,
        }
        self.git("init", "--quiet", "--bare", "--template=")

    def git(self, *arguments: str) -> str:
        settings = (
            "-c",
            f"core.hooksPath={os.devnull}",
            "--config-env=remote.pin.url=URL_TO_FETCH",
        )
        ran = run_program(
            ["git", *settings, *arguments],
            _SECONDS,
            without=_OF_ANOTHER_REPOSITORY,
            variables=self._variables,
        )
        if ran.status != 0:
            if self._variables["GIT_ALLOW_PROTOCOL"] == "file" and "not allowed" in ran.errors:
                raise SourceError("under --offline or --mirror, only one on this machine is read")
            said = next(iter(ran.errors.strip().splitlines()), "it took too long")
            raise SourceError(f"git: {printable(without_credentials(said))[:200]}")
        return ran.output

    def fetch(self, revision: str) -> str:
        """Fetch a branch, a tag or a commit, and return the commit."""
        fetch = "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc"
        try:
            self.git(*fetch, "--depth=1", "--end-of-options", "pin", revision or "HEAD")
            revision = "FETCH_HEAD"
        except SourceError:
            if not re.fullmatch("[0-9a-f]{4,64}", revision):
                raise
            # A short hash, or any on a server that gives out only branches and tags.
            self.git(*fetch, "pin", "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*")
        return self.git("rev-parse", "--verify", f"{revision}^{{commit}}").strip()

    def open(self, blob: str) -> io.BytesIO:
        return io.BytesIO(self.git("cat-file", "blob", blob).encode())

    def submodule_url(self, commit: str, path: str) -> str:
        listed = self.git("config", "--null", "--list", f"--blob={commit}:.gitmodules")
        settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
        for key, value in settings.items():
            if key.endswith(".path") and value == path:
                url = settings.get(f"{key.removesuffix('.path')}.url", "")
                return _joined(self._url, url) if url.startswith(("./", "../")) else url
        raise SourceError("the submodule has no address")


def _joined(url: str, relative: str) -> str:
    """Resolve a submodule's relative address. urljoin would not, for git's own schemes."""
    for step in relative.split("/"):
        url = url.rpartition("/")[0] if step == ".." else url if step == "." else f"{url}/{step}"
    return url
