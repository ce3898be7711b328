"""A run that cannot scan everything first reads the list that each build states of itself."""

import pytest

from support.archives import AMPERE, HOPPER, LINUX, VariantIndex, cuda_runtime, wheel
from support.binaries import declaring, library
from support.server import status

WEIGHT = 600_000
ASKING = "--json", "--platform", "linux-64", "--python", "3.12"


def torch_files(built_for, stated=None):
    return {
        "torch/lib/libtorch_cuda.so": library(built_for, weight=WEIGHT),
        "torch/lib/libtorch_python.so": declaring(stated or built_for),
    }


@pytest.fixture
def releases(index):
    for version, python in ("3.0.0", "311"), ("3.0.0", "312"), ("3.1.0", "312"):
        tag = f"cp{python}-cp{python}-{LINUX}"
        index.add(f"torch-{version}", torch_files(HOPPER), cuda_runtime("12.8.90"), tag)


def evidence(site, gpu="H100"):
    found = site.run("which", "--all", "--gpu", gpu, "--source", "pypi", *ASKING).json
    return {each["version"]: each["evidence"] for each in found if each["runs"]}


def test_a_small_budget_gives_every_release_a_row_and_leaves_it_pending(site, server, releases):
    ran = site.table(server.url, "--budget", "300kB")
    assert "to fetch: the lists of 2 builds, and then 3 archives" in ran.err
    assert "0 scanned, 0 reused, 3 pending" in ran.out
    assert site.csv("table.csv") == []
    rows = [
        e for e in site.csv("support.csv") if (e["source"], e["capability"]) == ("pypi", "sm_90")
    ]
    running = {(e["release"], e["evidence"]) for e in rows if e["runs"] == "true"}
    assert running == {("3.0.0", "declared"), ("3.1.0", "declared")}
    assert evidence(site)["3.1.0"] == "declared"
    assert evidence(site, "V100") == {}
    checked = site.run("check", "torch==3.0.0", "--offline", "--gpu", "V100", *ASKING).json
    assert checked[0]["verdict"] == "no"


def test_a_list_is_read_once_and_gives_way_to_the_scan(site, server, releases):
    site.table(server.url, "--budget", "300kB")
    assert "the list of" not in site.table(server.url, "--budget", "300kB").err
    site.table(server.url, "--budget", "all")
    assert list(site.root.glob("data/lists/**/*.json")) == []
    assert evidence(site) == {"3.1.0": "scanned", "3.0.0": "scanned"}


def test_its_own_list_outranks_the_bundled_one_and_a_scan_outranks_both(site, server, mirror):
    folder = VariantIndex(mirror / "pytorch-wheels", "cu126")
    folder.add("torch-2.14.1+cu126", torch_files(AMPERE, HOPPER), tag=f"cp312-cp312-{LINUX}")
    site.table(server.url, "--budget", "300kB")
    for python in "3.12", "3.13":  # the bundled list has Pascal
        asking = "--json", "--platform", "linux-64", "--python", python
        assert site.run("which", "torch==2.14.1", "--gpu", "GTX 1080", *asking).json == []
    asking = "which", "torch==2.14.1+cu126", "--gpu", "H100", *ASKING
    assert site.run(*asking).status == 0
    assert "declares but lacks sm_90" in site.table(server.url, "--budget", "all").err
    assert "Declared against shipped" in site.text("table.md")
    assert site.run(*asking).status == 1


def test_a_build_without_a_list_just_waits(site, server, index):
    index.add("torch-3.0.0", {"torch/lib/libtorch_cuda.so": library(HOPPER, weight=WEIGHT)})
    assert "found no list in" in site.table(server.url, "--budget", "300kB").err
    assert evidence(site) == {}


def test_the_list_of_another_build_under_its_name_is_not_believed(site, server, index):
    path = index.add("torch-3.0.0", torch_files(HOPPER), hashed=False)
    path.write_bytes(index.add("torch-3.1.0", torch_files(HOPPER), hashed=False).read_bytes())
    site.table(server.url, "--budget", "300kB")
    assert [path.name[:11] for path in site.root.glob("data/lists/**/*.json")] == ["torch-3.1.0"]


