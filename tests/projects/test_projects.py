"""`archmatrix check` on lock files, requirements and specs. locks/write.py made the files."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

import archmatrix
from support.archives import LINUX, Index, sha256
from support.binaries import library
from support.projects import add_wheel, examined, lock_of, verdicts, write
from support.server import status

WHEELS, PACKAGES = {"torch", "nvidia-cudnn-cu12"}, {"libtorch"}
TORCH = f"torch-2.8.0-py3-none-{LINUX}.whl"
EVERY_KIND = {
    "uv.lock": WHEELS,
    "pylock.toml": WHEELS,
    "poetry.lock": WHEELS,
    "requirements.txt": WHEELS,
    **dict.fromkeys(["conda-lock.yml", "explicit.txt", "export.yml", "conda-list.txt"], PACKAGES),
}


@pytest.mark.parametrize("name", EVERY_KIND)
def test_every_kind_is_known_by_its_content_as_people_save_it(project, check, mirror, name):
    text = Path(project(name)).read_text()
    Path("saved").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    asking = "--json", "--gpu", "P100,H100", "--environment", "default"
    for ran in check("saved", *asking), check(name, "--mirror", mirror, *asking):
        assert (ran.status, verdicts(ran)) == (1, [("default", "no"), ("default", "native")])
        assert examined(ran.json[0]) == EVERY_KIND[name]


def test_each_environment_that_changes_the_gpu_packages_is_judged(project, check):
    ran = check(project("uv.lock"), "--json", "--gpu", "V100")
    assert verdicts(ran) == [
        *(
            ("default", "native"),
            ("extra cpu", "no"),
            ("extra old", "native"),
            ("group train", "no"),
        )
    ]
    assert ran.json[0]["alike"] == ["extra docs"]
    assert check("uv.lock", "--gpu", "H100").status == 0  # the choice for CPUs fails nothing
    assert check("uv.lock", "--gpu", "H100", "--extra", "cpu").status == 1
    assert check("uv.lock", "--gpu", "P100", "--extra", "OLD").status == 0
    assert "cannot be installed together" in check("uv.lock", "--gpu=T4", "--extra=cpu,old").err
    assert "did you mean 'old'" in check("uv.lock", "--gpu", "T4", "--extra", "olde").err


def test_poetrys_extras_and_pixis_environments(project, check):
    assert verdicts(check(project("poetry.lock"), "--json", "--gpu", "V100")) == [
        *(("default", "native"), ("extra train", "no"))
    ]
    ran = check(project("pixi.lock"), "--json", "--gpu", "V100")
    assert (ran.status, verdicts(ran)) == (0, [("default", "no"), ("cuda", "native")])


@pytest.mark.parametrize("extra", ["", "old"])
def test_the_archives_of_uv_lock_are_those_that_uv_exports(project, check, tmp_path, extra):
    project("uv.lock")
    write(
        "pyproject.toml", "[project]\nname = 'demo'\nversion = '1'\noptional-dependencies.old = []"
    )
    command = [
        sys.executable,
        "-m",
        "uv",
        "export",
        "--frozen",
        "--offline",
        "--format=pylock.toml",
    ]
    command += ["--python", sys.executable, *(["--extra", extra] if extra else [])]
    write("exported", subprocess.check_output(command, text=True))
    ours, theirs = (
        check(*what, "--json", "--gpu", "T4").json[0]["packages"]
        for what in (["uv.lock", "--extra", extra], ["exported"])
    )
    assert ours == theirs != []


def test_a_fleet_gets_a_grid_and_each_failure_its_smallest_remedy(project, check, site, mirror):
    site.table(mirror)
    write("fleet.csv", "name, driver_version\nTesla P100-PCIE-16GB, 535.183.01\n" * 2)
    ran = check(project("pylock.toml"), "--fleet", "fleet.csv", "--gpu", "H100@470")
    assert re.search(r"torch 2\.8\.0 +old-driver +no\n", ran.out)
    assert "For H100 on driver 470, update the driver to R525" in ran.out
    assert "For Tesla P100 on driver 535.183.01, use torch==2.8.0+cu126" in ran.out

    mends = check("pylock.toml", "--json", "--gpu", "P100").json[0]["mends"]
    assert mends == ["Use torch==2.8.0+cu126 from https://download.pytorch.org/whl/cu126."]
    mends = check("pylock.toml", "--json", "--gpu", "V100@470").json[0]["mends"]
    assert mends[-1].endswith("pdate the driver to R525 or newer.")


def test_what_is_measured_once_is_not_fetched_again(project, check, server):
    first = check(project("pylock.toml"), "--gpu", "H100")
    assert re.match(r"\d archives to measure, downloading [\d.]+ kB", first.err)
    server.log.clear()
    assert check("pylock.toml", "--gpu", "H100", "--strict").out == first.out
    assert check("pylock.toml", "--gpu", "H100", "--offline").out == first.out
    assert server.log == []


def test_an_archive_is_known_by_its_hash_and_never_by_its_name(project, check, site, mirror):
    site.table(mirror)
    offline = "--json", "--offline", "--gpu", "H100"
    assert "torch" in examined(check(project("pylock.toml"), *offline).json[0])
    digest = sha256((mirror / "pypi/torch" / TORCH).read_bytes())
    (entry,) = check(project("pylock.toml", lambda t: t.replace(digest, "0" * 64)), *offline).json
    assert entry["verdict"] == "unknown"
    assert "torch" not in examined(entry)


def test_a_large_wheel_is_listed_before_it_is_fetched(check, index, server):

    filler = {"data/weights.dat": random.Random(1).randbytes(1_200_000)}
    plain = index.add("weights-1", filler, tag="py3-none-any")
    kernels = index.add("blobs-1", {**filler, "k/a.cubin": library("sm_80")}, tag="py3-none-any")
    (entry,) = check(lock_of(plain, kernels, url=server.url), "--json", "--gpu", "H100").json
    assert (entry["verdict"], examined(entry)) == ("no", {"blobs"})
    assert server.sent(plain.name) < 50_000


def test_each_variant_wheel_is_judged_under_its_label(check, index, server):
    old, new = (
        index.add("torch-9", code, tag=f"py3-none-{LINUX}-{label}")
        for label, code in (("old", "sm_60 sm_70"), ("new", "sm_80 sm_90"))
    )
    text = Path(lock_of(old, new, url=server.url)).read_text()
    first, _, second = text.rpartition("[[packages]]\nname = 'torch'\n")
    ran = check(write("pylock.toml", first + second), "--json", "--gpu", "V100")
    assert verdicts(ran) == [("variant new", "no"), ("variant old", "native")]


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("uv.lock", lambda text: text[: text.index('[[package]]\nname = "pure"')], "cut short"),
        ("uv.lock", lambda text: text[:-40], "cut short"),
        ("poetry.lock", lambda text: text[: text.index("[extras]")], "cut short"),
        ("pixi.lock", lambda text: text[: text.rindex("- conda:")], "cut short"),
        ("conda-lock.yml", lambda text: text[: text.rindex("  url:")], "cut short"),
        ("explicit.txt", lambda text: text.rstrip()[:-9], "cut short"),
        ("requirements.txt", lambda text: text[: text.index("torch==") + 50], "cut short"),
        ("uv.lock", lambda text: text.replace("version = 1\n", "version = 2\n"), "version 2 of"),
        ("pylock.toml", lambda text: text.replace('n = "1.0"', 'n = "2.0"', 1), "version 2.0 of"),
        ("poetry.lock", lambda text: text.replace('n = "2.1"', 'n = "3.0"'), "version 3.0 of"),
        ("pixi.lock", lambda text: re.sub(r"^version: \d", "version: 9", text), "version 9 of"),
        ("uv.lock", lambda _: '[metadata]\nlock_version = "4.5"', "pdm export"),
        ("uv.lock", lambda _: '{"_meta": {}, "default": {}}', "pipenv requirements"),
        ("uv.lock", lambda _: "Dear diary", "not a library"),
    ],
)
def test_a_file_that_cannot_be_trusted_gets_one_clear_line(project, check, name, edit, message):
    ran = check(project(name, edit), "--gpu", "H100")
    assert (ran.status, ran.out, len(ran.err.splitlines())) == (2, "", 1)
    assert message in ran.err


def test_a_lock_that_lacks_a_pinned_gpu_package_is_not_known_to_run(project, check):
    its_entry = r'\[\[packages\]\]\nname = "nvidia-cudnn-cu12".*?\n\n'
    cut = project("pylock.toml", lambda text: re.sub(its_entry, "", text, flags=re.DOTALL))
    ran = check(cut, "--gpu", "H100")
    assert ran.status == 1
    assert "the file does not list it" in ran.out


@pytest.mark.parametrize("through_mirror", [False, True])
@pytest.mark.parametrize("wheel", ["torch", "fast"])
def test_a_file_with_another_hash_never_passes(project, check, mirror, wheel, through_mirror):
    (path,) = (mirror / "pypi" / wheel).glob("*.whl")
    path.write_bytes(path.read_bytes().replace(b"PK\x05\x06\0", b"PK\x05\x06\1"))
    ran = check(project("pylock.toml"), "--gpu", "H100", *["--mirror", mirror] * through_mirror)
    assert ran.status == 1
    assert re.search(rf"not examined \({wheel} [\d.]+\): the archive's sha256", ran.out)


@pytest.mark.parametrize("name", ["pylock.toml", "poetry.lock", "export.yml"])
def test_an_index_that_is_out_leaves_it_unknown(project, check, server, name):
    server.fail("", status(503))
    ran = check(project(name), "--gpu", "H100")
    assert ran.status == 1
    assert re.search(r"altogether +unknown.*not examined .*HTTP 503", ran.out, re.DOTALL)


def test_credentials_are_sent_to_their_own_host_and_never_shown(project, check, server, tmp_path):
    secret = server.url.replace("//", "//me:s3cret@")
    server.fail(TORCH, status(401))
    for name in "uv.lock", "poetry.lock":
        lock = project(name, lambda text: text.replace(server.url, secret))
        for style in [], ["--json"], ["--markdown"]:
            assert "s3cret" not in check(lock, "--gpu", "H100", *style).text
    assert all(request.headers["Authorization"] for request in server.log)
    cached = (path.read_bytes() for path in (tmp_path / ".cache").rglob("*") if path.is_file())
    assert not any(b"s3cret" in each for each in cached)


def test_under_a_mirror_no_address_in_the_file_is_used(project, check, server, mirror):
    lock = project("uv.lock", lambda text: text.replace(server.url, "https://elsewhere.example"))
    ran = check(lock, "--json", "--gpu", "P100", "--extra", "old", "--mirror", server.url)
    assert verdicts(ran) == [("extra old", "native")]


def test_a_spec_is_resolved_by_uv_on_the_same_mirror(check, server):
    (entry,) = check("kernels>=1", "--json", "--gpu", "H100", "--mirror", server.url).json
    assert (entry["verdict"], examined(entry)) == ("native", {"kernels", *WHEELS})
    assert entry["remarks"] == []


def test_offline_a_spec_is_looked_up_in_the_data(cli):
    target = "--platform=linux-64", "--python=3.11"
    ran = cli("check", "torch==2.8.0", "--offline", "--gpu=GTX 1080", *target)
    assert ran.status == 1
    assert "Use torch==2.8.0+cu126" in ran.out
    assert "nothing can be resolved offline" in ran.out
    assert cli("check", "torch==2.8.0", "--offline", "--gpu=H100", "--strict", *target).status == 1


def test_it_warns_where_pip_and_uv_would_differ(check, server):
    indexes = [f"--extra-index-url https://download.pytorch.org/whl/{v}" for v in ("cpu", "cu126")]
    loose = write("requirements.txt", "\n".join([*indexes, "torch==2.8.0"]))
    ran = check(loose, "--gpu", "P100", "--mirror", server.url)
    assert "pip would install torch 2.8.0+cu126, and uv torch 2.8.0+cpu" in ran.out


def test_includes_variables_and_a_label_without_its_index(check, monkeypatch):
    monkeypatch.setenv("FLAVOUR", "cu126")
    Path("sub").mkdir()
    write("sub/gpu.txt", "Torch==2.8.0+${FLAVOUR}  # for the old rack\n-r ../requirements.txt")
    ran = check(write("requirements.txt", "-r sub/gpu.txt\nwinonly; os_name=='nt'"), "--gpu=P100")
    assert ran.status == 0
    assert "whl/cu126 is assumed" in ran.out


@pytest.mark.parametrize(
    "text",
    [
        "Package Version\n------- -------\ntorch   2.8.0\nnvidia-cudnn-cu12 9.10.2",
        '[{"name":"torch","version":"2.8.0"}, {"name":"nvidia-cudnn-cu12","version":"9.10.2"}]',
        "python=3.11.9=h1_0\ntorch=2.8.0=pypi_0\nnvidia-cudnn-cu12=9.10.2=pypi_0",
    ],
)
def test_what_pip_and_conda_list(check, text):
    assert examined(check(write("listed", text), "--json", "--gpu", "T4").json[0]) == WHEELS


def test_what_a_wheel_given_by_its_address_requires_is_judged(check, mirror):
    app = add_wheel(mirror, "app-1", {}, ["kernels>=1"])
    assert "kernels 1.0 fails on" in check(f"app @ {app.as_uri()}", "--gpu=V100").out


@pytest.mark.parametrize(
    ("text", "options", "verdict"),
    [
        ("torch==2.8.0\ngit+https://git.example/flash-attention.git@v2", [], "unknown"),
        ("torch==2.8.0\n./third_party/ops", ["--strict"], "unknown"),
        ("torch==2.8.0\ntorch<2", [], "unknown"),
        ("--no-binary torch\ntorch==2.8.0", [], "unknown"),
        ("early>0", [], "native"),
        ("--pre\nearly>0", [], "no"),
    ],
)
def test_requirements_are_read_as_pip_reads_them(check, mirror, text, options, verdict):
    index = Index(mirror / "pypi")
    for release, code in ("early-1", "sm_70 sm_80"), ("early-2rc1", "sm_80 sm_90"):
        index.add(release, code, tag=f"py3-none-{LINUX}")
    ran = check(write("requirements.txt", text), "--json", "--gpu", "V100", *options)
    assert ran.json[0]["verdict"] == verdict


def test_a_listing_of_another_file_does_not_stand_for_the_hash(check, index, server, mirror):
    filler = {"data/weights.dat": random.Random(1).randbytes(1_200_000)}
    real = index.add("big-1", {**filler, "big/k.so": library("sm_90")})
    Index(mirror / "other/pypi").add("big-1", filler)
    lock_of(real, url=f"{server.url}/other")
    check("pylock.toml", "--gpu", "V100", "--python", "3.11")
    ran = check(lock_of(real, url=server.url), "--gpu", "V100", "--python", "3.11")
    assert "big 1 fails on" in ran.out


def test_uvs_default_groups_are_read_from_beside_the_lock(project, check):
    write("pyproject.toml", "[tool.uv]\ndefault-groups = ['train']")
    assert check(project("uv.lock"), "--gpu", "V100", "--environment", "default").status == 1


def test_a_remedy_names_the_companions_that_change_with_it(cli):
    pins = write("requirements.txt", "torch==2.6.0\ntorchvision==0.21.0")
    asking = "--offline", "--python", "3.11", "--gpu", "5090@570", "--platform", "linux-64"
    out = cli("check", pins, *asking).out
    assert "Use torch==2.7.1+cu128 and torchvision==0.22.1+cu128 from" in out


def test_a_mistyped_path_is_not_looked_for_on_an_index(check, server):
    for typed in "uv.lokc/x", "uv.lock", "dist/a.whl", "libx.so":
        assert check(typed, "--gpu", "T4").status == 2
    assert server.log == []
    assert "no such file, and no index" in check("nonesuch", "--gpu", "T4").err


def test_pyproject_names_the_machines_and_the_waivers(project, check):
    machines = "[[tool.archmatrix.machine]]\nname = 'old | rack'\ngpu = ['P100']\ndriver = 535\n"
    write("pyproject.toml", machines)
    assert check(project("pylock.toml")).status == 1
    waiver = "[[tool.archmatrix.waiver]]\npackage = 'Torch'\ngpu = 'Tesla P100'\n"
    write("pyproject.toml", machines + waiver)
    assert "has no reason" in check("pylock.toml").err
    write("pyproject.toml", machines + waiver + "reason = 'it <b>retires</b> in May'")
    ran = check("pylock.toml", "--markdown")
    assert ran.status == 0
    assert "| package | old \\| rack P100 R535 |" in ran.out
    assert "| torch 2.8.0 | waived |" in ran.out
    assert "waived: it &lt;b&gt;retires" in ran.out
    assert check("pylock.toml", "--gpu", "K80").status == 1


def test_each_machine_gets_the_archives_of_its_own_platform(project, site):
    machines = "[[machine]]\ngpu = 'T4'\n[[machine]]\ngpu = 'T4'\nplatform = 'win-64'"
    asking = "--json", "--fleet", write("fleet.toml", machines)
    linux, windows = site.run("check", project("pylock.toml"), *asking).json
    assert (examined(linux), examined(windows)) == (WHEELS, {"winonly"})
    _, windows = site.run("check", project("conda-lock.yml"), *asking).json
    assert [finding["id"] for finding in windows["findings"]] == ["wrong-platform"]


def test_the_python_function_returns_what_json_prints(project, check, site):
    printed = check(project("uv.lock"), "--json", "--gpu", "T4", "--extra", "old").json
    called = archmatrix.check("uv.lock", gpu="T4", extra="old", platform="linux-64", dir=site.root)
    assert called == printed
