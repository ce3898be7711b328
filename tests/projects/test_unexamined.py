"""What was not examined never passes in silence."""

import re
from pathlib import Path

import pytest

from support.archives import LINUX
from support.binaries import library
from support.projects import add_sdist, add_wheel, examined, lock_of, verdicts, write
from support.server import status

PROJECT = "[project]\nname = 'demo'\nversion = '1'\n"


def ids(entry):
    return {finding["id"] for finding in entry["findings"]}


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({"csrc/ops.cu": b""}, "unknown"),
        ({"CMakeLists.txt": b"enable_language(CUDA)"}, "unknown"),
        ({"pyproject.toml": b"[tool.wheel_stub]"}, "unknown"),
        ({"plain.c": b"", "tests/sample.cu": b""}, "native"),
    ],
)
def test_an_sdist_is_listed(project, check, mirror, server, files, verdict):
    path = add_sdist(mirror, "plain-1", files)
    url = f"{server.url}/pypi/plain/{path.name}"
    entry = f"[[packages]]\nname = 'plain'\nsdist = {{ url = '{url}' }}\n"
    for typed in project("pylock.toml", lambda text: text + entry), write("r.in", "torch\nplain"):
        (found,) = check(typed, "--json", "--gpu=H100", "--strict").json
        assert found["verdict"] == verdict
        assert ("builds-from-source" in ids(found)) == (verdict == "unknown")
    assert not (mirror / "ran").exists()


@pytest.mark.parametrize("lines", ["app", "app\nparser==2", "parser", "parser @ {url}"])
def test_uv_does_not_go_back_to_a_release_that_needs_no_sdist(check, mirror, lines):
    add_wheel(mirror, "app-1", {})
    add_wheel(mirror, "app-2", {}, ["parser>=2"])
    add_wheel(mirror, "parser-1", {})
    egg = {"parser.egg-info/requires.txt": b"kernels\n\n[docs]\nnonesuch"}
    url = add_sdist(mirror, "parser-2", egg).as_uri()
    ran = check(write("requirements.txt", "torch\n" + lines.format(url=url)), "--gpu=V100")
    assert "kernels 1.0 fails on" in ran.out
    assert "not examined" not in ran.out
    assert not (mirror / "ran").exists()


@pytest.mark.parametrize("line", ["-e .[all]", ".[all]", "./[GPU]", "-e ./sub", "sub/"])
def test_the_requirements_of_a_folder_are_followed(check, line):
    write(
        "pyproject.toml", PROJECT + "optional-dependencies = {all=['demo[gpu]'], gpu=['kernels']}"
    )
    Path("sub").mkdir()
    write("sub/setup.cfg", "[options]\ninstall_requires =\n  kernels")
    assert "kernels 1.0 fails" in check(write("requirements.txt", line), "--gpu=V100").out


def test_a_folder_that_only_a_build_would_explain_is_unknown(check):
    write("setup.py", "raise SystemExit")
    ran = check(write("requirements.txt", "torch\n-e ."), "--gpu=H100")
    assert ran.status == 1
    assert "only building it" in ran.out


@pytest.mark.parametrize("name", ["nonesuch", "winonly", "fast==9"])
def test_what_cannot_be_installed_is_unknown(check, name):
    ran = check(write("requirements.txt", f"torch\n{name}"), "--json", "--gpu=H100")
    assert verdicts(ran) == [("default", "unknown")]


@pytest.mark.parametrize("code", [403, 404, 503])
def test_a_compiled_wheel_that_does_not_come_is_unknown(project, check, server, code):
    server.fail(f"fast-1.0-py3-none-{LINUX}.whl", status(code))
    assert verdicts(check(project("pylock.toml"), "--json", "--gpu=H100")) == [
        ("default", "unknown")
    ]


@pytest.mark.parametrize("line", ["git+https://git.example/tools.git", "-e ./gone"])
def test_source_code_that_is_not_to_be_had_is_unknown(check, line):
    ran = check(write("r.in", f"torch\n{line}"), "--gpu=H100")
    assert ran.status == 1
    assert re.search(r"altogether +unknown", ran.out)


@pytest.mark.parametrize("name", ["uv.lock", "poetry.lock", "requirements.txt", "r.in"])
def test_no_archive_that_is_hidden_or_broken_turns_a_failure_into_a_pass(
    project, check, mirror, monkeypatch, name
):
    add_sdist(mirror, "bridge-1", requires=["blobs"])
    add_wheel(mirror, "blobs-1", "sm_90 sm_100")
    typed = write(name, "torch\nbridge") if name == "r.in" else project(name)
    asking = typed, "--gpu", "V100" if name == "r.in" else "P100", "--environment=default"
    assert check(*asking).status == 1
    guilty = ["bridge", "blobs"] if name == "r.in" else ["torch", "nvidia-cudnn-cu12"]
    for path in (p for each in guilty for p in (mirror / "pypi" / each).glob("*.[wg][hz]*")):
        whole = path.read_bytes()
        for fault in path.unlink, lambda path=path, whole=whole: path.write_bytes(whole[:-30]):
            monkeypatch.setenv("ARCHMATRIX_CACHE", f"cache-{len(list(Path().iterdir()))}")
            fault()
            assert check(*asking).status == 1, path.name
        path.write_bytes(whole)


@pytest.mark.parametrize("offline", [[], ["--offline"]])
def test_a_hash_counts_only_with_its_name_and_version(project, check, mirror, offline):
    assert check(project("requirements.txt"), "--gpu=H100").status == 0
    other = project("requirements.txt", lambda text: text.replace("torch==2.8.0", "torch==2.9.0"))
    assert verdicts(check(other, "--json", "--gpu=H100", *offline)) == [("default", "unknown")]


