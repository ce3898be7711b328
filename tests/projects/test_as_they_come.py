"""Projects that are not locked, folders, and the limits on their files."""

import json
import shutil
from pathlib import Path

import pytest

from support.archives import Channel
from support.projects import add_wheel, examined, verdicts, write

PROJECT = "[project]\nname = 'demo'\nversion = '1'\n"


def test_a_folder_stands_for_its_lock_unless_it_holds_binaries(project, check, mirror):
    write("requirements.txt", "kernels")
    project("uv.lock")
    ran = check(".", "--gpu=V100", "--environment=default")
    assert ran.status == 0
    assert "uv.lock was checked, and not requirements.txt" in ran.out
    Path("wheels").mkdir()
    write("wheels/requirements.txt", "torch")
    shutil.copy(add_wheel(mirror, "ops-1", "sm_90 sm_100"), "wheels")
    assert "environment" not in check("wheels", "--json", "--gpu=V100").json[0]


def test_pyproject_with_extras_groups_and_sources(check):
    Path("lib").mkdir()
    write("lib/pyproject.toml", "[project]\nname='lib'\nversion='1'\ndependencies=['kernels']")
    write(
        "pyproject.toml",
        PROJECT + "dependencies = ['torch']\noptional-dependencies.old = ['torch']\n"
        "[dependency-groups]\ntrain = [{ include-group = 'base' }]\nbase = ['lib']\n"
        "legacy = ['demo[old]']\n"
        "[tool.uv.sources]\ntorch = { index = 'old', extra = 'old' }\nlib.path = 'lib'\n"
        "[[tool.uv.index]]\nname = 'old'\nexplicit = true\n"
        "url = 'https://download.pytorch.org/whl/cu126'\n",
    )
    ran = check(".", "--json", "--gpu=P100")
    assert verdicts(ran) == [("default", "no"), ("extra old", "native"), ("group base", "no")]
    assert [entry["alike"] for entry in ran.json] == [[], ["group legacy"], ["group train"]]
    assert "kernels" in examined(ran.json[2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.poetry.dependencies]\ntorch = '*'", "poetry lock"),
        ("[workspace]\nchannels = []", "pixi lock"),
        ("[project]\nx = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("dependencies:\n- " + "[" * 200 + "]" * 200, "nested too deeply"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
            + "dependencies: [*a9]",
            "with its aliases",
        ),
    ],
    ids=range(5),
)
def test_a_file_that_is_refused_says_why(check, text, message):
    ran = check(write("project", text), "--gpu=H100")
    assert ran.status == 2
    assert message in ran.err


def test_a_loose_environment_is_solved_for_each_driver(check, mirror):
    for channel, cuda, code in ("main", "12", "sm_70 sm_80"), ("gpu", "13", "sm_80 sm_90"):
        Channel(mirror / channel).add(
            f"sim-1.{cuda}-cuda{cuda}0_0.conda", code, [f"__cuda >={cuda}"]
        )
    loose = write("environment.yml", "channels: [gpu, defaults]\ndependencies:\n- sim >=1")
    ran = check(loose, "--json", "--gpu=A100@535,V100@580", "--mirror", mirror)
    found = [(entry["packages"][0]["version"], entry["verdict"]) for entry in ran.json]
    assert found == [("1.12", "native"), ("1.13", "no")]
    write(loose, "channels: [gpu, nonesuch]\ndependencies:\n- sim")
    assert verdicts(check(loose, "--json", "--gpu=A100", "--mirror", mirror))[0][1] == "unknown"


def test_a_loose_pip_list_is_resolved_around_what_conda_installs(project, check, mirror):
    add_wheel(mirror, "app-1", {}, ["kernels"])
    export = "dependencies:\n- pytorch=2.8.0=cuda128_h2_0\n- libtorch=2.8.0=cuda128_h1_0\n"
    (entry,) = check(write("export.yml", export + "- pip: [app]"), "--json", "--gpu=V100").json
    assert (entry["verdict"], examined(entry)) == ("no", {"libtorch", "kernels"})


def test_pixi_installs_only_what_the_driver_allows(check, mirror):
    paths = {
        cuda: Channel(mirror / f"c{cuda}").add(f"sim-1-cuda{cuda}0_0.conda", code).as_uri()
        for cuda, code in (("12", "sm_70 sm_80"), ("13", "sm_80 sm_90"))
    }
    platforms = "".join(
        f"- name: p{cuda}\n  subdir: linux-64\n  virtual-packages: [__cuda={cuda}]\n"
        for cuda in paths
    )
    chosen = {f"p{cuda}": [{"conda": url}] for cuda, url in paths.items()}
    environment = json.dumps({"default": {"channels": [], "packages": chosen}})
    packages = json.dumps([{"conda": url, "subdir": "linux-64"} for url in paths.values()])
    write(
        "pixi.lock",
        f"version: 7\nplatforms:\n{platforms}environments: {environment}\npackages: {packages}",
    )
    assert verdicts(check("pixi.lock", "--json", "--gpu=V100@535")) == [("default, p12", "native")]


def test_a_wheels_address_and_indexes_on_the_command_line(check, mirror, server):
    path = add_wheel(mirror, "app-1", {}, ["kernels"])
    assert "kernels 1.0 fails" in check(f"{server.url}/pypi/app/{path.name}", "--gpu=V100").out
    old = mirror / "pytorch-wheels/cu126"
    assert check("torch==2.8.0", "--gpu=P100", "--find-links", old).status == 0
    ran = check("fast", "--json", "--gpu=P100", "--index-url", old)
    assert "no such file, and no index" in ran.err


@pytest.mark.parametrize("python", ["3.11", "3.13t"])
def test_the_wheel_is_that_of_the_python(check, index, python):
    for tag, code in ("cp311-cp311", "sm_70"), ("cp313-cp313", "sm_90"), ("cp313-cp313t", "sm_70"):
        needs = 'data-requires-python="&gt;=3.11.4"'
        index.add("ops-1", f"{code} sm_80", tag=f"{tag}-manylinux_2_28_x86_64", attributes=needs)
    assert check("ops", "--gpu=V100", "--python", python).status == 0


def test_machines_are_found_beside_the_checked_file(project, check):
    Path("app").mkdir()
    shutil.move(project("pylock.toml"), "app")
    write("app/pyproject.toml", "[[tool.archmatrix.machine]]\ngpu = 'P100'")
    write("pyproject.toml", "[[tool.archmatrix.machine]]\ngpu = 'H100'")
    assert [each["arch"] for each in check("app", "--json").json] == ["sm_60"]
