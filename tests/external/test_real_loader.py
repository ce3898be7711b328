"""Generated environments against the real Python and the real loader. SEEDS=N sets their number."""

import json
import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from archmatrix.inputs.installed import loader
from support.archives import Symlink
from support.binaries import fatbin
from support.environments import Environment
from support.images import Image

OWN_TAG = f".cpython-3{sys.version_info.minor}-x86_64-linux-gnu.so"
STALE_TAG = ".cpython-38-x86_64-linux-gnu.so"
GOOD, BAD = "sm_80 sm_90", "sm_70 sm_75"
CUBLAS = "libcublas.so.99"  # no system has this one
IMPORT_AND_LIST = """
import shop._C
print("\\n".join(line.split()[-1] for line in open("/proc/self/maps")))
"""
MODULE = """
extern void *PyModuleDef_Init(void *);
static struct { long head[5]; const char *name; long rest[7]; } definition = {{1}, "_C"};
void *PyInit__C(void) { return PyModuleDef_Init(&definition); }
"""


@pytest.fixture
def compiled(program, tmp_path):
    """Return a function that builds a real shared library, and gives its bytes."""
    folder = tmp_path / "gcc"
    folder.mkdir()

    @cache
    def build(name, code="", needed=(), run_path="", is_rpath=False):
        for each in needed:
            (folder / each).write_bytes(build(each))
        source = MODULE if name == "_C" else "int nothing;"
        if code:
            data = ",".join(map(str, fatbin(code)))
            source += f'__attribute__((used, section(".nv_fatbin"))) const char k[] = {{{data}}};'
        options = [f"-Wl,-soname,{name}", "-Wl,--no-as-needed", "-L.", *(f"-l:{e}" for e in needed)]
        if run_path:
            options += [f"-Wl,-rpath,{run_path},--{'dis' if is_rpath else 'en'}able-new-dtags"]
        command = [program("gcc"), "-shared", "-fPIC", "-xc", "-", "-o", "out", *options]
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)
        return (folder / "out").read_bytes()

    return build