def test_conda_s_small_package_gives_the_list_before_its_holder_is_scanned(site, server, channel):
    for version in "3.0", "3.1":
        pin = f"libtorch {version} cuda128_0"
        channel.add(
            f"libtorch-{version}-cuda128_0.conda", {"lib/k.so": library(HOPPER, weight=WEIGHT)}
        )
        files = {"lib/libtorch_python.so": declaring(HOPPER)}
        channel.add(f"pytorch-{version}-cuda128_py312_0.conda", files, depends=[pin])
    site.table(server.url, "--budget", "20kB")
    found = site.run("which", "--all", "--gpu", "H100", "--source", "conda-forge", *ASKING).json
    assert [(each["version"], each["evidence"]) for each in found] == [("3.1", "declared")]
    assert {e["release"] for e in site.csv("support.csv") if e["source"] == "conda-forge"} == {
        "3.0",
        "3.1",
    }


def test_an_archive_that_does_not_fit_blocks_no_other(site, server, index, mirror):
    folder = VariantIndex(mirror / "pytorch-wheels", "rocm7.2")
    folder.add("torchvision-0.30.0+rocm7.2", {"k.so": library(HOPPER, weight=WEIGHT)})
    VariantIndex(mirror / "pytorch-wheels", "cu126").add("torchvision-0.29.0+cu126")
    index.add("torchvision-0.28.0")
    assert "2 scanned, 0 reused, 1 pending" in site.table(server.url, "--budget", "200kB").out
    assert "1 scanned, 2 reused, 0 pending" in site.table(server.url, "--budget", "200kB").out


def test_lists_are_handed_over_and_merged(site, server, releases, tmp_path):
    shard = site.sibling("shard")
    shard.table(server.url, "--budget", "300kB", "--hand-over", tmp_path / "changes")
    assert site.run("merge", tmp_path / "changes").status == 0
    assert evidence(site)["3.1.0"] == "declared"


def add_torch(index, files, tag=f"cp312-cp312-{LINUX}", **more):
    return index.add("torch-3.0.0", files, cuda_runtime("12.8.90"), tag, **more)


def test_a_list_goes_with_its_file_even_without_a_hash(site, server, index):
    add_torch(index, torch_files(HOPPER), hashed=False)
    for minor in range(3):
        index.add(f"torchvision-0.{minor}.0", {"k.so": library(HOPPER, weight=200_000)})
    site.table(server.url, "--budget", "300kB")
    assert "3.0.0" in evidence(site)
    add_torch(index, torch_files(AMPERE), hashed=False)
    site.table(server.url, "--budget", "300kB")
    assert "3.0.0" not in evidence(site)
    assert evidence(site, "A100")["3.0.0"] == "declared"


def test_the_list_of_the_wheel_that_pip_would_take_decides(site, server, index):
    add_torch(index, torch_files(HOPPER))
    add_torch(index, torch_files(AMPERE), f"1-cp312-cp312-{LINUX}")
    for budget in "300kB", "all":
        site.table(server.url, "--budget", budget)
        assert "3.0.0" not in evidence(site)
        assert "3.0.0" in evidence(site, "A100")


def test_the_list_of_a_file_that_fails_its_hash_is_not_believed(site, server, index):
    path = add_torch(index, torch_files(AMPERE))
    path.write_bytes(wheel(path.name, torch_files(HOPPER), cuda_runtime("12.8.90"))[0])
    site.table(server.url, "--budget", "300kB")
    site.run("table", "--mirror", server.url, "--budget", "all")
    assert "3.0.0" not in evidence(site)


def test_an_archive_that_never_comes_does_not_hold_back_a_large_one(site, server, index):
    index.add("torchvision-0.30.0", {"k.so": library(HOPPER, weight=WEIGHT)})
    server.fail(index.add("torchvision-0.28.0").name, status(403), times=-1)
    assert "1 scanned" in site.run("table", "--mirror", server.url, "--budget", "200kB").out