def test_a_local_wheel_that_was_built_again_is_not_taken_from_the_cache(check, mirror):
    path = add_wheel(mirror, "ops-1", "sm_70 sm_80")
    lock = lock_of(path, url=mirror.as_uri())
    assert check(lock, "--gpu=V100").status == 0
    add_wheel(mirror, "ops-1", {"ops/k.so": library("sm_90 sm_100")})
    assert verdicts(check(lock, "--json", "--gpu=V100")) == [("default", "unknown")]


def test_an_extra_for_gpus_that_gets_a_cpu_build_is_not_excused(project, check):
    lock = project(
        "uv.lock",
        lambda t: (
            t.replace("\ncpu = ", "\ngpu = ").replace('"cpu"', '"gpu"').replace("-cpu'", "-gpu'")
        ),
    )
    assert "CPU-only build" in check(lock, "--gpu=H100").out


@pytest.mark.parametrize(("backend", "verdict"), [("cu126", "native"), ("auto", "no")])
def test_uvs_torch_backend(check, monkeypatch, backend, verdict):
    monkeypatch.setenv("UV_TORCH_BACKEND", backend)
    (entry,) = check("torch==2.8.0", "--json", "--gpu=P100").json
    assert entry["verdict"] == verdict
    assert any("not followed" in remark for remark in entry["remarks"]) == (backend == "auto")


def test_a_token_stays_out_of_uvs_cache(check, server, tmp_path):
    lines = f"--index-url {server.url}/t/s3cret-token/pypi\ntorch"
    assert "torch" in examined(
        check(write("requirements.txt", lines), "--json", "--gpu=H100").json[0]
    )
    cached = (path.read_bytes() for path in (tmp_path / ".cache").rglob("*") if path.is_file())
    assert not any(b"s3cret" in each for each in cached)


def test_what_a_killed_run_had_downloaded_is_cleared(project, check, tmp_path):
    left = tmp_path / ".cache/archmatrix/downloads-1"
    left.mkdir(parents=True)
    check(project("pylock.toml"), "--gpu=H100")
    assert list(left.parent.glob("downloads-*")) == []


def test_a_name_cannot_start_a_line_of_its_own(project, check):
    lock = project(
        "conda-lock.yml",
        lambda t: t.replace("  dependencies:\n", '  dependencies:\n    "a\\n::error::b": x\n'),
    )
    ran = check(lock, "--gpu=H100")
    assert (ran.status, len(ran.err.splitlines())) == (2, 1)


LIB = "[project]\nname = 'lib'\nversion = '1'\n"
DYNAMIC = LIB + "dynamic = ['dependencies']"
LOST = {
    "an old sdist": {"r.in": "torch\nold"},
    "an address under an extra": {"r.in": "torch\nlinked[gpu]"},
    "a folder's extra, from an index": {
        "r.in": "torch\n./lib\nplug",
        "lib/pyproject.toml": LIB + "optional-dependencies.gpu = ['kernels']",
    },
    "Poetry's table": {
        "r.in": "torch\n./lib",
        "lib/pyproject.toml": LIB + "[tool.poetry.dependencies]\nkernels = '*'",
    },
    "dynamic": {"r.in": "torch\n./lib", "lib/pyproject.toml": DYNAMIC, "lib/PKG-INFO": "Name: lib"},
    "faulty": {"r.in": "torch\n./lib", "lib/pyproject.toml": "[[project.optional-dependencies]]"},
    "two of one name": {
        "r.in": "torch\n./a/lib\n./b/lib",
        **{"a/lib/setup.cfg": "", "b/lib/setup.cfg": "", "b/lib/src/build/k.cu": ""},
    },
    "the kernel's release": {"r.in": "torch\nkernels; platform_release >= '5'"},
    "the patch release": {"r.in": "torch\nkernels; python_full_version < '3.11.9'"},
    "an address as a constraint": {"r.in": "torch\nplug\n-c c", "c": "lib @ file:///lib-9.tar.gz"},
    "a pinned pip list": {
        "e.yml": "dependencies:\n- libtorch=2.8.0=cuda128_h1_0\n- pip: [wrap==1]"
    },
    "setup.py": {"pyproject.toml": "[dependency-groups]\ndev = ['torch']", "setup.py": ""},
    "a folder's own sources": {
        "pyproject.toml": PROJECT
        + "dependencies = ['torch', 'lib']\n[tool.uv.sources]\nlib.path = 'lib'",
        "lib/pyproject.toml": LIB
        + "dependencies = ['pure']\n[tool.uv.sources]\npure.path = '../x'",
    },
}


@pytest.mark.parametrize("files", LOST.values(), ids=LOST)
def test_no_requirement_is_lost_on_the_way(check, mirror, files):
    add_sdist(mirror, "old-1", {"setup.py": b"setup(install_requires=['kernels'])"})
    add_sdist(mirror, "linked-1", requires=["pure @ file:///pure.whl ; extra == 'gpu'"])
    for release, requires in ("plug-1", ["lib[gpu]"]), ("lib-1", []), ("wrap-1", ["kernels"]):
        add_wheel(mirror, release, {}, requires)
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write(name, text)
    assert check(next(iter(files)), "--gpu=V100", "--python=3.11").status == 1


@pytest.mark.parametrize("name", ["uv.lock", "poetry.lock"])
def test_a_lock_that_lacks_a_dependency_of_its_project_is_unknown(project, check, name):
    write("pyproject.toml", PROJECT + "dependencies = ['torch', 'newcomer']")
    ran = check(project(name), "--gpu=H100", "--environment=default")
    assert ran.status == 1
    assert "(newcomer): pyproject.toml requires it" in ran.out
