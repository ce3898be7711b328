"""The answer is for what would be installed, or else it is `unknown`."""

import platform
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from archmatrix.inputs.projects.stale_poetry_lock import _content_hashes
from support.archives import AMPERE, HOPPER, Index
from support.binaries import library
from support.projects import LOCKS, add_wheel, list_files, lock_of, write

PYPROJECT = (
    "[project]\nname = 'demo'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = ['%s']\n"
)


@pytest.fixture
def checked(cli, mirror):
    """Return the verdict on an H100, the GPU packages, and the ids of the findings that warn."""

    def check(what, *more):
        (entry,) = cli("check", what, "--gpu", "H100", "--mirror", mirror, "--json", *more).json
        packages = " ".join(f"{each['name']}-{each['version']}" for each in entry["packages"])
        ids = [each["id"] for each in entry["findings"] if each["severity"] == "warns"]
        return entry["verdict"], packages, *ids

    return check


def test_a_uv_lock_is_held_to_its_project(checked, cli, mirror, server):
    add_wheel(mirror, "kernels-1", HOPPER)
    add_wheel(mirror, "kernels-2", AMPERE)
    write("pyproject.toml", PYPROJECT % "kernels==1")
    subprocess.run([find_uv_bin(), "lock", "-q", "--index-url", f"{server.url}/pypi"], check=True)
    assert checked("uv.lock") == ("native", "kernels-1")
    write("pyproject.toml", PYPROJECT % "kernels==2")
    assert checked("uv.lock") == ("unknown", "kernels-1", "stale-lock")
    assert "Run `uv lock`" in cli("check", ".", "--gpu", "H100", "--mirror", mirror).out


