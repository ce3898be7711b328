"""Small projects on a loopback index. locks/write.py made the files."""

from pathlib import Path

from support.archives import LINUX, Index, sha256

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
