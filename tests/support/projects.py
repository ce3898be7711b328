"""Small projects on a loopback index. locks/write.py made the files."""

import gzip
import subprocess
from pathlib import Path

from support.archives import LINUX, Index, sha256, tar
from support.images import as_folder

LOCKS = Path(__file__).parents[1] / "locks"


ADDRESS = "http://127.0.0.1:8765"


def examined(entry):
    return {each["name"] for each in entry["packages"] if each["evidence"]}


def verdicts(ran):
    return [(entry["environment"], entry["verdict"]) for entry in ran.json]


def write(name, text):
    Path(name).write_text(text)
    return name


def add_wheel(mirror, release, code, requires=()):
    path = Index(mirror / "pypi").add(release, code, requires, f"py3-none-{LINUX}")
    list_files(path.parent)
    return path


def list_files(folder):
    """Writes the index page of one project."""
    files = sorted([*folder.glob("*.whl"), *folder.glob("*.tar.gz")])
    links = (f'<a href="{p.name}#sha256={sha256(p.read_bytes())}">{p.name}</a>' for p in files)
    (folder / "index.html").write_text("\n".join(links))


def lock_of(*paths, url):
    packages = [
        f"[[packages]]\nname = '{path.parent.name}'\n[[packages.wheels]]\n"
        f"url = '{url}/pypi/{path.parent.name}/{path.name}'\n"
        f"hashes.sha256 = '{sha256(path.read_bytes())}'\n"
        for path in paths
    ]
    return write("pylock.toml", "lock-version = '1.0'\ncreated-by = 'test'\n" + "".join(packages))


def add_sdist(mirror, release, files=None, requires=()):
    """Its setup.py leaves a mark if it is ever run."""
    name, version = release.split("-")
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    own = {
        "PKG-INFO": "\n".join(["Metadata-Version: 2.1", *lines, ""]).encode(),
        "setup.py": f"open({str(mirror / 'ran')!r}, 'w')".encode(),
    }
    path = mirror / "pypi" / name / f"{release}.tar.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    content = tar({f"{release}/{each}": data for each, data in (own | (files or {})).items()})
    path.write_bytes(gzip.compress(content, mtime=0))
    list_files(path.parent)
    return path


def git(folder, *arguments):
    settings = "-c", "user.name=test", "-c", "user.email=test@example.org"
    return subprocess.check_output(["git", "-C", folder, *settings, *arguments], text=True).strip()


def commit(folder, files, submodule=None):
    """Commit files, and perhaps a submodule, which is given as its address and its commit."""
    as_folder(files, folder)
    git(folder, "init", "-q", "-b", "main")
    if submodule:
        (folder / ".gitmodules").write_text(
            f'[submodule "s"]\npath = vendor/s\nurl = {submodule[0]}'
        )
    git(folder, "add", "-A")
    if submodule:
        git(folder, "update-index", "--add", "--cacheinfo", f"160000,{submodule[1]},vendor/s")
    git(folder, "commit", "-q", "--allow-empty", "-m", "files")
    return git(folder, "rev-parse", "HEAD")