class Generated:
    """One or two copies of a package `shop`, and of the libraries that it links to."""

    def __init__(self, root, seed, compiled):
        self.root, self.chance, self.compiled = root, random.Random(seed), compiled
        self.env, self.variables, self.code = Environment(root / "env"), {}, {}
        self.install("plain-1", {"plain.py": b""})
        places = ["site", "path", "editable", "linked folder"]
        for place in self.chance.sample(places, self.chance.choice([1, 2, 2, 3])):
            self.add_shop(place)
        if self.chance.random() < 0.7:
            self.install("nvidia_cublas_cu99-1", {f"nvidia/cublas/lib/{CUBLAS}": self.cublas()})
        if self.chance.random() < 0.4:
            self.variables["LD_LIBRARY_PATH"] = str(root / "libraries")
            files = {CUBLAS: self.cublas(), "libkernels.so": self.kernels()}
            self.write(root / "libraries", dict(self.chance.sample(list(files.items()), 1)))

    def with_code(self, name, *linking):
        code = self.chance.choice([GOOD, GOOD, BAD])
        data = self.compiled(name, code, *linking)
        self.code[data] = code
        return data

    def cublas(self):
        return self.with_code(CUBLAS)

    def run_path(self):
        folders = ["$ORIGIN/lib", "$ORIGIN", f"{self.env.site_packages}/nvidia/cublas/lib"]
        chosen = [each for each in folders if self.chance.random() < 0.8]
        return ":".join(chosen), self.chance.random() < 0.5

    def kernels(self):
        return self.with_code(
            "libkernels.so", self.chance.choice([(), (CUBLAS,)]), *self.run_path()
        )

    def shop_files(self):
        files = {"shop/__init__.py": b""}
        has_a_library = self.chance.random() < 0.5
        if has_a_library and self.chance.random() < 0.9:
            files["shop/lib/libkernels.so"] = self.kernels()
        tags = self.chance.choice(
            [[OWN_TAG], [".abi3.so", ".so"], [OWN_TAG, STALE_TAG], [STALE_TAG]]
        )
        for tag in tags:
            needed = ("libkernels.so",) * has_a_library + self.chance.choice([(), (CUBLAS,)])
            if has_a_library:
                files[f"shop/_C{tag}"] = self.compiled("_C", "", needed, *self.run_path())
            else:
                files[f"shop/_C{tag}"] = self.with_code("_C", needed, *self.run_path())
        return files

    def add_shop(self, place):
        files, folder = self.shop_files(), self.root / place.replace(" ", "-")
        if place == "site":
            self.install("shop-1.0", files)
            return
        if self.chance.random() < 0.5:
            files["third_party/old/libdemo.so"] = self.with_code("libdemo.so")
        self.write(folder, files)
        if place == "path":
            self.variables["PYTHONPATH"] = str(folder)
        else:
            (self.env.site_packages / f"{folder.name}.pth").write_text(str(folder))
        if place == "editable":
            origin = {"url": folder.as_uri(), "dir_info": {"editable": True}}
            (self.install("shop_dev-2.0", {}) / "direct_url.json").write_text(json.dumps(origin))

    def install(self, release, files):
        return self.env.install(release, files)

    def write(self, folder, files):
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)

    def really_mapped(self):
        """Return the files with GPU code that the import maps, or None if it fails."""
        command = [self.env.root / "bin/python", "-c", IMPORT_AND_LIST]
        ran = subprocess.run(
            command, env=self.variables, capture_output=True, text=True, check=False
        )
        self.error = ran.stderr
        paths = (Path(line) for line in ran.stdout.splitlines() if line.startswith(str(self.root)))
        return None if ran.returncode else {e for e in paths if e.read_bytes() in self.code}

    def as_image(self):
        files = {
            str(path)[1:]: Symlink(str(path.readlink())) if path.is_symlink() else path.read_bytes()
            for path in self.root.rglob("*")
            if path.is_symlink() or path.is_file()
        }
        files[str(Path(sys.executable).resolve())[1:]] = b"#!"
        files[str((self.env.root / "bin/python").readlink())[1:]] = b"#!"
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        return Image(files, variables=variables).saved()


def test_the_files_that_are_judged_are_those_that_python_maps(cli, compiled, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "_SYSTEM_FOLDERS", ())
    outcomes = Counter()
    for seed in range(int(os.environ.get("SEEDS", "40"))):
        made = Generated(tmp_path / f"seed{seed}", seed, compiled)
        mapped = made.really_mapped()
        with monkeypatch.context() as patch:
            patch.delenv("LD_LIBRARY_PATH", raising=False)
            for name, value in made.variables.items():
                patch.setenv(name, value)
            examined = cli("doctor", "--env", made.env.root, "--gpu", "H100", "--json")
            (folder,) = cli("check", made.env.root, "--gpu", "H100", "--json").json
        asking = "--gpu", "H100", "--json", "--environment", made.env.root
        (image,) = cli("check", made.as_image(), *asking).json
        assert (image["verdict"], image["runs"]) == (folder["verdict"], folder["runs"]), seed
        assert folder["runs"] == (examined.status == 0), seed
        if mapped is None:
            assert not folder["runs"], (seed, made.error)
            outcomes["does not import"] += 1
            continue
        libraries = (each for package in examined.json["packages"] for each in package["libraries"])
        judged = {Path(each["path"]).resolve() for each in libraries}
        # A wheel of the toolkit is judged even if nothing links to it, as it may be opened by name.
        unlinked = {path for path in judged - mapped if path.name == CUBLAS}
        assert judged - unlinked == mapped, seed
        assert not (unlinked and any(path.name == CUBLAS for path in mapped)), seed
        runs = all(made.code[path.read_bytes()] == GOOD for path in mapped | unlinked)
        assert folder["runs"] == runs, seed
        outcomes["runs" if runs else "lacks the card"] += 1
        shutil.rmtree(made.root)
    print(dict(outcomes))
    assert outcomes.keys() >= {"runs", "lacks the card", "does not import"}
