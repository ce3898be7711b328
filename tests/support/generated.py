"""Small projects and their indexes, written from a seed. Every wheel has GPU code."""

import gzip
import json
import random

from support.archives import AMPERE, LINUX, Index, tar, wheel
from support.projects import commit, git, list_files

NAMES = "abcdefg"
MARKERS = [
    *["", "", ""],
    "sys_platform == 'linux'",
    "sys_platform == 'win32'",
    "python_version < '3.9'",
    "platform_machine != 'aarch64'",
]
# Real installers can build this without any other package.
BUILD_SYSTEM = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
BACKEND = """import glob, shutil
def build_wheel(folder, *others, **named):
    (name,) = glob.glob("made/*.whl")
    shutil.copy(name, folder)
    return name[5:]
build_editable = build_wheel
"""


def source_files(name, version, requires):
    filename = f"{name}-{version}-py3-none-any.whl"
    made, metadata = wheel(filename, {}, requires)
    return {"backend.py": BACKEND.encode(), f"made/{filename}": made}, metadata


class Generated:
    def __init__(self, seed, root, url):
        self.chance, self.root, self.url = random.Random(seed), root, url
        # Drawn apart, so that a seed keeps the project that it had without these.
        self.more = random.Random(f"more {seed}")
        self.has_more = self.more.random() < 0.7 and not seed.endswith(" 64")
        self.from_source, self.variables = {"demo", "local", "cloned"}, {}
        for position, name in enumerate(NAMES):
            for version in range(1, self.chance.randint(2, 3) + 1):
                self._publish(name, version, NAMES[position + 1 :])

    def requirement(self, names, extra=""):
        name = self.chance.choice(names) + self.chance.choice(["", "", "[more]"])
        bound = self.chance.choice(["", "", "", ">=2", "<3", "!=1", "<2"])
        markers = [self.chance.choice(MARKERS), extra and f"extra == '{extra}'"]
        return "; ".join(filter(None, [name + bound, " and ".join(filter(None, markers))]))

    def requirements(self, most, names=NAMES):
        return [self.requirement(names) for _ in range(self.chance.randint(1, most))]

    def _publish(self, name, version, later):
        requires = self.requirements(2, later) if later and self.chance.random() < 0.6 else []
        requires += [self.requirement(later, "more")] if later else []
        if self.has_more and version > 1 and self.more.random() < 0.1:
            requires.append("Requires-Python: <3.11")
        if self.chance.random() < 0.15:
            files, metadata = source_files(name, version, requires)
            files |= {"PKG-INFO": metadata, "pyproject.toml": BUILD_SYSTEM.encode()}
            path = self.root / "pypi" / name / f"{name}-{version}.tar.gz"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                gzip.compress(tar({f"{name}-{version}/{n}": d for n, d in files.items()}))
            )
            self.from_source.add(f"{name} {version}")
            list_files(path.parent)
            return
        places = [("pypi", ""), *([("other", "+other")] * (self.chance.random() < 0.3))]
        for index, label in places:
            path = Index(self.root / index).add(
                f"{name}-{version}{label}", AMPERE, requires, f"py3-none-{LINUX}"
            )
            list_files(path.parent)

    def write_folder(self, folder):
        requires, optional = self.requirements(2), self.requirements(1)
        marked = [f"{line}{' and' if ';' in line else ';'} extra == 'gpu'" for line in optional]
        for name, data in source_files("local", 1, [*requires, *marked])[0].items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        (folder / "pyproject.toml").write_text(
            f"{BUILD_SYSTEM}[project]\nname = 'local'\nversion = '1'\n"
            f"dependencies = {json.dumps(requires)}\n"
            f"optional-dependencies.gpu = {json.dumps(optional)}\n"
        )

    def write_repository(self, folder):
        """Return a requirement on a commit, after which the branch has moved on."""
        for _ in range(2):
            requires = [self.more.choice(NAMES)]
            files = source_files("cloned", 1, requires)[0]
            project = f"[project]\nname = 'cloned'\nversion = '1'\ndependencies = {requires}"
            commit(folder, files | {"pyproject.toml": f"{BUILD_SYSTEM}{project}".encode()})
        return f"cloned @ git+{folder.as_uri()}@{git(folder, 'rev-parse', 'HEAD~')}"

    def outdate_the_lock(self, folder):
        """Perhaps require one more thing than was locked. Return whether it did."""
        if not (self.has_more and self.more.random() < 0.3):
            return False
        text = (folder / "pyproject.toml").read_text()
        line = f"{self.more.choice(NAMES)}!={self.more.randint(2, 4)}"
        (folder / "pyproject.toml").write_text(
            text.replace("dependencies = [", f"dependencies = ['{line}', ", 1)
        )
        return True

    def write_requirements(self, folder):
        self.write_folder(folder / "local")
        (folder / "more.txt").write_text("\n".join(self.requirements(2)))
        (folder / "bounds.txt").write_text(f"{self.chance.choice(NAMES)}<3")
        perhaps = ["-c bounds.txt", "-r more.txt", f"--extra-index-url {self.url}/other"]
        perhaps += [self.chance.choice(["./local", "-e ./local", "./local[gpu]"])]
        lines = [*self.requirements(3), *(e for e in perhaps if self.chance.random() < 0.5)]
        self.chance.shuffle(lines)
        if self.has_more and self.more.random() < 0.4:
            lines.append(self.write_repository(folder / "cloned"))
        if self.has_more and self.more.random() < 0.4:
            (folder / "mine.txt").write_text(f"{self.more.choice(NAMES)}<3")
            self.variables = dict.fromkeys(["PIP_CONSTRAINT", "UV_CONSTRAINT"], "mine.txt")
        text = "\n".join([f"--index-url {self.url}/pypi", *lines])
        (folder / "requirements.txt").write_text(text)

    def write_pyproject(self, folder, tool):
        """Returns the extra and the group to install, either of which may be empty."""
        self.write_folder(folder / "local")
        forked = self.chance.choice(NAMES)
        fork = [f"{forked}<2; sys_platform == 'win32'", f"{forked}>=2; sys_platform != 'win32'"]
        required = [*self.requirements(2), *(fork if self.chance.random() < 0.3 else [])]
        group = self.requirements(1) + self.chance.choice([[], ["demo[one]"] * (tool == "uv")])
        local = "local[gpu]" if tool == "uv" else f"local[gpu] @ {(folder / 'local').as_uri()}"
        others = sorted(path.name for path in (self.root / "other").glob("*"))
        tied = self.chance.choice(others) if others and self.chance.random() < 0.5 else ""
        text = (
            "[project]\nname = 'demo'\nversion = '1'\nrequires-python = '>=3.11'\n"
            f"dependencies = {json.dumps([*required, *filter(None, [tied])])}\n"
            f"optional-dependencies.one = {json.dumps(self.requirements(2))}\n"
            f"optional-dependencies.two = {json.dumps([local])}\n"
            f"[dependency-groups]\ntrain = {json.dumps(group)}\n"
        )
        settings = self._for_uv(tied) if tool == "uv" else self._for_poetry(tied)
        (folder / "pyproject.toml").write_text(text + settings)
        return self.chance.choice(["", "one", "two"]), self.chance.choice(["", "train"])

    def _for_uv(self, tied):
        return (
            f"[[tool.uv.index]]\nurl = '{self.url}/pypi'\ndefault = true\n"
            f"[[tool.uv.index]]\nname = 'other'\nurl = '{self.url}/other'\nexplicit = true\n"
            "[tool.uv.sources]\nlocal.path = 'local'\n" + (tied and f"{tied}.index = 'other'")
        )

    def _for_poetry(self, tied):
        return (
            "[tool.poetry]\npackage-mode = false\ngroup.train.optional = true\n"
            f"[[tool.poetry.source]]\nname = 'main'\nurl = '{self.url}/pypi'\n"
            f"[[tool.poetry.source]]\nname = 'other'\nurl = '{self.url}/other'\n"
            "priority = 'explicit'\n"
            + (tied and f"[tool.poetry.dependencies]\n{tied}.source = 'other'")
        )