WORKSPACE = """
[project]
name = 'demo'
version = '1'
requires-python = '>=3.11'
dependencies = ["kernels>=1; python_version >= '3.8'"]
optional-dependencies = {GPU_more = ['Kernels<3'], all = ['demo[gpu-more]']}
[dependency-groups]
lint = ["plain; sys_platform == 'linux'"]
dev = [{include-group = 'lint'}]
[tool.uv]
constraint-dependencies = ['plain<5']
workspace.members = ['parts/*']
sources.kernels.index = 'own'
index = [{url = 'URL/pypi', default = true}, {name = 'own', url = 'URL/pypi/', explicit = true}]
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Kernels<3", "Kernels<2"),
        ("== 'linux'", "== 'win32'"),
        ("plain<5", "plain<4"),
        ("URL/pypi/", "URL/other"),
        ("parts/*", "*/*"),
        ("version = '1'", "dynamic = ['version', 'dependencies']"),
    ],
)
def test_each_change_that_uv_would_lock_again_is_noticed(checked, mirror, server, old, new):
    add_wheel(mirror, "kernels-1", HOPPER)
    add_wheel(mirror, "plain-1", {})
    Path("more/b").mkdir(parents=True)
    write("more/b/pyproject.toml", PYPROJECT.replace("demo", "b") % "plain")
    write("pyproject.toml", WORKSPACE.replace("URL", server.url))
    subprocess.run([find_uv_bin(), "lock", "-q"], check=True)
    assert checked("uv.lock") == ("native", "kernels-1")
    write("pyproject.toml", WORKSPACE.replace(old, new).replace("URL", server.url))
    assert checked("uv.lock") == ("unknown", "kernels-1", "stale-lock")


def test_a_poetry_lock_has_the_hash_of_its_project(checked, mirror, monkeypatch):
    monkeypatch.setenv("PATH", "")
    path = add_wheel(mirror, "kernels-1", HOPPER)
    project = {"project": {"requires-python": ">=3.11", "dependencies": ["kernels==1"]}}
    write(
        "poetry.lock",
        "[[package]]\nname = 'kernels'\nversion = '1'\n"
        f"files = [{{file = '{path.name}', hash = ''}}]\n"
        f"[metadata]\nlock-version = '2.0'\ncontent-hash = '{next(_content_hashes(project))}'",
    )
    write("pyproject.toml", PYPROJECT % "kernels==1")
    assert checked("poetry.lock")[0] == "native"
    write("pyproject.toml", PYPROJECT % "kernels==2")
    assert checked("poetry.lock") == ("unknown", "kernels-1", "stale-lock")


@pytest.mark.parametrize(("older", "verdict"), [(AMPERE, "no"), (HOPPER, "unknown")])
def test_pip_obeys_an_upper_bound_on_python(checked, cli, mirror, older, verdict):
    add_wheel(mirror, "kernels-1", older)
    add_wheel(mirror, "kernels-2", HOPPER, ["Requires-Python: <3.11"])
    file = write("requirements.txt", "kernels")
    assert checked(file) == (verdict, "kernels-1", "not-locked")
    said = cli("check", file, "--gpu", "H100", "--mirror", mirror).out
    assert "uv pip compile requirements.txt -o pylock.toml" in said


def test_a_bound_on_a_package_without_gpu_code_changes_nothing(checked, mirror):
    add_wheel(mirror, "kernels-1", HOPPER)
    add_wheel(mirror, "plain-1", {})
    add_wheel(mirror, "plain-2", {}, ["Requires-Python: <3.11"])
    assert checked(write("requirements.txt", "kernels\nplain")) == ("native", "kernels-1")


def test_a_wheel_for_a_newer_glibc_is_not_what_pip_takes_here(checked, mirror, monkeypatch):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.31"))
    add_wheel(mirror, "kernels-1", AMPERE)
    newer = Index(mirror / "pypi").add("kernels-2", HOPPER, (), "py3-none-manylinux_2_34_x86_64")
    list_files(newer.parent)
    assert checked(write("requirements.txt", "kernels"))[:2] == ("no", "kernels-1")


@pytest.mark.parametrize(("code", "verdict"), [(HOPPER, "unknown"), ({}, "native")])
def test_a_conflict_matters_if_it_is_between_gpu_packages(checked, mirror, code, verdict):
    add_wheel(mirror, "kernels-1", HOPPER)
    for name, shared in ("a", "shared==1"), ("b", "shared==2"):
        add_wheel(mirror, f"{name}-1", code)
        add_wheel(mirror, f"{name}-2", code, [shared])
    for version in 1, 2:
        add_wheel(mirror, f"shared-{version}", {})
    assert checked(write("requirements.txt", "kernels\na\nb"))[0] == verdict


def test_the_user_s_constraints_are_followed_and_other_settings_leave_it_open(
    checked, mirror, monkeypatch
):
    add_wheel(mirror, "kernels-1", AMPERE)
    add_wheel(mirror, "kernels-2", HOPPER)
    with monkeypatch.context() as patch:
        patch.setenv("PIP_CONSTRAINT", write("bounds.txt", "kernels<2"))
        assert checked("kernels") == ("no", "kernels-1")
    monkeypatch.setenv("UV_RESOLUTION", "lowest")
    assert checked("kernels") == ("unknown", "kernels-2", "not-locked")
    assert checked("kernels==2") == ("native", "kernels-2")


def test_a_small_wheel_for_any_platform_is_looked_into(checked, mirror, server):
    small = Index(mirror / "pypi").add("small-1", {"k.so": library(AMPERE)}, (), "py3-none-any")
    list_files(small.parent)
    lock = Path(lock_of(add_wheel(mirror, "kernels-1", HOPPER), small, url=server.url))
    lock.write_text(lock.read_text() + f"size = {small.stat().st_size}\n")
    assert checked(lock)[0] == "no"


def test_a_wheel_in_the_folder_does_not_hide_its_requirements(cli, mirror, built):
    add_wheel(mirror, "kernels-1", AMPERE)
    Path("project").mkdir()
    Path(name := built(library(HOPPER))).rename(f"project/{name}")
    write("project/requirements.txt", "kernels")
    ran = cli("check", "project", "--gpu", "H100", "--mirror", mirror, "--json")
    assert (ran.status, [each["verdict"] for each in ran.json]) == (1, ["native", "no"])


def test_the_solver_is_told_of_the_card(cli, channel, mirror):
    channel.add("kernels-1-cuda128_0.conda", "sm_70", depends=["__cuda"])
    channel.add("kernels-2-cuda128_0.conda", HOPPER, depends=["__cuda_arch >=8.0"])
    file = write("environment.yml", "channels: [conda-forge]\ndependencies: [kernels]")
    ran = cli("check", file, "--gpu", "V100@570,H100@570", "--mirror", mirror, "--json")
    assert (ran.status, [each["packages"][0]["version"] for each in ran.json]) == (0, ["1", "2"])


def test_ordinary_files_are_read(checked, cli, channel, mirror, server):
    path = add_wheel(mirror, "kernels-1", HOPPER)
    url = f"{server.url}/pypi/kernels/{path.name}?download=true"
    assert cli("check", url, "--gpu", "H100", "--index-url", f"{server.url}/pypi").status == 0
    Path("requirements").mkdir()
    assert checked(write("requirements/gpu.txt", "kernels")) == ("native", "kernels-1")
    Path("flow").mkdir()
    channel.add("flow-1-cuda128_0.conda", HOPPER)
    write("flow/fm.yml", "name: fm\nchannels: [conda-forge]\ndependencies:\n  - flow")
    assert checked("flow") == ("native", "flow-1")
    recipe = write("meta.yaml", '{% set name = "demo" %}\npackage:\n  name: {{ name }}')
    assert "it is a conda recipe" in cli("check", recipe, "--gpu", "H100").err


def test_a_pixi_toml_stands_for_the_lock_beside_it(cli):
    Path("pixi.lock").write_bytes((LOCKS / "pixi.lock").read_bytes())
    asking = "--gpu", "H100", "--mirror", LOCKS / "mirror", "--json"
    by_manifest = cli("check", write("pixi.toml", "[workspace]\nchannels = []"), *asking).json
    by_lock = cli("check", "pixi.lock", *asking).json
    assert [e["packages"] for e in by_manifest] == [e["packages"] for e in by_lock] != []


def test_a_spreadsheet_may_have_dropped_a_zero(cli):
    fleet = write("fleet.csv", "gpu,driver,compute_cap\nT4,525.6,7.5\nRTX 5090,570.124,12")
    ran = cli("check", "--archs", "7.5;12.0", "--fleet", fleet, "--json")
    assert [(e["arch"], e["driver"], e["runs"]) for e in ran.json] == [
        ("sm_75", "525.60", True),
        ("sm_120", "570.124", True),
    ]


@pytest.mark.parametrize("python", ["3.11", "3.14"])
def test_offline_a_named_conda_package_is_judged_whatever_python_is_at_hand(cli, python):
    write(".python-version", python)
    file = write("environment.yml", "channels: [conda-forge]\ndependencies: [pytorch=2.5.1, numpy]")
    (entry,) = cli("check", file, "--gpu", "Tesla K80", "--offline", "--json").json
    assert [each["name"] for each in entry["packages"] if each["evidence"]] != []
    assert entry["verdict"] == "no"


def test_offline_no_conflict_comes_of_a_release_that_was_chosen_here(cli):
    file = write("requirements.txt", "torch\nxformers==0.0.32.post2")
    (entry,) = cli("check", file, "--gpu", "H100", "--offline", "--json", "--python=3.11").json
    assert "version-mismatch" not in str(entry)
    assert entry["packages"][0]["version"] == "2.8.0"


def test_offline_the_packages_that_were_not_examined_share_a_row(cli):
    lines = (f"plain{number}==1 --hash=sha256:{number:064}" for number in range(30))
    said = cli("check", write("requirements.txt", "\n".join(lines)), "--gpu=T4", "--offline").out
    assert ("30 packages not examined  unknown" in said, len(said.splitlines()) < 15) == (
        True,
        True,
    )
